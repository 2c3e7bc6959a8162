"""The interactive worlds as Gymnasium environments. They need the extra `gym`."""

from svibjax.core.lazy import lazy_names

__all__ = ["Env", "VectorEnv"]
__getattr__, __dir__ = lazy_names(__name__, __file__)
