"""Draw a clip's scene at the moment of the toss: its objects, its camera and its setting.

A *bind* is a combination of factor values, given here by its row-major number.
"""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below, example_key, random_words, uniform
from svibjax.core.records import where_rows
from svibjax.core.types import Tensor
from svibjax.objects.natural import palettes
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.catalogue_scenes.scene import appearance_words, draw_appearance
from svibjax.tasks.movi.records import Clips
from svibjax.tasks.movi.sampler.cameras import CAMERA_DRAWS, along_path, draw_camera
from svibjax.tasks.movi.sampler.objects import Cast, Overrides, pure_hue
from svibjax.tasks.movi.sampler.placement import place, toss_velocities
from svibjax.tasks.movi.vocabulary import FOCAL, HUES, LIGHTS

_GRAY = 0.5
_PATTERN_DISTANCE = 16.0  # scales a landscape's pattern, as if a catalogue scene's camera stood this far away


class Pool(NamedTuple):
    """The integers among which something is drawn evenly: the first `length` of `values`, whose rest is padding."""

    values: Tensor
    length: Tensor

    @staticmethod
    def of(values: object, size: int) -> "Pool":
        """A pool that is padded to `size`, so that all splits share one compiled program."""
        return Pool(np.resize(np.array(values, np.int32), size), np.int32(np.size(values)))  # type: ignore[arg-type]

    def draw(self, words: Array) -> Array:
        return jnp.asarray(self.values)[below(words, jnp.maximum(self.length, 1))]


class Source(NamedTuple):
    """The arrays that all clips of a split share.

    Attributes:
        root: The task's `root_key`.
        binds: The binds of the objects.
        first_count: How many of the leading binds the first object draws from.
        tossed: The numbers of tossed objects.
        resting: The numbers of objects at rest.
        backgrounds: The backgrounds, in the sets C to E.
        spread: 1 if sizes and hues fill the ranges that their factors' values stand for, and 0 if they are exact.
        overrides: What the hidden rule assigns.
    """

    root: Tensor
    binds: Pool
    first_count: Tensor
    tossed: Pool
    resting: Pool
    backgrounds: Pool
    spread: Tensor
    overrides: Overrides


def blanked(fields: dict[str, Array], is_present: Array) -> dict[str, Array]:
    """Give the empty slots of fields [O, ...] the values that `Clips` states: −1, the identity, or zeros."""

    def blank(name: str, field: Array) -> Array:
        value = np.eye(3) if name.endswith("rotations") else -1 if field.dtype.kind == "i" else 0
        return jnp.broadcast_to(jnp.asarray(value, field.dtype), field.shape)

    return where_rows(is_present, fields, {name: blank(name, field) for name, field in fields.items()})


@dataclasses.dataclass(frozen=True)
class StartSampler:
    """Makes the fields of one clip that need no simulation. The slots of the tossed objects come first.

    Attributes:
        cast: The objects to choose from.
        tossed_slots: The most tossed objects that a clip of any split has.
        resting_slots: The most objects at rest.
        camera: One of `options.CAMERAS`.
        length: The number of frames.
    """

    cast: Cast
    tossed_slots: int
    resting_slots: int
    camera: str
    length: int
    retries_often = False

    def __call__(self, source: Source, index: Array) -> Clips:
        key = example_key(jnp.asarray(source.root), index)
        count, cast = self.tossed_slots + self.resting_slots, self.cast
        sizes_of_blocks = 2, count, count, 4 * count, CAMERA_DRAWS, appearance_words(count) + count + 16
        counts, bind_words, variant_words, numbers, camera_numbers, look_words = jnp.split(
            random_words(key, sum(sizes_of_blocks)), np.cumsum(sizes_of_blocks)[:-1]
        )
        rng, slots = Rng(uniform(numbers)), jnp.arange(count, dtype=jnp.int32)
        is_tossed, resting_slot = slots < source.tossed.draw(counts[0]), slots - self.tossed_slots
        is_present = is_tossed | ((resting_slot >= 0) & (resting_slot < source.resting.draw(counts[1])))

        binds = source.binds._replace(length=jnp.where(slots == 0, source.first_count, source.binds.length))
        factors = cast.space.unravel(binds.draw(bind_words))
        size_shifts, hue_shifts = rng.uniform(-0.5, 0.5, (2, count)) * source.spread
        variants, sizes = cast.variants(factors, below(variant_words, 2**24)), cast.sizes(factors, size_shifts)
        if cast.models.catalogue is None:
            setting, colors = self._studio(source, look_words), {"colors": cast.colors(factors, hue_shifts)}
        else:
            setting, colors = self._daylight(source, look_words, variants)

        path, aim = draw_camera(Rng(uniform(camera_numbers)), self.camera)
        positions, rotations, fits = place(cast.models.solids, key, variants, sizes * is_present, is_tossed, path)
        objects = colors | cast.properties(source.overrides, factors, variants, sizes)
        objects |= {"factors": factors, "variants": variants, "sizes": sizes}
        objects |= {"start_positions": positions, "start_rotations": rotations}
        return Clips(
            blanked(objects, is_present) | setting,
            index=index,
            valid=fits & (index[0] < np.uint32(2**31)) & (source.binds.length > 0),
            object_present=is_present,
            tossed=is_tossed,
            start_velocities=jnp.where(is_tossed[:, None], toss_velocities(rng, positions), 0.0),
            camera_positions=along_path(path, self.length),
            camera_targets=along_path(aim, self.length),
            focal=jnp.float32(FOCAL),
        )

    def _studio(self, source: Source, words: Array) -> dict[str, Array]:
        """The studio's lights and the colour of its floor.

        Metal mirrors the floor, so on a coloured one it can seem to have another hue. Exact hues get a grey floor.
        """
        rng = Rng(uniform(words))
        lights, hue = rng.uniform(shape=(len(LIGHTS), 3)) + np.array(LIGHTS, np.float32), rng.uniform()
        is_colored = (source.spread > 0) & (self.cast.recipe.colors == HUES)
        return {"lights": lights, "floor_color": jnp.where(is_colored, pure_hue(hue), _GRAY)}

    def _daylight(self, source: Source, words: Array, variants: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        """The background with its light, and the objects' colours, from the palette of each one's category."""
        models, count = self.cast.models, len(variants)
        drawn = draw_appearance(words[: appearance_words(count)], jnp.float32(_PATTERN_DISTANCE))
        table = jnp.asarray(palettes(models.catalogue)[models.catalogue_rows], jnp.float32)
        main, trim = jnp.moveaxis(table[variants, below(words[-count:], table.shape[1])], 1, 0)
        setting = {name: drawn[name] for name in ("terrain", "sun", "light")}
        accents = jnp.concatenate([trim[:, None], drawn["colors"][:, 2:]], axis=1)
        background = source.backgrounds.draw(words[-count - 1])
        return setting | {"background": background}, {"colors": main, "accent_colors": accents}
