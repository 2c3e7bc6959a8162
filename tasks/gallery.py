"""Draw the documentation's contact sheet of the object catalogue and the backgrounds."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import tyro

from svibjax.core.keys import random_words
from svibjax.core.mapping import default_mesh
from svibjax.io.sheets import contact_sheet, write_sheet
from svibjax.objects.backgrounds import background_names
from svibjax.objects.catalogue import FLAT, Catalogue
from svibjax.renderers.geometry.vectors import floats
from svibjax.runtime.process import use_all_cores
from svibjax.tasks.abilities import Tile
from svibjax.tasks.catalogue_scenes.bodies import Body
from svibjax.tasks.catalogue_scenes.boxes import about_z, corners
from svibjax.tasks.catalogue_scenes.cameras import frame_points, looking
from svibjax.tasks.catalogue_scenes.clips import DRAWN, render_catalogue_clips
from svibjax.tasks.catalogue_scenes.natural import NaturalColors
from svibjax.tasks.catalogue_scenes.scene import appearance_words, draw_appearance
from svibjax.tasks.rendering import RenderRequest


def portrait(variant: jax.Array, background: jax.Array, elevation: jax.Array, fill: jax.Array) -> dict:
    """Build a one-frame scene of a single object, which the camera frames from `elevation` to a share `fill`."""
    body, turn = Body.of(Catalogue().shapes, variant), about_z(-0.7)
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


def main(
    out: Path = Path("docs/images/catalogue.png"), look: str = "natural", every_variant: bool = False, size: int = 96
) -> None:
    """Write a contact sheet of the objects and the backgrounds.

    Args:
        out: The PNG file to write.
        look: The catalogue's look.
        every_variant: Show all variants of each category, and not only the first.
        size: The side of each picture, in pixels.
    """
    use_all_cores()
    catalogue, backgrounds = Catalogue(look=look), background_names(look)
    rows = {name: row for row, name in enumerate(catalogue.variant_names)}
    shown = rows if every_variant else {category.name: category.variants[0] for category in catalogue.categories}
    jobs = [(row, backgrounds.index("snow" if look == FLAT else "concrete"), 0.4, 0.97) for row in shown.values()]
    jobs += [(rows["horse/saddled"], background, 0.2, 0.4) for background in range(len(backgrounds))]
    clips = jax.jit(jax.vmap(portrait))(*map(np.array, zip(*jobs, strict=True)))
    if look != FLAT:
        clips["colors"] = NaturalColors(catalogue, 1)(None, clips)["colors"]
    modes = np.full((len(jobs), 1), DRAWN, np.int32)
    images = np.asarray(
        render_catalogue_clips(catalogue, default_mesh(), clips, RenderRequest(image_size=size), modes)["images"]
    )
    tiles = [Tile(name, image) for name, image in zip([*shown, *backgrounds], images, strict=True)]
    write_sheet(
        out, contact_sheet([("Objects", tiles[: len(shown)]), ("Backgrounds", tiles[len(shown) :])], columns=12)
    )


if __name__ == "__main__":
    tyro.cli(main)
