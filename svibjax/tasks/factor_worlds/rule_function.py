"""Rules written as JAX functions."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from svibjax.core.records import Record
from svibjax.core.types import Document, Tensor
from svibjax.renderers.scene import array_module
from svibjax.tasks.factor_worlds.neighbours import of_chosen, squared_distances
from svibjax.tasks.factor_worlds.rule_text import parse_rule
from svibjax.tasks.factor_worlds.rules import AXES, Columns, Rule, column_ranges, probes
from svibjax.tasks.factor_worlds.user_functions import UserFunction, find_function
from svibjax.tasks.factor_worlds.worlds import World


class Objects(Record):
    """The argument of a rule function, with an array [O] for each attribute of one scene's objects.

    The fields are each factor's indices, `quadrant`, and `x` and `y` in the units of an episode's `positions`. O is the
    number of objects in the scene.
    """


@dataclasses.dataclass(frozen=True)
class FunctionRule(Rule):
    """A rule given as `function(own, other)`, which returns the new values of one scene's objects by name.

    Row i of `other` describes the object nearest to object i.
    """

    function: UserFunction

    @property
    def written(self) -> tuple[str, ...]:
        return self.function.assigns

    @property
    def document(self) -> Document:
        return self.function.document

    def _values(self, columns: Columns, squares: Tensor) -> Columns:
        xp, names = array_module(columns), column_ranges(self.world)
        both = {name: columns[name] for name in names}, {name: of_chosen(columns, name, squares) for name in names}
        if "present" not in columns:
            return self._for_objects(*both)
        # The function never sees an absent object: it is called for each count, on that many of the first slots.
        counts, values = columns["present"].sum(axis=0, keepdims=True), {name: columns[name] for name in self.written}
        for count in self.world.possible_counts:
            for name, value in self._for_objects(*jax.tree.map(lambda column, n=count: column[:n], both)).items():
                values[name] = xp.where(counts == count, xp.concatenate([value, columns[name][count:]]), values[name])
        return values

    def _for_objects(self, own: Columns, other: Columns) -> Columns:
        """The function's results for scenes in which every slot holds an object."""
        shape = own["quadrant"].shape
        values = self._for_scenes(*jax.tree.map(lambda column: column.reshape(shape[0], -1), (own, other)))
        return {name: array_module(own).asarray(value).reshape(shape) for name, value in values.items()}

    @functools.cached_property
    def _for_scenes(self) -> Callable[[Columns, Columns], Columns]:
        return jax.jit(jax.vmap(self._for_one_scene, in_axes=1, out_axes=1))

    def _for_one_scene(self, *own_and_other: Columns) -> Columns:
        """Call the user's function on one scene. The positions that it returns become grid offsets."""
        world = self.world
        own, other = (
            Objects(columns | {axis: world.positions(jnp.asarray(columns[axis])) for axis in AXES})
            for columns in own_and_other
        )
        values = self.function.results((*world.space.names, *AXES), AXES, own=own, other=other)
        for axis in values.keys() & AXES:
            offsets = jnp.round((values[axis] - world.center) * world.grid) % (2 * world.grid_reach)
            # Casting NaN to an integer differs by platform.
            values[axis] = jnp.where(jnp.isfinite(offsets), offsets, 0).astype(np.int32)
        return dict(values)


def rule_of(world: World, rule: object, keys: Document, *, is_for_pairs: bool = False) -> Rule:
    """Make the rule that the definition `keys` gives as a text or a function; see `find_function` and `parse_rule`.

    A function is tried at once, so that a mistake raises now and not when sampling.
    """
    if (function := find_function(rule, (*world.space.names, *AXES), keys)) is None:
        return parse_rule(world, rule, is_for_pairs=is_for_pairs)
    if function.code is None:
        return FunctionRule(world, function)
    untried, scenes = FunctionRule(world, function), [probes(world, count) for count in world.possible_counts]
    results = [untried.rewrite(columns, squared_distances(columns)) for columns in scenes]
    assigns = sorted({name for result in results for name in result})
    return FunctionRule(world, function.pinned(assigns, (value for result in results for value in result.values())))
