"""Lay SVIB episodes out as they were published."""

import json

from svibjax.formats.svib_pictures import picture_files
from svibjax.formats.svib_scene import describe_scene
from svibjax.tasks.svib.episodes import FRAMES, Episodes
from svibjax.tasks.svib.task import SvibTask
from svibjax.tasks.svib.worlds import WORLDS


def example_files(task: SvibTask, episode: Episodes, name: str) -> dict[str, bytes]:
    """The names and contents of the files in one episode's folder."""
    world, files = WORLDS[task.id.split("/")[1]], {}
    for frame in (frame for frame in FRAMES if frame in episode):
        document = describe_scene(world, episode, frame, name, task.options["image_size"])
        files[f"{frame}.json"] = json.dumps(document, indent=2).encode()
        files |= picture_files(world, frame, episode[frame], episode[f"{frame}_mask"])
    return files
