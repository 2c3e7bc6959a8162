"""The commands on questions and predictions: `ask`, `mix`, `lmms-task` and `score`."""

import dataclasses
import shlex
from json import dumps
from pathlib import Path
from typing import Annotated

import tyro

import svibjax
from svibjax.cli.flags import NO_FLAGS, Place, TaskFlags, TaskIds
from svibjax.cli.progress import progress_bar
from svibjax.evaluation.vlm import run
from svibjax.tasks.flags import NAMES


def score(
    references: Path,
    predictions: Path,
    /,
    *,
    train: Path | None = None,
    plot: Path | None = None,
    lpips: Path | None = None,
    count: int | None = None,
    against: Path | None = None,
    prediction_field: str | None = None,
    id_field: str | None = None,
    json: bool = False,
) -> None:
    """Score a model's predicted SVIB images, its masks or tracks of MOVi's clips, or its replies to questions.

    Args:
        references: The folder of an export, a mix or a published SVIB split, or a file of VSR or SuperDyn references.
        predictions: For SVIB, a folder of images named <episode>.png or <episode>/target.png.
            For MOVi, a folder of files named <clip>.npz, with `masks`, or with `target_points` and `occluded`.
            Otherwise a file of replies: JSON, JSONL, CSV, Excel, Parquet, or text with one reply per line.
            Replies may be free text. For a mix, the folder that `svibjax ask` wrote.
        train: For replies, the training split, from which the blind baselines learn.
        plot: For replies, a PNG or PDF file in which to plot the report. Only an earlier plot is replaced.
        lpips: For images, a file of LPIPS weights. Without it, LPIPS is not computed.
        count: For images and clips, score only this many examples, from the start of the split.
        against: Another model's predictions, to report the paired difference from them with its interval.
        prediction_field: The column that holds the replies, or the part of the image names that marks the predictions.
            By default it is detected.
        id_field: For replies, the column that holds the ids, or `order` if the rows are in the order of the references.
            By default it is detected.
        json: Print the result as JSON.
    """
    result = svibjax.metrics.score(
        references,
        predictions,
        train=train,
        plot=plot,
        lpips=lpips,
        count=count,
        against=against,
        prediction_field=prediction_field,
        id_field=id_field,
    )
    print(dumps(dataclasses.asdict(result), indent=2) if json else result)


def ask(
    export: Path,
    /,
    *,
    model: str,
    out: Path,
    endpoint: Annotated[str | None, tyro.conf.arg(metavar="URL")] = None,
    local: bool = False,
    blind: bool = False,
    limit: int | None = None,
    circular: bool = False,
    system: Annotated[str | None, tyro.conf.arg(metavar="TEXT")] = None,
    reasoning: bool = False,
    temperature: float | None = None,
    samples: int = 1,
    video: bool = False,
    constrained: bool = False,
    max_tokens: int = run.MAX_TOKENS,
    concurrency: int = run.CONCURRENCY,
    timeout: float = run.TIMEOUT,
    retries: int = run.RETRIES,
    key_variable: str | None = None,
    dtype: str | None = None,
    no_image_splitting: bool = False,
    json: bool = False,
) -> int:
    """Ask a vision-language model the questions of an export, and save its replies.

    Repeating the command continues an interrupted run, and asks the failed questions again. The exit status is 1 if a
    request failed or a reply was cut off.

    Args:
        export: The folder of an export that has questions, in any format, or of a mix.
        model: The model's name on the server. With --local, its name on the Hugging Face hub, or its folder.
        out: The JSONL file of replies, for `svibjax score`: a new one, or one to continue.
            For a mix, a folder that gets a file for each part.
        endpoint: The URL of an OpenAI-compatible server, such as http://localhost:8000/v1. Give this or --local.
        local: Run the model in this process, with Transformers.
        blind: Send the questions without their images, for a text-only baseline.
        limit: Ask only this many questions, from the start of the export.
        circular: Ask each question once for each rotation of its options. It counts as right only if every reply is.
        system: A system prompt, which is sent before each question.
        reasoning: Ask the model to reason step by step before it answers.
        temperature: The temperature of sampling, from 0 to 2. By default it is 0 for one sample, and 1 for several.
        samples: How many replies to collect for each question. They are scored by their majority and their mean.
        video: Send the pictures of a clip as one MP4 video, which vLLM and SGLang take.
        constrained: Have the server constrain each reply to a JSON object whose answer is one of the options.
        max_tokens: The most tokens in a reply, including reasoning. Raise it to redo the replies that were cut off.
        concurrency: The most requests in flight at once, up to 256.
        timeout: The seconds that each attempt at a request may take, up to a day.
        retries: How often to repeat a request after a timeout, a rate limit or a server error.
        key_variable: The environment variable that holds the server's API key.
            Without it, OpenAI's own API is sent OPENAI_API_KEY, and any other server is sent no key.
        dtype: With --local, the model's dtype: float32 (the default), bfloat16 or float16.
        no_image_splitting: With --local, do not split each image into enlarged tiles. This is far faster.
        json: Print the summary as JSON.
    """
    with progress_bar("Asking") as progress:
        done = svibjax.ask(
            export, model=model, out=out, endpoint=endpoint, local=local, blind=blind, limit=limit, circular=circular,
            system=system, reasoning=reasoning, temperature=temperature, samples=samples, video=video,
            constrained=constrained,
            max_tokens=max_tokens, concurrency=concurrency, timeout=timeout, retries=retries, key_variable=key_variable,
            dtype=dtype, image_splitting=not no_image_splitting, progress=progress,
        )  # fmt: skip
    text = f"Saved {done.answered:,} replies to {done.out} in {done.seconds:.1f} s"
    text += f"; {done.kept:,} were there already." if done.kept else "."
    if done.failed:
        text += (
            f"\n{done.failed:,} requests failed, the last with: {done.error}\nRun the same command to ask them again."
        )
    if done.cut_off:
        text += (
            f"\n{done.cut_off:,} replies ran out of tokens, and count as unanswered."
            "\nRun the command with a higher --max-tokens to ask them again."
        )
    print(dumps(vars(done)) if json else text)
    return 1 if done.failed or done.cut_off else 0


def mix(
    tasks: TaskIds,
    /,
    *,
    out: Place,
    difficulties: Annotated[str | None, tyro.conf.arg(metavar=NAMES.metavar)] = None,
    count: int | None = None,
    rationale: bool = False,
    json: bool = False,
    flags: TaskFlags = NO_FLAGS,
) -> None:
    """Export the questions of several tasks and levels to one folder, as chats. Repeating the command continues it.

    Args:
        tasks: Task ids from `svibjax list` that have questions.
        out: The folder for the mix, on a disk or at a gs:// or s3:// URL.
        difficulties: The levels to take of each task. The default is easy, medium and hard.
        count: The number of examples of each task and level. The default is the whole split.
        rationale: Ask for a reason, and start each answer with one that is derived from the scene's geometry.
        json: Print the summary as JSON.
    """
    options = flags.options(tasks[0] if tasks else None)
    options["difficulties"] = difficulties and NAMES.parse(difficulties)
    with progress_bar("Parts") as progress:
        parts = svibjax.export_mix(tasks, out, count=count, rationale=rationale, progress=progress, **options)
    lines = [f"{part.out}: wrote {part.written:,} examples, and {part.kept:,} were there already." for part in parts]
    print(dumps(list(map(vars, parts))) if json else "\n".join(lines))


def lmms_task(export: Path, /, *, out: Path) -> None:
    """Write an export's questions as a task for lmms-eval.

    Args:
        export: The folder of an export of captions, motion questions or STUPD examples, in any format.
        out: The folder for the task. It must be new, empty or hold an earlier task.
    """
    with progress_bar("Writing") as progress:
        name = svibjax.write_lmms_task(export, out, progress=progress)
    print(f"Wrote the task. Give lmms-eval: --include_path {shlex.quote(str(out))} --tasks {name}")
