"""Derivatives of the 3D renderer. The tests share one scene of every kind, compiled once in each mode."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import largest_difference
from renderers.scenes import LIGHTS

from svibjax import renderers as r

SIZE = (48, 64)
START = {
    "position": [[1.2, -1.8, 1.1], [-0.4, -0.2, 1.2], [-2.4, -2.2, 1.1], [2.2, 1.6, 1.0], [-1.0, 2.8, 1.2]],
    "scale": [0.9, 1.0, 0.9, 1.1, 0.9],
    "angles": [[0.2, 0.1, 0.3], [0.0, 0.1, 0.4], [0.1, 0.2, 0.0], [0.5, 0.2, 0.0], [0.1, 0.0, 0.3]],
    "color": [[0.8, 0.1, 0.1], [0.1, 0.7, 0.2], [0.2, 0.2, 0.8], [0.7, 0.6, 0.1], [0.6, 0.1, 0.6]],
    "metallic": [0.1, 0.5, 0.1, 0.3, 0.1],
    "roughness": [0.5, 0.45, 0.5, 0.5, 0.6],
    "lamp": [5.0, -3.0, 6.0],
    "power": 1.0,
    "camera": [6.0, -7.0, 4.5],
    "focal": 1.0,
    "softness": 1.0,
}
START = {name: np.array(value, np.float32) for name, value in START.items()}
PARTS = [
    r.Part(r.Kind.ELLIPSOID, (1, 0.7, 0.9)),
    r.Part(r.Kind.BOX, rounding=0.15),
    r.Part(r.Kind.CYLINDER, ratio=0.5, rounding=0.1),
    r.Part(r.Kind.TORUS, (1, 1, 0.35), ratio=0.35),
    r.Part(r.Kind.ICOSAHEDRON, 0.9),
]
WEIGHTS = np.cos(np.indices((*SIZE, 3)).T @ [0.17, 0.11, 2.0]).T.astype(np.float32)


def image_of(p):
    objects = [
        r.Object(
            [part],
            p["position"][slot],
            r.rotation(*p["angles"][slot]),
            p["scale"][slot],
            r.Material(p["color"][slot], p["metallic"][slot], roughness=p["roughness"][slot]),
        )
        for slot, part in enumerate(PARTS)
    ]
    objects.append(r.Object([PARTS[1]], scale=0.0, present=False))
    lights = [r.lamp(p["lamp"], 250 * p["power"], radius=0.8), LIGHTS[1]]
    scene = r.make_scene(objects, r.Camera(p["camera"], focal=p["focal"]), lights, ambience=r.Ambience(sky=0.1))
    return r.render(scene, SIZE, softness=p["softness"]).image


forward = jax.jit(lambda p, direction: jax.jvp(image_of, (p,), (direction,)))
reverse = jax.jit(jax.grad(lambda p, weights: (image_of(p) * weights).sum()))


@pytest.mark.parametrize(
    "schedule", [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("accelerator", marks=pytest.mark.long)]
)
def test_a_batch_of_gradients_agrees_with_finite_differences(schedule, monkeypatch):
    monkeypatch.setenv("SVIBJAX_SCHEDULE", schedule)

    def loss(point):
        position, camera, lamp = point
        ball = r.Part(r.Kind.ELLIPSOID)
        objects = [
            r.Object([ball, ball._replace(center=(0.8, 0, 0.5))], position, material=r.Material((0.8, 0.1, 0.1))),
            r.Object([ball], START["position"][1], material=r.Material((0.1, 0.7, 0.2), metallic=0.5, roughness=0.5)),
        ]
        scene = r.make_scene(objects, r.Camera(camera), [r.lamp(lamp, 250, radius=0.8)], ambience=r.Ambience(sky=0.1))
        return (r.render(scene, SIZE, softness=1.0).image * WEIGHTS).sum()

    start = np.stack([START["position"][0], START["camera"], START["lamp"]])
    steps = 4e-3 * np.eye(9, dtype=np.float32).reshape(9, 3, 3)
    on_target = start * np.float32([[1], [0], [1]])
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(loss)))(
        np.array([start, *start + steps, *start - steps, on_target])
    )
    expected = (values[1:10] - values[10:19]) / 8e-3
    assert np.abs(expected).min() > 0.05
    np.testing.assert_allclose(gradients[0].ravel(), expected, rtol=0.05, atol=0.05)
    assert np.isfinite(gradients).all()


def along(name=None, step=0.0):
    return {
        key: (np.zeros_like(value) + (step if key == name else 0)).astype(np.float32) for key, value in START.items()
    }


def image(**changes):
    return np.asarray(forward(START | {name: np.float32(value) for name, value in changes.items()}, along())[0], float)


@pytest.mark.long  # here and below: the two programs take minutes to compile
@pytest.mark.parametrize("name", [name for name in START if name != "softness"])
def test_both_modes_agree_with_finite_differences(name):
    gradient = np.asarray(reverse(START, WEIGHTS)[name])
    found, expected = [], []
    for step in np.eye(START[name].size, dtype=np.float32).reshape(-1, *START[name].shape):
        tangent = np.asarray(forward(START, along(name, step))[1])
        change = (image(**{name: START[name] + 2e-3 * step}) - image(**{name: START[name] - 2e-3 * step})) / 4e-3
        assert (tangent * WEIGHTS).sum() == pytest.approx((gradient * step).sum(), rel=0.01, abs=0.01)
        found.append(tangent)
        expected.append(change)
    assert np.abs(expected).sum() > 1
    assert np.abs(np.subtract(found, expected)).sum() < 0.05 * np.abs(expected).sum()


@pytest.mark.long
def test_gradients_cross_silhouettes_and_occlusion():
    """The red ellipsoid grows over the green box behind it."""
    before, after = image(), image(scale=START["scale"] + [0.15, 0, 0, 0, 0])
    taken_over = (before[..., 1] > before[..., 0] + 0.05) & (after[..., 0] > after[..., 1] + 0.05)
    assert taken_over.sum() >= 5
    redness = (taken_over[..., None] * [1, -1, 0]).astype(np.float32)
    assert reverse(START, redness)["scale"][0] > taken_over.sum()


@pytest.mark.long
@pytest.mark.parametrize("softness", [0.0, 2.0])
@pytest.mark.parametrize(
    "changes",
    [
        {"position": np.zeros((5, 3)), "angles": np.zeros((5, 3)), "scale": np.ones(5)},
        {"position": START["position"] + [40, -50, 0]},
        {"camera": [9, 0, 1e-3], "angles": np.zeros((5, 3))},
        {"camera": [0, 0, 9], "position": [[0, 0, 1]] * 5, "angles": np.zeros((5, 3)), "lamp": [0, 0, 5]},
        {"camera": START["position"][1], "lamp": START["position"][0]},
        {"camera": [0, 0, 0]},
        {"scale": np.zeros(5), "color": np.zeros((5, 3)), "roughness": np.zeros(5), "power": 0},
    ],
    ids=["coincident", "misses", "grazing", "along-the-axes", "inside", "camera-on-its-target", "zeros"],
)
def test_derivatives_are_finite(changes, softness):
    point = START | {name: np.float32(value) for name, value in (changes | {"softness": softness}).items()}
    results = forward(point, jax.tree.map(jnp.ones_like, point)), reverse(point, WEIGHTS)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


@pytest.mark.long
def test_softness_tends_to_the_hard_image():
    hard = image(softness=0)
    errors = [largest_difference(image(softness=softness), hard) for softness in (3, 0.3, 1e-4)]
    assert errors[0] > errors[1] > 0.01 > errors[2]
