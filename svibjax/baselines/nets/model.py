"""What the training loop asks of a network."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from svibjax.baselines.nets.layers import Inputs, weighted_mean


@dataclasses.dataclass(frozen=True)
class Shape:
    """What the data decide about a network.

    Attributes:
        side: Of the square images.
        frames: 1 for stills, and 3 for clips.
        classes: The names of the outputs.
        words: The names of the embedding's rows.
        factors: How many values each factor of an imagined world has.
    """

    side: int
    frames: int = 1
    classes: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    factors: tuple[int, ...] = ()


Loss = Callable[[Inputs, nnx.Rngs], Array]


class Model(nnx.Module):
    """By default, a classifier. `head` is its last layer, and any `words` its embedding: `--init` maps both by name."""

    def __call__(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        raise NotImplementedError

    def loss(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        scores = self(inputs, rngs).astype(jnp.float32)
        return weighted_mean(optax.softmax_cross_entropy_with_integer_labels(scores, inputs["label"]), inputs)
