from svibjax.tasks.dynamics.envs import Env as Env
from svibjax.tasks.dynamics.envs import VectorEnv as VectorEnv
