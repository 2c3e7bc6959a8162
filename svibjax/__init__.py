"""Visual world-model benchmarks, generated on the device as they are needed.

The public surface is the names below, and those of `renderers`, `metrics`, `baselines`, `envs`, `tasks` and
`testing`. Other modules may change. Each name is imported when it is first used.
"""

from svibjax.core.lazy import lazy_names

__version__ = "0.1.0"
__all__ = [
    "Captions",
    "Clips",
    "Dataset",
    "Episodes",
    "Questions",
    "State",
    "Stream",
    "SvibjaxError",
    "SvibjaxWarning",
    "Task",
    "Trajectories",
    "ask",
    "bench",
    "benchmark",
    "compare",
    "estimate_benchmark",
    "estimate_export",
    "export",
    "list_tasks",
    "load",
    "make",
    "preview",
    "read_stupd",
    "read_svib",
    "read_vsr",
    "render_svib",
    "renderers",
    "verify",
    "write_lmms_task",
]
__getattr__, __dir__ = lazy_names(__name__, __file__)
