"""Render the frames of SVIB episodes."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from svibjax.core.errors import SvibjaxError, match_names
from svibjax.core.mapping import map_examples
from svibjax.core.types import Tensor
from svibjax.renderers.rendering import Frame, draw_frame
from svibjax.renderers.scene import Scene
from svibjax.renderers.settings import Settings, check_softness
from svibjax.renderers.sprites import Sprites
from svibjax.tasks.rendering import RenderRequest, pixel_field, sprites_at_once
from svibjax.tasks.studio.scene import build_scene
from svibjax.tasks.studio.worlds import World
from svibjax.tasks.svib.records import DRAWN_FROM, FRAMES, ROLLOUT, Episodes


@dataclasses.dataclass(frozen=True)
class EpisodeRenderer:
    """The pixels of one episode. Flow leads from source to target and back, and in a rollout to the next step."""

    world: World
    frames: tuple[str, ...]
    settings: Settings

    def __call__(self, softness: Array, episode: Episodes) -> Episodes:
        def scene_of(state: Episodes) -> Scene | Sprites:
            return build_scene(self.world, state.factors, episode.replace(**state))

        def draw(job: tuple[Episodes, Episodes | None]) -> Frame:
            return draw_frame(scene_of(job[0]), job[1] and scene_of(job[1]), softness, self.settings)

        jobs = [self._job(episode, name) for name in self.frames]
        if ROLLOUT in self.frames or (self.world.is_3d and len(jobs) > 1):
            # One batch, so that the renderer is compiled once. The rollout comes last.
            stills = len(jobs) - (ROLLOUT in self.frames)
            rows = [*jax.tree.map(lambda leaf: leaf[None], jobs[:stills]), *jobs[stills:]]
            batch = jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *rows)
            frames = jax.vmap(draw)(batch) if self.world.is_3d else jax.lax.map(draw, batch)
            drawn = [frames.select(row if row < stills else slice(stills, None)) for row in range(len(jobs))]
        else:
            drawn = list(map(draw, jobs))
        pixels = {}
        for name, frame in zip(self.frames, drawn, strict=True):
            for output, value in frame.items():
                field = pixel_field(name, output)
                pixels[field] = value[0] if name == ROLLOUT and field == output else value
        return Episodes(pixels)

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
    # The 3D renderer takes a device's whole share, and makes its own groups.
    chunk = len(inputs.positions) if world.is_3d else sprites_at_once(settings)
    return map_examples(EpisodeRenderer(world, chosen, settings), mesh, chunk, check_softness(request.softness), inputs)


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
