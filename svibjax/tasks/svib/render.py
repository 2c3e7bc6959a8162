"""Render the frames of SVIB episodes."""

import collections
import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from svibjax.core.errors import SvibjaxError, match_names
from svibjax.core.mapping import WHOLE_SHARD, map_examples
from svibjax.core.types import Tensor
from svibjax.renderers.rendering import Frame, draw_frame
from svibjax.renderers.settings import Settings, check_softness
from svibjax.tasks.factor_worlds.scene import build_scene
from svibjax.tasks.factor_worlds.worlds import World
from svibjax.tasks.rendering import SHARED_OUTPUTS, RenderRequest, pixel_field
from svibjax.tasks.svib.records import DRAWN_FROM, FRAMES, ROLLOUT, Episodes


@dataclasses.dataclass(frozen=True)
class EpisodeRenderer:
    """Renders the image fields named in `frames` for one device's episodes.

    The source's optical flow leads to the target, and the target's to the source. In a rollout, flow leads to the next
    step.
    """

    world: World
    frames: tuple[str, ...]
    settings: Settings

    def __call__(self, softness: Array, episodes: Episodes) -> Episodes:
        @jax.jit  # traced once for all the image fields
        def draw(episode: Episodes, *states: Episodes | None) -> Frame:
            scene, following = (
                state and build_scene(self.world, state.factors, episode.replace(**state)) for state in states
            )
            return draw_frame(scene, following, softness, self.settings)  # type: ignore[arg-type]

        def draw_fields(names: tuple[str, ...], episode: Episodes) -> dict[str, Array]:
            jobs = [
                jax.tree.map(
                    lambda leaf, name=name: leaf if name == ROLLOUT else leaf[None], self._frame_states(episode, name)
                )
                for name in names
            ]
            frames = jax.vmap(functools.partial(draw, episode))(
                *jax.tree.map(lambda *rows: jnp.concatenate(rows), *jobs)
            )
            starts = np.cumsum([0, *(len(state.factors) for state, _ in jobs)]).tolist()
            return {
                pixel_field(name, output): field[start:stop]
                if name == ROLLOUT and output not in SHARED_OUTPUTS
                else field[start]
                for name, (start, stop) in zip(names, itertools.pairwise(starts), strict=True)
                for output, field in frames.items()
            }

        # Compiled kernels are called once for each field, and write it in place. XLA would compile the whole renderer
        # again for each call, so there all fields are drawn in one.
        groups = [(name,) for name in self.frames] if self.settings.schedule.is_compiled else [self.frames]
        return Episodes(
            collections.ChainMap(*(jax.vmap(functools.partial(draw_fields, names))(episodes) for names in groups))
        )

    def _frame_states(self, episode: Episodes, name: str) -> tuple[Episodes, Episodes | None]:
        """The factors and any moving positions of an image field, and of the frame that its flow leads to, if any."""

        def state(frame: str) -> Episodes:
            factors, positions = DRAWN_FROM[frame]
            changing = Episodes(factors=episode[factors])
            if "target_positions" in episode or "frame_positions" in episode:
                shape = (*changing.factors.shape[:-1], 2)
                return changing.replace(positions=jnp.broadcast_to(episode.get(positions, episode.positions), shape))
            return changing

        if "flow" not in self.settings.outputs:
            return state(name), None
        if name == ROLLOUT:
            last = len(episode.factors) - 1
            return state(name), state(name).select(np.minimum(np.arange(last + 1) + 1, last))
        return state(name), state(FRAMES[name == FRAMES[0]])


def render_episodes(world: World, mesh: Mesh, scenes: Episodes, request: RenderRequest) -> Episodes:
    """Render a batch of episodes, and return only the rendered fields."""
    inputs, settings = checked_inputs(world, scenes), request.settings(mesh, is_3d=world.is_3d)
    held = [name for name, (factors, _) in DRAWN_FROM.items() if factors in inputs]
    chosen = match_names("frame", held if request.frames is None else request.frames, held)
    if not chosen:
        raise SvibjaxError(f"frames is empty; choose from: {', '.join(held)}. For no pixels, use sample().")
    if "flow" in settings.outputs and "target" not in held:
        raise SvibjaxError("Flow leads from source to target, and these scenes have no target; leave 'flow' out.")
    return map_examples(
        EpisodeRenderer(world, chosen, settings), mesh, WHOLE_SHARD, check_softness(request.softness), inputs
    )


def scene_fields(world: World) -> tuple[str, ...]:
    """The names of the fields that are needed to render any scene of this world."""
    return ("positions", "source_factors", *("camera", "lights") * world.is_3d, *["ground"] * bool(world.grounds))


def checked_inputs(world: World, scenes: Episodes) -> Episodes:
    """The fields of a caller's record that decide its pixels, with the factors checked and floats in 32 bits."""
    inputs = {name: scenes[name] for name in scene_fields(world)}
    for factors, positions in DRAWN_FROM.values():
        if factors in scenes:
            _check_factors(world, scenes[factors])
            inputs |= {name: scenes[name] for name in (factors, positions) if name in scenes}
    return Episodes(
        jax.tree.map(lambda field: field.astype(np.float32) if field.dtype == np.float64 else field, inputs)
    )


def _check_factors(world: World, factors: Tensor) -> None:
    """Refuse factors that do not fit the world. JAX would clamp an index out of range, and draw the wrong object."""
    shape = world.space.shape
    on_host = isinstance(factors, np.ndarray)
    if on_host and world.is_padded:
        factors = factors[(factors != -1).any(axis=-1)]
    if factors.shape[-1] != len(shape) or (on_host and not ((factors >= 0) & (factors < np.array(shape))).all()):
        raise SvibjaxError(
            f"These factors do not fit {world.name}; give indices of {', '.join(world.space.names)} below {shape}."
        )
