"""The 2D boxes of objects are those of closed forms."""

import numpy as np

from svibjax.objects.catalogue import Catalogue
from svibjax.objects.modelling import Box
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.catalogue_scenes.image_boxes import cut_to_picture, object_boxes, solid_boxes

AHEAD = Pinhole(np.zeros(3), np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]), np.float32(2))  # it looks along y


def test_a_cube_and_a_ball_have_their_boxes_and_what_is_behind_has_none():
    solids = Box(np.array([[3.0, 11, 0], [0, 50, 0], [0, -5, 0]]), np.ones((3, 3)), np.eye(3))
    boxes = solid_boxes(solids, np.array([False, True, False]), AHEAD)
    np.testing.assert_allclose(boxes[0], 2 * np.array([2 / 12, -1 / 10, 4 / 10, 1 / 10]))
    np.testing.assert_allclose(boxes[1], 2 * np.tan(np.arcsin(1 / 50)) * np.array([-1, -1, 1, 1]), rtol=1e-3)
    assert np.isnan(boxes[2]).all()


def test_a_stretched_and_turned_object_fills_its_size_from_each_camera():
    catalogue = Catalogue()
    variants = np.array([catalogue.categories[catalogue.names.index("parcel")].variants[0], -1])
    quarter, distances = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]), np.array([1000.0, 2000])
    cameras = AHEAD._replace(position=distances[:, None] * [0, -1, 0])
    boxes = object_boxes(catalogue, variants, np.array([[1.0, 2, 3]] * 2), np.zeros((2, 3)), quarter, cameras)
    np.testing.assert_allclose(boxes[:, 0], 2 * np.array([-1, -1.5, 1, 1.5]) / distances[:, None], rtol=0.02)
    assert np.isnan(boxes[:, 1]).all()


def test_boxes_are_cut_to_a_wide_picture():
    cut = cut_to_picture(np.array([[-0.5, -0.25, 2, 0.25], [1.1, 0, 1.2, 0.1]]), (100, 200))
    np.testing.assert_allclose(cut, [[0.25, 0.25, 1, 0.75], [np.nan] * 4])
