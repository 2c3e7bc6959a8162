"""The cheaper forms of bounced light and of the filmic curve, against the forms that they stand for; and panoramas."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from svibjax import renderers as r
from svibjax.objects.backgrounds import landscapes
from svibjax.renderers.shading.encoding import TONE_CURVES
from svibjax.renderers.shading.panoramas import with_panorama


def test_the_fast_filmic_curve_is_within_a_fifth_of_a_level_of_the_filmic_one():
    light = jnp.append(jnp.geomspace(1e-6, 16, 500), 0.0)
    assert 255 * np.abs(TONE_CURVES["fast-filmic"](light) - TONE_CURVES["filmic"](light)).max() < 0.2


@pytest.mark.slow
def test_balls_bounce_light_as_spheres_do():
    ball = r.Object([r.Part(r.Kind.ELLIPSOID, center=(0, 0, 1))], material=r.Material((0.9, 0.1, 0.1)))
    mirror = ball._replace(position=(-2.1, 0, 0), material=r.Material(0.9, metallic=1.0, haze=0.0))
    scene = r.make_scene([ball, mirror], r.Camera((-1, -6, 3), (-1, 0, 1)), [r.sun((-1, -2, 2), 3)])
    exact, quick = (r.render(dataclasses.replace(scene, ball_bounces=each), 48) for each in (False, True))
    reflection = quick.image[..., 0] - quick.image[..., 1]
    assert reflection[quick.mask == 2].max() > 0.2
    assert np.abs(exact.image - quick.image).max() < 0.002


@pytest.mark.long
def test_a_panorama_is_fixed_in_the_world_and_takes_shadows():
    red, green, blue = 255 * np.eye(3, dtype=np.uint8)
    picture = np.zeros((64, 128, 3), np.uint8)
    picture[:32], picture[32:, :64], picture[32:, 64:] = blue, red, green
    images = r.load_texture(np.zeros((4, 8, 3), np.uint8)), r.load_texture(picture)
    ball = r.Object([r.Part(r.Kind.ELLIPSOID)], position=(0, -2, 3))
    for place in ((9.0, 1.0, 1.5), (-7.0, 5.0, 2.0)):
        scene = r.make_scene([ball], r.Camera(place), [r.sun((0, 0, 1), 3)], ambience=r.Ambience(sky=0.2))
        scene = dataclasses.replace(scene, landscape=jax.tree.map(lambda field: field[0], landscapes()))
        frame = r.render(with_panorama(scene, images, jnp.int32(1)), 64, outputs=["camera_matrices", "depth"])

        def color_at(point, frame=frame):
            x, y, z = frame.intrinsics @ (frame.camera_from_world @ np.array([*point, 1.0]))[:3]
            return np.asarray(frame.image[int(y / z), int(x / z)])

        np.testing.assert_allclose(color_at((0, 2, 0)), (0, 1, 0), atol=0.05)
        np.testing.assert_allclose(color_at((2, -1, 0)), (1, 0, 0), atol=0.1)
        assert 0.2 < color_at((0, -2, 0))[0] < 0.6
        assert np.median(frame.image[np.isinf(frame.depth)], axis=0).round(1).tolist() == [0, 0, 1]
