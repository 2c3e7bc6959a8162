"""A model as pure functions of a flat dictionary of named arrays, which is what checkpoints hold."""

from typing import Any

import jax
from flax import nnx
from jax import Array

from svibjax.baselines.nets.layers import Inputs
from svibjax.baselines.nets.model import Model

Weights = dict[str, Any]


def _named(state: nnx.State) -> Weights:
    return {".".join(map(str, path)): variable[...] for path, variable in nnx.to_flat_state(state)}


class Network:
    """`initial` holds the parameters and the batch statistics, and `parameters` names the first."""

    def __init__(self, model: Model) -> None:
        model.eval()
        self._predicting = nnx.graphdef(model)
        model.train()
        self._training, state = nnx.split(model)
        self._structure, self.initial = jax.tree.structure(state), _named(state)
        self.parameters = tuple(_named(nnx.state(model, nnx.Param)))

    def _bound(self, graph: Any, weights: Weights) -> Any:
        return nnx.merge(graph, jax.tree.unflatten(self._structure, [weights[name] for name in self.initial]))

    def loss(self, weights: Weights, inputs: Inputs, key: Array, encoder_alone: bool) -> tuple[Array, Weights]:
        """Also gives the new batch statistics."""
        model = self._bound(self._training, weights)
        loss = (model.encoder if encoder_alone else model).loss(inputs, nnx.Rngs(key))
        return loss, _named(nnx.state(model, nnx.BatchStat))

    def predict(self, weights: Weights, inputs: Inputs) -> Array:
        """Slots start from noise here too, which has a fixed key."""
        return self._bound(self._predicting, weights)(inputs, nnx.Rngs(0))
