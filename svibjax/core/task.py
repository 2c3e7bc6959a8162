"""What stored pickles of tasks call. Its path and name must stay."""


def _rebuild(kind: type, task_id: str, options: dict[str, object]) -> object:
    return kind(task_id, **options)
