"""What the training loop asks of a network."""

from collections.abc import Callable

import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from svibjax.baselines.nets.layers import Inputs, weighted_mean

Loss = Callable[[Inputs, nnx.Rngs], Array]


class Model(nnx.Module):
    """By default, a classifier. `head` is its last layer, and any `words` its embedding: `--init` maps both by name."""

    def __call__(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        raise NotImplementedError

    def loss(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        scores = self(inputs, rngs).astype(jnp.float32)
        return weighted_mean(optax.softmax_cross_entropy_with_integer_labels(scores, inputs["label"]), inputs)
