"""Furnished places, checked with plain NumPy."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from renderers.scenes import to_world
from scipy.spatial.transform import Rotation
from tasks.stupd.checker import box_gaps

from svibjax.core.mapping import default_mesh
from svibjax.core.records import Record
from svibjax.objects.catalogue import FLYERS, FURNITURE, Catalogue
from svibjax.objects.facts import IS_INDOORS, IS_TABLETOP, PLACES, facts
from svibjax.objects.modelling import Box
from svibjax.objects.paints import COLOR_NAMES
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.catalogue_scenes.clips import render_catalogue_clips
from svibjax.tasks.catalogue_scenes.furnishing import draw_place, furnish
from svibjax.tasks.catalogue_scenes.natural import NaturalColors
from svibjax.tasks.rendering import RenderRequest

CATALOGUE = Catalogue(added=FLYERS)
NAMES = np.array([name.split("/")[0] for name in FURNITURE.variant_names] + [""])
HUNG = ("window", "picture", "cupboard")
SCENES = 40 * len(PLACES)


def about_z(angles):
    return Rotation.from_rotvec(np.ravel(angles)[:, None] * [0, 0, 1]).as_matrix().reshape(*np.shape(angles), 3, 3)


def aimed(positions, targets):
    forward = (targets - positions) / np.linalg.norm(targets - positions, axis=-1, keepdims=True)
    right = np.cross(forward, [0, 0, 1])
    right /= np.linalg.norm(right, axis=-1, keepdims=True)
    return np.stack([right, np.cross(forward, right), forward], axis=-2)


@functools.cache
def arguments():
    """In each scene: two boxes and one of padding, at a scale that suits the place, and two cameras."""
    random, place = np.random.default_rng(0), np.arange(SCENES) % len(PLACES)
    scale = np.where(IS_TABLETOP, 0.15, np.where(IS_INDOORS, 0.6, 2.0))[place, None, None]
    half = random.uniform(0.3, 0.7, (SCENES, 3, 3)) * scale * np.c_[[1, 1, 0]]
    center = random.uniform(-1, 1, (SCENES, 3, 3)) * scale * [1, 1, 0] + half * [0, 0, 1]
    around = random.uniform(0, 7, (SCENES, 1)) + np.array([0, 0.3])
    eyes = np.stack([np.cos(around), np.sin(around), random.uniform(0.3, 0.6, around.shape)], axis=-1) * 5 * scale
    floats = (
        Pinhole(eyes, aimed(eyes, 0.5 * scale * [0, 0, 1]), np.ones(SCENES)),
        Box(center, half, about_z(random.uniform(0, 7, (SCENES, 3)))),
    )
    return random.integers(2**32, size=(SCENES, 2), dtype=np.uint32), place, *jax.tree.map(np.float32, floats)


def furnish_one(words, place, cameras, keep, avoid, count, occluders):
    key = jax.random.wrap_key_data(words)
    return furnish(CATALOGUE, key, place, cameras, keep, avoid=avoid, count=count, occluders=occluders)


furnish_all = jax.jit(jax.vmap(furnish_one, (0, 0, 0, 0, None, None, None)))


def furnished(avoid=("", ""), count=16, occluders=2, program=furnish_all):
    avoid = np.array([CATALOGUE.names.index(name) if name else -1 for name in avoid])
    return Record(jax.device_get(program(*arguments(), avoid, count, occluders)))


def hulls(scenes):
    return scenes.furniture_positions, scenes.furniture_sizes / 2, about_z(scenes.furniture_yaws)


def test_no_furniture_meets_other_furniture_or_a_box_to_keep_clear():
    scenes, keep = furnished(), arguments()[3]
    is_there, own = scenes.furniture >= 0, hulls(scenes)
    gaps = box_gaps([field[:, :, None] for field in own], [field[:, None, :2] for field in keep])
    assert gaps[is_there].min() > -1e-4
    gaps = box_gaps([field[:, :, None] for field in own], [field[:, None] for field in own])
    # What lies on a sofa is within the sofa's box, so there the parts are compared.
    close = np.argwhere(np.triu((gaps < -1e-3) & is_there[:, None] & is_there[..., None], 1))
    assert len(close) > 20
    for scene, first, second in close:
        variant, (center, _, turn) = scenes.furniture[scene, first], (field[scene, first] for field in own)
        parts = [field[variant][FURNITURE.shapes.boxes.half[variant, :, 0] > 0] for field in FURNITURE.shapes.boxes]
        parts = parts[0] @ turn.T + center, parts[1], turn @ parts[2]
        assert box_gaps(parts, [field[scene, second] for field in own]).min() > -2e-3, NAMES[variant]


@pytest.mark.parametrize("options", [{}, {"count": 3}, {"avoid": ("table", "sofa")}])
def test_all_furniture_is_on_the_floor_or_on_a_seat_or_on_a_wall(options):
    scenes, held = furnished(**options), 0
    for one in map(scenes.select, range(SCENES)):
        (centers, halves, turns), (low, high) = hulls(one), one.place_bounds[1]
        seats = FURNITURE.shapes.seat[one.furniture] * (2 * halves / FURNITURE.shapes.size[one.furniture])[:, None]
        for slot in np.flatnonzero(one.furniture >= 0):
            base = centers[slot] - halves[slot] * [0, 0, 1]
            off_seats = np.abs(np.einsum("nij,ni->nj", turns, base - centers) - seats[:, 0]) - seats[:, 1]
            is_held = ((off_seats < 1e-3).all(axis=1) & (seats[:, 1, 0] > 0)).any()
            into_place = about_z(-one.terrain[1])
            reach = np.abs(into_place @ turns[slot]) @ halves[slot]
            to_walls = np.minimum(into_place @ centers[slot] - low, high - into_place @ centers[slot]) - reach
            if NAMES[one.furniture[slot]] in HUNG:
                assert IS_INDOORS[one.place] and to_walls[:2].min() < 0.01
            else:
                assert is_held or abs(base[2] + 0.75 * IS_TABLETOP[one.place]) < 1e-3, NAMES[one.furniture[slot]]
            assert not IS_INDOORS[one.place] or to_walls.min() > -1e-3
            held += is_held
    assert held > 100


def hidden_share(scenes, corner):
    """[scenes, boxes]: the share of the points from `corner` to (0.5, 0.5, 1) of each box that furniture hides."""
    _, _, cameras, keep = arguments()
    grid = np.random.default_rng(0).uniform(corner, [-corner[0], -corner[1], 1], (40, 3))
    points = keep.center[:, :2, None] + np.einsum("sbij,sbnj->sbni", keep.axes[:, :2], keep.half[:, :2, None] * grid)
    centers, halves, turns = hulls(scenes)
    starts = np.einsum("sfij,skfi->skfj", turns, cameras.position[:, :, None] - centers[:, None])[:, :, None, None]
    steps = np.einsum("sfij,sbnfi->sbnfj", turns, points[..., None, :] - centers[:, None, None])[:, None] - starts
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = np.sort([(side * halves[:, None, None, None] - starts) / steps for side in (-1, 1)], axis=0)
    enters, leaves = ends[0].max(axis=-1), ends[1].min(axis=-1)
    return ((enters < leaves) & (enters < 1) & (leaves > 0)).any(axis=-1).mean(axis=-1).max(axis=1)


def test_only_occluders_hide_anything_and_never_a_core():
    assert hidden_share(furnished(occluders=0), (-1, -1, -0.99)).max() == 0
    assert hidden_share(furnished(), (-0.5, -0.5, -0.1)).max() == 0
    assert (hidden_share(furnished(), (-1, -1, -0.99)).max(axis=1) > 0.04).mean() > 0.6


def test_a_count_is_a_limit_that_most_scenes_come_near():
    few, many = ((furnished(count=count).furniture >= 0).sum(axis=1) for count in (5, 16))
    assert few.max() == 5 and few.mean() > 4.9
    assert (many >= 8).mean() > 0.9


def test_avoided_nouns_and_their_look_alikes_never_appear():
    similar = {"chair", "stool", "tree", "bush"}
    assert similar <= set(NAMES[furnished().furniture].ravel())
    assert not similar & set(NAMES[furnished(avoid=("chair", "tree")).furniture].ravel())


def test_the_table_is_under_the_boxes_and_the_walls_are_round_the_cameras():
    scenes, (_, place, cameras, keep) = furnished(), arguments()
    into_place, signs = about_z(-scenes.terrain[:, 1]), np.array([[1, 1, -1], [1, -1, -1], [-1, 1, -1], [-1, -1, -1]])
    eyes, (low, high) = (
        np.einsum("sij,skj->ksi", into_place, cameras.position),
        scenes.place_bounds[:, 1].swapaxes(0, 1),
    )
    assert ((low < eyes) & (eyes < high)).all()
    feet = keep.center[:, :2, None] + np.einsum("sbij,sbnj->sbni", keep.axes[:, :2], keep.half[:, :2, None] * signs)
    feet = np.einsum("sij,sbnj->bnsi", into_place, feet - scenes.furniture_positions[:, None, :1])
    assert (np.abs(feet) < scenes.furniture_sizes[:, 0] / 2 + 1e-5)[:, :, IS_TABLETOP[place]].all()
    assert ((NAMES[scenes.furniture[:, 0]] == "tabletop") == IS_TABLETOP[place]).all()


def test_a_place_is_drawn_evenly_from_those_allowed():
    words, allowed = np.linspace(0, 2**32 - 1, 300).astype(np.uint32), np.isin(range(len(PLACES)), (1, 4, 10))
    drawn = jax.jit(jax.vmap(draw_place, (0, None)))(words, allowed)
    np.testing.assert_allclose(np.bincount(drawn), 100 * allowed, atol=1)


@pytest.mark.slow
def test_both_back_ends_furnish_alike(monkeypatch):
    compiled = furnished()
    monkeypatch.setenv("SVIBJAX_KERNELS", "xla")
    arrays = furnished(program=jax.jit(jax.vmap(lambda *given: furnish_one(*given), (0, 0, 0, 0, None, None, None))))
    is_same = (compiled.furniture == arrays.furniture).all(axis=1)
    assert is_same.mean() > 0.98  # rounding may decide a candidate that just touches something
    for name, field in compiled.items():
        np.testing.assert_allclose(field[is_same], arrays[name][is_same], atol=2e-3, err_msg=name)


def pictures(look, rows, variants, sizes, color_names, size, outputs=()):
    """Render one object in the first box of each of these scenes, from the first camera."""
    _, _, cameras, keep = jax.tree.map(lambda field: field[rows], arguments())
    catalogue, scenes = dataclasses.replace(CATALOGUE, look=look), furnished(occluders=0).select(rows)
    scenes = scenes | {
        "variants": variants[:, None],
        "sizes": np.float32(sizes[:, None]),
        "colors": np.full((len(rows), 1, 4, 3), 0.4, np.float32),
        "color_names": color_names[:, None],
        "positions": np.float32(keep.center[:, 0] * [1, 1, 0] + sizes * [0, 0, 0.5])[:, None, None],
        "rotations": keep.axes[:, None, :1],
        "focal": cameras.focal,
        "camera_position": cameras.position[:, :1],
        "camera_rotation": cameras.rotation[:, :1],
    }
    scenes |= NaturalColors(catalogue, 1)(None, scenes)
    drawn = render_catalogue_clips(catalogue, default_mesh(), scenes, RenderRequest(image_size=size, outputs=outputs))
    return Record(scenes), Record({name: np.asarray(field)[:, 0] for name, field in drawn.items()})


@pytest.mark.slow
def test_depth_and_boxes_are_those_of_the_room_in_the_records_world():
    rows, half = np.arange(12), arguments()[3].half[:12, 0]
    parcels = np.full(12, CATALOGUE.variant_names.index("parcel/carton"))
    scenes, drawn = pictures(
        "natural", rows, parcels, 2 * half, rows * 0 - 1, 64, ("depth", "boxes_3d", "camera_matrices")
    )
    np.testing.assert_allclose(drawn.boxes_3d[:, 0].mean(axis=1), scenes.positions[:, 0, 0], atol=0.02)
    on_walls = 0
    for row in np.flatnonzero(IS_INDOORS[scenes.place]):
        points = to_world(drawn.select(row))[drawn.masks[row] == 0] @ about_z(scenes.terrain[row, 1])
        gaps = np.minimum(points - scenes.place_bounds[row, 1, 0], scenes.place_bounds[row, 1, 1] - points)
        assert np.abs(gaps.min(axis=1)).max() < 2e-3
        on_walls += (gaps[:, 2] > 0.1).sum()
    assert on_walls > 2000


def color_name(pixels):
    """The name that each sRGB pixel [N, 3] would get, by its hue, saturation and value."""
    red, green, blue = pixels.T / 255
    value, chroma = pixels.max(axis=1) / 255, np.ptp(pixels, axis=1) / 255
    hue = np.degrees(np.arctan2(np.sqrt(3) * (green - blue), 2 * red - green - blue)) % 360
    by_hue = np.array(["red", "brown", "yellow", "green", "blue", "purple", "red"])
    by_hue = by_hue[np.searchsorted([13, 40, 70, 170, 255, 320], hue)]
    return np.where(
        chroma < 0.25 * value + 0.04, np.select([value > 0.5, value < 0.33], ["white", "black"], ""), by_hue
    )


@pytest.mark.long
@pytest.mark.parametrize("look", ["flat", "natural"])
def test_an_object_with_a_named_colour_mostly_shows_it(look):
    known = facts(CATALOGUE)
    cases = [
        (row, color) for number, color in np.argwhere(known.colors) for row in CATALOGUE.categories[number].variants
    ]
    variants, colors = np.resize(cases, (len(cases) + len(cases) % 2, 2)).T
    rows = np.arange(len(variants)) % SCENES
    sizes = (
        known.size[variants]
        * (3 * arguments()[3].half[rows, 0].min(axis=1) / known.size[variants].max(axis=1))[:, None]
    )
    drawn, wrong = pictures(look, rows, variants, sizes, colors, 128)[1], []
    for variant, color, image, mask in zip(variants, colors, drawn.images, drawn.masks, strict=True):
        seen, name = color_name(image[mask == 1]), COLOR_NAMES[color]
        # Tyres, windows and labels are black, grey or white, and do not change what an object's colour is called.
        rivals = [(seen == other).mean() for other in COLOR_NAMES if other not in (name, "white", "black")]
        if (seen == name).mean() < max(0.2, *rivals):
            wrong.append((CATALOGUE.variant_names[variant], name, round(float((seen == name).mean()), 2)))
    assert not wrong, str(wrong)
