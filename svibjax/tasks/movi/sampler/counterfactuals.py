"""Counterfactual tosses, in which one object is removed, or one of its factors is changed."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.records import where_rows
from svibjax.tasks.movi.records import Clips
from svibjax.tasks.movi.sampler.objects import Cast, Overrides
from svibjax.tasks.movi.sampler.placement import Hulls, lying
from svibjax.tasks.movi.sampler.starts import blanked

# The fields [O, ...] that describe the objects at the toss.
_OBJECT_FIELDS = (
    *("object_present", "tossed", "factors", "variants", "sizes", "colors", "accent_colors"),
    *("masses", "frictions", "restitutions", "start_positions", "start_rotations", "start_velocities"),
)


@dataclasses.dataclass(frozen=True)
class Revision:
    """Changes one object of one clip at the toss. The clip becomes invalid if the slot is empty.

    A changed object gets the properties that its new factors imply. It keeps its centre of mass, except that an object
    at rest still lies on the floor. Nothing moves to make room, so the clip also becomes invalid if the object's new
    shape or size may overlap something.

    Attributes:
        cast: The task's objects.
        factor: The name of the factor to change, or None to remove the object.
    """

    cast: Cast
    factor: str | None

    def __call__(self, overrides: Overrides, job: tuple[Clips, Array, Array]) -> Clips:
        clip, slot, value = job
        is_chosen = (np.arange(len(clip.sizes), dtype=np.int32) == slot) & clip.object_present
        fields = {name: clip[name] for name in _OBJECT_FIELDS if name in clip}
        if self.factor is None:
            return clip.replace(**blanked(fields, ~is_chosen), valid=clip.valid & is_chosen.any())
        axis = self.cast.space.names.index(self.factor)
        fits = is_chosen.any() & (value >= 0) & (value < self.cast.space.shape[axis])
        is_changed = is_chosen & fits & (clip.factors[:, axis] != value)
        changed = self._changed(overrides, clip, jnp.maximum(clip.factors, 0).at[:, axis].set(value))
        revised = clip.replace(**where_rows(is_changed, changed, {name: fields[name] for name in changed}))
        if self.factor in ("shape", "size"):
            fits &= ~(is_changed & self._are_cramped(revised)).any()
        return revised.replace(valid=clip.valid & fits)

    def _changed(self, overrides: Overrides, clip: Clips, factors: Array) -> dict[str, Array]:
        """The fields that each object would have with these `factors`."""
        cast, variants, sizes = self.cast, jnp.maximum(clip.variants, 0), clip.sizes
        heights, rotations, fields = clip.start_positions[:, 2], clip.start_rotations, {"factors": factors}
        if self.factor == "color":
            fields["colors"] = cast.colors(factors, 0.0)
        elif self.factor == "size":
            sizes = cast.sizes(factors, 0.0)
            heights = heights * sizes / jnp.maximum(clip.sizes, 1e-6)
        elif self.factor == "shape":
            variants, pose, yaw = cast.variants(factors, variants), jnp.int32(0), jnp.float32(0)
            lay = jax.vmap(functools.partial(lying, cast.models.solids), (0, 0, None, None))
            heights, rotations = lay(variants, sizes, pose, yaw)
        positions, rotations = where_rows(
            clip.tossed,
            (clip.start_positions, clip.start_rotations),
            (clip.start_positions.at[:, 2].set(heights), rotations),
        )
        fields |= {"variants": variants, "sizes": sizes, "start_positions": positions, "start_rotations": rotations}
        return fields | cast.properties(overrides, factors, variants, sizes)

    def _are_cramped(self, clip: Clips) -> Array:
        """[O]: whether each object may overlap another at the toss, or is tossed from within the floor."""
        solids, variants = self.cast.models.solids, jnp.maximum(clip.variants, 0)
        hulls = Hulls.of(solids, variants, clip.sizes, clip.start_positions, clip.start_rotations)
        gaps = jax.tree.map(lambda field: field[:, None], hulls).gaps(jax.tree.map(lambda field: field[None], hulls))
        bottoms = jnp.maximum(hulls.box.center[:, 2] - hulls.reaches[:, 2], hulls.origin[:, 2] - hulls.radius)
        return ((gaps < 0) & ~np.eye(len(variants), dtype=bool)).any(axis=1) | (clip.tossed & (bottoms < 0))
