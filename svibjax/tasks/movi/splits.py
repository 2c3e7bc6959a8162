"""What each split of a MOVi task draws from.

A *bind* is a combination of factor values, given here by its row-major number. The split `test` holds out what the
options ask for: binds, with `alpha` or `holdout`, or numbers of objects. If they ask for nothing, it holds out a tenth
of the shapes and of the backgrounds in the sets C to E, as Kubric does, and nothing in A and B.
"""

import dataclasses
import functools
import math

import numpy as np

from svibjax.core.holdouts import Holdout
from svibjax.core.keys import permutation
from svibjax.core.splits import MAX_ALPHA, SplitFamily
from svibjax.core.types import Document
from svibjax.tasks.factor_worlds.hidden_rules import HiddenRule
from svibjax.tasks.factor_worlds.hidden_splits import answerable_family


@dataclasses.dataclass(frozen=True)
class Splits:
    """The binds and the backgrounds of one split.

    Attributes:
        options: The task's checked options.
        rule: The hidden rule, which may assign nothing.
        holdout: The condition on the objects that only `test` shows, or None.
        background_count: How many backgrounds the task has, which is 0 in the studio.
    """

    options: Document
    rule: HiddenRule
    holdout: Holdout | None
    background_count: int

    @property
    def is_test(self) -> bool:
        return self.options["split"] == "test"

    @functools.cached_property
    def family(self) -> SplitFamily | None:
        """The splits of the binds at every α, or None if no binds are held out."""
        if self.options["alpha"] is None and self.holdout is None:
            return None
        return answerable_family(self.rule, self.options["split_seed"], self.holdout)

    @property
    def holds_as_asked(self) -> bool:
        """Whether the options say what `test` holds out."""
        return self.family is not None or bool(self.options["test_objects"])

    @property
    def holds_backgrounds(self) -> bool:
        """Whether `test` has a tenth of the backgrounds to itself."""
        return self.background_count > 1 and not self.holds_as_asked

    @property
    def holds_shapes(self) -> bool:
        """Whether `test` has a tenth of the shapes to itself. It has not if the rule would be unknown for them."""
        is_read = any("shape" in parents for parents in self.rule.parents.values())
        is_possible = self.background_count > 0 and len(self.rule.space.values("shape")) > 1
        return is_possible and not self.holds_as_asked and not is_read

    def _share(self, what: str, count: int, is_held: bool) -> np.ndarray:
        """This split's part of `count` things, of which `test` has a tenth, rounded up, if it `is_held`."""
        if not is_held:
            return np.arange(count)
        held, kept = np.split(permutation(count, "movi", what, self.options["split_seed"]), [math.ceil(count / 10)])
        return np.sort(held if self.is_test else kept)

    @property
    def backgrounds(self) -> np.ndarray:
        return self._share("backgrounds", self.background_count, self.holds_backgrounds)

    @property
    def binds(self) -> np.ndarray:
        """The binds of the split's objects. With a holdout, the test's held-out ones come first."""
        space, alpha = self.rule.space, self.options["alpha"]
        if self.family is not None:
            return self.family.test_pool if self.is_test else self.family.train(MAX_ALPHA if alpha is None else alpha)
        binds, shapes = np.arange(space.size), self._share("shapes", len(space.values("shape")), self.holds_shapes)
        return binds[np.isin(space.column(space.unravel(binds), "shape"), shapes)]
