"""A *holdout*: a user's condition on an object's factors, which says what training never shows and the test does.

A *bind* is a combination of factor values, and a *flat* bind is its number in row-major order.
"""

import dataclasses

import numpy as np

from svibjax.core.conditions import ConditionParser, syntax_tree
from svibjax.core.errors import SvibjaxError
from svibjax.core.factors import FactorSpace

HOLDOUT_HELP = "A condition on the objects that only the test split shows, such as 'color == red and shape == star'."


@dataclasses.dataclass(frozen=True)
class Holdout:
    """The binds that a condition holds out of training.

    Attributes:
        text: The condition in canonical form.
        space: The factors that it is about.
        is_held_out: A boolean for each flat bind, true if it meets the condition.
    """

    text: str
    space: FactorSpace = dataclasses.field(repr=False)
    is_held_out: np.ndarray = dataclasses.field(compare=False, repr=False)

    def kept_values(self, name: str) -> np.ndarray:
        """The indices of the values of one factor that some bind outside the holdout has."""
        by_value = np.moveaxis(self.is_held_out.reshape(self.space.shape), self.space.names.index(name), 0)
        return np.flatnonzero(~by_value.reshape(len(by_value), -1).all(axis=1))


def parse_holdout(space: FactorSpace, text: object) -> Holdout:
    """Parse a holdout over any factors, and refuse one that leaves nothing to train on or to test on."""
    parser = ConditionParser("holdout", space)
    condition = parser.condition(syntax_tree(parser.key, text, parser.advice))
    syntax_tree(parser.key, condition.text, parser.advice)  # the text that is stored must keep to the limits too
    indices = dict(zip(space.names, np.indices(space.shape, sparse=True), strict=True))
    is_held_out = np.broadcast_to(condition.evaluate(indices), space.shape).ravel()
    if is_held_out.all() or not is_held_out.any():
        share, use, remedy = ("every", "train", "narrow") if is_held_out.any() else ("no", "test", "widen")
        sizes = f" The sizes run from {min(space.sizes)} to {max(space.sizes)}." if "size" in space.names else ""
        raise SvibjaxError(
            f"holdout is {condition.text[:200]!r}, which {share} object meets, so it leaves nothing to {use} on; "
            f"{remedy} the condition.{sizes * ('size' in condition.text)}"
        )
    return Holdout(condition.text, space, is_held_out)
