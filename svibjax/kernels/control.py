"""Loops and branches in shaders. Each is written as a Python `for`, whose body is traced once for each case.

    nearby = listed(count, lambda part: overlaps(boxes[part], tile))
    light = Total("multiply", 1)
    for part in sweep(nearby):
        light.include(transmittance(parts[part]))

A value that is computed in a body can be used after the loop only if it is stored in `Rows` or in a `Total`.
"""

from collections.abc import Callable, Iterable, Iterator

import jax
from jaxtyping import PyTree

from svibjax.kernels import ops
from svibjax.kernels.ir import Repeat, Sweep, WorkList
from svibjax.kernels.tables import Rows
from svibjax.kernels.values import (
    INT,
    Scalar,
    Value,
    as_value,
    constant,
    current_scope,
    is_tracing,
    lane_number,
    placed,
    tracing,
)


def listed(count: int, predicate: Callable[[Value], Scalar]) -> WorkList:
    """Build the work list of the numbers below `count` for which `predicate` holds, for a sweep to loop over.

    Each lane tests a different number, so the predicate must not use any other value that differs between lanes. It is
    also evaluated for the numbers from `count` up to the next multiple of the lane count, so the tables that it reads
    must have rows for those numbers.
    """
    lanes = current_scope().lanes
    first = Value("given", INT, is_varying=False) if count > lanes else constant(0, INT)
    with tracing() as block:
        numbers = first + lane_number()
        is_listed = placed(as_value(predicate(numbers)) & ((numbers < count) if count % lanes else True))
    current_scope().statements.append(entries := WorkList(count, first, block, is_listed))
    return entries


def sweep_by_case(
    entries: WorkList | int, case_of: Callable[[Value], Scalar], cases: Iterable[int]
) -> Iterator[tuple[Value, int]]:
    """Loop over the entries of a work list, or over range(entries), with a separate body for each case.

    Args:
        entries: A work list from `listed`, or a count.
        case_of: Computes an entry's case, which must be the same in all lanes.
        cases: The cases to trace a body for. An entry with any other case is skipped.

    Yields:
        Once for each of `cases`: the traced entry, and the case as a Python integer.
    """
    entry = constant(0, INT) if entries == 1 else Value("given", INT, is_varying=False)
    with tracing() as choice:
        case = placed(ops.to_int(case_of(entry)))
    assert not case.is_varying, "All lanes take the same path; reduce the condition with ops.any_lane."
    statement = Sweep(entries, entry, choice, case, {})
    for each in cases:
        with tracing() as statement.bodies[int(each)]:
            yield entry, each
    current_scope().statements.append(statement)


def sweep(entries: WorkList | int, only: Callable[[Value], Scalar] = lambda _: True) -> Iterator[Value]:
    """Loop over the entries of a work list, or over range(entries), and skip the entries for which `only` is false."""
    return (entry for entry, _ in sweep_by_case(entries, only, [1]))


def switch(case: Scalar, cases: Iterable[int]) -> Iterator[int]:
    """Branch on a traced integer: only the body that was traced for its value runs, if that is among `cases`."""
    return (each for _, each in sweep_by_case(1, lambda _: case, cases))


def when(condition: Scalar) -> Iterator[int]:
    """Run the body of the `for` if the condition holds in any lane. All lanes then run it, so mask its results."""
    return switch(ops.any_lane(condition), [1])


def skipped_unless(is_needed: Scalar, compute: Callable[[], PyTree], unchanged: PyTree) -> PyTree:
    """Return `compute()`, which must equal `unchanged` wherever `is_needed` is false.

    A shader skips the computation if no lane needs it. On arrays, it is always done.
    """
    if not is_tracing():
        return compute()
    result = Rows(1)
    for case in switch(ops.any_lane(is_needed), [0, 1]):
        result[0] = compute() if case else unchanged
    return result[0]


def repeat(count: int, advance: Callable[[PyTree], PyTree], first: PyTree) -> PyTree:
    """A sequential loop: apply `advance` to the pytree `first`, `count` times over. The result has no gradient."""
    return _loop(count, advance, first, None)


def repeat_while(
    most: int, holds: Callable[[Value, PyTree], Scalar], advance: Callable[[Value, PyTree], PyTree], first: PyTree
) -> PyTree:
    """A sequential loop that runs while `holds(turn, carried)` in any lane. The result has no gradient.

    Args:
        most: The greatest number of turns.
        holds: Whether a lane needs the turn with this number, which counts from 0. All lanes take each turn.
        advance: Computes the next `carried` from the turn's number and the present one. It may update `Cells`.
        first: The pytree that the loop carries, as it is before the first turn.
    """
    turn = Value("given", INT, is_varying=False)

    def checked(number: Value, carried: PyTree) -> tuple[Scalar, PyTree]:
        return holds(number, carried), carried

    return _loop(most, lambda held: checked(turn + 1, advance(turn, held[1])), checked(as_value(0), first), turn)[1]


def _loop(count: int, advance: Callable[[PyTree], PyTree], first: PyTree, turn: Value | None) -> PyTree:
    leaves, structure = jax.tree.flatten(first)
    firsts = tuple(map(placed, leaves))
    held = tuple(Value("given", value.dtype, is_varying=True) for value in firsts)
    with tracing() as block:
        following = tuple(map(placed, jax.tree.leaves(advance(jax.tree.unflatten(structure, held)))))
    current_scope().statements.append(Repeat(count, held, firsts, block, following, turn))
    return jax.tree.unflatten(structure, held)
