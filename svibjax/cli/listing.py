"""`svibjax list`."""

from json import dumps

from svibjax.registry import list_tasks, make


def list_command(*, json: bool = False) -> None:
    """List the tasks and the sizes of their splits.

    Args:
        json: Print JSON.
    """
    splits = {task_id: make(task_id).split_sizes for task_id in list_tasks()}
    if json:
        print(dumps([{"id": task_id, "splits": sizes} for task_id, sizes in splits.items()], indent=2))
        return
    width = max(map(len, splits))
    for task_id, sizes in splits.items():
        print(f"{task_id:{width}}", *(f"{split} {size:,}" for split, size in sizes.items()), sep="   ")
