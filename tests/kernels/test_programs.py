"""Programs and their derivatives on each back end, against the same sums written densely."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from svibjax.core.schedule import schedule_for
from svibjax.kernels import ops
from svibjax.kernels.control import listed, repeat, repeat_while, sweep, sweep_by_case, when
from svibjax.kernels.ir import Table
from svibjax.kernels.programs import Builder, pointwise
from svibjax.kernels.tables import Cells, Rows, Total, read, write
from svibjax.kernels.values import lane_number

RANDOM = np.random.default_rng(0)
POINTS, ITEMS = 256, 37
CASES = RANDOM.integers(-1, 3, ITEMS).astype(np.int32)  # −1 is not listed, and 2 has no body
POINT = RANDOM.uniform(0.5, 1.5, POINTS).astype("f"), RANDOM.uniform(0.5, 1.5, ITEMS).astype("f"), np.float32(1.3)
DIRECTION = tuple(RANDOM.normal(size=leaf.shape).astype("f") for leaf in POINT)
TERMS = [lambda point, item: point * ops.sqrt(item), lambda point, item: ops.exp(-point / item) + ops.sin(item * point)]


def builder_for_the_cpu():
    schedule = schedule_for("cpu")
    return Builder(schedule, math.prod(schedule.tile))


def swept(points, items, scale):
    """Each point meets the listed items, and then each of its terms meets the earlier ones."""
    builder = builder_for_the_cpu()
    points, items, scale, cases = builder.given((*map(jnp.asarray, (points, items, scale)), CASES))
    rows = builder.tabulate("items", ITEMS, lambda row: (read(items, row), read(cases, row)))
    results = [Table((POINTS,), np.dtype("f")) for _ in range(3)]
    for step in builder.kernel("points", POINTS // builder.lanes):
        index = step * builder.lanes + lane_number()
        point, entries = read(points, index), listed(ITEMS, lambda item: rows[item][1] >= 0)
        terms, total, product, most = Rows(entries), Total(), Total("multiply", 1), Total("max", -9)
        for item, case in sweep_by_case(entries, lambda item: rows[item][1], [0, 1]):
            terms[item] = TERMS[case](point, rows[item][0] * ops.log(read(scale, 0) + 1))
        for item in sweep(entries, only=lambda item: rows[item][1] < 2):
            most.include(terms[item])
            product.include(1 + 0.05 * terms[item])
            for other in sweep(entries, only=lambda other: (rows[other][1] < 2) & (other < item)):
                total.include(0.01 * point * terms[other] * ops.rsqrt(terms[item] ** 2 + 1))
        for table, each in zip(results, (total, product, most), strict=True):
            write(table, index, [each.value])
    return builder.run(results)


def dense(points, items, scale):
    used = np.flatnonzero((CASES == 0) | (CASES == 1))
    first, second = (term(points[:, None], (items * jnp.log(scale + 1))[used]) for term in TERMS)
    terms = jnp.where(CASES[used] == 0, first, second)
    earlier = jnp.cumsum(terms, axis=1) - terms
    return [0.01 * points * (earlier / jnp.sqrt(terms**2 + 1)).sum(1), (1 + 0.05 * terms).prod(1), terms.max(1)]


def assert_close(found, expected):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=3e-4, atol=3e-4 * np.abs(b).max())


def gradient_of(function):
    return jax.grad(lambda *point: sum(jnp.sin(0.1 * result).sum() for result in function(*point)), (0, 1, 2))


def batched(function):
    """Two levels, each of which shares an argument."""
    inner = jax.vmap(function, (0, None, 0))
    points, items = POINT[0] * np.array([[1], [1.1], [0.9]], "f"), POINT[1] * np.array([[1], [1.2]], "f")
    return jax.vmap(inner, (None, 0, None))(points, items, np.array([1.0, 1.5, 2.0], "f"))


TRANSFORMS = {
    "forward": lambda function: jax.jvp(function, POINT, DIRECTION),
    "reverse": lambda function: gradient_of(function)(*POINT),
    "one table and one result": lambda function: jax.grad(lambda items: function(POINT[0], items, 1.3)[1].sum())(
        POINT[1]
    ),
    "vmap": batched,
    "gradient of vmap": lambda function: jax.grad(
        lambda scale: batched(lambda *row: function(*row[:2], scale))[0].sum()
    )(1.3),
    "jacfwd": lambda function: jax.jacfwd(function, 2)(*POINT),
    "jacrev": lambda function: jax.jacrev(lambda *point: function(*point)[0][:3], 1)(*POINT),
    "forward over reverse": lambda function: jax.jvp(gradient_of(function), POINT, DIRECTION),
    "reverse twice": lambda function: gradient_of(gradient_of(function))(*POINT),
    "transposed twice": lambda function: jax.linear_transpose(jax.vjp(function, *POINT)[1], dense(*POINT))(DIRECTION),
}


def check_transform(name):
    assert_close(jax.jit(lambda: TRANSFORMS[name](swept))(), jax.jit(lambda: TRANSFORMS[name](dense))())


@pytest.mark.parametrize("name", ["forward", "reverse"])
def test_each_back_end_gives_the_dense_sums_and_their_derivatives(back_end, name):
    check_transform(name)


@pytest.mark.parametrize("name", list(TRANSFORMS)[2:])
def test_transformations_compose(name):
    check_transform(name)


@pytest.mark.parametrize(
    "shapes", [((4, 32), (4, 1)), ((6, 8), (8,)), ((5, 3, 1), (3, 7)), ((), (2,)), ((3, 1, 48), (2, 1))]
)
def test_pointwise_broadcasts_and_sums_its_gradient_back(shapes):
    arrays = [RANDOM.uniform(0.5, 1.5, shape).astype("f") for shape in shapes]

    def both(run):
        return jax.jit(jax.value_and_grad(lambda *arrays: (run(*arrays) ** 2).sum(), (0, 1)))(*arrays), run(*arrays)

    assert_close(both(lambda *arrays: pointwise(TERMS[1], *arrays)), both(TERMS[1]))


@pytest.mark.parametrize(
    ("name", "inputs", "error"),
    [
        ("exp", np.linspace(-80, 80, 20_000), lambda exact: 4e-7 * exact),
        ("log", np.geomspace(1e-30, 1e30, 20_000), lambda exact: 2e-7 * np.abs(exact) + 1e-7),
        ("sin", np.linspace(-300, 300, 20_000), lambda exact: 3e-7),
        ("cos", np.linspace(-300, 300, 20_000), lambda exact: 3e-7),
    ],
)
def test_the_polynomials_are_as_exact_as_float32(name, inputs, error):
    inputs = inputs.astype("f")
    exact = getattr(np, name)(inputs.astype(float))
    assert (np.abs(pointwise(getattr(ops, name), jnp.asarray(inputs)) - exact) <= error(exact)).all()


def test_a_loop_carries_values_and_a_branch_runs_for_all_lanes_or_none(back_end):
    builder = builder_for_the_cpu()
    numbers, result = builder.given(jnp.arange(256.0)), Table((256,), np.dtype("f"), start=0)
    for step in builder.kernel("loops", 256 // builder.lanes):
        index = step * builder.lanes + lane_number()
        for _ in when(read(numbers, index) == 200):
            pair = repeat(5, lambda pair: (pair[1], pair[0] + pair[1]), (read(numbers, index), 1.0))
            write(result, index, [pair[1] + ops.largest_lane(read(numbers, index))])
    first = 200 // builder.lanes * builder.lanes
    is_run = (np.arange(256) >= first) & (np.arange(256) < first + builder.lanes)
    np.testing.assert_array_equal(builder.run(result), is_run * (5 * np.arange(256) + 8 + first + builder.lanes - 1))


def test_an_index_out_of_range_means_the_last_element(back_end):
    wild = np.resize(np.array([0, 4, 5, -1, 2**31 - 1, -(2**31)], np.int32), 128)
    builder = builder_for_the_cpu()
    table, indices = builder.given((jnp.arange(5.0), jnp.asarray(wild)))
    found, counts = Table((128,), np.dtype("f")), Table((5,), np.dtype("f"), start=0)
    for step in builder.kernel("wild", 128 // builder.lanes):
        index = read(indices, lanes := step * builder.lanes + lane_number())
        write(found, lanes, [read(table, index)])
        write(counts, index, [1.0], "add")
    expected = np.where(wild == 0, 0, 4)
    assert_close(builder.run([found, counts]), [expected, np.bincount(expected)])


def test_python_cannot_branch_on_a_shaders_value():
    with pytest.raises(TypeError, match=r"ops\.where"):
        pointwise(lambda value: value if value > 0 else -value, jnp.ones(3))


def test_two_tables_that_are_each_read_twice_get_the_gradient_of_all_four_reads(back_end):
    def products(first, second):
        builder = builder_for_the_cpu()
        (first, second), result = builder.given((first, second)), Table((128,), np.dtype("f"))
        for step in builder.kernel("pairs", 128 // builder.lanes):
            here = step * builder.lanes + lane_number()
            there = here + 128
            write(result, here, [read(first, here) * read(first, there) + read(second, here) * read(second, there)])
        return builder.run(result).sum()

    arrays = jnp.asarray(POINT[0]), jnp.asarray(DIRECTION[0])
    assert_close(jax.jit(jax.grad(products, (0, 1)))(*arrays), [np.roll(array, 128) for array in arrays])


def test_a_loop_updates_cells_from_other_lanes_until_no_lane_needs_a_turn(back_end):
    """Each lane jumps along a list of pointers, and tallies its odd and even turns. Examples stop at any turn."""
    lanes = 32

    def chased(pointers):
        builder = Builder(schedule_for("cpu"), lanes)
        pointers, results = builder.given(pointers), [Table((lanes,), np.dtype(kind)) for kind in "ffi"]
        for _ in builder.kernel("chase", 1):
            following, sums = read(pointers, lane_number()), Cells(2, start=0)
            sums[0] = 0.0

            def jump(turn, at):
                sums[turn & 1] = sums[turn & 1] + at
                return ops.from_lane(following, ops.to_int(at))

            last = repeat_while(20, lambda _, at: at > 0, jump, following)
            values = sums[0] - 2 * sums[1], last + ops.from_lane(following, 9), ops.lane_bits(following > 5)
            for table, value in zip(results, values, strict=True):
                write(table, lane_number(), [value])
        return builder.run(results)

    pointers = np.maximum(np.arange(lanes) - np.array([[1], [3], [40]]), 0)
    for own, *found in zip(pointers, *jax.vmap(chased)(pointers.astype("f")), strict=True):
        at, total = own, 0
        for turn in range(20):
            at, total = own[at], total + at * (-2 if turn % 2 else 1)
        bits = np.packbits(own > 5, bitorder="little").view(np.int32)
        np.testing.assert_array_equal(found, np.broadcast_arrays(total, at + own[9], bits))
