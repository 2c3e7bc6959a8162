"""Cut away the transparent parts of surfaces, so that masks, depths and shadows all show the holes."""

import numpy as np
import scipy  # it loads each of its modules on first use
from PIL import Image

from svibjax.renderers.meshes.formats.surfaces import Opacity, Surface, TextureMap
from svibjax.renderers.meshes.triangles import Wrap, area_vectors

_MOST_TRIANGLES = 40_000  # a mesh's surfaces are subdivided until they have about this many together
_FINEST = 1 / 150  # or until no edge is longer than this share of the mesh's longest side
_MAP_SIDE = 512
_CLEAR, _SOLID = 0.05, 0.95  # an opacity between these two is see-through
_SOFT_EDGE = 5  # texels; a see-through band that is narrower than this is only the soft edge of a cut-out
_MOST_SEE_THROUGH = 0.02  # the share of a surface that may be see-through, if it is to count as a cut-out


def _opacities(picture: Image.Image) -> np.ndarray:
    """[H, W, 3]: a picture's opacity, and the least and the greatest opacity around each texel."""
    band = picture.convert("RGBA").getchannel("A") if picture.has_transparency_data else picture.convert("L")
    band.thumbnail((_MAP_SIDE, _MAP_SIDE), Image.Resampling.BOX)
    levels = np.asarray(band)
    around = (each(levels, _SOFT_EDGE) for each in (scipy.ndimage.minimum_filter, scipy.ndimage.maximum_filter))
    return np.dstack([levels, *around]) / np.float32(255)


def _texels(uv: np.ndarray, wrap: tuple[Wrap, Wrap], shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns of an image of this `shape` at the texture coordinates [N, 2]."""

    def along(place: np.ndarray, mode: Wrap, count: int) -> np.ndarray:
        place = {Wrap.REPEAT: place % 1, Wrap.CLAMP: place, Wrap.MIRROR: 1 - np.abs(1 - place % 2)}[mode]
        return (place * count).clip(0, count - 1).astype(int)

    return along(uv[:, 1], wrap[1], shape[0]), along(uv[:, 0], wrap[0], shape[1])


def _subdivided(corners: np.ndarray, finest: float, most: float) -> np.ndarray:
    """Halve the longest edges of triangles [T, 3, C], whose first three channels are their positions.

    All edges over one length are halved, so two neighbours split their shared edge alike, and no crack opens. That
    length falls until it is `finest`, or until there are `most` triangles.
    """

    def lengths(corners: np.ndarray) -> np.ndarray:
        return np.linalg.norm(corners[:, [1, 2, 0], :3] - corners[..., :3], axis=2)

    limit = lengths(corners).max()
    while limit > finest and len(corners) < most:
        limit, done = limit * 0.7, []
        while len(corners):
            edges = lengths(corners)
            is_long = edges.max(axis=1) > limit
            done.append(corners[~is_long])
            order = (edges[is_long].argmax(axis=1)[:, None] + np.arange(3)) % 3
            a, b, c = np.take_along_axis(corners[is_long], order[..., None], axis=1).swapaxes(0, 1)
            corners = np.concatenate([np.stack(half, axis=1) for half in ((a, (a + b) / 2, c), ((a + b) / 2, b, c))])
        corners = np.concatenate(done)
    return corners


def _area(corners: np.ndarray) -> np.ndarray:
    return np.linalg.norm(area_vectors(corners[..., :3]), axis=1)


def _cut(surface: Surface, opacity: Opacity, image: np.ndarray, finest: float, most: float) -> tuple[Surface, bool]:
    """Cut one surface, whose opacity map is `image`. Also returns whether what is left is see-through."""
    shape, alpha = surface.corners.shape[:2], np.asarray(opacity.alpha)
    if alpha.min() * image.min() >= (_SOLID if opacity.cutoff is None else opacity.cutoff):
        return surface, False
    color_uv, opacity_uv = (each.uv if each else None for each in (surface.color_map, opacity.map))
    fields = (surface.corners, surface.normals, surface.colors, color_uv, opacity_uv, alpha[..., None])
    filled = (
        np.broadcast_to(0.0 if field is None else field, (*shape, width))
        for field, width in zip(fields, (3, 3, 3, 2, 2, 1), strict=True)
    )
    pieces = np.concatenate([*filled], axis=2)
    if np.ptp(alpha) or np.ptp(image):
        pieces = _subdivided(pieces, finest, most)
    middles, wrap = pieces.mean(axis=1), opacity.map.wrap if opacity.map else (Wrap.CLAMP, Wrap.CLAMP)
    own, least, greatest = image[_texels(middles[:, 11:13], wrap, image.shape)].T * middles[:, 13]
    areas, cutoff, is_see_through = _area(pieces), opacity.cutoff, False
    if cutoff is None:
        is_see_through = areas[(least > _CLEAR) & (greatest < _SOLID)].sum() > _MOST_SEE_THROUGH * areas.sum()
        cutoff = _CLEAR if is_see_through else 0.5
    if (own >= cutoff).all():
        return surface, is_see_through
    corners, normals, colors, uv, _ = np.split(pieces[own >= cutoff], [3, 6, 9, 11], axis=2)
    color_map: TextureMap | None = surface.color_map and surface.color_map._replace(uv=uv)
    return Surface(corners, normals, None if surface.colors is None else colors, color_map), is_see_through


def cut_out(surfaces: list[Surface], size: float) -> tuple[list[Surface], set[str]]:
    """Remove what is transparent from the surfaces of a mesh whose longest side is `size`.

    Returns:
        The surfaces that are left, and the names of the features that make some of them see-through.
    """
    whole = sum(_area(surface.corners).sum() for surface in surfaces if surface.opacity) or 1
    images: dict[int, np.ndarray] = {id(None): np.ones((1, 1, 3))}
    left, see_through = [], set()
    for surface in surfaces:
        if opacity := surface.opacity:
            picture = opacity.map.picture if opacity.map else None
            if picture and id(picture) not in images:
                images[id(picture)] = _opacities(picture)
            most = _MOST_TRIANGLES * _area(surface.corners).sum() / whole
            surface, is_see_through = _cut(surface, opacity, images[id(picture)], _FINEST * size, most)
            see_through |= {opacity.name} if is_see_through else set()
        left += [surface] if len(surface.corners) else []
    return left, see_through
