"""Render the frames of SVIB episodes."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from svibjax.core.errors import ImageSize, SvibjaxError, match_names
from svibjax.core.mapping import images_per_chunk, map_examples, runs_in_lockstep
from svibjax.renderers.rendering import Frame, draw_frame
from svibjax.renderers.settings import Settings, check_settings, check_softness
from svibjax.tasks.svib.episodes import FRAMES, Episodes
from svibjax.tasks.svib.staging import stage
from svibjax.tasks.svib.worlds import World

_SHARED_OUTPUTS = ("intrinsics", "camera_from_world")


@dataclasses.dataclass(frozen=True)
class Painter:
    """The pixels of one episode. A frame's flow leads to the other frame."""

    world: World
    frames: tuple[str, ...]
    settings: Settings

    def __call__(self, softness: Array, episode: Episodes) -> Episodes:
        def draw(factors: Array, others: Array | None) -> Frame:
            following = None if others is None else stage(self.world, others, episode)
            return draw_frame(stage(self.world, factors, episode), following, softness, self.settings)

        flows = "flow" in self.settings.outputs
        opposite = dict(zip(FRAMES, reversed(FRAMES), strict=True))
        jobs = [
            (episode[f"{name}_factors"], episode[f"{opposite[name]}_factors"] if flows else None)
            for name in self.frames
        ]
        if self.world.is_3d and len(jobs) > 1:
            # A loop, so that the 3D renderer is compiled once.
            both = jax.lax.map(lambda job: draw(*job), jax.tree.map(lambda *leaves: jnp.stack(leaves), *jobs))
            drawn = [both.select(row) for row in range(len(jobs))]
        else:
            drawn = [draw(*job) for job in jobs]
        pixels = Episodes()
        for name, frame in zip(self.frames, drawn, strict=True):
            for output, value in frame.items():
                prefixed = output if output in _SHARED_OUTPUTS else f"{name}_{output}"
                pixels[name if output == "image" else prefixed] = value
        return pixels


def paint(
    world: World,
    mesh: Mesh,
    scenes: Episodes,
    *,
    image_size: ImageSize,
    quality: str,
    frames: Iterable[str] | None = None,
    outputs: Iterable[str] = (),
    dtype: Any = "uint8",
    softness: Any = 0.0,
) -> Episodes:
    """`scenes` with their pixels added. `SvibTask.render` describes the options."""
    geometry = ["positions", *(["camera", "lights"] if world.is_3d else []), *(["ground"] if world.grounds else [])]
    if not isinstance(scenes, dict) or any(name not in scenes for name in ["source_factors", *geometry]):
        raise SvibjaxError(
            f"These are no {world.name} scenes; pass what sample() or read_svib() returned for that world."
        )
    held = [name for name in FRAMES if f"{name}_factors" in scenes]
    inputs = Episodes({name: scenes[name] for name in [*geometry, *(f"{name}_factors" for name in held)]})
    for name in held:
        _check_factors(world, inputs[f"{name}_factors"])
    lockstep = runs_in_lockstep(mesh)
    settings = check_settings(image_size, quality, dtype, outputs, is_3d=world.is_3d, lockstep=lockstep)
    chosen = match_names("frame", held if frames is None else frames, held)
    if not chosen:
        raise SvibjaxError(f"frames is empty; choose from: {', '.join(held)}. For no pixels, use sample().")
    if "flow" in settings.outputs and len(held) < 2:
        raise SvibjaxError("Flow leads from source to target, and these scenes have no target; leave 'flow' out.")
    inputs = jax.tree.map(lambda field: field.astype(np.float32) if field.dtype == np.float64 else field, inputs)
    is_bare = inputs.positions.ndim == 2
    pixels = map_examples(
        Painter(world, chosen, settings),
        mesh,
        images_per_chunk(lockstep, settings.size),
        check_softness(softness),
        inputs.select(None) if is_bare else inputs,
    )
    # Pixels of an earlier render may have another size, so none of them is kept.
    stale = [name for name in scenes if name.startswith((*FRAMES, *_SHARED_OUTPUTS)) and name not in inputs]
    kept = Episodes({name: field for name, field in scenes.items() if name not in stale})
    return kept.replace(**(pixels.select(0) if is_bare else pixels))


def _check_factors(world: World, factors: Any) -> None:
    """JAX would clamp an index that is out of range, and draw the wrong object."""
    shape = world.space.shape
    on_host = isinstance(factors, np.ndarray)
    if factors.shape[-1] != len(shape) or (on_host and not ((factors >= 0) & (factors < shape)).all()):
        raise SvibjaxError(
            f"These factors do not fit {world.name}; give indices of {', '.join(world.space.names)} below {shape}."
        )
