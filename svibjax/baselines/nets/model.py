"""The interface that the training loop expects of a model."""

import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from svibjax.baselines.nets.layers import Inputs, weighted_mean

Terms = dict[str, Array]
"""Named numbers that are logged beside the loss."""


class Model(nnx.Module):
    """The base of all models. Its default loss is that of a classifier.

    A classifier names its last layer `head`, and any word embedding `words`. `--init` relies on these names to carry
    weights over to data with other classes and words.
    """

    def __call__(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        raise NotImplementedError

    def segment(self, inputs: Inputs, rngs: nnx.Rngs) -> Array | None:
        """The slot of each pixel of the source, or None if the model does not segment it."""
        return None

    def loss_and_terms(self, inputs: Inputs, rngs: nnx.Rngs) -> tuple[Array, Terms]:
        return self.loss(inputs, rngs), {}

    def loss(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        scores = self(inputs, rngs).astype(jnp.float32)
        return weighted_mean(optax.softmax_cross_entropy_with_integer_labels(scores, inputs["label"]), inputs)
