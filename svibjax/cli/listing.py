"""`svibjax list`."""

import importlib.metadata
from json import dumps

import svibjax
from svibjax.core.task_index import ENTRY_POINTS, SPLIT_SIZES


def list_command(*, json: bool = False) -> None:
    """List the tasks and the sizes of their splits.

    Args:
        json: Print the list as JSON.
    """
    splits = SPLIT_SIZES
    if importlib.metadata.entry_points(group=ENTRY_POINTS):
        splits = {task_id: dict(svibjax.make(task_id).split_sizes) for task_id in svibjax.list_tasks()}
    if json:
        print(dumps([{"id": task_id, "splits": sizes} for task_id, sizes in splits.items()], indent=2))
        return
    width = max(map(len, splits))
    for task_id, sizes in splits.items():
        print(f"{task_id:{width}}", *(f"{split} {size:,}" for split, size in sizes.items()), sep="   ")
