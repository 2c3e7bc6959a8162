"""Visual world-model benchmarks, generated on the device as they are needed.

The public surface is the names below and those of `svibjax.renderers`. Other modules may change.
"""

from svibjax import renderers
from svibjax.core.errors import SvibjaxError
from svibjax.core.stream import Stream
from svibjax.core.task import Task
from svibjax.formats.svib_reader import read_svib
from svibjax.registry import list_tasks, make
from svibjax.tasks.svib.episodes import Episodes

__version__ = "0.1.0"
__all__ = ["Episodes", "Stream", "SvibjaxError", "Task", "list_tasks", "make", "read_svib", "renderers"]
