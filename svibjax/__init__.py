"""Visual world-model benchmarks, generated on the device as they are needed.

The public surface is the names below and those of `svibjax.renderers`. Other modules may change.
"""

from svibjax import renderers
from svibjax.core.errors import SvibjaxError
from svibjax.core.stream import Stream
from svibjax.core.task import Task
from svibjax.dataset import Dataset, load
from svibjax.formats.stupd_reader import read_stupd
from svibjax.formats.svib_reader import read_svib
from svibjax.formats.vsr_reader import read_vsr
from svibjax.registry import list_tasks, make
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.stupd.episodes import Clips
from svibjax.tasks.svib.episodes import Episodes
from svibjax.tasks.vsr.examples import Captions

__version__ = "0.1.0"
__all__ = [
    "Captions",
    "Clips",
    "Dataset",
    "Episodes",
    "Questions",
    "Stream",
    "SvibjaxError",
    "Task",
    "list_tasks",
    "load",
    "make",
    "read_stupd",
    "read_svib",
    "read_vsr",
    "renderers",
]
