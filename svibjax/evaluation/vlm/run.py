"""Ask a model the questions of an export that its file of replies still lacks."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Iterable, Iterator
from multiprocessing.pool import ThreadPool
from typing import NamedTuple

from svibjax.core.errors import SvibjaxError, check_integer, match_name
from svibjax.core.types import Document, PathLike, Progress
from svibjax.evaluation.predictions import CUT_OFF
from svibjax.evaluation.question_sets import QuestionSet, reply_files
from svibjax.evaluation.vlm.chat_api import ChatApi, check_endpoint
from svibjax.evaluation.vlm.local import DTYPES, LocalModel
from svibjax.evaluation.vlm.model import Model, Prompting, Query, Reply
from svibjax.evaluation.vlm.reply_file import ReplyFile, appending
from svibjax.evaluation.vlm.served import ServedModel
from svibjax.files.stores import local_path
from svibjax.io.manifest import MAX_COUNT
from svibjax.tasks.questions import choices_for

MAX_TOKENS, CONCURRENCY, TIMEOUT, RETRIES = 1024, 8, 300.0, 4
_LONGEST_TIMEOUT, _MOST_CONCURRENT = 86_400, 256  # each request in flight takes a thread
_MOST_FAILURES = 32  # a run stops after this many failed requests in a row

_Job = tuple[int, int, int]  # an example's index, the rotation of its options, and the number of the sample


@dataclasses.dataclass(frozen=True)
class Asked:
    """What a call of `ask` did.

    Attributes:
        out: The file of replies, or for a mix their folder.
        answered: The number of complete replies that this call received.
        kept: The number of complete replies that were in the file already.
        failed: The number of requests that failed.
        error: The error of the last failed request.
        seconds: The time that the call took.
        cut_off: The number of replies in the file that ran out of tokens. A call with a higher `max_tokens` asks these
            questions again.
    """

    out: str
    answered: int
    kept: int
    failed: int
    error: str | None
    seconds: float
    cut_off: int


class _Run(NamedTuple):
    """The questions of one export, the file of their replies, and the requests that the file still lacks."""

    questions: QuestionSet
    file: ReplyFile
    jobs: list[_Job]


def _jobs(questions: QuestionSet, file: ReplyFile, limit: int, is_circular: bool, samples: int) -> list[_Job]:
    """The requests that `file` lacks for the first `limit` questions."""
    settled = file.done | file.cut_off
    return [
        (index, rotation, sample)
        for index, question in enumerate(map(questions.question, range(min(len(questions), limit))))
        for rotation in range(len(question.options) if is_circular and question.options else 1)
        for sample in range(samples)
        if (question.id, rotation, sample) not in settled
    ]


def _tally(replies: Iterable[Reply], total: int, progress: Progress | None) -> tuple[list[str], int]:
    """Wait for `total` replies. Return the errors of the failed requests, and the number of replies cut off."""
    errors: list[str | None] = []
    cut_off = 0
    for reply in replies:
        errors.append(reply.error)
        cut_off += reply.finish_reason == CUT_OFF
        if len(errors) >= _MOST_FAILURES and all(errors[-_MOST_FAILURES:]):
            raise SvibjaxError(
                f"{_MOST_FAILURES} requests in a row failed, the last with: {reply.error} "
                "Mend that, then run the same command again."
            )
        if progress:
            progress(len(errors), total)
    return list(filter(None, errors)), cut_off


def _replies(run: _Run, model: Model, prompting: Prompting, is_blind: bool, concurrency: int) -> Iterator[Reply]:
    """Ask the model each job's question, append the replies to the run's file, and yield them as they arrive."""
    (questions, file, jobs), has_stopped = run, False

    def ask_one(job: _Job) -> Reply:
        nonlocal has_stopped
        if has_stopped or not file.is_open:
            return Reply("")
        index, rotation, sample = job
        try:
            question, images = questions.question(index), [] if is_blind else questions.pictures(index)
            prompt = question.prompt(rotation, asks_reason=prompting.reasoning, asks_json=prompting.constrained)
            started = time.perf_counter()
            reply = model(Query(prompt, images, choices_for(question.options)))
            file.add(question.id, rotation, sample, reply, time.perf_counter() - started)
        except SvibjaxError:
            has_stopped = True
            raise
        return reply

    # The first request is sent alone, so that a wrong key or model name costs only one request.
    sequential = jobs if concurrency == 1 else jobs[:1]
    yield from map(ask_one, sequential)
    # Unlike a ThreadPoolExecutor's threads, these do not keep an interrupted process waiting for the server.
    with ThreadPool(min(concurrency, len(jobs))) as pool:
        yield from pool.imap_unordered(ask_one, jobs[len(sequential) :])


def _check_model(
    endpoint: str | None, model: str, local: bool, has_local_options: bool, timeout: float, prompting: Prompting
) -> None:
    if bool(local) == (endpoint is not None):
        raise SvibjaxError("Give either --endpoint, the URL of an OpenAI-compatible server, or --local.")
    if not isinstance(model, str) or not model.strip():
        raise SvibjaxError(f"model is {model!r}; give its name on the server, or on the Hugging Face hub with --local.")
    if not (isinstance(timeout, int | float) and 0 < timeout <= _LONGEST_TIMEOUT):
        raise SvibjaxError(f"timeout is {timeout!r}; give a number of seconds above 0, up to {_LONGEST_TIMEOUT:,}.")
    if local and (prompting.video or prompting.constrained):
        raise SvibjaxError("--video and --constrained are for a server; leave them out, or give --endpoint.")
    if endpoint is not None:
        check_endpoint(endpoint)
        if has_local_options:
            raise SvibjaxError(
                "--dtype and --no-image-splitting are for --local; leave them out, and set the server's."
            )


def ask(
    export: PathLike,
    *,
    model: str,
    out: PathLike,
    endpoint: str | None = None,
    local: bool = False,
    blind: bool = False,
    limit: int | None = None,
    circular: bool = False,
    system: str | None = None,
    reasoning: bool = False,
    temperature: float | None = None,
    samples: int = 1,
    video: bool = False,
    constrained: bool = False,
    max_tokens: int = MAX_TOKENS,
    concurrency: int = CONCURRENCY,
    timeout: float = TIMEOUT,
    retries: int = RETRIES,
    key_variable: str | None = None,
    dtype: str | None = None,
    image_splitting: bool = True,
    progress: Progress | None = None,
) -> Asked:
    """Ask a vision-language model the questions of an export, and save its replies for `metrics.score`.

    Repeating a call continues an interrupted run, and asks the failed questions again. With a higher `max_tokens`, it
    also asks again the questions whose replies were cut off. Give either `endpoint` or `local=True`.

    Args:
        export: The folder of an export that has questions, in any format, or of a mix that `export_mix` wrote.
        model: The model's name on the server. With `local`, its name on the Hugging Face hub, or its folder.
        out: The JSONL file of replies: a new one, or one to continue. For a mix, a folder with a file for each part.
        endpoint: The URL of an OpenAI-compatible server, such as "http://localhost:8000/v1". There is no default.
        local: Run the model in this process, with Transformers.
        blind: Send the questions without their images, for a text-only baseline.
        limit: Ask only the first `limit` questions, or in a mix that many of each part.
        circular: Ask each multiple-choice question once for each rotation of its options. `metrics.score` then counts
            it as right only if every reply is.
        system: A system prompt, which is sent before each question.
        reasoning: Ask the model to reason step by step before it answers. By default it is asked for the answer alone.
        temperature: The temperature of sampling, from 0 to 2. By default it is 0 for one sample, and 1 for several.
        samples: How many replies to collect for each question, up to 256. `metrics.score` takes their majority, and
            also gives their mean accuracy.
        video: Send the pictures of a clip as one MP4 video, which vLLM and SGLang take. It needs the extra `video`.
        constrained: Have the server constrain each reply to a JSON object whose answer is one of the options.
        max_tokens: The most tokens in a reply, including reasoning. A reply that is cut off counts as unanswered.
        concurrency: The most requests in flight at once, up to 256. A local model takes one at a time.
        timeout: The seconds that each attempt at a request may take, up to a day.
        retries: How often to repeat a request after a timeout, a rate limit or a server error.
        key_variable: The environment variable that holds the server's API key. Without it, OpenAI's own API is sent
            `OPENAI_API_KEY`, and any other server is sent no key.
        dtype: The dtype of a local model: "float32" (the default), "bfloat16" or "float16".
        image_splitting: For a local model whose processor splits images into enlarged tiles, False turns that off.
        progress: Called with the number of requests done so far and their total.

    Returns:
        How many replies were `answered` in this call, `kept` from earlier calls and `cut_off`; how many requests
            `failed`, and the last `error`; the file `out`; and the `seconds` taken.

    Raises:
        SvibjaxError: If the key or the model's name is wrong, the server cannot be reached or cuts a prompt short, 32
            requests in a row fail, an image is damaged, or `out` holds anything but replies with the same export and
            settings.

    Examples:
        Here `endpoint` is the URL of a server whose model always replies "true".

        >>> import svibjax
        >>> svibjax.ask("captions", model="my-model", endpoint=endpoint, out="replies.jsonl").answered
        4
        >>> svibjax.metrics.score("captions", "replies.jsonl").overall.accuracy
        0.5
    """
    started, export, out = time.perf_counter(), local_path(export), local_path(out)
    prompting = Prompting.checked(system, reasoning, temperature, samples, video, constrained)
    _check_model(endpoint, model, local, dtype is not None or not image_splitting, timeout, prompting)
    max_tokens, retries = check_integer("max_tokens", max_tokens, 1, 2**24), check_integer("retries", retries, 0, 100)
    concurrency = 1 if local else check_integer("concurrency", concurrency, 1, _MOST_CONCURRENT)
    dtype = match_name("dtype", dtype or DTYPES[0], DTYPES)
    limit = check_integer("limit", MAX_COUNT if limit is None else limit, 1, MAX_COUNT)
    files = reply_files(export, out) or {export: out}
    parts = [(QuestionSet(folder), path) for folder, path in files.items()]
    if circular and not any(questions.question(0).options for questions, _ in parts):
        raise SvibjaxError(
            f"{export} holds true-or-false captions, which have no options to rotate; leave --circular out."
        )
    settings: Document = {"circular": bool(circular), "blind": bool(blind), "max_tokens": max_tokens, "model": model}
    settings |= vars(prompting) | ({"dtype": dtype, "image_splitting": bool(image_splitting)} if local else {})
    local_model = functools.cache(functools.partial(LocalModel, model, dtype, image_splitting, max_tokens, prompting))

    def connect() -> Model:
        if endpoint is None:
            return local_model()
        return ServedModel(ChatApi(endpoint, model, key_variable, timeout, retries), max_tokens, prompting)

    with contextlib.ExitStack() as stack:
        runs = []
        for questions, path in parts:
            file = stack.enter_context(appending(path, settings | questions.digests._asdict()))
            runs.append(_Run(questions, file, _jobs(questions, file, limit, circular, prompting.samples)))
        replies = (each for run in runs if run.jobs for each in _replies(run, connect(), prompting, blind, concurrency))
        total = sum(len(run.jobs) for run in runs)
        failed, cut_off = _tally(replies, total, progress)
    kept, were_cut_off = sum(len(run.file.done) for run in runs), sum(len(run.file.cut_off) for run in runs)
    answered, error, seconds = (
        total - len(failed) - cut_off,
        failed[-1] if failed else None,
        time.perf_counter() - started,
    )
    return Asked(str(out), answered, kept, len(failed), error, seconds, cut_off + were_cut_off)
