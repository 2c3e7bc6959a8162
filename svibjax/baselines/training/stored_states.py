"""Convert between the training state on the devices and the named NumPy arrays that a checkpoint holds."""

import jax
import numpy as np
from jax import Array
from jax.tree_util import KeyPath, keystr
from jaxtyping import PyTree

from svibjax.baselines.network import Weights
from svibjax.baselines.recipes import Recipe
from svibjax.core.errors import SvibjaxError

Checkpoint = dict[str, Weights]
"""The `weights` by name, and as `optimizer` the arrays of the optimiser's state, named by their paths in it.

Up to format 3 of a run, Adam's moments `mu` and `nu` stand in the place of `optimizer`.
"""


def on_host(tree: PyTree) -> PyTree:
    """Copy a tree of replicated arrays to NumPy, from this process's first device."""
    return jax.tree.map(lambda leaf: np.asarray(leaf.addressable_data(0)), tree)


def _name(path: KeyPath) -> str:
    return keystr(path, simple=True, separator=".")


def _is_key(leaf: Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def as_checkpoint(state: PyTree) -> Checkpoint:
    leaves = jax.tree.leaves_with_path(state["optimizer"])
    named = {_name(path): jax.random.key_data(leaf) if _is_key(leaf) else leaf for path, leaf in leaves}
    return on_host({"weights": state["weights"], "optimizer": named})


def _from_moments(checkpoint: Checkpoint, first: PyTree, recipe: Recipe, steps: int) -> Weights:
    """Name the arrays of the recipe's optimiser after `steps` steps, for a checkpoint that holds only the moments."""
    # Muon's `trace` is a decayed sum of the gradients, whereas `mu` is their moving average.
    traces = {name: mu / (1 - recipe.adam[0]) for name, mu in checkpoint["mu"].items()}
    moments = {"mu": checkpoint["mu"], "nu": checkpoint["nu"], "trace": traces}

    def stored(path: KeyPath, leaf: Array) -> np.ndarray | np.int32:
        field, last = _name(path[-2:-1]), _name(path[-1:])
        return moments[field][last] if field in moments else np.int32(steps) if last == "count" else on_host(leaf)

    return {_name(path): stored(path, leaf) for path, leaf in jax.tree.leaves_with_path(first)}


def restored_optimizer(checkpoint: Checkpoint, first: PyTree, recipe: Recipe, steps: int) -> PyTree:
    """The optimiser's state in a checkpoint from `steps` steps into a stage, placed like the stage's `first` state."""
    named = _from_moments(checkpoint, first, recipe, steps) if "mu" in checkpoint else checkpoint.get("optimizer", {})
    if named.keys() != {_name(path) for path, _ in jax.tree.leaves_with_path(first)}:
        raise SvibjaxError(
            "The checkpoint holds the state of another optimiser, or of another version of Optax. Resume with that "
            "version, or start from the run's weights with --init."
        )

    def restored(path: KeyPath, leaf: Array) -> Array:
        placed = jax.device_put(named[_name(path)], leaf.sharding)
        return jax.random.wrap_key_data(placed, impl=jax.random.key_impl(leaf)) if _is_key(leaf) else placed

    return jax.tree.map_with_path(restored, first)
