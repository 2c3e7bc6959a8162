"""`svibjax preview`."""

from pathlib import Path

from svibjax.cli.options import DEFAULT_FLAGS, TaskFlags, TaskIds, batch_size_for, rendered_examples
from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.task import Task
from svibjax.formats.sheet import Panel, check_sheet_path, is_clip, write_animation, write_sheet
from svibjax.registry import native_format

_MOST_PIXELS = 2**25
_MOST_PIXELS_IN_CLIPS = 2**28


def _panel(task: Task, count: int) -> Panel:
    size = batch_size_for(task.options["image_size"], count, task.frames_per_example)
    layout, batches = native_format(task.id), rendered_examples(task, range(count), size)
    tiles = [tile for examples in batches for _, example in examples for tile in layout.tiles(task, example)]
    return f"{task.id}, {task.options['split']}", sorted(tiles, key=is_clip)


def preview(tasks: TaskIds, /, *, out: Path, count: int = 8, flags: TaskFlags = DEFAULT_FLAGS) -> None:
    """Draw the first examples of one task or several on a labelled sheet, and each task's clips in a GIF beside it.

    Args:
        tasks: Task ids from `svibjax list`, or TOML files that define worlds.
        out: The PNG file to write. Only an earlier preview is replaced.
        count: Examples of each task.
    """
    if not tasks:
        raise SvibjaxError("No task is named; give one from `svibjax list`, such as svib/clevr/S-A.")
    made: dict[str, Task] = {}
    for task in map(flags.make, tasks):
        if made.setdefault(task.id, task).options != task.options:
            raise SvibjaxError(f"Two different worlds are named {task.id}; give one a name of its own in its file.")
    out = out.expanduser()
    check_sheet_path(out)
    gifs = {name: out.with_name(f"{out.stem}-{name.replace('/', '-')}.gif") for name in made}
    for name, task in made.items():
        height, width = task.options["image_size"]
        fitting = min(_MOST_PIXELS, _MOST_PIXELS_IN_CLIPS // task.frames_per_example) // (height * width)
        check_integer("--count", count, 1, min(1024, max(1, fitting)))
        check_sheet_path(gifs[name], ".gif")
    panels = {name: _panel(task, count) for name, task in made.items()}
    write_sheet(out, list(panels.values()))
    print(f"Wrote {out}")
    for name, panel in panels.items():
        if any(map(is_clip, panel[1])):
            write_animation(gifs[name], panel)
            print(f"Wrote {gifs[name]}")
