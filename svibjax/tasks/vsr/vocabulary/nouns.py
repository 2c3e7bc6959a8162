"""The nouns that captions name, their shapes at real size, and the roles that each can play.

A *role* is a part that some relation needs an object for, such as "container" for "inside". In shapes, C counts the
categories, V their variants and B a variant's boxes.
"""

import functools

import numpy as np

from svibjax.core.types import Tensor
from svibjax.objects.catalogue import FILES, Catalogue, Shapes
from svibjax.objects.facts import facts
from svibjax.objects.modelling import Box
from svibjax.renderers.scene import Kind

CATALOGUE = Catalogue((*FILES, "fixtures", "assemblies"))
LONG = 1.8  # an object is long if one horizontal side is this many times the other
_PORTABLE = 0.7  # metres: the greatest length of what one would put on a shelf or a stool
_SEEN_OVER = 1.05  # metres: the greatest length of an object that a thing on a stool can appear higher than


def nouns(catalogue: Catalogue) -> tuple[str, ...]:
    """The noun of each category, as a caption writes it."""
    return tuple(category.noun for category in catalogue.categories)


def in_all_variants(catalogue: Catalogue, holds: Tensor, axis: int = 0) -> np.ndarray:
    """Reduce booleans over variants, along `axis`, to booleans over categories: true if true of all its variants."""
    return np.logical_and.reduceat(holds, [category.variants.start for category in catalogue.categories], axis)


def _at_real_size(catalogue: Catalogue) -> Shapes:
    shapes, scale = catalogue.shapes, facts(catalogue).scale[:, None, None]
    parts, boxes = shapes.parts, shapes.boxes
    return shapes._replace(
        size=shapes.size * scale[:, 0],
        parts=parts._replace(
            center=parts.center * scale, half_size=parts.half_size * scale, rounding=parts.rounding * scale[:, 0]
        ),
        boxes=Box(boxes.center * scale, boxes.half * scale, boxes.axes),
        seat=shapes.seat * scale,
        cavity=shapes.cavity * scale,
        probes=shapes.probes * scale,
    )


@functools.cache
def upright_shapes(catalogue: Catalogue) -> tuple[Shapes, np.ndarray]:
    """The shapes at real size with simpler `boxes`, and the `Kind` [V, B] of each box's part, or −1 for padding.

    Each box is aligned with the object's own axes, and fits tightly round a curved part.
    """
    shapes = _at_real_size(catalogue)
    parts, (centers, halves, axes) = shapes.parts, shapes.boxes
    is_tube = parts.kind == Kind.TUBE
    # A tube has four boxes, and any other part has one.
    owners = [np.resize(np.repeat(np.arange(len(row)), 1 + 3 * row), halves.shape[1]) for row in is_tube]
    kinds, rounding = (np.take_along_axis(field, np.array(owners), 1) for field in (parts.kind, parts.rounding))
    spans, radius = np.abs(axes) * halves[..., None, :], rounding[..., None]
    reaches = {
        Kind.ELLIPSOID: np.linalg.norm(spans, axis=-1),
        Kind.CYLINDER: np.linalg.norm(spans[..., :2], axis=-1) + spans[..., 2],
        Kind.BOX: spans.sum(axis=-1) - radius * (np.abs(axes).sum(axis=-1) - 1),
    }
    tight = np.select([kinds[..., None] == kind for kind in reaches], list(reaches.values()), spans.sum(axis=-1))
    is_box = halves[..., 0] > 0
    upright = np.broadcast_to(np.eye(3, dtype=np.float32), axes.shape)
    boxes = Box(centers, (tight * is_box[..., None]).astype(np.float32), upright)
    return shapes._replace(boxes=boxes), np.where(is_box, kinds, -1).astype(np.int32)


@functools.cache
def roles(catalogue: Catalogue) -> dict[str, np.ndarray]:
    """For each role that a relation's `Template` can ask for, a mask [C] of the categories that can play it."""
    categories, shapes = catalogue.categories, upright_shapes(catalogue)[0]
    role, family = (np.array([getattr(each, name) for each in categories]) for name in ("role", "supercategory"))
    half, (seat_center, seat) = shapes.size / 2, shapes.seat.swapaxes(0, 1)
    length, width = half[:, :2].max(axis=1), half[:, :2].min(axis=1)
    lowest = np.where(shapes.boxes.half[..., 0] > 0, shapes.boxes.center[..., 2] - shapes.boxes.half[..., 2], 0).min(1)

    def named(*names: str) -> np.ndarray:
        return np.isin(nouns(catalogue), names) & ~is_own

    always, is_own = functools.partial(in_all_variants, catalogue), np.isin(catalogue.names, [*catalogue.own_objects])
    table = {name: role == name for name in sorted({each.role for each in CATALOGUE.categories})}
    thing = np.isin(role, ("solid", "grounded", "container", "beam", "platform"))
    long = thing & always((length > LONG * width) & (length > half[:, 2]))
    bulky = thing & always(half[:, 2] > 0.3 * length) & ~table["container"] & ~named("bicycle")
    support = thing & always(seat[:, 0] > 0)
    topped = support & always(seat_center[:, 2] > 0.99 * half[:, 2])
    unfronted = ~np.array([category.fronted for category in categories])
    # A "headed" object's silhouette shows which way it faces, from any side. A fridge's or a car's does not.
    mover = np.isin(family, ("person", "vehicles")) & ~named("bus", "car") & ~unfronted
    headed = mover | named("chair", "sofa", "bench", "laptop") | (is_own & ~unfronted)
    portable = thing & always(2 * half.max(axis=1) < _PORTABLE) & ~named("stool", "microwave")
    # In "nearer to the camera" or "facing the camera", a reader would take a camera in the scene for the viewer's.
    unlike_viewer = np.array(nouns(catalogue)) != "camera"
    return (
        table
        | {
            "thing": thing,
            "long": long,
            "bulky": bulky,
            "mover": mover,
            "headed": headed,
            "plain to read": headed | (thing & unfronted),  # its front is obvious, or it has none
            "footed": thing & always(lowest + half[:, 2] < 0.01 * half.max(axis=1)),  # its parts reach its base
            "support": support,
            "topped": topped,  # a support whose seat is its highest surface
            "flat topped": topped & always((seat[:, :2] > 0.85 * half[:, :2]).all(axis=1)),
            "walled": named("parcel", "cabinet", "fridge", "microwave", "stove", "bookshelf"),
            "hangable": named("bag", "camera", "cap", "clock", "helmet", "monitor") | (is_own & bulky & portable),
            "lifeless": bulky & (family != "person") & ~table["grounded"],
            "portable": portable,
            "shelved": portable & always(half[:, 2] > 0.3 * length),  # a level view of a shelf still shows it
            "low": thing & always(2 * half.max(axis=1) < _SEEN_OVER) & ~named("stool", "chair"),
            "unlike viewer": unlike_viewer,
            "mark": thing & ~long & ~table["platform"] & unlike_viewer,  # its distance from another object is plain
        }
    )
