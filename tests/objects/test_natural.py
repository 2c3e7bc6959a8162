"""The natural parts stand in for the default ones, by which the labels go."""

import numpy as np
import pytest

from svibjax.objects import natural
from svibjax.objects.catalogue import FILES, Catalogue
from svibjax.objects.drawing import drawing_of
from svibjax.objects.pictures import paint_picture
from svibjax.renderers import Kind

EVERYTHING = (*FILES, "fixtures", "assemblies", "flyers", "furnishings", "rack")
CATALOGUE = Catalogue(EVERYTHING)
FLAT, NATURAL = (drawing_of(Catalogue(EVERYTHING, look=look)).parts for look in ("flat", "natural"))


def reach(parts, direction):
    """[V]: how far each variant goes along a unit vector, in closed form."""
    x, y, z = np.moveaxis(np.einsum("vpij,i->vpj", parts.rotation, direction) * parts.half_size, -1, 0)
    across, rounding, half = np.hypot(x, y), parts.rounding, np.maximum(parts.half_size, 1e-9)
    inner, height = across / half[..., 0], np.maximum(half[..., 2] - rounding, 0) * z / half[..., 2]
    radii = [np.maximum(half[..., 0] * share - rounding, 0) * inner for share in (1, parts.ratio)]
    by_kind = {
        Kind.ELLIPSOID: np.hypot(across, z),
        Kind.BOX: (np.abs(np.stack([x, y, z], -1)) * (1 - rounding[..., None] / half)).sum(-1) + rounding,
        Kind.TORUS: across * (1 - parts.ratio) + parts.ratio * half[..., 0],
    }
    cone = np.maximum(radii[0] - height, radii[1] + height) + rounding
    extents = np.select([parts.kind == kind for kind in by_kind], list(by_kind.values()), cone)
    return np.where(parts.present, parts.center @ direction + extents, -np.inf).max(axis=1)


def past(errors, limit):
    return {
        name: round(float(error), 3)
        for name, error in zip(CATALOGUE.variant_names, errors, strict=True)
        if abs(error) > limit
    }


@pytest.mark.parametrize(
    "direction", [*np.eye(3), *-np.eye(3)], ids=["front", "left", "top", "back", "right", "bottom"]
)
def test_each_variant_fills_the_same_box(direction):
    errors = (reach(NATURAL, direction) - reach(FLAT, direction)) / CATALOGUE.shapes.size.max(axis=1)
    assert past(errors, 0.005 if direction[2] < 0 else 0.03) == {}


def holds(parts, points):
    """[V, N]: whether the points [V, N, 3] are in a variant's boxes, balls and cylinders."""
    local = np.einsum("vpij,vpni->vpnj", parts.rotation, points[:, None] - parts.center[:, :, None])
    local /= np.maximum(parts.half_size[:, :, None], 1e-9)
    radius, kind = np.hypot(local[..., 0], local[..., 1]), parts.kind[..., None]
    inside = (kind == Kind.BOX) & (np.abs(local) < 1).all(axis=-1)
    inside |= (kind == Kind.ELLIPSOID) & (np.hypot(radius, local[..., 2]) < 1)
    inside |= (
        (kind == Kind.CYLINDER)
        & (np.abs(local[..., 2]) < 1)
        & (radius < 1 + (parts.ratio[..., None] - 1) * (local[..., 2] + 1) / 2)
    )
    return (inside & parts.present[..., None]).any(axis=1)


def test_seats_are_where_they_were_and_cavities_stay_empty():
    shapes, grid = CATALOGUE.shapes, np.moveaxis(np.mgrid[-0.8:0.8:5j, -0.8:0.8:5j, -0.8:0.8:3j], 0, -1).reshape(-1, 3)
    step = 0.02 * shapes.size.max(axis=1)[:, None, None] * (0, 0, 1)
    seats, has_seat = shapes.seat[:, :1] + shapes.seat[:, 1:] * grid, shapes.seat[:, 1, 0] > 0
    supported = np.any([holds(NATURAL, seats - step * share) for share in (0.2, 0.5, 1)], axis=0)
    assert has_seat.sum() > 50
    assert past(has_seat * (1 - supported.mean(axis=1)), 0.4) == {}
    assert past(has_seat * holds(NATURAL, seats + step).mean(axis=1), 0.2) == {}
    cavities, has_cavity = shapes.cavity[:, :1] + shapes.cavity[:, 1:] * grid, shapes.cavity[:, 1, 0] > 0
    assert past(has_cavity * holds(NATURAL, cavities).mean(axis=1), 0) == {}


def test_every_style_is_of_a_category_and_its_variants():
    for name, style in natural._styles().items():
        assert {f"{name}/{variant}" for variant in style.get("variants", ())} <= set(CATALOGUE.variant_names)
        assert name in CATALOGUE.names
        assert natural._PALETTE_ROWS % len(style.get("palette", "x")) == 0


def test_a_picture_is_painted_as_its_layers_say():
    layers = [
        {"rect": [0, 0, 50, 100], "grid": [1, 2], "gap": [0, 0.5], "color": "#ff0000"},
        {"rect": [0, 50, 100, 100], "shade": 0.25},
    ]
    red, _, _, shade = (
        paint_picture("test", {"size": 16, "layers": layers}).texels[:256].view(np.uint8).reshape(16, 16, 4).T / 255
    ) ** 2
    np.testing.assert_allclose(red[3, [0, 4, 7, 12]], [0, 1, 0, 0.25], atol=0.02)
    np.testing.assert_allclose(2 * shade[[3, 3, 12, 12], [4, 12, 4, 12]], [0, 0, 1, 0.25], atol=0.02)
