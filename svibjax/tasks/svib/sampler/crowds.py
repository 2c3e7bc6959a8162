"""The placement of 1 to 10 objects, in integers alone, so that a rule may read and change positions."""

import dataclasses
import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import below, host_integers
from svibjax.tasks.studio.rules import Rule
from svibjax.tasks.studio.worlds import World
from svibjax.tasks.svib.records import Episodes, factors_by_step

_CANDIDATES = 32
_TOO_CLOSE = 1000  # the cost of breaking the distance rule: more than all other flaws of a scene
_UNTOUCHING = {False: 0.9, True: 1.45}  # the spacing at which no two shapes touch, by whether they are 3D
# The unjittered camera's right, up and forward in thousandths, and its distance from the origin.
_VIEW = np.array([(656, 754, 0), (-358, 311, 880), (-664, 578, -474)], np.int32)
_DISTANCE = 11.26
_FOCAL, _COVER = 256, 358  # on a notional screen, an object covers 1.4 times its size


@functools.cache
def _lattice(objects: int) -> tuple[np.ndarray, float]:
    """The most widely spaced [objects, 2] in the unit square, of grids and chequerboards; and their least distance."""
    layouts = []
    for columns, rows, stride in itertools.product(range(2, 6), range(2, 6), (1, 2)):
        cells = np.array([cell for cell in np.ndindex(columns, rows) if sum(cell) % stride == 0])[:objects]
        points = cells / (columns - 1, rows - 1)
        if len(points) == objects:
            distances = (math.dist(*pair) for pair in itertools.combinations(points, 2))
            layouts.append((points, round(min(distances, default=math.inf), 9)))
    return max(layouts, key=lambda layout: layout[1])


def _are_apart(offsets: np.ndarray | Array, radii: np.ndarray | Array) -> np.ndarray | Array:
    """The distance rule, for offsets [..., O, 2] and radii [..., O]."""
    first, second = np.triu_indices(offsets.shape[-2], 1)
    squares = ((offsets[..., first, :] - offsets[..., second, :]) ** 2).sum(axis=-1)
    return (squares >= (radii[..., first] + radii[..., second]) ** 2).all(axis=-1)


@dataclasses.dataclass(frozen=True)
class CrowdPlacement:
    """Each object in turn takes the best of a block of candidates. If all `rounds` fail, a lattice is used."""

    world: World
    rule: Rule | None
    rounds: int = 4

    def __post_init__(self) -> None:
        world, radius = self.world, int(self.world.radii.max())
        if not _are_apart(self._constructed.astype(np.int64), np.full(world.objects, radius, np.int64)):
            share, largest = _lattice(world.objects)[1], max(world.space.sizes)
            fitting = share * world.reach / (world.spacing + share * world.margin)
            raise SvibjaxError(
                f"{world.objects} objects of size {largest:g} do not fit at spacing {world.spacing:g}; keep "
                f"factors.size to {math.floor(999 * fitting) / 1000:g} at most, or lower objects or spacing."
            )

    @property
    def words(self) -> int:
        return self.world.objects * (1 + self.rounds * _CANDIDATES * 2)

    @property
    def retries_often(self) -> bool:
        return False

    def draw(self, words: Array, factors: Array) -> tuple[Array, Array]:
        world, count = self.world, self.world.objects
        if world.spaces_target and self.rule is not None and "size" in self.rule.written:
            factors = factors.at[:, world.space.names.index("size")].set(int(world.in_steps(1).argmax()))
        reach = world.by_size(world.reaches, factors)[:, None, None]
        candidates = below(words[count:].reshape(self.rounds, count, _CANDIDATES, 2), 2 * reach) - reach
        offsets, costs = jax.vmap(functools.partial(self._fill, factors))(candidates)
        is_stuck = costs.min() >= _TOO_CLOSE
        constructed = jnp.asarray(self._constructed)[jnp.argsort(words[:count], stable=True)]
        return jnp.where(is_stuck, constructed, offsets[jnp.argmin(costs)]), is_stuck

    def draw_on_host(self, count: int) -> np.ndarray:
        objects, reach = self.world.objects, int(self.world.reaches.min())
        offsets = host_integers(2 * reach, (count, objects, 2), "crowds") - reach
        shuffles = np.argsort(host_integers(2**30, (count, objects), "lattices"), kind="stable")
        fits = _are_apart(offsets, np.full(objects, self.world.radii.max()))
        return np.where(fits[:, None, None], offsets, self._constructed[shuffles])

    def settle(self, key: Array, episode: Episodes, first: Array) -> tuple[Array, bool, bool]:
        return first, False, True

    def is_valid(self, episode: Episodes, offsets: Array) -> Array:
        stays = self.world.spaces_target and self.rule is not None and not self.rule.moves
        factors = factors_by_step(episode) if stays else episode.source_factors
        return jnp.all(_are_apart(offsets, self.world.by_size(self.world.radii, factors)))

    @property
    def _constructed(self) -> np.ndarray:
        reach = int(self.world.reaches.min())
        return (np.round(_lattice(self.world.objects)[0] * (2 * reach - 1)) - reach).astype(np.int32)

    def _on_screen(self, offsets: Array, sizes: Array) -> tuple[Array, Array]:
        """Where the camera sees objects' centres [..., 2], and the radius that each covers there."""
        centers = jnp.concatenate([offsets, jnp.broadcast_to(sizes, offsets.shape[:-1])[..., None]], axis=-1)
        seen = (centers[..., None, :] * _VIEW).sum(axis=-1, dtype=jnp.int32) // 1000
        depths = seen[..., 2] + round(_DISTANCE * self.world.grid)
        return _FOCAL * seen[..., :2] // depths[..., None], _COVER * sizes // depths

    def _fill(self, factors: Array, candidates: Array) -> tuple[Array, Array]:
        """Offsets from candidates [O, C, 2], and their cost: a little for each pair that touches or hides."""
        world, slots = self.world, jnp.arange(self.world.objects, dtype=jnp.int32)
        tables = world.radii, world.in_steps(_UNTOUCHING[world.is_3d]), world.in_steps(1)
        radii, bodies, sizes = (world.by_size(table, factors) for table in tables)

        def add(placed: Array, slot: Array) -> tuple[Array, Array]:
            gaps = jnp.abs(candidates[slot][:, None] - placed)
            is_apart = (gaps**2).sum(axis=-1) >= (radii + radii[slot]) ** 2
            if self.rule is not None and self.rule.moves:  # objects at opposite edges may meet as one wraps round
                gaps = jnp.minimum(gaps, 2 * world.grid_reach - gaps)
            squares = (gaps**2).sum(axis=-1)
            flaws = (squares < (bodies + bodies[slot]) ** 2) + 2 * (squares < (radii + radii[slot]) ** 2)
            if world.is_3d:
                spots, covers = self._on_screen(placed, sizes)
                spot, cover = self._on_screen(candidates[slot][:, None], sizes[slot])
                flaws += 2 * (((spot - spots) ** 2).sum(axis=-1) < jnp.maximum(cover, covers) ** 2)
            costs = (jnp.where(is_apart, flaws, _TOO_CLOSE) * (slots < slot)).sum(axis=1, dtype=jnp.int32)
            return placed.at[slot].set(candidates[slot, jnp.argmin(costs)]), costs.min()

        offsets, costs = jax.lax.scan(add, candidates[:, 0], slots)
        return offsets, costs.sum(dtype=jnp.int32)
