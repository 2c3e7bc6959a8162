"""Write an export's questions as a task for the lmms-eval harness."""

import itertools
import json
import re
from pathlib import Path

import pyarrow.parquet as pq

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import PathLike, Progress
from svibjax.evaluation.question_sets import QuestionSet
from svibjax.files.output import PARTIAL, write_file, writing
from svibjax.files.stores import local_path
from svibjax.io.chat import SCHEMA, as_chat_table, chat_row

_GROUP_ROWS = 32
_SIGNATURE = "# Written by svibjax."
_TASK = """\
{signature}
task: {name}
dataset_path: parquet
dataset_kwargs:
  data_files:
    test: {questions}
test_split: test
output_type: generate_until
doc_to_visual: !function utils.doc_to_visual
doc_to_text: !function utils.doc_to_text
doc_to_target: answer
process_results: !function utils.process_results
generation_kwargs:
  max_new_tokens: 1024
  until: ["<|endoftext|>"]  # the default is a blank line, which would cut a reply off from its answer
  temperature: 0
  do_sample: false
metric_list:
  - metric: accuracy
    aggregation: mean
    higher_is_better: true
metadata:
  version: {version}
"""
_UTILS = f"""\
{_SIGNATURE}
from svibjax.metrics import reward


def doc_to_visual(doc):
    return [image.convert("RGB") for image in doc["images"]]


def doc_to_text(doc, lmms_eval_specific_kwargs=None):
    return doc["prompt"][0]["content"][-1]["text"]


def process_results(doc, results):
    return {{"accuracy": reward(results[:1], [doc["answer"]], [doc["options"]])[0]}}
"""
_FILES = ("task.yaml", "utils.py", "questions.parquet")


def _check_free(out: Path) -> None:
    """Refuse an output folder unless it is new, empty or holds only an earlier task of ours."""
    names = {path.name for path in out.iterdir() if not path.name.startswith(PARTIAL)} if out.is_dir() else set()
    is_ours = (out / "utils.py").is_file() and (out / "utils.py").read_bytes().startswith(_SIGNATURE.encode())
    if out.is_file() or (names and not (is_ours and names <= {*_FILES, "__pycache__"})):
        raise SvibjaxError(f"{out} already holds other data, and nothing was written; choose a new folder with --out.")


def write_lmms_task(export: PathLike, out: PathLike, *, progress: Progress | None = None) -> str:
    """Write an export's questions as a task of lmms-eval.

    Run the task with `lmms-eval --include_path OUT --tasks NAME`, in an environment that also has svibjax. It refers to
    its data by an absolute path, so write it again rather than moving it.

    Args:
        export: The folder of an export of captions, motion questions or STUPD examples, in any format.
        out: A new or empty folder, or one that holds an earlier task.
        progress: Called with the number of questions written so far and their total.

    Returns:
        The task's name, for `--tasks`.

    Raises:
        SvibjaxError: If the export has no questions, or if `out` holds other files.

    Examples:
        >>> import os
        >>> import svibjax
        >>> svibjax.write_lmms_task("captions", "task")
        'svibjax_vsr_random_test'
        >>> sorted(os.listdir("task"))
        ['questions.parquet', 'task.yaml', 'utils.py']
    """
    questions, out = QuestionSet(local_path(export)), local_path(out).absolute()
    task = questions.task
    name = re.sub(r"\W", "_", f"svibjax_{task.id}_{task.options['split']}")
    _check_free(out)
    write_file(out / "utils.py", _UTILS.encode())
    with writing(out / "questions.parquet", "wb") as file, pq.ParquetWriter(file, SCHEMA) as table:
        indices = iter(range(len(questions)))
        while group := list(itertools.islice(indices, _GROUP_ROWS)):
            rows = [
                chat_row(task, questions.question(each), questions.pictures(each), questions.reference_row(each))
                for each in group
            ]
            table.write_table(as_chat_table(rows))
            if progress:
                progress(group[-1] + 1, len(questions))
    # `datasets` treats the path as a glob, so wildcards are escaped. A JSON string is also valid YAML.
    path = json.dumps(re.sub(r"([*?[])", r"[\1]", str(out / "questions.parquet")), ensure_ascii=False)
    write_file(
        out / "task.yaml", _TASK.format(signature=_SIGNATURE, name=name, questions=path, version=task.version).encode()
    )
    return name
