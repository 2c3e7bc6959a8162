"""Visual world-model benchmarks, generated on the device as they are needed.

The public names are those of this package, and of `renderers`, `metrics`, `baselines`, `envs`, `pytorch`, `tasks`
and `testing`. Other modules may change. `__init__.pyi` says where each name is defined, and it is imported when it is
first used.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("baselines", "envs", "metrics", "pytorch", "tasks", "testing")]
