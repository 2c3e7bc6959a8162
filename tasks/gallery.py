"""Draw the documentation's contact sheets of the object catalogue, the backgrounds and the places."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import tyro

from svibjax.core.keys import example_key, random_words, root_key, uniform
from svibjax.core.mapping import default_mesh
from svibjax.io.sheets import contact_sheet, write_sheet
from svibjax.objects.backgrounds import background_names
from svibjax.objects.catalogue import FLAT, FLYERS, Catalogue
from svibjax.objects.facts import PLACES, facts
from svibjax.renderers.geometry.vectors import floats
from svibjax.runtime.process import use_all_cores
from svibjax.tasks.abilities import Tile
from svibjax.tasks.catalogue_scenes.bodies import Body, draw_variants
from svibjax.tasks.catalogue_scenes.boxes import UP, about_z, corners, heading
from svibjax.tasks.catalogue_scenes.cameras import frame_points, looking
from svibjax.tasks.catalogue_scenes.clips import render_catalogue_clips
from svibjax.tasks.catalogue_scenes.furnishing import FURNITURE_COUNTS, furnish
from svibjax.tasks.catalogue_scenes.natural import NaturalColors
from svibjax.tasks.catalogue_scenes.scene import appearance_words, draw_appearance
from svibjax.tasks.rendering import RenderRequest

CATALOGUE = Catalogue(added=FLYERS)
# The two objects that each place is furnished round.
COUPLES = ["mug camera", "bottle pot", "dog stool", "cat bag", "person dog", "chair parcel", "bus motorcycle"]
COUPLES += ["dog bicycle", "horse sheep", "elephant person", "truck car"]


def portrait(variant: jax.Array, background: jax.Array, elevation: jax.Array, fill: jax.Array) -> dict:
    """Build a one-frame scene of a single object, which the camera frames from `elevation` to a share `fill`."""
    body, turn = Body.of(CATALOGUE.shapes, variant), about_z(-0.7)
    position, focal = body.half * floats([0, 0, 1]), jnp.float32(1.3)
    camera = frame_points(corners(body.hull(position, turn)), looking(elevation, 0.0), focal, fill, jnp.zeros(2))
    look = draw_appearance(
        random_words(jax.random.key(variant), appearance_words(1)), jnp.linalg.norm(camera.position - position)
    )
    return look | {
        "variants": variant[None],
        "sizes": 2 * body.half[None],
        "focal": focal,
        "background": background,
        "sun": floats([0.3, -0.5, 0.812]),
        "positions": position[None, None],
        "rotations": turn[None, None],
        "camera_position": camera.position[None],
        "camera_rotation": camera.rotation[None],
    }


def furnished(number: jax.Array, place: jax.Array, categories: jax.Array, level: jax.Array) -> dict:
    """Build a one-frame scene of two objects in a place, with the furniture of a level of difficulty."""
    key = example_key(jnp.asarray(root_key("gallery")), jnp.stack([0, number]).astype(jnp.uint32))
    words = random_words(key, 4 + appearance_words(2))
    variants, turns = (
        draw_variants(CATALOGUE, words[:2], categories),
        about_z(jnp.pi * (uniform(words[2:4]) > 0.5) + 0.6),
    )
    bodies = Body.of(CATALOGUE.shapes, variants).stretched(jnp.asarray(facts(CATALOGUE).scale)[variants, None])
    positions = heading(-0.3) * bodies.footprint.sum() * floats([[0.6], [-0.6]]) + bodies.half * UP
    hulls, focal = bodies.hull(positions, turns), jnp.float32(1.05)
    camera = frame_points(corners(hulls).reshape(-1, 3), looking(0.3, 0.0), focal, 0.55, floats([0, -0.3]))
    count = jnp.asarray(FURNITURE_COUNTS)[level]
    fields = furnish(CATALOGUE, key, place, camera, hulls, avoid=categories, count=count, occluders=level, heading=0.6)
    poses = {"positions": positions, "rotations": turns}
    poses |= {"camera_position": camera.position, "camera_rotation": camera.rotation}
    fields |= {"variants": variants, "sizes": 2 * bodies.half, "focal": focal}
    return draw_appearance(words[4:], jnp.float32(1)) | fields | {name: pose[None] for name, pose in poses.items()}


def draw(catalogue: Catalogue, clips: dict, size: int) -> np.ndarray:
    return np.asarray(
        render_catalogue_clips(catalogue, default_mesh(), clips, RenderRequest(image_size=size))["images"]
    )


def draw_places(out: Path, catalogue: Catalogue, size: int) -> None:
    """Write a contact sheet of each place, with the furniture of the easy level and of the hard one."""
    couples = np.array([[*map(CATALOGUE.names.index, couple.split())] for couple in COUPLES])
    places, levels = np.tile(np.arange(len(PLACES)), 2), np.repeat([0, 2], len(PLACES))
    clips = jax.jit(jax.vmap(furnished))(np.arange(len(places)), places, couples[places], levels)
    images = draw(catalogue, clips | NaturalColors(catalogue, 2)(None, clips), size)
    tiles = [Tile(PLACES[place], image) for place, image in zip(places, images, strict=True)]
    write_sheet(out, contact_sheet([("Easy", tiles[: len(PLACES)]), ("Hard", tiles[len(PLACES) :])], columns=6))


def main(
    out: Path = Path("docs/images/catalogue.png"),
    places: Path = Path("docs/images/places.png"),
    look: str = "natural",
    every_variant: bool = False,
    size: int = 96,
) -> None:
    """Write a contact sheet of the objects and the backgrounds, and another of the places.

    Args:
        out: The PNG file to write the objects to.
        places: The PNG file to write the places to. Their pictures have twice the side.
        look: The catalogue's look.
        every_variant: Show all variants of each category, and not only the first.
        size: The side of each picture, in pixels.
    """
    use_all_cores()
    catalogue, backgrounds = Catalogue(look=look, added=FLYERS), background_names(look)
    rows = {name: row for row, name in enumerate(catalogue.variant_names)}
    shown = rows if every_variant else {category.name: category.variants[0] for category in catalogue.categories}
    jobs = [(row, backgrounds.index("snow" if look == FLAT else "concrete"), 0.4, 0.97) for row in shown.values()]
    jobs += [(rows["horse/saddled"], background, 0.2, 0.4) for background in range(len(backgrounds))]
    clips = jax.jit(jax.vmap(portrait))(*map(np.array, zip(*jobs, strict=True)))
    if look != FLAT:
        clips["colors"] = NaturalColors(catalogue, 1)(None, clips)["colors"]
    images = draw(catalogue, clips, size)
    tiles = [Tile(name, image) for name, image in zip([*shown, *backgrounds], images, strict=True)]
    write_sheet(
        out, contact_sheet([("Objects", tiles[: len(shown)]), ("Backgrounds", tiles[len(shown) :])], columns=12)
    )
    draw_places(places, catalogue, 2 * size)


if __name__ == "__main__":
    tyro.cli(main)
