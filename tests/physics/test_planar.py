"""The solver, against closed forms and Pymunk. One program serves all cases: two bodies on each of 256 tables."""

import functools
import math
import sys

import jax
import numpy as np
import pymunk
import pytest
from warps import emulated_gpu

from svibjax.physics.planar import solver
from svibjax.physics.planar.impulses import FRICTION, Body, Motion
from svibjax.physics.planar.outlines import Pose, Vec2, gyration, make_outline, nearest_contact
from svibjax.physics.planar.substep import COULOMB

TABLES = 256
# Tips, their distance, that of the waist between two, and the rounding.
SHAPES = {
    "disc": (4, 0.0, 0.0, 0.07),
    "triangle": (3, 0.1, 0.05, 0.0),
    "square": (4, 0.09, 0.09 / math.sqrt(2), 0.0),
    "star": (4, 0.11, 0.055, 0.0),
    "rounded": (4, 0.075, 0.075 / math.sqrt(2), 0.012),
}
step = jax.jit(functools.partial(solver.step, is_charged=True))


def body(shape="disc", at=(0.5, 0.5), velocity=(0, 0), angle=0.0, spin=0.0, mass=1.0, bounce=1.0, **more):
    given = {name: value for name, value in locals().items() if name != "more"}
    return {"drag": 0.0, "charge": 0.0, "present": True, "goal": (0, 0), "motor": 0.0} | given | more


def planes(tables, make):
    """[2, TABLES], with the tables repeated to fill it."""
    rows = [make(each) for table in tables for each in table]
    leaves = jax.tree.map(lambda *cells: np.array(cells).reshape(-1, 2)[np.arange(TABLES) % len(tables)].T, *rows)
    return jax.tree.map(lambda leaf: leaf if leaf.dtype == bool else leaf.astype(np.float32), leaves)


def inputs_of(tables):
    """The solver's bodies, motions and motors."""

    def fixed(each):
        shape, mass = SHAPES[each["shape"]], each["mass"]
        others = (each[name] for name in ("drag", "bounce", "charge", "present"))
        return Body(make_outline(*shape), 1 / mass, 1 / (mass * gyration(*shape)), *others)

    def moving(each):
        heading = Vec2(math.cos(each["angle"]), math.sin(each["angle"]))
        return Motion(Vec2(*each["at"]), heading, each["angle"], Vec2(*each["velocity"]), each["spin"])

    motors = planes(tables, lambda each: solver.Motor(Vec2(*each["goal"]), each["motor"]))
    return planes(tables, fixed), planes(tables, moving), motors


def simulate(tables, steps):
    """Motions with planes [steps + 1, tables, 2]."""
    bodies, *motions, motors = inputs_of(tables)
    for _ in range(steps):
        motions.append(jax.device_get(step(bodies, motions[-1], motors)[0]))
    return jax.tree.map(lambda *frames: np.stack(frames).swapaxes(1, 2)[:, : len(tables)], *motions)


def alone(first, steps):
    return jax.tree.map(lambda plane: plane[:, 0, 0], simulate([(first, body(present=False))], steps))


def test_drag_slows_a_body_exponentially():
    motion, time = alone(body("square", (0.2, 0.5), (0.03, 0), spin=0.2, drag=0.1), 20), np.arange(21)
    np.testing.assert_allclose(motion.velocity.x, 0.03 * np.exp(-0.1 * time), rtol=1e-4)
    np.testing.assert_allclose(motion.position.x - 0.2, 0.3 * (1 - np.exp(-0.1 * time)), rtol=0.01, atol=1e-6)
    np.testing.assert_allclose(motion.angle, 2 * (1 - np.exp(-0.1 * time)), rtol=0.01)
    np.testing.assert_allclose(np.arctan2(motion.heading.y, motion.heading.x), motion.angle, atol=1e-5)


def test_a_motor_accelerates_evenly_up_to_its_speed():
    motion = alone(body(at=(0.2, 0.2), goal=(0.03, 0.04), motor=0.01), 8)
    np.testing.assert_allclose(np.hypot(*motion.velocity), np.minimum(0.01 * np.arange(9), 0.05), atol=1e-6)


@pytest.mark.parametrize("bounce", [0.0, 0.5, 1.0])
def test_a_wall_returns_a_disc_from_where_it_touched(bounce):
    motion = alone(body(at=(0.8, 0.5), velocity=(0.06, 0), bounce=bounce), 5)
    assert motion.velocity.x[-1] == pytest.approx(-0.06 * bounce, abs=1e-6)
    assert motion.position.x[-1] == pytest.approx(0.93 - bounce * (0.3 - 0.13), abs=1e-5)


@pytest.mark.parametrize(("along", "kept"), [(0.02, 0.02 * 2 / 3), (0.09, 0.09 - 2 * FRICTION * 0.03)])
def test_friction_makes_a_disc_roll_or_takes_coulombs_share(along, kept):
    motion = alone(body(at=(0.2, 0.9), velocity=(along, 0.03)), 3)
    assert motion.velocity.x[-1] == pytest.approx(kept, rel=0.03)
    assert motion.spin[-1] == pytest.approx(2 * (along - kept) / 0.07, rel=0.06)


@pytest.mark.parametrize(("mass", "bounce"), [(1, 1), (0.25, 0.5), (12, 0.8), (3, 0)])
def test_a_head_on_collision_follows_newton(mass, bounce):
    motion = simulate([(body(at=(0.3, 0.5), velocity=(0.04, 0)), body(mass=mass, bounce=bounce))], 3)
    wanted = 0.04 * np.array([1 - mass * bounce, 1 + bounce]) / (1 + mass)
    np.testing.assert_allclose(motion.velocity.x[-1, 0], wanted, atol=1e-6)


@pytest.mark.parametrize("shape", ["triangle", "square", "star", "rounded"])
def test_a_disc_that_just_misses_a_corner_leaves_it_alone(shape):
    """It passes outside the circle through the tips, at any of their angles."""
    random, reach = np.random.default_rng(0), SHAPES[shape][1] + SHAPES[shape][3] + SHAPES["disc"][3]
    tables = [
        (body(at=(0.3, 0.5 + reach + gap), velocity=(speed, 0)), body(shape, angle=angle))
        for gap, speed, angle in random.uniform((1e-4, 0.03, -3), (0.01, 0.06, 3), (TABLES, 3))
    ]
    motion = simulate(tables, 8)
    for axis in range(2):
        np.testing.assert_array_equal(motion.position[axis][..., 1], 0.5)
        np.testing.assert_array_equal(motion.velocity[axis][-1], motion.velocity[axis][0])


@pytest.mark.parametrize("other", [body(at=(0.62, 0.5)), body(present=False)])
def test_an_overlap_at_rest_is_undone_by_under_a_pixel_a_step(other):
    """As after a contact rule has made a body larger: into another, or into the wall."""
    start = 0.5 if other["present"] else 0.05
    places = simulate([(body(at=(start, 0.5)), other)], 6).position.x[:, 0]
    assert np.abs(np.diff(places, axis=0)).max() < 1 / 128
    clearance = places[-1, 1] - places[-1, 0] - 0.14 if other["present"] else places[-1, 0] - 0.07
    assert clearance == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("charge", [2.0, -2.0])
def test_charges_follow_a_softened_inverse_square(charge):
    motion = simulate([(body(at=(0.2, 0.5), charge=1.5), body(at=(0.7, 0.5), mass=4, charge=charge))], 1)
    force = COULOMB * 1.5 * charge * 0.5 / (0.5**2 + 0.1**2) ** 1.5
    np.testing.assert_allclose(motion.velocity.x[1, 0], [-force, force / 4], rtol=0.01)


def pieces(owner, shape):
    tips, tip, waist, rounding = SHAPES[shape]
    if not tip:
        return [pymunk.Circle(owner, rounding)]
    ring = [pymunk.Vec2d((tip, waist)[corner % 2], 0).rotated(math.pi * corner / tips) for corner in range(2 * tips)]
    if shape != "star":
        return [pymunk.Poly(owner, ring[::2], radius=rounding)]
    return [pymunk.Poly(owner, [(0, 0), ring[corner - 1], ring[corner], ring[corner + 1]]) for corner in (0, 2, 4, 6)]


def in_pymunk(table, friction=0.0):
    space = pymunk.Space()
    space.collision_slop = 1e-5
    for each in table:
        owner = pymunk.Body(each["mass"], each["mass"] * gyration(*SHAPES[each["shape"]]))
        owner.position, owner.angle = tuple(each["at"]), each["angle"]
        owner.velocity, owner.angular_velocity = tuple(each["velocity"]), each["spin"]
        shapes = pieces(owner, each["shape"])
        for shape in shapes:
            shape.elasticity, shape.friction = each["bounce"], math.sqrt(friction)
        space.add(owner, *shapes)
    return space, list(space.bodies)


@pytest.mark.parametrize("shape", SHAPES)
def test_inertia_is_that_of_the_plate(shape):
    points = np.random.default_rng(0).uniform(-0.11, 0.11, (40_000, 2))
    space, _ = in_pymunk([body(shape, (0, 0))])
    inside = np.array([bool(space.point_query(tuple(point), 0, pymunk.ShapeFilter())) for point in points.tolist()])
    assert gyration(*SHAPES[shape]) == pytest.approx((points[inside] ** 2).sum(axis=1).mean(), rel=0.02)


def random_pairs(seed):
    random = np.random.default_rng(seed)

    def one(**more):
        shape, mass = str(random.choice(list(SHAPES))), random.choice([0.25, 1.0, 4.0]).item()
        return body(shape, angle=random.uniform(-3, 3), mass=mass, bounce=random.uniform(0.7, 1), **more)

    return [
        (one(at=(0.38, 0.5), velocity=(0.02, 0)), one(at=(0.61, random.uniform(0.42, 0.58)))) for _ in range(TABLES)
    ]


def test_outlines_overlap_where_pymunk_says_so():
    tables, random = random_pairs(1), np.random.default_rng(1)
    for first, second in tables:
        second["at"] = tuple((first["at"] + random.uniform(0.11, 0.2) * np.array([0.6, 0.8])).tolist())
    sides = planes(
        tables,
        lambda each: (
            make_outline(*SHAPES[each["shape"]]),
            Pose(Vec2(*each["at"]), Vec2(math.cos(each["angle"]), math.sin(each["angle"]))),
        ),
    )
    first, second = (jax.tree.map(lambda plane, row=row: plane[row], sides) for row in range(2))
    gaps, wanted = np.asarray(jax.jit(nearest_contact)(*first, *second).gap), []
    for table in tables:
        space, (own, _) = in_pymunk(table)
        found = [each for shape in own.shapes for each in space.shape_query(shape) if each.shape.body is not own]
        wanted.append(
            min((-abs(point.distance) for each in found for point in each.contact_point_set.points), default=1)
        )
    wanted = np.array(wanted)
    assert 0.3 < np.mean(wanted < 0) < 0.7
    np.testing.assert_array_equal(gaps < 0, wanted < 0)
    shallow = (wanted < 0) & (wanted > -0.005)
    np.testing.assert_allclose(gaps[shallow], wanted[shallow], atol=1e-3)


def in_one_blow(table):
    """Pymunk's velocities after 7 steps, if they changed once. At 64 substeps, its own error can pass 5%."""
    (space, owners), blows, before = in_pymunk(table, FRICTION), 0, pymunk.Vec2d(0, 0)
    for _ in range(7 * 32):
        for _ in range(32):
            space.step(1 / 1024)
        blows, before = blows + ((owners[1].velocity - before).length > 1e-7), owners[1].velocity
    return np.array([(*owner.velocity, 0.1 * owner.angular_velocity) for owner in owners]) if blows == 1 else None


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_velocities_after_one_collision_are_within_5_per_cent_of_pymunks(seed):
    tables = random_pairs(seed)
    motion = simulate(tables, 7)
    ours = np.stack([motion.velocity.x, motion.velocity.y, 0.1 * motion.spin], axis=-1)[-1]
    pairs = [(mine, theirs) for mine, theirs in zip(ours, map(in_one_blow, tables), strict=True) if theirs is not None]
    errors = [np.linalg.norm(mine - theirs) / np.linalg.norm(theirs) for mine, theirs in pairs]
    assert len(errors) > 150
    assert max(errors) < 0.05


def test_collisions_keep_momentum_and_add_no_energy():
    tables = random_pairs(2)
    motion = simulate(tables, 7)
    mass = np.array([[each["mass"] for each in table] for table in tables])
    inertia = mass * [[gyration(*SHAPES[each["shape"]]) for each in table] for table in tables]
    for axis in range(2):
        momentum = (mass * motion.velocity[axis]).sum(axis=-1)
        np.testing.assert_allclose(momentum[-1], momentum[0], atol=1e-7)
    energy = (mass * motion.velocity.dot(motion.velocity) + inertia * motion.spin**2).sum(axis=-1)
    assert (energy[1:] <= energy[:-1] * (1 + 1e-5)).all()
    assert np.mean(energy[-1] < 0.99 * energy[0]) > 0.7


def test_a_step_ends_where_its_path_does_and_vmap_changes_nothing():
    bodies, motions, motors = inputs_of(random_pairs(2))
    for _ in range(2):
        motions = step(bodies, motions, motors)[0]
    after, touches = step(bodies, motions, motors)
    assert 10 < touches.bodies[0, 1].sum() < 200 and not touches.bodies[0, 0].any()
    path = jax.jit(functools.partial(solver.path, is_charged=True))(bodies, motions, motors)
    jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours, theirs[-1], atol=1e-5), after, path.motions)
    one_by_one = jax.vmap(step, (1, 1, None), 1)(
        *jax.tree.map(lambda leaf: leaf[:, :21, None], (bodies, motions)),
        jax.tree.map(lambda leaf: leaf[:, :1], motors),
    )[0]
    jax.tree.map(lambda ours, theirs: np.testing.assert_array_equal(ours[:, :21], theirs[..., 0]), after, one_by_one)


@pytest.mark.parametrize("count", [2, 4, 6, 10])
def test_each_pair_meets_once_in_a_tournament(count):
    seats, change = solver._tournament(count)
    pairs = {frozenset(pair) for row in seats for pair in zip(*np.split(row, 2), strict=True)}
    assert len(pairs) == count * (count - 1) // 2 == seats.size // 2
    np.testing.assert_array_equal(seats[-1][change], np.arange(count))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="The emulated GPU needs pthread barriers")
def test_the_gpus_code_and_an_exported_program_take_the_same_step():
    inputs = inputs_of(random_pairs(2))
    for _ in range(2):
        inputs = inputs[0], step(*inputs)[0], inputs[2]
    inputs = jax.tree.map(lambda leaf: np.asarray(leaf)[:, :64], inputs)

    def flat_step():
        return jax.tree.leaves(solver.step(*inputs, is_charged=True))

    expected = jax.tree.leaves(step(*inputs))
    assert expected[-2].any()  # some bodies touch
    with emulated_gpu():
        emulated = jax.device_get(jax.jit(lambda: flat_step())())
    for found in (emulated, jax.export.export(jax.jit(flat_step))().call()):
        jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), found, expected)
