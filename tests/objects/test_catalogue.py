import itertools

import numpy as np
import pytest
from tasks.stupd.checker import box_gaps

from svibjax.objects.backgrounds import background_names, landscapes
from svibjax.objects.catalogue import Catalogue

CATALOGUE = Catalogue()
SHAPES = CATALOGUE.shapes
# The original's category strings by supercategory, with longest sides in metres where there is a usual one.
ORIGINAL = {
    "small objects": "bag 0.6 bottle 0.28 camera 0.15 can 0.12 cap 0.25 clock 0.35 display 0.6 helmet 0.3 "
    "keyboard 0.45 lamp 0.5 laptop 0.35 mobile 0.15 mug 0.12 pillow 0.55 skateboard 0.8",
    "furniture": "bed 2 bench 1.6 bookshelf 1.8 cabinet 1.2 chair 0.9 microwave 0.55 sofa 2.1 stove 0.9 table 1.5",
    "person": "person 1.7",
    "vehicles": "bus 11 car 4.4 motorcycle 2.1",
    "grounded": "large 15",
    "container": "basket 0.8 bowl 0.4 pot 0.5",
    "track": "track 10",
    "tunnel": "tunnel 8",
}


def gap_to(variant, center, half):
    used = SHAPES.boxes.half[variant, :, 0] > 0
    return box_gaps([np.float64(field[variant, used]) for field in SHAPES.boxes], (center, half, np.eye(3))).min()


def test_it_holds_the_original_categories_at_real_sizes_and_more():
    by_name = {category.name: category for category in CATALOGUE.categories}
    assert len(by_name) >= 45
    assert {category.supercategory for category in by_name.values()} == set(ORIGINAL)
    listed = [(group, *entry) for group, text in ORIGINAL.items() for entry in np.reshape(text.split(), (-1, 2))]
    assert len(listed) == 34
    for group, name, size in listed:
        assert by_name[name].supercategory == group
        assert np.median(SHAPES.size[by_name[name].variants].max(axis=1)) == pytest.approx(float(size), rel=0.25), name


def test_variants_differ_in_shape_and_not_just_in_scale():
    assert len(CATALOGUE.variant_names) >= 183
    shapes = np.round(SHAPES.parts.half_size / SHAPES.size.max(axis=1)[:, None, None], 3)
    assert len(np.unique(shapes, axis=0)) == len(CATALOGUE.variant_names)


def test_a_variants_box_is_the_tightest_round_its_parts():
    signs = np.array(list(itertools.product((-1, 1), repeat=3)))
    parts = SHAPES.parts
    corners = parts.center[:, :, None] + np.einsum(
        "vpij,vpcj->vpci", parts.rotation, parts.half_size[:, :, None] * signs
    )
    np.testing.assert_allclose(corners.max(axis=(1, 2)), SHAPES.size / 2, rtol=1e-4)
    np.testing.assert_allclose(corners.min(axis=(1, 2)), -SHAPES.size / 2, rtol=1e-4)
    np.testing.assert_allclose(np.linalg.det(parts.rotation), 1, atol=1e-4)


def test_no_part_floats():
    broken = []
    for variant, name in enumerate(CATALOGUE.variant_names):
        used, parts = SHAPES.parts.present[variant], SHAPES.parts
        boxes = [np.float64(field[variant, used]) for field in (parts.center, parts.half_size, parts.rotation)]
        joined = box_gaps([field[:, None] for field in boxes], boxes) < 0.01 * SHAPES.size[variant].max()
        broken += [] if np.linalg.matrix_power(joined, len(joined)).all() else [name]
    assert not broken


def test_a_seat_is_a_surface_with_nothing_over_it():
    seated = np.flatnonzero(SHAPES.seat[:, 1, 0] > 0)
    assert len(seated) > 60
    for variant in seated:
        (center, half), size = np.float64(SHAPES.seat[variant]), SHAPES.size[variant].max()
        gap = gap_to(variant, center + np.array([0, 0, size]), half + np.array([0, 0, size]))
        assert abs(gap) < 1e-4 * size, CATALOGUE.variant_names[variant]


def test_containers_are_open_at_the_top_and_tunnels_at_both_ends():
    for category in CATALOGUE.categories:
        for variant in category.variants:
            (center, half), size = np.float64(SHAPES.cavity[variant]), SHAPES.size[variant].max()
            assert half.all() == (category.role in ("container", "tunnel"))
            if half.all():
                opening = np.array([0, 0, size] if category.role == "container" else [size, 0, 0])
                gap = gap_to(variant, center + opening * (0, 0, 1), half + opening)
                assert -1e-4 < gap / size < 0.01, CATALOGUE.variant_names[variant]


def test_there_are_ten_backgrounds_of_different_colours():
    assert len(np.unique(landscapes().soil, axis=0)) == len(background_names()) >= 10
