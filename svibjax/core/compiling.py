"""`jit`, with the settings that make many small loops fast on a CPU."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

# Use AVX-512 where there is one, and do not share out loops that take less time than waking a thread.
_CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


@functools.cache
def _let_allocator_reuse_batches() -> None:
    """Free one block just under 32 MiB, after which glibc keeps blocks up to that size for reuse.

    Otherwise it returns each batch to the kernel, and faulting the pages back in takes as long as painting sprites.
    """
    np.empty(2**25 - 2**16, np.uint8)


class TunedJit:
    """Only an outermost `jit` may set compiler options, so under another this is a plain one.

    A `store` of programs, which the commands set, runs the outermost calls. The static arguments must then come first.
    """

    def __init__(self, function: Callable[..., Any], static_argnums: tuple[int, ...] = ()) -> None:
        self._function, self._static = function, len(static_argnums)
        self._plain = jax.jit(function, static_argnums=static_argnums)
        self._tuned = jax.jit(function, static_argnums=static_argnums, compiler_options=_CPU_OPTIONS)
        self.store: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any, on_cpu: bool) -> Any:
        _let_allocator_reuse_batches()
        # Under a jit, even a constant becomes a tracer.
        is_nested = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((arguments, jax.device_put(0))))
        if self.store and not is_nested and jax.process_count() == 1:
            static, traced = arguments[: self._static], arguments[self._static :]
            return self.store(self._function, static, traced, _CPU_OPTIONS if on_cpu else {})
        return (self._tuned if on_cpu and not is_nested else self._plain)(*arguments)
