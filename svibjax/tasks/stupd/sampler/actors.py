"""Decide which categories have the sizes to be the subject and the object of a sense, and draw their scales.

The *actors* are the subject and the object, and in this package `other` is the sentence's object. An object's *radius*
is half the diagonal of its bounding box, and its *bulk* is the square root of its silhouette's area. *Peers* are a
subject and an object of comparable size, neither of which holds the other. Lengths are in metres.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.types import Tensor
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.facts import facts
from svibjax.objects.modelling import Box
from svibjax.renderers.scene import array_module
from svibjax.tasks.catalogue_scenes.bodies import Body
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.catalogue_scenes.visibility import outline_area
from svibjax.tasks.stupd.sampler.casting import cast_of, flying_variants, go_together
from svibjax.tasks.stupd.vocabulary import SENSES, Partner

_JITTER = 0.1  # sizes vary at random by this share
_LEEWAY = 1.3  # a pair is allowed if it suits once the ratio of its real sizes is changed by up to this factor
_CONTAINER_WIDTHS = (0.45, 1.7)  # the least and the greatest factor by which a container may need to be widened
# The least ratio of the smaller peer's bulk to the larger's, so that the smaller can show from behind the larger.
_EVENNESS = 0.42
# The least bulk of either object, as a share of the sum of their radii.
_LEAST_BULK = {Partner.PEER: 0.3, Partner.SUPPORT: 0.17}


class Dimensions(NamedTuple):
    """The measurements of one variant, or of many, at its real size.

    Attributes:
        half: [3]: the half sides of its bounding box.
        radius: Half that box's diagonal.
        bulk: The square root of its silhouette's area, from a typical viewpoint.
        seat: [3]: the half sides of the surface on which things can stand.
        cavity: [3]: the half sides of its cavity or bore.
        faces_travel: Whether it moves front first, as people, animals and vehicles do. Other things move lengthwise.
        stands_on_end: Whether it is small and flat, and so is stood on its end before it leans.
    """

    half: Tensor
    radius: Tensor
    bulk: Tensor
    seat: Tensor
    cavity: Tensor
    faces_travel: Tensor
    stands_on_end: Tensor

    @property
    def turn(self) -> Tensor:
        """The yaw at which the object's direction of travel points along x."""
        xp = array_module(self.half)
        return xp.where(self.faces_travel | (self.half[..., 0] >= self.half[..., 1]), 0, np.float32(-np.pi / 2))

    @property
    def travelling(self) -> Tensor:
        """[3]: the object's half length, half width and half height, with the length along its direction of travel."""
        return array_module(self.half).where(self.turn[..., None] == 0, self.half, self.half[..., [1, 0, 2]])

    @property
    def leaning(self) -> tuple[Tensor, Tensor]:
        """The object's half thickness and half height as it stands before it is tilted to lean."""
        xp, (x, y, z) = array_module(self.half), (self.half[..., axis] for axis in range(3))
        return xp.where(self.stands_on_end, z, xp.minimum(x, y)), xp.where(self.stands_on_end, xp.maximum(x, y), z)


@functools.cache
def all_dimensions(catalogue: Catalogue) -> Dimensions:
    """The dimensions of every variant, rounded so that all platforms agree on which pairs pass a threshold."""
    shapes, owners = catalogue.shapes, [category for category in catalogue.categories for _ in category.variants]
    half, parts = shapes.size / 2, Box(shapes.parts.center, shapes.parts.half_size, shapes.parts.rotation)
    views = np.array([[0.45, 0.79, 0.42], [0.79, 0.45, 0.42]])
    area = np.mean([outline_area(parts, shapes.parts.kind, shapes.parts.ratio, half, view) for view in views], axis=0)
    lengths = half, np.linalg.norm(half, axis=1), np.sqrt(area), shapes.seat[:, 1], shapes.cavity[:, 1]
    lengths = tuple((length.T * facts(catalogue).scale).T for length in lengths)
    groups = np.array([category.supercategory for category in owners])
    is_flat = (groups == "small objects") & (half[:, 2] < 0.8 * half[:, :2].min(axis=1))
    travels = np.isin(groups, ("person", "vehicles"))
    return Dimensions(
        *(np.round(np.asarray(length, np.float64), 5).astype(np.float32) for length in lengths), travels, is_flat
    )  # type: ignore[call-arg]


def dimensions_of(catalogue: Catalogue, variant: Array) -> Dimensions:
    return jax.tree.map(lambda field: jnp.asarray(field)[variant], all_dimensions(catalogue))


def body_of(catalogue: Catalogue, variant: Array, stretch: Array | float = 1.0) -> Body:
    """A variant's body at its real size, times the factors `stretch` [3]."""
    scale = jnp.asarray(facts(catalogue).scale)[variant]
    return Body.of(catalogue.shapes, variant).stretched(jnp.broadcast_to(scale * stretch, 3))


def _ratio_range(
    subject: Dimensions, other: Dimensions, partner: Partner, evenness: Array | float = _EVENNESS
) -> tuple[Tensor, Tensor]:
    """The least and the greatest ratio of the subject's scale to the object's at which both are large enough to see.

    On a support the subject must also fit the seat, which is the support's level top. Of two peers, the smaller must
    have at least the share `evenness` of the larger's bulk.
    """
    xp, least = array_module(subject.half), _LEAST_BULK[partner]
    low = least * other.radius / xp.maximum(subject.bulk - least * subject.radius, 1e-6)
    high = (other.bulk - least * other.radius) / (least * subject.radius)
    if partner == Partner.SUPPORT:
        fits = xp.sort(other.seat[..., :2], axis=-1) / xp.sort(subject.half[..., :2], axis=-1)
        return low, xp.minimum(high, 0.98 * fits.min(axis=-1))
    even = other.bulk / subject.bulk
    return xp.maximum(low, even * evenness), xp.minimum(high, even / evenness)


def _container_stretch(subject: Dimensions, container: Dimensions) -> tuple[Tensor, Tensor]:
    """The factors that fit a container to the subject: the least horizontal one, and the vertical one.

    The stretched container holds the subject, and is wide enough for the camera to see it over the rim.
    """
    xp, rim, height = array_module(subject.half), container.half[..., :2].min(axis=-1), subject.half[..., 2]
    footprint = xp.hypot(subject.half[..., 0], subject.half[..., 1])
    across = xp.maximum(1.15 * footprint / container.cavity[..., :2].min(axis=-1), 2.3 * height / rim)
    return across, xp.maximum(0.93 * height, 0.15 * rim * across) / container.cavity[..., 2]


def _can_lean(catalogue: Catalogue) -> Tensor:
    """[V, V], by subject and object: whether one of the V variants can lean against another.

    It must tip past its balance before 43° of tilt, and the object must reach above its middle.
    """
    thickness, height = (length[:, None] for length in all_dimensions(catalogue).leaning)
    return (thickness < 0.86 * height) & (all_dimensions(catalogue).half[:, 2] > 0.75 * height)


@functools.cache
def _variant_pairs(catalogue: Catalogue, partner: Partner) -> Tensor:
    """[V, V], by subject and object: whether two variants' sizes suit, when the object plays the part `partner`."""
    subject, other = (
        jax.tree.map(lambda field, axis=axis: np.expand_dims(field, axis), all_dimensions(catalogue)) for axis in (1, 0)
    )
    if partner in _LEAST_BULK:
        low, high = _ratio_range(subject, other, partner)
        return (low <= high) & (low <= _LEEWAY) & (high >= 1 / _LEEWAY)
    if partner == Partner.CONTAINER:
        with np.errstate(all="ignore"):  # most objects have no cavity
            across, up = _container_stretch(subject, other)
            is_seen = (subject.bulk > 0.19 * other.radius * across) & (
                subject.half[..., 2] > 0.7 * up * other.cavity[..., 2]
            )
        return is_seen & (across > _CONTAINER_WIDTHS[0]) & (across < _CONTAINER_WIDTHS[1])
    return np.ones((len(subject.radius),) * 2, bool)


@functools.cache
def allowed_pairs(catalogue: Catalogue, relation: str, is_everyday: bool = False) -> np.ndarray:
    """[N, 2]: the (subject, object) categories that can show a sense in all their variants. −1 means no object.

    The two categories always differ, since otherwise the words could not say which object is the subject.
    """
    sense, (subjects, objects) = SENSES[relation], cast_of(catalogue, relation, is_everyday)
    starts, share_a_place = [category.variants.start for category in catalogue.categories], subjects @ objects.T
    if sense.partner == Partner.NONE:
        return np.insert(np.argwhere(share_a_place[:, -1]), 1, -1, axis=1)
    suited = _variant_pairs(catalogue, sense.partner)
    if sense.is_airborne:
        suited = suited[flying_variants(catalogue)]
    if sense.arrangement == "lean":
        suited = suited & _can_lean(catalogue)
    suited = np.logical_and.reduceat(np.logical_and.reduceat(suited, starts, axis=0), starts, axis=1)
    return np.argwhere(suited & share_a_place[:, :-1] & go_together(catalogue, relation))


def half_route(rng: Rng, half_length: Array, radius: Array) -> Array:
    """Draw half the length, in metres, of a track (such as a road) that is long enough for the subject.

    `half_length` is half the subject's length along its direction of travel, and `radius` is half its box's diagonal.
    """
    return rng.near(1.0, 1.0, 1.35) * jnp.maximum(2.75 * half_length + 1.45 * radius, 3.1 * half_length + 0.7 * radius)


def draw_stretches(rng: Rng, partner: Array, subject: Dimensions, other: Dimensions) -> Array:
    """[2, 3]: draw the factors by which the subject and the object are scaled from their real sizes."""
    own, theirs = rng.near(1.0, 1 - _JITTER, 1 + _JITTER, (2,))
    widening, lengthening = rng.near(1.0, 1.0, 1.25), rng.near(1.0, 1.0, 1.35)
    length, width, height = subject.travelling * own

    def matched(partner: Partner) -> tuple[Array, Array]:
        limits = _ratio_range(subject, other, partner, _EVENNESS + 0.3 * (1 - rng.temperature))
        change = jnp.sqrt(jnp.clip(own / theirs, *limits) * theirs / own)
        return own * change, jnp.full(3, theirs / change)

    across, up = _container_stretch(subject, other)
    across *= rng.uniform(1.0, 1.25)
    road = widening * jnp.maximum(1.5 * width, 0.4 * subject.radius * own) / other.seat[1]
    route = half_route(rng, length, subject.radius * own)
    bore = widening * jnp.maximum(1.3 * width / other.cavity[1], 1.15 * height / other.cavity[2])
    choices = {
        Partner.NONE: (own, jnp.ones(3, jnp.float32)),
        Partner.PEER: matched(Partner.PEER),
        Partner.SUPPORT: matched(Partner.SUPPORT),
        Partner.CONTAINER: (own, jnp.stack([across, across, up]) * own),
        Partner.TRACK: (own, jnp.stack([route / other.seat[0], road, road])),
        Partner.TUNNEL: (
            own,
            jnp.stack([lengthening * jnp.maximum(1.15 * length / other.cavity[0], 0.6 * bore), bore, bore]),
        ),
    }
    rows = [jnp.stack([jnp.full(3, scale), stretch]) for scale, stretch in choices.values()]
    return jnp.select([partner == kind for kind in choices], rows)


class Actors(NamedTuple):
    """The subject and the object at their sizes in one attempt, with what is needed to place them for the sense.

    Attributes:
        subject: The subject's scaled body.
        other: The object's scaled body.
        dimensions: The subject's dimensions before scaling.
        other_dimensions: The object's dimensions before scaling.
        is_anchored: Whether the object is fixed to the ground, as a tree is.
        narrowing: From 0 on the easy level to 1 on the hard one: how much nearer a still comes to another sense.

    `partner`, `bearing`, `swapped`, `backwards` and `opposed` are the fields of the same names in `Sense`.
    """

    subject: Body
    other: Body
    dimensions: Dimensions
    other_dimensions: Dimensions
    is_anchored: Array
    narrowing: Array
    partner: Array
    bearing: Array
    swapped: Array
    backwards: Array
    opposed: Array

    @property
    def pair(self) -> Body:
        """The subject and the object, stacked along a leading axis."""
        return jax.tree.map(lambda *fields: jnp.stack(fields), self.subject, self.other)

    @property
    def span(self) -> Array:
        """The sum of the two radii, in which the arrangements measure distances."""
        return self.subject.radius + self.other.radius

    @property
    def are_peers(self) -> Array:
        return self.partner == Partner.PEER

    @property
    def least_bulk(self) -> Array:
        """The bulk of the smaller actor. Containers, tracks and tunnels are sized to the subject, and do not count."""
        own = self.dimensions.bulk * self.subject.radius / self.dimensions.radius
        theirs = self.other_dimensions.bulk * self.other.radius / self.other_dimensions.radius
        counts = self.are_peers | (self.partner == Partner.SUPPORT)
        return jnp.where(counts, jnp.minimum(own, theirs), own)

    @property
    def clearance(self) -> Array:
        """A gap, along any direction, that is wide enough for the two to count as not touching."""
        return 0.42 * jnp.minimum(self.subject.radius, self.other.radius)
