"""A model as pure functions of a flat dictionary of named arrays, which is what checkpoints hold."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from svibjax.baselines.nets.layers import Inputs
from svibjax.baselines.nets.model import Model

Weights = dict[str, Any]
_OWN_STREAMS = 2**30  # far from the counts that `nnx.Rngs` folds into the same key


def _named(state: nnx.State) -> Weights:
    return {".".join(map(str, path)): variable[...] for path, variable in nnx.to_flat_state(state)}


class Network:
    """`initial` holds the parameters and the batch statistics, and `parameters` names the first."""

    def __init__(self, model: Model) -> None:
        model.eval()
        self._predicting = nnx.graphdef(model)
        model.train()
        self._training, state = nnx.graphdef(model), nnx.state(model, nnx.Not(nnx.RngState))
        self._streams = nnx.state(model, nnx.RngState)
        self._structure, self.initial = jax.tree.structure(state), _named(state)
        self.parameters = tuple(_named(nnx.state(model, nnx.Param)))

    @property
    def shapes(self) -> dict[str, list[int]]:
        return {name: list(array.shape) for name, array in self.initial.items()}

    def _bound(self, graph: nnx.GraphDef, weights: Weights, key: Array) -> Any:
        """Random streams that a model holds are seeded from `key`, so a checkpoint needs none."""
        leaves, structure = jax.tree.flatten(self._streams)
        seeded = [
            jax.random.split(jax.random.fold_in(key, _OWN_STREAMS + number), leaf.shape)
            if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
            else jnp.zeros_like(leaf)
            for number, leaf in enumerate(leaves)
        ]
        state = jax.tree.unflatten(self._structure, [weights[name] for name in self.initial])
        return nnx.merge(graph, state, jax.tree.unflatten(structure, seeded))

    def loss(self, weights: Weights, inputs: Inputs, key: Array, encoder_alone: bool) -> tuple[Array, Weights]:
        """Also gives the new batch statistics."""
        model = self._bound(self._training, weights, key)
        loss = (model.encoder if encoder_alone else model).loss(inputs, nnx.Rngs(key))
        return loss, _named(nnx.state(model, nnx.BatchStat))

    def validation_loss(self, weights: Weights, inputs: Inputs) -> Array:
        """Without dropout, and with the stored batch statistics."""
        return self._bound(self._predicting, weights, jax.random.key(0)).loss(inputs, nnx.Rngs(0))

    def predict(self, weights: Weights, inputs: Inputs) -> Array:
        """Slots start from noise here too, which has a fixed key."""
        return self.model(weights)(inputs, nnx.Rngs(0))

    def model(self, weights: Weights) -> Any:
        """With these weights, and set to predict."""
        return self._bound(self._predicting, weights, jax.random.key(0))
