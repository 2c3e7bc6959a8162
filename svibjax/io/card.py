"""Write the dataset card (README.md) of a Parquet, ArrayRecord, WebDataset or chat export."""

import json

from svibjax.io.parquet import EXAMPLE, TEXT

_FRONT_MATTER = """\
---
tags:
- svibjax
- synthetic
configs:
- config_name: default
  data_files:
  - split: {split}
    path: {files}
---

"""
_FILES = "data/{}-*.parquet"
_MIX = """\
# A mix of questions, {split}

Synthetic examples, made by svibjax. A program computed every label from its scene. Each folder is an export with a card
of its own, and the columns `task` and `difficulty` tell their rows apart.

| Folder | Task |
|---|---|
{parts}

"""
_CARD = """\
# {task_id}, {split}

Synthetic examples, made by svibjax from version {version} of the task. A program computed every label
from its scene.

```python
{call}
```

"""
_ROWS = {
    "parquet": f"""\
Each row is one example, and `{EXAMPLE}` is its index. Pictures are embedded PNGs; in a mask, 0 is the background
and i + 1 is object i. Columns that end in `{TEXT}` put labels into words. The hidden `.svibjax.json` holds
the options, the count and the names behind the integer columns, and `.svibjax/` the checksums.

Read it with `datasets.load_dataset(FOLDER)` or `svibjax.load(FOLDER)`, and check it with `svibjax verify FOLDER`.
""",
    "arrayrecord": """\
Each record is one example, as a safetensors document of its fields in Zstandard. In a mask, 0 is the background
and i + 1 is object i. The hidden `.svibjax.json` holds the options, the count and the names behind the integer
fields, and `.svibjax/` the checksums.

Read it with `svibjax.load(FOLDER)`, or with Grain's `ArrayRecordDataSource` over the sorted files of `data/` and
`safetensors.numpy.load(zstandard.decompress(record))`. Check it with `svibjax verify FOLDER`.
""",
    "webdataset": """\
The files of `data/` are WebDataset shards. Example N has its pictures as arrays in `N.<name>.npy`, and its other
fields in `N.labels.npz`. The hidden `.svibjax.json` holds the options, the count and the names behind the integer
fields, and `.svibjax/` the checksums.

Read it with `webdataset.WebDataset(SHARDS).decode()` or `svibjax.load(FOLDER)`, and check it with
`svibjax verify FOLDER`.
""",
    "chat": """\
Each row is one question on its `images`. `prompt` has the question, and `completion` the answer, for supervised
training. `svibjax.metrics.reward` marks a completion by `answer` and `options`.

Read it with `datasets.load_dataset(FOLDER)`, and check it with `svibjax verify FOLDER`.
""",
}
_CREDIT = """
The benchmark is after {}. The images are look-alikes of its own, so scores on them do not compare with its paper's.
"""


def dataset_card(task_id: str, version: int, split: str, call: str, credit: str, layout: str) -> str:
    """Compose a card's Markdown. `call` is the code that makes the task, and `credit` names the original benchmark."""
    card = _CARD.format(task_id=task_id, version=version, split=split, call=call) + _ROWS[layout]
    # The front matter tells Hugging Face where the Parquet files are.
    front = _FRONT_MATTER.format(split=split, files=_FILES.format(split))
    return front * (layout in ("parquet", "chat")) + card + _CREDIT.format(credit) * bool(credit)


def mix_card(split: str, calls: dict[str, str]) -> str:
    """Compose the card of a mix. `calls` has the code that makes the task of each part, by the part's folder."""
    files = json.dumps([f"{name}/{_FILES.format(split)}" for name in calls])  # a JSON list is also valid YAML
    parts = "\n".join(f"| {name} | `{call}` |" for name, call in calls.items())
    return _FRONT_MATTER.format(split=split, files=files) + _MIX.format(split=split, parts=parts) + _ROWS["chat"]
