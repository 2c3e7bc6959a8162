"""Check a user's holdout: a condition on the objects that training never shows, and that every test scene shows.

The checks apply the condition's text to the values of the sampled objects. They share no code and no table with the
samplers, so a fault in either shows. N counts examples, T frames, O object slots and F factors.
"""

import ast
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from svibjax.auditing.checks import unseen
from svibjax.auditing.results import Check, Topic, never
from svibjax.auditing.sample import AuditSample
from svibjax.core.records import Record
from svibjax.tasks.task import Task

_ORDERS = {ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal}


def _holds(node: ast.expr, values: Mapping[str, np.ndarray]) -> np.ndarray:
    """Evaluate a holdout in canonical form, where each comparison has a factor on its left, on objects' `values`."""
    if isinstance(node, ast.BoolOp):
        return (np.all if isinstance(node.op, ast.And) else np.any)([_holds(each, values) for each in node.values], 0)
    if isinstance(node, ast.UnaryOp):
        return ~_holds(node.operand, values)
    assert isinstance(node, ast.Compare)
    own, [sign], [right] = values[ast.unparse(node.left)], node.ops, node.comparators
    named = [
        each.id if isinstance(each, ast.Name) else ast.literal_eval(each) for each in getattr(right, "elts", [right])
    ]
    if type(sign) in _ORDERS:
        return _ORDERS[type(sign)](own, named[0])
    return np.isin(own, named, invert=isinstance(sign, ast.NotEq | ast.NotIn))


def meets(task: Task, condition: str, factors: np.ndarray) -> np.ndarray:
    """Whether each object with `factors` [..., F] meets a holdout's `condition`. An absent one, with −1, does not."""
    values = {name: np.array(listed)[factors[..., axis]] for axis, (name, listed) in enumerate(task.vocabulary.items())}
    return _holds(ast.parse(condition, mode="eval").body, values) & (factors[..., 0] >= 0)


def check_holdout(
    sample: AuditSample,
    condition: str,
    factors: Callable[[Record], np.ndarray],
    pixels: Callable[[Record], np.ndarray],
    unless: str = "",
) -> Iterator[Check]:
    """Check that only the test split shows objects that meet `condition`, and that each of its first frames does.

    Args:
        sample: The sample of every split.
        condition: The holdout's text.
        factors: Returns the factors [N, T, O, F] of every frame of some examples.
        pixels: Returns how many pixels [N, O] each object shows in the first frame of `sample.pictures`.
        unless: If frames after the first may show a held-out object, the reason. That check is then only a finding.
    """
    shows = sample.each(lambda examples: meets(sample.task, condition, factors(examples)).max(axis=2))
    test, others = shows.pop("test"), np.concatenate(list(shows.values()))
    yield never(Topic.OVERLAP, "Episodes outside test that start with a held-out object", others[:, 0])
    yield never(Topic.OVERLAP, "Test episodes that start without one", ~test[:, 0])
    if others.shape[1] > 1:
        name = "Episodes outside test with a held-out object in a later frame"
        yield never(Topic.TARGETS, name, others[:, 1:].max(axis=1), unless=unless)

    def are_out_of_sight(pictures: Record) -> np.ndarray:
        is_held_out = meets(sample.task, condition, factors(pictures)[:, 0])
        return ~(is_held_out & (pixels(pictures) > 0)).any(axis=1)[is_held_out.any(axis=1)]

    yield unseen(sample, "Test episodes whose held-out objects are all out of sight", are_out_of_sight)


def draws_and_pools(
    sample: AuditSample, condition: str | None, factors: Callable[[Record], np.ndarray]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each split, the objects [n, F] that it drew, and the binds [m, F] from which it should draw them evenly.

    `factors` returns the factors [N, O, F] of some examples' first frames. With a holdout's `condition`, the test's
    first objects are drawn from the held-out binds alone, so they get an entry of their own.
    """
    found = {split: (factors(sample.examples[split]), task.binds) for split, task in sample.tasks.items()}
    if condition is not None:
        drawn, binds = found["test"]
        found["test"] = drawn[:, 1:], binds
        found["test's first objects"] = drawn[:, :1], binds[meets(sample.task, condition, binds)]
    return {name: (drawn[drawn[..., 0] >= 0], binds) for name, (drawn, binds) in found.items()}
