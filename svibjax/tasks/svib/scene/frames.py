"""Render the frames of SVIB episodes."""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh
from jaxtyping import PyTree

from svibjax.core.errors import SvibjaxError, match_names
from svibjax.core.mapping import WHOLE_SHARD, map_examples
from svibjax.core.types import Tensor
from svibjax.renderers.rendering import Frame, draw_frame
from svibjax.renderers.scene import Scene
from svibjax.renderers.settings import Settings, check_softness
from svibjax.renderers.sprites import Sprites
from svibjax.tasks.rendering import SHARED_OUTPUTS, RenderRequest, map_sprites, pixel_field
from svibjax.tasks.studio.scene import build_scene
from svibjax.tasks.studio.worlds import World
from svibjax.tasks.svib.records import DRAWN_FROM, FRAMES, ROLLOUT, Episodes


@dataclasses.dataclass(frozen=True)
class EpisodeRenderer:
    """The pixels of one device's episodes.

    Flow leads from source to target and back, and in a rollout to the next step.
    """

    world: World
    frames: tuple[str, ...]
    settings: Settings

    def __call__(self, softness: Array, episodes: Episodes) -> Episodes:
        def draw(scenes: PyTree) -> Frame:
            return draw_frame(scenes[0], scenes[1], softness, self.settings)

        count = len(episodes.positions)
        scenes = [jax.vmap(functools.partial(self._scenes, name))(episodes) for name in self.frames]
        rows = jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2), scenes)
        if self.world.is_3d:  # one batch, so that the renderer is compiled once
            joined = jax.vmap(draw)(jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *rows))
            ends = np.cumsum([0, *(len(jax.tree.leaves(each)[0]) for each in rows)])
            drawn = [joined.select(slice(*bounds)) for bounds in itertools.pairwise(ends)]
        else:  # a loop for each, which writes straight into its field
            drawn = [map_sprites(draw, self.settings, each) for each in rows]
        pixels = {}
        for name, frame in zip(self.frames, drawn, strict=True):
            for output, value in frame.items():
                field, clips = pixel_field(name, output), value.reshape(count, -1, *value.shape[1:])
                pixels[field] = clips if name == ROLLOUT and output not in SHARED_OUTPUTS else clips[:, 0]
        return Episodes(pixels)

    def _scenes(self, name: str, episode: Episodes) -> PyTree:
        """The scenes of one image field, with a first axis of frames; and those that flow leads to."""

        def scene_of(state: Episodes) -> Scene | Sprites:
            return build_scene(self.world, state.factors, episode.replace(**state))

        states = self._job(episode, name)
        states = states if name == ROLLOUT else jax.tree.map(lambda leaf: leaf[None], states)
        return tuple(state and jax.vmap(scene_of)(state) for state in states)

    def _job(self, episode: Episodes, name: str) -> tuple[Episodes, Episodes | None]:
        """What changes from frame to frame, and the same for the frame that flow leads to."""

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
    """The pixel fields of a batch."""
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
    """Those that every scene of a world has."""
    return ("positions", "source_factors", *("camera", "lights") * world.is_3d, *["ground"] * bool(world.grounds))


def checked_inputs(world: World, scenes: Episodes) -> Episodes:
    """The fields of a caller's record that decide its pixels."""
    inputs = {name: scenes[name] for name in scene_fields(world)}
    for factors, positions in DRAWN_FROM.values():
        if factors in scenes:
            _check_factors(world, scenes[factors])
            inputs |= {name: scenes[name] for name in (factors, positions) if name in scenes}
    return Episodes(
        jax.tree.map(lambda field: field.astype(np.float32) if field.dtype == np.float64 else field, inputs)
    )


def _check_factors(world: World, factors: Tensor) -> None:
    """JAX would clamp an index that is out of range, and draw the wrong object."""
    shape = world.space.shape
    on_host = isinstance(factors, np.ndarray)
    if factors.shape[-1] != len(shape) or (on_host and not ((factors >= 0) & (factors < np.array(shape))).all()):
        raise SvibjaxError(
            f"These factors do not fit {world.name}; give indices of {', '.join(world.space.names)} below {shape}."
        )
