"""Environments for the dynamics tasks: `JaxEnv` in pure JAX, and with `svibjax[gym]` its Gymnasium adapters.

Importing this package registers the adapters' ids with Gymnasium.
"""

import importlib.util
from typing import NoReturn

from svibjax.core.errors import SvibjaxError
from svibjax.envs.episodes import EnvState
from svibjax.envs.jax_env import EnvParams, JaxEnv
from svibjax.envs.scoring import score_policy

__all__ = ["EnvParams", "EnvState", "JaxEnv", "score_policy"]

if importlib.util.find_spec("gymnasium"):
    from svibjax.envs import gym
    from svibjax.envs.gym import Env, VectorEnv

    gym.register()
    __all__ += ["Env", "VectorEnv"]
else:

    def __getattr__(name: str) -> NoReturn:
        if name in ("Env", "VectorEnv"):
            raise SvibjaxError(f"{name} needs Gymnasium; install svibjax[gym], or use JaxEnv.")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
