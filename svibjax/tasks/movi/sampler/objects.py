"""What follows from an object's factors: its size, its colour in the studio, and its physical properties."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.factors import FactorSpace
from svibjax.core.types import Tensor
from svibjax.tasks.movi.recipes import Models, Recipe, factor_space
from svibjax.tasks.movi.vocabulary import CLEVR_COLORS, HOUSEHOLD, HUES, MATERIALS


class Overrides(NamedTuple):
    """What a hidden rule makes of the properties mass, bounce and friction.

    Attributes:
        table: [binds, 3]: the properties of each bind (combination of factor values).
        is_assigned: [3]: whether the rule assigns each property. The others keep the recipe's values.
    """

    table: Tensor
    is_assigned: Tensor


def pure_hue(hue: Array) -> Array:
    """The colour [..., 3] of full saturation and value whose hue is this share of a turn from red."""
    sixths = (hue[..., None] * 6 + np.array([0, 4, 2], np.float32)) % 6
    return jnp.clip(jnp.abs(sixths - 3) - 1, 0.0, 1.0)


@dataclasses.dataclass(frozen=True)
class Cast:
    """The objects that a task may have. The methods take `factors` [..., F] without empty slots.

    Where Kubric draws a size or a hue from a range, each value of the factor stands for an equal part of that range.
    `shift`, from −0.5 to 0.5, says where in that part an object lies.
    """

    recipe: Recipe
    models: Models

    @property
    def space(self) -> FactorSpace:
        return factor_space(self.recipe, self.models)

    def variants(self, factors: Array, number: Array) -> Array:
        """Each object's 3D model: the one with this `number` among those of its shape, which wraps round."""
        first, count = jnp.moveaxis(jnp.asarray(self.models.ranges)[self.space.column(factors, "shape")], -1, 0)
        return first + number % count

    def sizes(self, factors: Array, shift: Array | float) -> Array:
        middles = jnp.array(self.recipe.sizes, jnp.float32)[self.space.column(factors, "size")]
        return middles + shift * self.recipe.size_step

    def colors(self, factors: Array, shift: Array | float) -> Array:
        """The linear colours [..., 3] of objects in the studio."""
        chosen = self.space.column(factors, "color")
        if self.recipe.colors == HUES:
            return pure_hue((chosen.astype(jnp.float32) + shift) / len(HUES))
        return jnp.asarray(np.array([*CLEVR_COLORS.values()], np.float32) / 255)[chosen]

    def properties(self, overrides: Overrides, factors: Array, variants: Array, sizes: Array) -> dict[str, Array]:
        """The fields `masses`, `restitutions` and `frictions`."""
        if "material" in self.space.names:
            substances = jnp.array([*MATERIALS.values()], jnp.float32)[self.space.column(factors, "material")]
        else:
            substances = jnp.broadcast_to(jnp.array(HOUSEHOLD, jnp.float32), (*sizes.shape, 3))
        density, friction, restitution = jnp.moveaxis(substances, -1, 0)
        mass = density * jnp.asarray(self.models.solids.volume, jnp.float32)[variants] * sizes**3
        ruled = jnp.asarray(overrides.table)[self.space.ravel(factors)]
        chosen = jnp.where(overrides.is_assigned, ruled, jnp.stack([mass, restitution, friction], axis=-1))
        return dict(zip(("masses", "restitutions", "frictions"), jnp.moveaxis(chosen, -1, 0), strict=True))
