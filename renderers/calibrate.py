"""Fit the 3D worlds' shapes, lights and materials to SVIB's published Train episodes, by gradient descent.

The gradients go through the renderer. Each stage starts from svibjax/tasks/factor_worlds/calibration.json, and writes
its result back to that file.
"""

import dataclasses
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import tyro

import svibjax
from svibjax.core.mapping import default_mesh, map_examples
from svibjax.renderers import Ambience, Material, Texture
from svibjax.renderers.building import as_arrays, stack_records
from svibjax.runtime.process import use_all_cores
from svibjax.tasks.factor_worlds import scene as studio
from svibjax.tasks.factor_worlds.worlds import WORLDS
from svibjax.tasks.svib.evaluation.fidelity import has_shape, load_frames

FILE = Path(studio.__file__).with_name("calibration.json")
SIDE = 128
# Constants that may be negative; the others are positive, and are fitted as ratios.
SIGNED = re.compile(r"center|angles|pose|relief")
FRACTIONS = re.compile(r"color|metallic|gloss|sheen|roughness|haze$")  # constants that stay between 0 and 1
MEASURES = r"((body|knob|handle|spout)/(center|half_size|rounding|ratio)|pose)"
OPTICS = r"(lights/\w+/power|(grounds|materials)/\w+/(?!relief|texture_scale).*)"


def outline_error(scene: svibjax.renderers.Scene, frame: svibjax.Episodes) -> jax.Array:
    """The squared error of the objects' silhouettes against the published mask.

    The objects are drawn black on a white floor under an even sky, so that the image gives their coverage.
    """
    count = len(scene.objects.scale)
    silhouettes = dataclasses.replace(
        scene,
        objects=scene.objects._replace(material=stack_records([Material(color=0.0)] * count)),
        lights=scene.lights._replace(intensity=0 * scene.lights.intensity),
        ground=scene.ground._replace(material=as_arrays(Material(color=1.0))),
        ambience=as_arrays(Ambience(sky=1.0, object_bounce=0.0, occlusion=0.0)),
        pixel_filter=np.float32(1),
        textures=(Texture.PLAIN,),
        tone_curve="linear",
    )
    coverage, truth = 1 - svibjax.renderers.render(silhouettes, SIDE).image[..., 0], frame.source_mask > 0
    return ((coverage - truth) ** 2).sum() / jnp.sqrt(truth.sum(dtype=jnp.float32))


def pixel_error(scene: svibjax.renderers.Scene, frame: svibjax.Episodes) -> jax.Array:
    """Minus the PSNR of the render against the published image."""
    return 10 * jnp.log10(((svibjax.renderers.render(scene, SIDE).image - frame.source / 255) ** 2).mean())


def blurred_error(scene: svibjax.renderers.Scene, frame: svibjax.Episodes) -> jax.Array:
    """The error of the 8 × 8 block means plus the error of the whole image's mean, in 8-bit levels.

    Our textures only resemble the published ones, so they cannot match pixel by pixel.
    """
    difference = svibjax.renderers.render(scene, SIDE).image - frame.source / 255
    local = difference.reshape(SIDE // 8, 8, SIDE // 8, 8, 3).mean(axis=(1, 3))
    return 255 * (jnp.sqrt((local**2).mean()) + jnp.sqrt((difference.mean(axis=(0, 1)) ** 2).mean()))


class Stage(NamedTuple):
    """One fit: a world, the error to minimise, the constants to fit, and the learning rate."""

    world: str
    error: Callable[[svibjax.renderers.Scene, svibjax.Episodes], jax.Array]
    free: str  # a regular expression for the paths of the constants to fit
    rate: float
    shapes: tuple[str, ...] = ()  # if not empty, only the frames that hold one of these shapes are used


STAGES = {
    "monkey": Stage(
        "clevr", outline_error, r"shapes/monkey/(pose|(skull|muzzle|ear)/(center|half_size|angles))", 0.02, ("monkey",)
    ),
    "teapot": Stage("clevrtex", outline_error, rf"shapes/(teapot|cone)/{MEASURES}|.*/relief", 0.02),
    "clevr": Stage("clevr", pixel_error, rf"clevr/(pixel_filter|ambience/.*|{OPTICS})", 0.03),
    "clevrtex": Stage("clevrtex", blurred_error, rf"clevrtex/(ambience/(sky|backdrop)|{OPTICS})", 0.05),
}


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested dictionaries into one, whose keys are paths such as "clevr/ambience/sky"."""
    flat = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}/") if isinstance(value, dict) else {prefix + key: value}
    return flat


def overlay(tree: dict[str, Any], flat: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A copy of nested dictionaries, with the values at the paths in `flat` replaced."""
    return {
        key: overlay(value, flat, f"{prefix}{key}/") if isinstance(value, dict) else flat.get(prefix + key, value)
        for key, value in tree.items()
    }


def moved(path: str, start: Any, step: jax.Array) -> jax.Array:
    """The constant at `path`, moved from its `start` by the optimiser's unconstrained `step`.

    A constant that starts at 0 stays 0, so parts on the plane of symmetry stay on it.
    """
    start = np.asarray(start, np.float32)
    if SIGNED.search(path):
        return start + step * (start != 0) * (0.02 if "relief" in path else 0.15)
    if FRACTIONS.search(path):
        odds = start / np.maximum(1 - start, 1e-3) * jnp.exp(step)
        return odds / (1 + odds)
    return start * jnp.exp(step * (0.3 if path.startswith("shapes") else 1.0))


def fit(stage: Stage, data: Path, steps: int, batch_size: int) -> None:
    """Run one stage, and write the fitted constants to the calibration file."""
    world, constants = WORLDS[stage.world], json.loads(FILE.read_text())
    frames = load_frames(data, stage.world, "Train")
    if stage.shapes:
        frames = frames.select(has_shape(stage.world, frames, *stage.shapes).any(axis=1))
    start = {path: value for path, value in flatten(constants).items() if re.fullmatch(stage.free, path)}

    def values(shift: dict[str, jax.Array]) -> dict[str, jax.Array]:
        return {path: moved(path, start[path], step) for path, step in shift.items()}

    def error(props: studio.StudioTables, frame: svibjax.Episodes) -> jax.Array:
        return stage.error(studio.build_solids(world, props, frame.source_factors, frame), frame)

    def loss(shift: dict[str, jax.Array], batch: svibjax.Episodes) -> jax.Array:
        props = studio.make_studio(world, overlay(constants, values(shift)))
        return map_examples(error, default_mesh(), 1, jax.tree.map(jnp.asarray, props), batch).mean()

    optimiser = optax.chain(optax.clip_by_global_norm(10.0), optax.adam(optax.cosine_decay_schedule(stage.rate, steps)))

    @jax.jit
    def advance(shift: Any, state: Any, batch: svibjax.Episodes) -> tuple[Any, Any, jax.Array]:
        value, gradient = jax.value_and_grad(loss)(shift, batch)
        updates, state = optimiser.update(gradient, state)
        return optax.apply_updates(shift, updates), state, value

    shift = {path: np.zeros(np.shape(value), np.float32) for path, value in start.items()}
    state, random, history = optimiser.init(shift), np.random.default_rng(0), []
    for step in range(1, steps + 1):
        batch = frames.select(random.choice(len(frames.valid), batch_size))
        shift, state, value = jax.device_get(advance(shift, state, batch))
        history.append(float(value))
        if step % 100 == 0:
            print(f"  step {step}: error {np.mean(history[-100:]):.3f}", flush=True)
    if not np.isfinite(history).all():
        raise SystemExit("The fit diverged, and nothing was written.")
    fitted = {path: np.round(np.asarray(value, float), 5).tolist() for path, value in values(shift).items()}
    text = json.dumps(overlay(json.loads(FILE.read_text()), fitted), indent=1)
    FILE.write_text(re.sub(r"\[[^\]]*\]", lambda match: json.dumps(json.loads(match[0])), text) + "\n")


def main(
    data: Path,
    stages: tuple[Literal["monkey", "teapot", "clevr", "clevrtex"], ...] = ("monkey", "teapot", "clevr", "clevrtex"),
    steps: int = 800,
    batch_size: int = 4,
) -> None:
    """Fit the renderer's constants to the published episodes, and overwrite calibration.json.

    Args:
        data: The folder that holds SVIB's CLEVR and CLEVRTex.
        stages: The fits to run. monkey and teapot fit shapes to masks; clevr and clevrtex fit lights and materials to
            images.
        steps: The number of optimiser steps in each stage.
        batch_size: The number of frames in each step.
    """
    use_all_cores()
    for name in stages:
        print(name, flush=True)
        fit(STAGES[name], data, steps, batch_size)


if __name__ == "__main__":
    tyro.cli(main)
