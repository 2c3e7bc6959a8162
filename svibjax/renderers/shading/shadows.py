"""Sweeps that gather the shadows and the bounced light at a tile's surface points, on objects or on the floor."""

from collections.abc import Callable, Iterator

from svibjax.kernels.control import listed, sweep
from svibjax.kernels.tables import Rows
from svibjax.kernels.values import Scalar
from svibjax.renderers.raster.binning import lit_bounds, may_shade
from svibjax.renderers.raster.tables import PartRow, SceneTables
from svibjax.renderers.scene import Light, Material
from svibjax.renderers.shading.daylight import sunlit
from svibjax.renderers.shading.lighting import (
    Bounce,
    Spot,
    beam_of,
    beam_transmittance,
    bounce_from_ball,
    bounce_from_part,
    mirror_spread,
    mirrored_view,
)

Sees = Callable[[PartRow], Scalar]
"""A test of whether a part may affect the light at the points that are being shaded."""


def cast_shadows(tables: SceneTables, spot: Spot, is_shown: Scalar, sees: Sees, shares: Rows, row: Scalar = 0) -> None:
    """Multiply the parts' transmittance for each light n into `shares[row + n]`.

    Only the lanes that have `is_shown` decide which parts are culled, so the other lanes may miss shadows.
    """
    for number in sweep(tables.light_count):
        light = tables.light(number)
        beam, points = beam_of(light, spot.point), lit_bounds(light, spot, is_shown)

        def is_wanted(part: Scalar) -> Scalar:
            return may_shade(light, points, tables.bounds(number, part)) & sees(tables.parts[part])

        for part, kind in tables.casters(is_wanted):
            if part.glow is None:
                shares[row + number] = sunlit(kind, light, part.placed, spot.point)
            else:
                shares[row + number] = beam_transmittance(kind, beam, part.placed, part.glow.solidity, spot.point)


def lights_with(tables: SceneTables, shares: Rows, row: Scalar = 0) -> Iterator[tuple[Light, Scalar]]:
    """Sweep over the lights, and yield each with the transmittance that `cast_shadows` stored in `shares`."""
    return ((tables.light(number), shares[row + number]) for number in sweep(tables.light_count))


def gather_bounces(
    tables: SceneTables, spot: Spot, material: Material, sees: Sees, owner: Scalar = -1
) -> Iterator[tuple[Scalar, Bounce]]:
    """Sweep over the parts, and yield each one's `bounce_from_part` for points of this material.

    If balls stand for the objects, the sweep is over those instead, but for the ball of the points' `owner`.
    """
    mirror, spread = mirrored_view(spot, tables.frame.view.origin)[2], mirror_spread(material)
    if tables.has_balls:
        for slot in sweep(listed(tables.count, lambda slot: (tables.objects[slot].pieces > 0) & (slot != owner))):
            ball = tables.objects[slot].ball
            assert ball is not None
            yield bounce_from_ball(ball, spot, mirror, spread)
        return
    for part, kind in tables.casters(lambda row: sees(tables.parts[row])):
        assert part.glow is not None
        yield bounce_from_part(kind, part.placed, part.glow, spot, mirror, spread)
