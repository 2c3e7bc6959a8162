"""Choose the camera, so that its angles and the objects' apparent size and place do not give the answer away."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.geometry.vectors import floats
from svibjax.tasks.catalogue_scenes.boxes import turned
from svibjax.tasks.catalogue_scenes.cameras import Pinhole, frame_points, looking
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.stupd.sampler.actors import Actors
from svibjax.tasks.stupd.vocabulary import CHOICE_SET_OF, CHOICE_SETS, SPATIAL

_LEAST_APPARENT_SIZES = floats([CHOICE_SETS[CHOICE_SET_OF[name]] for name in SPATIAL])
# How much more steeply the camera looks down for each sense: to see ground that fills the image, or into a container.
_STEEPER = {"along_position": 12, "inside": 6}
_STEEPENING = np.radians(floats([_STEEPER.get(CHOICE_SET_OF[name][0], 0) for name in SPATIAL]))
_LEAST_STEEP = np.radians(np.float32(26))
_SIZE_RANGE = 1.2  # the greatest apparent size over the least
_FULL = 0.98  # the largest share of the image's side that a scene may fill


class FixedScale(NamedTuple):
    """A framing that shows the objects at a chosen scale, with the scene anywhere in the image.

    Attributes:
        view: [3, 3]: the camera's rotation.
        focal: Its focal length, in sides of the image.
        side: How many metres the image's side spans at the depth of the objects.
        shift: [2], from −1 to 1: where the scene lies, between the two places at which it meets the image's edges.
        reserved_share: From 0 to 1. The camera also keeps in view the space that the object would take up if it were
            moved by this share of a still's `Layout.elsewhere` or a clip's `Action.elsewhere`.
    """

    view: Array
    focal: Array
    side: Array
    shift: Array
    reserved_share: Array

    def around(self, points: Array, pair: Array, present: Array) -> Pinhole:
        """Place the camera so that all `points` [..., 3] are in view.

        The scale holds midway between the subject and the object, whose centres are `pair` [2, 3], unless the camera
        must stand further back to see all the points. `present` [2] says which of the two exist.
        """
        points, slope = points.reshape(-1, 3), _FULL / (2 * self.focal)
        nearest = frame_points(points, self.view, self.focal, _FULL, floats([0, 0])).position
        middle = jnp.where(present[:, None], pair, pair[0]).mean(axis=0)
        depth = jnp.minimum((nearest * self.view[2]).sum(), (middle * self.view[2]).sum() - self.focal * self.side)
        seen = turned(self.view, points)
        reach = slope * (seen[:, 2:] - depth)
        low, high = (seen[:, :2] - reach).max(axis=0), (seen[:, :2] + reach).min(axis=0)
        aside = (low + high + self.shift * (high - low)) / 2
        return Pinhole(turned(self.view.T, jnp.append(aside, depth)), self.view, self.focal)


class Snapshot(NamedTuple):
    """A framing like a photographer's: the camera comes closer until the scene fills the share `fill` of the image.

    The other fields, and `around`, mean what they do in `FixedScale`.
    """

    view: Array
    focal: Array
    fill: Array
    shift: Array
    side: float = 0.0  # no least width: the image spans only what the scene needs
    reserved_share: float = 0.0

    def around(self, points: Array, pair: Array, present: Array) -> Pinhole:
        return frame_points(points.reshape(-1, 3), self.view, self.focal, self.fill, self.shift)


Framing = FixedScale | Snapshot


class Lens(NamedTuple):
    """The camera's random parameters, drawn once before any retry.

    They have the same distribution for all the senses that one multiple-choice question offers.

    Attributes:
        elevation: How far the camera looks down, in radians.
        roll: Its clockwise roll, in radians.
        focal: Its focal length, in sides of the image.
        apparent_size: The square root of the share of the image that the smaller object should cover.
        shift: [2], from −1 to 1: where the scene lies in the image.
    """

    elevation: Array
    roll: Array
    focal: Array
    apparent_size: Array
    shift: Array

    @staticmethod
    def draw(rng: Rng, relation: Array, is_everyday: bool) -> "Lens":
        low, high = ([1, -8, 25], [25, 8, 70]) if is_everyday else ([26, -5, 24], [34, 5, 36])
        elevation, roll, field_of_view = rng.angle(0.0, floats(low), floats(high), (3,))
        steepening = jnp.asarray(_STEEPENING)[relation]
        elevation = jnp.where(steepening > 0, jnp.maximum(elevation, _LEAST_STEEP) + steepening, elevation)
        apparent_size = jnp.asarray(_LEAST_APPARENT_SIZES)[relation] * rng.uniform(1.0, _SIZE_RANGE)
        return Lens(elevation, roll, 0.5 / jnp.tan(field_of_view / 2), apparent_size, rng.uniform(-1.0, 1.0, (2,)))

    def framing(self, rng: Rng, actors: Actors, is_everyday: bool) -> Framing:
        """Choose the camera's rotation, and how much of the scene it takes in, for one attempt.

        Later attempts come closer, to show small objects. The last ones look down more steeply, to see over near ones.
        """
        elevation = self.elevation
        if is_everyday:  # from low down, a container or a crowd hides what it holds
            elevation += (1 - rng.temperature) * jnp.maximum(np.radians(np.float32(28)) - elevation, 0)
        view = looking(jnp.where(rng.is_late, jnp.radians(rng.uniform(32.0, 48.0)), elevation), self.roll)
        if is_everyday:
            fill = rng.near(jnp.where(rng.uniform() < 0.6, 0.96, 0.62), 0.4, _FULL)
            return Snapshot(view, self.focal, fill, 0.7 * self.shift)
        side = actors.least_bulk / self.apparent_size * rng.temperature
        return FixedScale(view, self.focal, side, self.shift, jnp.asarray(rng.temperature))
