"""Wrap a Flax model as pure functions of a flat dictionary of named arrays, which is what checkpoints hold."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from svibjax.baselines.nets.layers import Inputs
from svibjax.baselines.nets.model import Model, Terms

Weights = dict[str, Any]
_MODEL_STREAMS_OFFSET = 2**30  # an offset for `fold_in`, far from the counts that `nnx.Rngs` folds into the same key


def _flat_weights(state: nnx.State) -> Weights:
    """Flatten an NNX state to arrays that are named by their dotted paths."""
    return {".".join(map(str, path)): variable[...] for path, variable in nnx.to_flat_state(state)}


class Network:
    """A model's computation, separated from its weights.

    Attributes:
        initial: The initial parameters and batch statistics, by name.
        parameters: The names in `initial` that are trainable parameters.
        optimizer: The optimiser that a user model brings, if any.
        annotations: The annotations that a user model's loss asks for.
    """

    def __init__(
        self, model: Model, optimizer: optax.GradientTransformation | None = None, annotations: tuple[str, ...] = ()
    ) -> None:
        self.optimizer, self.annotations = optimizer, annotations
        model.eval()
        self._predicting = nnx.graphdef(model)
        model.train()
        self._training, state = nnx.graphdef(model), nnx.state(model, nnx.Not(nnx.RngState))
        self._streams = nnx.state(model, nnx.RngState)
        self._structure, self.initial = jax.tree.structure(state), _flat_weights(state)
        self.parameters = tuple(_flat_weights(nnx.state(model, nnx.Param)))

    @property
    def shapes(self) -> dict[str, list[int]]:
        return {name: list(array.shape) for name, array in self.initial.items()}

    def _with_weights(self, graph: nnx.GraphDef, weights: Weights, key: Array) -> Any:
        """Rebuild the model with `weights`. Its random streams are seeded from `key`, and so are never saved."""
        leaves, structure = jax.tree.flatten(self._streams)
        seeded = [
            jax.random.split(jax.random.fold_in(key, _MODEL_STREAMS_OFFSET + number), leaf.shape)
            if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
            else jnp.zeros_like(leaf)
            for number, leaf in enumerate(leaves)
        ]
        state = jax.tree.unflatten(self._structure, [weights[name] for name in self.initial])
        return nnx.merge(graph, state, jax.tree.unflatten(structure, seeded))

    def loss(
        self, weights: Weights, inputs: Inputs, key: Array, encoder_alone: bool
    ) -> tuple[Array, tuple[Weights, Terms]]:
        """The training loss, and a pair of the updated batch statistics and the terms to log.

        `encoder_alone` selects the encoder's own loss, which a two-stage model trains on in its first stage.
        """
        model = self._with_weights(self._training, weights, key)
        rngs = nnx.Rngs(key)
        loss, terms = (model.encoder.loss(inputs, rngs), {}) if encoder_alone else model.loss_and_terms(inputs, rngs)
        return loss, (_flat_weights(nnx.state(model, nnx.BatchStat)), terms)

    def validation_loss(self, weights: Weights, inputs: Inputs) -> Array:
        """The loss in evaluation mode: without dropout, and with the stored batch statistics."""
        return self.model(weights).loss_and_terms(inputs, nnx.Rngs(0))[0]

    def predict(self, weights: Weights, inputs: Inputs) -> Array:
        """The model's output in evaluation mode. Any noise, such as the initial slots, is drawn with a fixed key."""
        return self.model(weights)(inputs, nnx.Rngs(0))

    def masks(self, weights: Weights, inputs: Inputs) -> Array | None:
        """The model's masks in evaluation mode, or None if it has none."""
        return self.model(weights).segment(inputs, nnx.Rngs(0))

    def model(self, weights: Weights) -> Any:
        """The Flax model with these weights, in evaluation mode."""
        return self._with_weights(self._predicting, weights, jax.random.key(0))
