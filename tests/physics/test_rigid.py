"""The solver in three dimensions, against closed forms and PyBullet. One program serves most cases."""

import contextlib
import math
import runpy
import sys

import jax
import numpy as np
import pytest
import trimesh
from helpers import ROOT
from scipy.spatial.transform import Rotation
from warps import emulated_gpu

from renderers import meshes
from svibjax import SvibjaxError
from svibjax.physics import rigid
from svibjax.physics.rigid import checks
from svibjax.renderers import Kind, Part, load_mesh

CUBE, CYLINDER, BALL, BRICK, EGG, RING, CONE, CUP, GEM, OVAL, MESH, TYRE, SHEET = range(13)
PARTS = [
    [Part(Kind.BOX, 0.5)],
    [Part(Kind.CYLINDER, 0.5)],
    [Part(Kind.ELLIPSOID, 0.5)],
    [Part(Kind.BOX, (0.5, 0.3, 0.1))],
    [Part(Kind.ELLIPSOID, (0.5, 0.45, 0.3))],
    [Part(Kind.TORUS, (0.5, 0.5, 0.15), ratio=0.3)],
    [Part(Kind.CYLINDER, 0.5, ratio=0.0)],
    [Part(Kind.TUBE, 0.5, rounding=0.04), Part(Kind.CYLINDER, (0.48, 0.48, 0.04), center=(0, 0, -0.46))],
    [Part(Kind.ICOSAHEDRON, 0.4)],
    [Part(Kind.CYLINDER, (0.5, 0.25, 0.4), rounding=0.15)],
]
SLOTS, RATE = 6, 60
TIMES = np.arange(2 * RATE + 1) / RATE
UPRIGHT = (1.0, 0.0, 0.0, 0.0)


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    models = trimesh.creation.box((1, 0.8, 0.6)), meshes.torus(), meshes.shell()
    folder = tmp_path_factory.mktemp("meshes")
    for number, model in enumerate(models):
        model.export(folder / f"{number}.stl")
    loaded = [load_mesh(path, up="z").parts[0].kind for path in sorted(folder.iterdir())]
    return rigid.Shapes([*PARTS, *([Part(mesh, mesh.half / 2)] for mesh in loaded)])


def body(shape, at, velocity=(0, 0, 0), spin=(0, 0, 0), turn=UPRIGHT, asleep=False, **material):
    return rigid.Bodies(shape, **material), rigid.State(at, turn, velocity, spin, asleep)


def scene(*bodies):
    """Arrays of `SLOTS` bodies. The absent ones hold NaN, which must not matter."""
    absent = body(0, [np.nan] * 3, mass=np.nan, present=False)
    rows = [*bodies, *[absent] * (SLOTS - len(bodies))]
    records = (type(group[0])(*map(np.array, zip(*group, strict=True))) for group in zip(*rows, strict=True))
    bodies, state = jax.tree.map(lambda leaf: leaf if leaf.dtype == bool else leaf.astype("f"), tuple(records))
    return bodies._replace(shape=bodies.shape.astype("i")), state


@pytest.fixture(scope="module")
def simulate(shapes):
    def run(*bodies, **world):
        return jax.device_get(rigid.simulate(shapes, *scene(*bodies), len(TIMES), RATE, rigid.World(**world)))

    return run


def tosses(count, slots, kinds, seed=0):
    """Scenes [count, slots] like MOVi's. Each body starts in a cell of its own, so that none overlap."""
    rng, size = np.random.default_rng(seed), (count, slots)
    cells = np.stack(np.meshgrid([-3.75, -1.25, 1.25, 3.75], [-3.75, -1.25, 1.25, 3.75], [1.5, 4]), -1).reshape(-1, 3)
    position = cells[rng.random((count, len(cells))).argsort(axis=1)[:, :slots]]
    velocity = (rng.uniform(-4, 4, (*size, 3)) - position) * (1, 1, 0)
    turn = Rotation.random(count * slots, rng).as_quat().reshape(*size, 4)
    scale, is_metal = rng.choice([0.7, 1.4], size), rng.random(size) < 0.5
    density, friction, restitution = (np.where(is_metal, *pair) for pair in ((2.7, 1.1), (0.4, 0.8), (0.3, 0.7)))
    bodies = rigid.Bodies(rng.integers(kinds, size=size), scale, density * scale**3, friction, restitution, scale > 0)
    return bodies, rigid.State(position, turn, velocity, 0 * velocity, scale < 0)


def simulate_all(shapes, scenes, frames=25, frame_rate=12):
    return jax.device_get(jax.vmap(lambda *each: rigid.simulate(shapes, *each, frames, frame_rate))(*scenes))


def test_mass_properties_are_those_of_the_closed_forms(shapes):
    volumes = {CUBE: 1, CYLINDER: math.pi / 4, BALL: math.pi / 6, EGG: 4 / 3 * math.pi * 0.5 * 0.45 * 0.3}
    volumes |= {RING: 2 * math.pi**2 * 0.35 * 0.15**2, MESH: 0.48, TYRE: meshes.torus().volume / 2.5**3}
    np.testing.assert_allclose(shapes.volume[[*volumes]], [*volumes.values()], rtol=0.02)
    inertias = {BALL: (0.1, 0.1, 0.1), CYLINDER: (7 / 48, 7 / 48, 1 / 8), BRICK: np.array([0.1, 0.26, 0.34]) / 3}
    np.testing.assert_allclose(shapes.inertia[[*inertias]], [*map(np.diag, inertias.values())], rtol=0.02, atol=1e-6)
    np.testing.assert_allclose(shapes.center[CONE], (0, 0, -0.25), atol=0.015)
    np.testing.assert_allclose(shapes.bounds[OVAL], [(-0.5, -0.25, -0.4), (0.5, 0.25, 0.4)], atol=0.005)


def test_parts_that_overlap_count_once():
    cross = rigid.Shapes([[Part(Kind.BOX, 0.5), Part(Kind.BOX, 0.5), Part(Kind.BOX, 9.0, present=False)]])
    assert cross.volume[0] == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("restitution", [0.3, 0.7, 1.0])
def test_a_ball_falls_on_its_parabola_and_rebounds_to_the_square_of_the_restitution(simulate, restitution):
    path = simulate(body(BALL, (0, 0, 2.5), restitution=restitution), floor_restitution=1.0)
    heights, hit = path.states.position[:, 0, 2] - 0.5, path.collisions.touched[:, 0, -1].argmax()
    np.testing.assert_allclose(heights[:hit], 2 - 5 * TIMES[:hit] ** 2, atol=1e-4)
    assert TIMES[hit - 1] < math.sqrt(0.4) <= TIMES[hit]
    assert heights[hit:].max() == pytest.approx(2 * restitution**2, rel=0.01)
    assert path.collisions.impulse[hit, 0, -1] == pytest.approx((1 + restitution) * math.sqrt(40), rel=0.02)
    np.testing.assert_allclose(path.collisions.normal[hit, 0, -1], (0, 0, 1), atol=1e-5)


@pytest.mark.parametrize(("slope", "friction"), [(0.5, 0.2), (0.5, 0.5), (0.5, 0.6), (0.2, 0.25)])
@pytest.mark.parametrize("heading", [0.0, 0.6])
def test_a_block_slides_down_a_slope_that_is_steeper_than_its_friction(simulate, slope, friction, heading):
    downhill = np.array([math.cos(heading), math.sin(heading), 0])
    gravity = 10 * (math.sin(slope) * downhill - (0, 0, math.cos(slope)))
    path = simulate(body(BRICK, (0, 0, 0.1), friction=friction), gravity=tuple(gravity), floor_friction=1.0)
    acceleration = 10 * max(math.sin(slope) - friction * math.cos(slope), 0)
    np.testing.assert_allclose(path.states.velocity[-1, 0], 2 * acceleration * downhill, rtol=0.02, atol=0.03)
    assert acceleration or np.abs(path.states.position[-1, 0, :2]).max() < 2e-3


@pytest.mark.parametrize(("shape", "share"), [(BALL, 5 / 7), (CYLINDER, 2 / 3)])
def test_what_slides_ends_up_rolling_at_its_share_of_the_speed(simulate, shape, share):
    lying = (math.sqrt(0.5), math.sqrt(0.5), 0, 0)
    states = simulate(body(shape, (0, 0, 0.5), (3, 0, 0), turn=lying, friction=1.0)).states
    np.testing.assert_allclose(states.velocity[-1, 0], (3 * share, 0, 0), atol=0.02)
    np.testing.assert_allclose(states.spin[-1, 0], (0, 6 * share, 0), atol=0.04)


def test_a_box_that_spins_about_its_middle_axis_flips_and_keeps_its_momentum_and_energy(simulate, shapes):
    states = simulate(body(BRICK, (0, 0, 9), spin=(0.3, 8, 0.3)), gravity=(0.0, 0.0, 0.0)).states
    axes, spin = Rotation.from_quat(np.roll(states.quaternion[:, 0], -1, axis=1)).as_matrix(), states.spin[:, 0]
    momenta = np.einsum("tij,jk,tlk,tl->ti", axes, shapes.inertia[BRICK], axes, spin)
    np.testing.assert_allclose(momenta, np.broadcast_to(momenta[0], momenta.shape), atol=1e-3)
    np.testing.assert_allclose((momenta * spin).sum(axis=1), momenta[0] @ spin[0], rtol=2e-3)
    assert axes[:, 1, 1].min() < -0.9
    np.testing.assert_allclose(rigid.rotation_matrix(states.quaternion[:, 0]), axes, atol=1e-5)


def test_quaternions_multiply_as_their_rotations_do():
    first, second = Rotation.random(2, 0)
    product = rigid.multiply(*(np.roll(each.as_quat(), 1) for each in (first, second)))
    np.testing.assert_allclose(rigid.rotation_matrix(product), (first * second).as_matrix(), atol=1e-5)


@pytest.mark.parametrize("shape", [BALL, CUBE, EGG, MESH])
def test_a_central_impact_shares_out_the_momentum(simulate, shape):
    ball, target = body(BALL, (-3, 0, 9), (4, 0, 0), restitution=1.0), body(shape, (0, 0, 9), mass=3.0)
    path = simulate(ball, target, gravity=(0.0, 0.0, 0.0))
    np.testing.assert_allclose(path.states.velocity[-1, :2], [(-0.5, 0, 0), (1.5, 0, 0)], atol=0.02)
    hit = path.collisions.impulse[:, 0, 1].argmax()
    np.testing.assert_allclose(path.collisions.normal[hit, [0, 1], [1, 0], 0], (-1, 1), atol=1e-3)
    np.testing.assert_allclose(path.collisions.point[hit, 0, 1], (-0.5, 0, 9), atol=0.05)


@pytest.mark.parametrize("kinds", [[CUBE] * 5, [CYLINDER, CUBE, CYLINDER, CYLINDER]])
def test_a_stack_stands_and_falls_asleep(simulate, kinds):
    places = [(0.08 * (level % 2), 0.03 * level, 0.5 + level) for level in range(len(kinds))]
    path = simulate(*map(body, kinds, places))
    np.testing.assert_allclose(path.states.position[-1, : len(kinds)], places, atol=0.01)
    assert path.states.asleep[-1, : len(kinds)].all()


def test_a_stack_topples_once_its_top_overhangs(simulate):
    assert simulate(body(CUBE, (0, 0, 0.5)), body(CUBE, (0.6, 0, 1.5))).states.position[-1, 1, 2] < 0.8


def test_a_box_slides_across_the_cap_of_a_cylinder_without_catching(simulate):
    table = body(CYLINDER, (0, 0, 2), scale=4.0, mass=np.inf)
    path = simulate(table, body(BRICK, (-1.3, 0, 4.1), (1.3, 0, 0), friction=0.0))
    np.testing.assert_allclose(path.states.position[-1, 1], (1.3, 0, 4.1), atol=0.01)


def test_a_ball_lands_in_a_cup_and_falls_through_a_ring(simulate):
    cup, ring = body(CUP, (0, 0, 1), scale=2.0), body(RING, (5, 0, 2), scale=2.0, mass=np.inf)
    path = simulate(cup, ring, body(BALL, (0, 0, 3), scale=0.6), body(BALL, (5, 0, 3), scale=0.6))
    np.testing.assert_allclose(path.states.position[-1, 2:4, 2], (0.46, 0.3), atol=0.01)
    assert not path.collisions.touched[:, 1, 3].any()


def test_a_fast_ball_does_not_pass_a_thin_wall(simulate):
    wall = body(BRICK, (0, 0, 5), mass=np.inf)
    path = simulate(wall, body(BALL, (0, 0, 9), (0, 0, -200), scale=0.1), gravity=(0.0, 0.0, 0.0))
    assert path.states.position[:, 1, 2].min() > 5.14


def test_a_heavy_body_does_not_press_a_light_one_into_the_floor(simulate):
    path = simulate(body(BRICK, (0, 0, 0.1), mass=0.003), body(CUBE, (0, 0, 3), mass=10.0))
    assert path.overlap.max() < 0.02
    np.testing.assert_allclose(path.states.position[-1, :2, 2], (0.1, 0.7), atol=0.002)


def test_a_body_of_infinite_mass_keeps_its_course_and_pushes_a_sleeping_one(simulate):
    pusher, others = body(CUBE, (-2, 0, 0.5), (1, 0, 0), mass=np.inf), [(0, 0, 0.5), (0, 3, 0.5)]
    states = simulate(pusher, *(body(CUBE, at, asleep=True) for at in others)).states
    np.testing.assert_allclose(states.position[:, 0, 0], TIMES - 2, atol=1e-4)
    assert (states.position[:55, 1] == others[0]).all() and states.position[-1, 1, 0] > 0.99
    assert (states.position[:, 2] == others[1]).all()


def test_a_body_that_touches_nothing_changes_nothing(simulate):
    pair = body(CONE, (0, 0, 1), (2, 0, 0), (1, 2, 3)), body(EGG, (2, 0.2, 1))
    alone, joined = simulate(*pair), simulate(*pair, body(CUBE, (0, 9, 1), spin=(4, 1, 0)))
    assert alone.collisions.touched[:, 0, 1].any()
    np.testing.assert_array_equal(alone.states.position[:, :2], joined.states.position[:, :2])


@pytest.mark.parametrize("shape", range(SHEET + 1))
def test_resting_poses_hold_even_for_a_body_that_is_awake(simulate, shapes, shape):
    turns, heights = (field[shape, ::6] for field in shapes.resting)
    places = [(3 * slot, 0, height) for slot, height in enumerate(heights)]
    path = simulate(*(body(shape, at, turn=turn) for at, turn in zip(places, turns, strict=True)))
    np.testing.assert_allclose(path.states.position[-1], places, atol=0.01)
    assert path.overlap.max() < 0.002


def test_gaps_are_the_distances_of_the_closed_forms(shapes):
    edge_on = (math.cos(math.pi / 8), 0, 0, math.sin(math.pi / 8))
    others = body(BALL, (1.2, 0, 0.6)), body(CUBE, (0, 1.3, 0.5), turn=edge_on), body(EGG, (0, 0, 1.25))
    found = rigid.gaps(shapes, *scene(body(CUBE, (0, 0, 0.5)), *others), within=0.3)
    np.testing.assert_allclose(found[0], [0.3, 0.2, 0.8 - math.sqrt(0.5), -0.05, 0.3, 0.3, 0], atol=0.005)
    np.testing.assert_array_equal(found[:, :-1], found[:, :-1].T)


def test_an_edge_that_pierces_a_thin_part_overlaps_by_less_than_its_length(shapes):
    tilted = np.roll(Rotation.from_rotvec((0.5, 0.3, 0)).as_quat(), 1)
    found = rigid.gaps(shapes, *scene(body(BRICK, (0, 0, 5)), body(CUBE, (0, 0, 5), turn=tilted, scale=0.3)), 0.3)
    assert -0.3 < found[0, 1] < 0


def test_a_crowd_of_every_shape_keeps_the_laws(shapes):
    bodies, _ = scenes = tosses(12, rigid.MAX_BODIES, len(shapes))
    states, collisions, overlap = simulate_all(shapes, scenes)
    assert collisions.touched[..., :-1].any(axis=1).sum() > 12 * 40
    assert max(overlap.max(), checks.drawn_overlap(shapes, bodies, states).max()) < 0.055
    assert checks.energy_gain(shapes, bodies, states, rigid.World()).max() < 1e-4
    assert checks.jump(shapes, bodies, states, 12, rigid.World()).max() < 1e-4
    assert not checks.tunnels(shapes, bodies, states, collisions.touched).any()


def course(*tracks):
    """One scene of balls, each with its positions [T, 3], for the checks. Nothing touches."""
    position = np.stack(tracks, axis=1)[None].astype(float)
    states = rigid.State(position, np.broadcast_to(UPRIGHT, (*position.shape[:3], 4)), 0 * position, 0 * position, True)
    return rigid.Bodies(BALL), states, np.zeros((*position.shape[:3], len(tracks) + 1), bool)


def test_each_check_finds_its_fault(shapes):
    world = rigid.World()
    bodies, states, touched = course([(0, 0, 1), (0, 0, 0.5), (0, 0, 0.75)])
    assert checks.energy_gain(shapes, bodies, states, world) == pytest.approx(0.25)
    assert checks.unrest(bodies, states, touched) == pytest.approx(0.5)
    bodies, states, touched = course([(0, 0, 5), (1, 0, 5 - 5 / 144)])
    assert checks.jump(shapes, bodies, states, 12, world) == pytest.approx(1)
    bodies, states, touched = course([(0, 0, 0.5), (1, 0, 0.5)])
    assert checks.jump(shapes, bodies, states, 12, world) == pytest.approx(1 - 10 / 144)
    for aside, count in ((0.1, 2), (1.1, 0)):
        bodies, states, touched = course([(0, 0, 1), (0, 0, 1)], [(-1.5, aside, 1), (1.5, aside, 1)])
        assert checks.tunnels(shapes, bodies, states, touched) == count
    bodies, states, touched = course([(0, 0, 0.4), (0, 0, -0.1)])
    assert checks.tunnels(shapes, bodies, states, touched) == 1
    assert checks.drawn_overlap(shapes, bodies, states) == pytest.approx(0.6, abs=0.01)
    bodies, states, touched = course([(0, 0, 1)], [(0.8, 0, 1)])
    assert checks.drawn_overlap(shapes, bodies, states) == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": rigid.State(np.zeros((25, 3)))}, "number of bodies"),
        ({"start": rigid.State(np.zeros((2, 1, 3)))}, "jax.vmap"),
        ({"bodies": rigid.Bodies(0, mass=[1, 2])}, "mass has the shape"),
        ({"bodies": rigid.Bodies(99)}, "shape"),
        ({"bodies": rigid.Bodies(0, mass=0)}, "mass"),
        ({"bodies": rigid.Bodies(0, scale=-1)}, "scale"),
        ({"bodies": rigid.Bodies(0, restitution=1.5)}, "restitution"),
        ({"start": rigid.State([(0, 0, np.nan)])}, "position"),
        ({"start": rigid.State([(0, 0, 1)], (2, 0, 0, 0))}, "quaternion"),
        ({"frames": 0}, "frames"),
        ({"frame_rate": 0}, "frame_rate"),
    ],
)
def test_bad_input_is_refused(shapes, changes, message):
    with pytest.raises(SvibjaxError, match=message):
        rigid.simulate(shapes, **{"bodies": rigid.Bodies(0), "start": rigid.State([(0, 0, 1)]), "frames": 2} | changes)


@pytest.mark.parametrize("parts", [[], [[]], [[Part(Kind.BOX, np.nan)]], [[Part(Kind.BOX)] * 257]])
def test_bad_shapes_are_refused(parts):
    with pytest.raises(SvibjaxError, match="give"):
        rigid.Shapes(parts)


@pytest.mark.slow
def test_tosses_have_pybullets_statistics():
    pytest.importorskip("pybullet", reason="PyBullet is absent; install the extra `engines`")
    script, scenes = runpy.run_path(str(ROOT / "tasks/rigid_figures.py")), tosses(200, 7, 3)
    states, collisions, overlap = simulate_all(rigid.Shapes(PARTS[:3]), scenes)
    ours = script["statistics"](scenes[0].present, states, collisions.impulse, overlap)
    theirs = np.array(
        [script["in_bullet"](*jax.tree.map(lambda leaf, row=row: leaf[row], scenes)) for row in range(200)]
    )
    np.testing.assert_allclose(ours.mean(axis=0)[[0, 2, 3]], theirs.mean(axis=0)[[0, 2, 3]], rtol=0.1)
    assert ours[:, 1].mean() < theirs[:, 1].mean() and ours[:, 1].max() < theirs[:, 1].max()


@pytest.mark.slow
@pytest.mark.parametrize("back_end", ["xla", "gpu"])
def test_the_back_ends_agree(back_end, monkeypatch):
    if back_end == "gpu" and sys.platform != "linux":
        pytest.skip("The emulated GPU needs pthread barriers")
    bodies = body(CUBE, (0, 0, 0.5), (1, 0, 0)), body(1, (1.02, 0.2, 0.52), (-2, 0, -1))

    def ends():
        path = jax.device_get(rigid.simulate(rigid.Shapes(PARTS[:3:2]), *scene(*bodies), 2, 40))
        assert path.collisions.impulse[1, 0, 1] > 1
        return np.concatenate(path.states[:4], axis=-1)[1, :2]

    # A GPU tests more probes at once and so keeps other contacts. Its schedule makes the CPU's code do the same.
    monkeypatch.setenv("SVIBJAX_SCHEDULE", "accelerator" if back_end == "gpu" else "cpu")
    monkeypatch.setenv("SVIBJAX_KERNELS", "compiled")
    expected = ends()
    monkeypatch.setenv("SVIBJAX_KERNELS", "xla")
    with emulated_gpu() if back_end == "gpu" else contextlib.nullcontext() as kernels:
        np.testing.assert_allclose(ends(), expected, atol=5e-3)
        assert back_end == "xla" or kernels
