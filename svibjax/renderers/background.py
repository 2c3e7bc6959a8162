"""A picture behind the objects, on which they may cast their shadows."""

import jax.numpy as jnp
import numpy as np

from svibjax.renderers.tables import Layout
from svibjax.renderers.tiles import Point
from svibjax.renderers.vectors import Vec


def background_color(layout: Layout, pixel: Point) -> Vec:
    """The picture fills the image, and what it has to spare on two sides is cut off."""
    assets, (height, width) = layout.assets, layout.settings.size
    assert assets.background is not None
    wide = max(width, height * assets.background.aspect)
    tall = wide / assets.background.aspect
    u, v = (pixel.x - width / 2) / wide + 0.5, (pixel.y - height / 2) / tall + 0.5
    handle = jnp.int32(assets.atlas.handles.values[-1])
    return assets.atlas.sample(handle, u, v, np.float32(1 / max(wide, tall)), tiles=False)[0]
