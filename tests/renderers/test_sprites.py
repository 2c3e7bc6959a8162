import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import largest_difference
from PIL import Image, ImageDraw

import svibjax
from svibjax import renderers as r

SIZE = (50, 70)
PAIR = r.Sprites(
    shape=[r.Sprite.STAR, r.Sprite.TRIANGLE],
    position=np.array([[0.4, 0.55], [0.6, 0.45]]),
    size=np.array([0.35, 0.3]),
    color=np.array([[1.0, 0.5, 0.0], [0.0, 0.3, 1.0]]),
    rotation=np.array([0.3, -0.5]),
)


def outline(shape):
    """Corners of a polygon of area 1."""
    count, start = {0: (360, 0), 1: (3, 90), 2: (4, 45), 3: (8, 0)}[shape]
    corners = np.exp(1j * np.radians(start + np.arange(count) * 360 / count)) * np.resize(
        [1, 0.5] if shape == 3 else 1, count
    )
    return corners / np.sqrt((corners.conj() * np.roll(corners, -1)).imag.sum() / 2)


@pytest.mark.parametrize("shape", r.Sprite)
@pytest.mark.parametrize(("position", "angle"), [((0.5, 0.4), 0.0), ((1.1, 0.9), 0.8), ((-0.1, 0.1), None)])
def test_a_sprite_matches_a_supersampled_polygon(shape, position, angle):
    corners = complex(*position) + 0.4 * outline(shape) * np.exp(1j * (angle or 0))
    large = Image.new("L", (70 * 20, 50 * 20))
    ImageDraw.Draw(large).polygon([(200 + 1000 * z.real - 0.5, 1000 - 1000 * z.imag - 0.5) for z in corners], fill=255)
    expected = np.array(large.reduce(20)).astype(float)
    sprites = r.Sprites([shape], [position], 0.4, 1.0, rotation=angle)
    frame = r.render(sprites, SIZE, dtype="uint8")
    assert np.abs(frame.image[..., 0] - expected).sum() < 0.03 * expected.sum()
    assert (frame.mask[expected > 200] == 1).all()
    assert (frame.mask[expected < 55] == 0).all()
    assert largest_difference(frame.image, 255 * r.render(sprites, SIZE).image) <= 1


def test_layers_padding_and_amodal_masks():
    outputs = ("amodal_masks", "boxes_2d")
    frame, flipped = (r.render(PAIR._replace(layer=layer), SIZE, outputs=outputs) for layer in ([0, 0], [1, 0]))
    overlap = frame.amodal_masks.all(axis=0)
    assert overlap.sum() > 20
    assert set(frame.mask[overlap].tolist()) == {2}
    assert set(flipped.mask[overlap].tolist()) == {1}
    star = r.Sprites(*(np.asarray(field)[:1] for field in PAIR[:5]))
    for dtype in ("uint8", "float32"):
        alone, padded = (r.render(scene, SIZE, dtype=dtype) for scene in (star, PAIR._replace(present=[True, False])))
        np.testing.assert_allclose(alone.image, padded.image, atol=1e-6)
    np.testing.assert_array_equal(frame.amodal_masks[0], alone.mask == 1)


def test_flow_follows_each_sprite():
    after = PAIR._replace(
        position=PAIR.position + np.array([0.1, -0.04]), size=PAIR.size * 1.2, rotation=PAIR.rotation + 0.5
    )
    frame = jax.device_get(r.render(PAIR, SIZE, flow_to=after))
    rows, columns = np.indices(SIZE) + 0.5
    points = (columns - 10 + 1j * (50 - rows)) / 50
    for slot in (0, 1):
        moved = complex(*after.position[slot]) + (points - complex(*PAIR.position[slot])) * 1.2 * np.exp(0.5j)
        expected = 50 * np.stack([(moved - points).real, -(moved - points).imag], axis=-1)
        assert np.abs(frame.flow - expected)[frame.mask == slot + 1].max() < 0.05
    assert not frame.flow[frame.mask == 0].any()


def test_the_gradient_of_area_is_the_closed_form():
    def area(size):
        return r.render(r.Sprites([r.Sprite.CIRCLE], [[0.5, 0.5]], size, 1.0), 64).image[..., 0].mean()

    assert jax.grad(area)(0.4) == pytest.approx(0.8, rel=0.01)


FIELDS = {name: np.float32(getattr(PAIR, name)) for name in ("position", "size", "color", "rotation")}


@jax.jit
def score(fields):
    weights = np.cos(np.indices((*SIZE, 3)).T @ [0.2, 0.13, 2.0]).T
    return (r.render(PAIR._replace(**fields), SIZE, softness=1.0).image * weights).sum()


@pytest.fixture(scope="module")
def gradients():
    return [jax.jit(differentiate(score))(FIELDS) for differentiate in (jax.grad, jax.jacfwd)]


@pytest.mark.parametrize("name", FIELDS)
def test_gradients_agree_with_finite_differences(gradients, name):
    value = FIELDS[name]
    steps = 1e-3 * np.eye(value.size, dtype=np.float32).reshape(-1, *value.shape)
    changes = [score(FIELDS | {name: value + step}) - score(FIELDS | {name: value - step}) for step in steps]
    expected = np.reshape(changes, value.shape) / 2e-3
    for gradient in gradients:
        np.testing.assert_allclose(gradient[name], expected, atol=0.01 * np.abs(expected).max())


def test_gradients_are_finite_for_coincident_empty_and_padded_sprites():
    def total(position, size):
        sprites = r.Sprites([0, 0, 3, 1], position, size, 0.5, present=[True, True, True, False])
        return r.render(sprites, 15).image.sum()

    gradients = jax.jit(jax.grad(total, (0, 1)))(jnp.full((4, 2), 0.5), jnp.array([0.3, 0.3, 0.0, 0.3]))
    assert all(np.isfinite(gradient).all() and not gradient[3].any() for gradient in gradients)


def test_softness_tends_to_the_hard_image():
    hard = r.render(PAIR, SIZE).image
    errors = [largest_difference(r.render(PAIR, SIZE, softness=softness).image, hard) for softness in (3, 0.3, 0.003)]
    assert errors[0] > 0.2 > errors[1] > 0.002 > errors[2]


def test_bad_sprites_are_explained():
    with pytest.raises(svibjax.SvibjaxError, match=r"Sprites.size has shape \(3,\)"):
        r.render(PAIR._replace(size=[1, 2, 3]))
    with pytest.raises(svibjax.SvibjaxError, match="members of Sprite"):
        r.render(PAIR._replace(shape=[0, 7]))
