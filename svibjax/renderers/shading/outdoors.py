"""Draw a landscape behind the objects: its plain with their shadows, and its sky or its walls."""

from collections.abc import Callable, Iterator

from svibjax.kernels import ops
from svibjax.kernels.control import switch, when
from svibjax.kernels.tables import Total
from svibjax.kernels.values import Scalar
from svibjax.renderers.geometry.vectors import Vec, choose, larger, mix
from svibjax.renderers.raster.binning import ScreenBoxes
from svibjax.renderers.raster.ground import GroundHit, hit_ground
from svibjax.renderers.raster.tables import FrameRow, PartRow, SceneTables
from svibjax.renderers.raster.tiles import Box, Point, Tile
from svibjax.renderers.shading.daylight import ambient_transmittance, sunlit, toward_sun
from svibjax.renderers.shading.enclosure import furnished_plain, hit_walls, wall_albedo
from svibjax.renderers.shading.landscape import floor_shade, plain_color, sky_color, wall_color
from svibjax.renderers.shading.lighting import Spot

_HAZE_UNITS = 150.0  # the depth, in pattern units, at which the haze has half of its full strength
_HAZE_METRES = 400.0  # the same on a site, whose lengths are true


def _casters(
    tables: SceneTables, tile: Tile, box_of: Callable[[ScreenBoxes], Box | None]
) -> Iterator[tuple[PartRow, int]]:
    """Sweep over the shadow-casting parts whose box, as chosen by `box_of`, touches the tile."""

    def touches(boxes: ScreenBoxes) -> Scalar:
        box = box_of(boxes)
        assert box is not None
        return tile.touches(box)

    return tables.casters(lambda row: touches(tables.parts[row].boxes), lambda owner: touches(owner.boxes))


def _plain(tables: SceneTables, tile: Tile, hit: GroundHit) -> Vec:
    """The radiance of the plain in a tile, with shadows and distance haze."""
    (view, _, _, around), point, sunlight = tables.frame, hit.spot.point, Total("multiply", 1)
    land = around.landscape
    assert land is not None
    for part, kind in _casters(tables, tile, lambda boxes: boxes.shadow):
        sunlight.include(sunlit(kind, around.lights[0], part.placed, point))
    light = around.ambience.sky + around.lights[0].intensity * toward_sun(around).z * sunlight.value
    # Seen at a slant, a pixel covers a long strip of the plain. Use the geometric mean of the strip's sides.
    width = hit.depth * ops.sqrt(larger(hit.depth / view.origin.z, 1.0)) / view.focal
    color = plain_color(land, point, width)
    if tables.scene.finishes is not None:
        openness = Total("multiply", 1)
        for part, kind in _casters(tables, tile, lambda boxes: boxes.contact):
            openness.include(ambient_transmittance(kind, part.placed, point))
        color *= floor_shade(tables.scene.assets.atlas, land, point, width)
        light *= 0.35 + 0.65 * openness.value
    haze = hit.depth / (hit.depth + (_HAZE_UNITS * land.unit if land.site is None else _HAZE_METRES))
    if land.site is not None:
        color = furnished_plain(land, color, point, width)
    return mix(color * light, land.horizon, 0.6 * haze)


def _walls(frame: FrameRow, pixel: Point) -> Vec:
    """The radiance of a room's walls and ceiling. They neither cast shadows nor show any."""
    view, around = frame.view, frame.around
    assert around.landscape is not None
    hit = hit_walls(around.landscape, view, view.toward(*pixel))
    light = around.ambience.sky + around.lights[0].intensity * (0.45 + 0.35 * hit.normal.dot(toward_sun(around)))
    return wall_albedo(around.landscape, hit, hit.depth / view.focal) * light


def hit_surroundings(frame: FrameRow, pixel: Point) -> GroundHit:
    """Intersect a pixel's ray with the ground, or with a room's wall if that is nearer. `coverage` is the ground's."""
    ground, land = hit_ground(frame, pixel), frame.around.landscape
    if land is None or land.site is None:
        return ground
    step, is_room = frame.view.toward(*pixel), land.site.high.z > 0
    depth, _, normal, coverage = hit_walls(land, frame.view, step)
    wall = GroundHit(1 / depth, depth, Spot(frame.view.origin + step * depth, normal), 0.0)
    nearest = choose(is_room & (depth < ground.depth), wall, ground)
    return nearest._replace(coverage=ops.where(is_room, 1 - coverage, ground.coverage))


def paint_landscape(tables: SceneTables, tile: Tile, is_uncovered: Scalar) -> Vec:
    """The radiance behind the objects in a tile. The work is skipped if no pixel of the tile `is_uncovered`."""
    frame, land, color = tables.frame, tables.frame.around.landscape, Total()
    assert land is not None
    hit = hit_ground(frame, tile.pixel)._replace(coverage=hit_surroundings(frame, tile.pixel).coverage)
    for _ in when(is_uncovered & (hit.coverage > 0)):
        color.include(_plain(tables, tile, hit) * hit.coverage)
    has_walls = land.site is not None or land.walls is not None
    is_room = has_walls and (land.walls >= 0 if land.site is None else land.site.high.z > 0)
    sky_case = ops.where(ops.any_lane(is_uncovered & (hit.coverage < 1)), ops.to_int(is_room), -1)
    for is_indoors in switch(sky_case, range(1 + has_walls)):
        direction, pixel = frame.view.ray(*tile.pixel)[0], 1 / frame.view.focal
        if not is_indoors:
            beyond = sky_color(land, direction, pixel)
        elif land.site is None:
            beyond = wall_color(tables.scene.assets.atlas, land, direction, pixel)
        else:
            beyond = _walls(frame, tile.pixel)
        color.include(beyond * (1 - hit.coverage))
    return color.value
