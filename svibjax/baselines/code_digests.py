"""Digests of a user model's code, by which a run checks that its weights belong to the model it is given."""

import dataclasses
import functools
import hashlib
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax
import jax
import numpy as np
import optax
from jax import Array

import svibjax
from svibjax.baselines.network import Network, Weights
from svibjax.baselines.own import UserModel
from svibjax.evaluation.problem import Rows

_ROUNDING = 1e-3  # the tolerance on `Code.start`, as a share of the initial weights' norm

InputTypes = dict[str, tuple[str, tuple[int, ...]]]
"""The dtype and the shape of each input of a batch."""


@dataclasses.dataclass(frozen=True)
class Code:
    """The fingerprint of a user model.

    It is based on the traced JAX programs, which cover every helper and setting that the model uses, and ignore
    comments and unused code.

    Attributes:
        prediction: The digest of the program that computes the model's output.
        training: The digest of the program that computes its training loss.
        inputs: The dtypes and shapes with which both programs were traced.
        start: The sum and the norm of the initial weights. An exact digest would differ between processors.
        libraries: The library versions and the platform. Others may trace the same code to a different program.
        definition: The digest of the source of the model's class or function. None if it has no source file.
        file: The digest of that whole file. None if it has no source file.
        optimizer: The digest of the program of one step of the model's own optimiser. None if it has none.
    """

    prediction: str
    training: str
    inputs: InputTypes
    start: tuple[float, float]
    libraries: str
    definition: str | None
    file: str | None
    optimizer: str | None = None

    def matches(self, other: "Code", *, in_training: bool) -> bool:
        """Whether two models compute the same output and, with `in_training`, take the same training steps.

        Programs that were traced by different library versions or on different platforms cannot be compared, so equal
        source code is accepted then.
        """
        trains_alike = (self.training, self.optimizer) == (other.training, other.optimizer)
        if self.prediction == other.prediction and (trains_alike or not in_training):
            return True
        return self.libraries != other.libraries and self.definition == other.definition

    def starts_like(self, other: "Code") -> bool:
        """Whether two models have the same initial weights. This is assumed if their libraries differ."""
        is_near = np.allclose(self.start, other.start, rtol=0, atol=_ROUNDING * self.start[1], equal_nan=True)
        return is_near or self.libraries != other.libraries


def short_digest(content: bytes) -> str:
    """The first 16 hexadecimal digits of a SHA-256."""
    return hashlib.sha256(content).hexdigest()[:16]


def _source_digest(model: UserModel, read: Callable[[Any], bytes]) -> str | None:
    """Digest the bytes that `read` returns for the model's class or function. None if it has no source."""
    if isinstance(model, functools.partial):
        return _source_digest(model.func, read)
    try:
        return short_digest(read(model if hasattr(model, "__name__") else type(model)))
    except (OSError, TypeError):
        return None


def file_digest(model: UserModel) -> str | None:
    """The digest of the file that defines the model's class or function, or None if there is no such file."""
    return _source_digest(model, lambda defined: Path(inspect.getfile(defined)).read_bytes())


def _program_digest(function: Callable[..., Any], *arguments: object) -> str:
    """Trace a function, and digest its jaxpr together with the constants that it closes over."""
    program = jax.make_jaxpr(function)(*arguments)
    text = re.sub(r"0x[0-9a-f]+", "", str(program.jaxpr))  # the addresses of functions differ between processes
    constants = (
        jax.random.key_data(each) if jax.dtypes.issubdtype(jax.typeof(each).dtype, jax.dtypes.prng_key) else each
        for each in program.consts
    )
    return short_digest(b"".join([text.encode(), *(np.asarray(each).tobytes() for each in constants)]))


def _sums(array: Array) -> tuple[float, float]:
    values = np.asarray(array, np.float64)
    return values.sum(), np.square(values).sum()


def code_of(model: UserModel, network: Network, inputs: InputTypes, *, in_training: bool = True) -> Code:
    """Fingerprint a user model by tracing `network`, which wraps it. Nothing is compiled.

    Without `in_training`, the loss and the optimiser are left out. The loss may then need more than `inputs`.
    """

    def descend(weights: Weights, value: Array) -> object:
        optimizer = optax.with_extra_args_support(network.optimizer)
        trained = {name: weights[name] for name in network.parameters}
        return optimizer.update(trained, optimizer.init(trained), trained, value=value)

    def loss(weights: Weights, batch: Rows) -> object:
        return network.loss(weights, batch, jax.random.key(0), encoder_alone=False)

    batch = {name: jax.ShapeDtypeStruct(shape, dtype) for name, (dtype, shape) in inputs.items()}
    weights = {name: jax.ShapeDtypeStruct(array.shape, array.dtype) for name, array in network.initial.items()}
    sums = np.sum([_sums(array) for array in network.initial.values()], axis=0).tolist()
    versions = ", ".join(f"{library.__name__} {library.__version__}" for library in (svibjax, jax, flax))
    return Code(
        _program_digest(network.predict, weights, batch),
        _program_digest(loss, weights, batch) if in_training else "",
        inputs,
        (sums[0], sums[1] ** 0.5),
        f"{versions}, on {jax.default_backend()}",
        _source_digest(model, lambda defined: inspect.getsource(defined).encode()),
        file_digest(model),
        _program_digest(descend, weights, np.float32(0)) if in_training and network.optimizer else None,
    )
