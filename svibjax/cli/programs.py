"""Compiled generators, stored under what they were made from.

JAX's own cache is keyed by the traced program, and tracing a 3D task takes longer than all the rest of a start.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import platform
import re
import secrets
import zlib
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable
from jax.sharding import Mesh
from jaxtyping import PyTree

import svibjax

_LARGEST = 2**30
_WRITE_THRESHOLD = "jax_persistent_cache_min_compile_time_secs"


def _processor() -> str:
    """Its instructions, so that a cluster's like nodes share programs; or else the machine's name."""
    with contextlib.suppress(OSError):
        if found := re.search(r"^(flags|Features)\s*:.*", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[0]
    return platform.node()


@functools.cache
def _surroundings() -> str:
    """All but a program's arguments that could change it: our files, the libraries, their settings and the machine."""
    files = sorted(
        path for path in Path(svibjax.__file__).parent.rglob("*") if path.suffix in (".py", ".toml", ".json")
    )
    source = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    flags = [os.environ.get(name) for name in ("XLA_FLAGS", "LIBTPU_INIT_ARGS")]
    versions = jax.__version__, jaxlib.__version__, np.__version__, jax.devices()[0].client.platform_version
    return repr((source, flags, versions, _processor(), sorted(jax.config.values.items())))


def _described(static: object) -> object:
    if isinstance(static, Mesh):
        return repr(static), [(device.id, device.device_kind) for device in static.devices.flat]
    return static


class ProgramStore:
    """Its files are pickles, as JAX stores programs, so `folder` must be private."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._loaded: dict[Hashable, jax.stages.Compiled] = {}

    def __call__(self, function: Callable[..., PyTree], static: tuple, arguments: tuple) -> PyTree:
        leaves, structure = jax.tree.flatten(arguments)
        kinds = tuple((jax.typeof(leaf), getattr(leaf, "committed", False) and leaf.sharding) for leaf in leaves)
        if (call := (static, structure, kinds)) not in self._loaded:
            described = _surroundings(), repr((structure, kinds)), *map(_described, static)
            path = self._folder / hashlib.sha256(pickle.dumps(described)).hexdigest()
            self._loaded[call] = self._read(path) or self._compile(path, function, static, arguments)
        return self._loaded[call](*arguments)

    def _read(self, path: Path) -> jax.stages.Compiled | None:
        try:
            (code, inputs, outputs), used = pickle.loads(zlib.decompress(path.read_bytes()))
            devices = {device.id: device for device in jax.devices()}
            program = serialize_executable.deserialize_and_load(
                code, inputs, outputs, execution_devices=[devices[n] for n in used]
            )
            path.touch()
        except (OSError, zlib.error, jax.errors.JaxRuntimeError):
            return None
        return program

    def _compile(
        self, path: Path, function: Callable[..., PyTree], static: tuple, arguments: tuple
    ) -> jax.stages.Compiled:
        def stored_program(*values: PyTree) -> PyTree:
            return function(*static, *values)

        # A program that came from JAX's cache cannot be stored again, so none of this name goes there.
        threshold = jax.config.values[_WRITE_THRESHOLD]
        jax.config.update(_WRITE_THRESHOLD, float("inf"))
        try:
            program: Any = jax.jit(stored_program).lower(*arguments).compile()
        finally:
            jax.config.update(_WRITE_THRESHOLD, threshold)
        with contextlib.suppress(OSError, ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
            used = [device.id for device in program.runtime_executable().local_devices()]
            self._write(path, zlib.compress(pickle.dumps((serialize_executable.serialize(program), used)), 1))
        return program

    def _write(self, path: Path, content: bytes) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        partial = path.with_suffix(f".{secrets.token_hex(4)}")  # other commands may be writing the same program
        partial.write_bytes(content)
        partial.replace(path)
        total = 0
        for file in sorted(self._folder.iterdir(), key=lambda file: -file.stat().st_mtime):
            if (total := total + file.stat().st_size) > _LARGEST:
                file.unlink()
