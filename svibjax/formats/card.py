"""The dataset card of a Parquet export."""

from svibjax.core.task import Task
from svibjax.formats.parquet import EXAMPLE, TEXT

_CARD = """\
---
tags:
- svibjax
- synthetic
configs:
- config_name: default
  data_files:
  - split: {split}
    path: data/{split}-*.parquet
---

# {task.id}, {split}

Synthetic examples, made by svibjax from version {task.version} of the task. A program computed every label
from its scene. The images are look-alikes of the original benchmark's, so scores on them do not
compare with its paper's.

```python
{task!r}
```

Each row is one example, and `{example}` is its index. Pictures are embedded PNGs; in a mask, 0 is the background
and i + 1 is object i. Columns that end in `{text}` put labels into words. The hidden `.svibjax.json` holds
the options, the count and the names behind the integer columns, and `.svibjax/` the checksums.

Read it with `datasets.load_dataset(FOLDER)` or `svibjax.load(FOLDER)`, and check it with `svibjax verify FOLDER`.

The benchmark is after {credit}.
"""


def dataset_card(task: Task, credit: str) -> str:
    return _CARD.format(task=task, split=task.options["split"], example=EXAMPLE, text=TEXT, credit=credit)
