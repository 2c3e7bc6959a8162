"""Counterfactual episodes, in which one factor of one source object is changed."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.mapping import examples_per_chunk, map_examples
from svibjax.core.types import FactorValue, Tensor
from svibjax.tasks.factor_worlds.interventions import per_episode, value_index
from svibjax.tasks.svib.records import DRAWN_FROM, Episodes, without_pixels
from svibjax.tasks.svib.render import checked_inputs
from svibjax.tasks.svib.sampler.episodes import Sampler

# The fields that the rule derives from the source, which must be computed again after a change.
_CONSEQUENCES = {name for frame, names in DRAWN_FROM.items() if frame != "source" for name in names}


@dataclasses.dataclass(frozen=True)
class _Revision:
    """Sets factor number `axis` of one object in one episode, applies the rule again, and checks the placement."""

    sampler: Sampler

    def __call__(self, axis: Array, job: tuple[Episodes, Array, Array]) -> Episodes:
        (episode, slot, value), world = job, self.sampler.world
        fits = (slot >= 0) & (slot < world.objects) & (value >= 0) & (value < jnp.array(world.space.shape)[axis])
        factors = episode.source_factors.astype(jnp.int32)
        fits &= factors[slot, 0] >= 0
        factors = jnp.where(fits, factors.at[slot, axis].set(value), factors)
        offsets = world.offsets(episode.positions)
        labels = self.sampler.labels(factors, offsets)
        is_inside = (jnp.abs(offsets) <= world.by_size(world.reaches, factors)[:, None]).all()
        is_placed = self.sampler.is_valid(episode.replace(**labels), offsets)
        return labels.replace(valid=episode.valid & fits & is_inside & is_placed)


def revise(
    sampler: Sampler, mesh: Mesh, scenes: Episodes, slot: int | Tensor, factor: str, value: int | FactorValue | Tensor
) -> Episodes:
    """Change one factor in one episode or a batch. `SvibTask.counterfactual` describes the arguments."""
    world = sampler.world
    inputs = Episodes({name: f for name, f in checked_inputs(world, scenes).items() if name not in _CONSEQUENCES})
    *lead, objects, _ = inputs.positions.shape
    if objects != world.objects:
        raise SvibjaxError(f"These scenes have {objects} objects, and the task {world.objects}; pass its own scenes.")
    factor, shape = match_name("factor", factor, world.space.names), tuple(lead)
    inputs = inputs.replace(valid=scenes.get("valid", np.ones(shape, bool)))
    job = inputs, per_episode("slot", slot, objects, shape), value_index(world, factor, value, shape)
    revised = map_examples(
        _Revision(sampler),
        mesh,
        examples_per_chunk(mesh, sampler.retries_often),
        np.int32(world.space.names.index(factor)),
        job if shape else jax.tree.map(lambda field: field[None], job),
    )
    kept = Episodes({name: field for name, field in without_pixels(scenes).items() if name not in _CONSEQUENCES})
    return kept.replace(**(revised if shape else revised.select(0)))
