"""A family's options: one frozen dataclass defines both the keywords of `make` and the command-line flags."""

import dataclasses
from collections.abc import Iterable
from typing import Self, TypeVar

from svibjax.core.errors import (
    ImageSize,
    SvibjaxError,
    check_image_size,
    check_integer,
    check_integers,
    match_name,
    match_names,
)
from svibjax.core.keys import MAX_INDEX
from svibjax.core.splits import check_alpha
from svibjax.core.types import Document
from svibjax.renderers.settings import QUALITIES
from svibjax.tasks.flags import SIZE, Syntax

Value = TypeVar("Value")
Names = str | Iterable[str] | None


def check_seed(name: str, seed: object) -> int:
    return check_integer(name, seed, 0, MAX_INDEX)


def check_frames(frames: object, length: int) -> tuple[int, ...]:
    """Check frame numbers against a clip's `length`, and return them sorted without repeats. None means all frames."""
    if frames is None:
        return tuple(range(length))
    if not (listed := check_integers("A frame", frames, 0, length - 1)):
        raise SvibjaxError(f"frames is empty; give numbers from 0 to {length - 1}. For no pixels, use sample().")
    return tuple(sorted(set(listed)))


def choose_names(what: str, names: Names, choices: tuple[str, ...]) -> tuple[str, ...]:
    """Match `names` against `choices`, and require at least one. None means all choices.

    `what` is the noun that error messages use for a name, such as "relation".
    """
    if not (chosen := choices if names is None else match_names(what, names, choices)):
        raise SvibjaxError(f"No {what} is chosen; leave the option out, or choose from: {', '.join(choices)}.")
    return chosen


def option(default: Value, help: str, *, flag: str | bool = True, syntax: Syntax | None = None) -> Value:
    """Declare a field of an `Options` subclass, which becomes a keyword of `make` and a command-line flag.

    Args:
        default: The value that applies when the option is not given.
        help: The text that `--help` shows for the flag.
        flag: True for a flag named after the field; a string for another name, if a command already has a flag of the
            field's name; or False for no flag.
        syntax: How the flag's text is parsed, as a `Syntax`. It is needed only if the field is not a bool, int, float
            or str.

    Returns:
        A dataclass field. It is typed as its default value, so that type checkers accept the assignment.

    Examples:
        >>> import dataclasses
        >>> from svibjax.tasks import Options, option
        >>> @dataclasses.dataclass(frozen=True, kw_only=True)
        ... class DotsOptions(Options):
        ...     count: int = option(5, "The number of dots in a picture.", flag="dots")
        >>> DotsOptions().count, DotsOptions(count=3).count
        (5, 3)
    """
    return dataclasses.field(default=default, metadata={"help": help, "flag": flag, "syntax": syntax})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Options shared by all tasks: split, seed, image size and quality.

    A family subclasses this frozen dataclass, declares its own fields with `option`, and extends `checked`.
    `svibjax.make` explains the shared options in full.

    Attributes:
        split: The name of one of the task's splits.
        seed: The random seed of the examples. It does not change which combinations of factor values are held out for
            testing.
        image_size: One side in pixels, or (height, width).
        quality: "default", or "high" for slower rendering with more samples and shadows.

    Examples:
        >>> from svibjax.tasks import Options
        >>> Options(image_size=32, quality="HIGH").checked("dots/count").as_dict()
        {'split': 'train', 'seed': 0, 'image_size': (32, 32), 'quality': 'high'}
    """

    split: str = option("train", "The split: train, val or test. SVIB, STUPD and dynamics also have test_id.")
    seed: int = option(0, "The random seed. Another seed gives other examples, and holds out the same combinations.")
    image_size: ImageSize = option(
        128,
        "One side in pixels, or height x width. The default is 128, but an export takes its benchmark's size.",
        syntax=SIZE,
    )
    quality: str = option("default", "The rendering quality: default, or high for smoother edges and finer shadows.")

    def checked(self, task_id: str) -> Self:
        """Validate the options, and convert each value to its canonical form.

        Equal settings must give equal values, since they are stored and compared. A subclass calls
        `super().checked(task_id)` and replaces its own fields in the result. `split` is checked by the task, which
        knows its splits.

        Args:
            task_id: The id of the task, for options whose valid values differ between a family's tasks.

        Returns:
            A copy with canonical values, such as (128, 128) for an `image_size` of 128.

        Raises:
            SvibjaxError: If a value is not valid for the task.
        """
        return dataclasses.replace(
            self,
            seed=check_seed("seed", self.seed),
            image_size=check_image_size(self.image_size),
            quality=match_name("quality", self.quality, QUALITIES),
        )

    def as_dict(self) -> Document:
        """Convert the options to a dictionary.

        Returns:
            Every option by name. Defaults are included, so that a stored copy survives a later change of a default.
        """
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class HoldOutOptions(Options):
    """Options of a family that holds combinations of factor values out of training only when `alpha` is given."""

    alpha: float | None = option(
        None, "The share of binds (combinations) that training sees, from 0 to 0.8. By default none is held out."
    )
    split_seed: int | None = option(
        None, "The seed that chooses the held-out binds. Its splits are nested across alpha."
    )

    def checked(self, task_id: str) -> Self:
        return dataclasses.replace(
            super().checked(task_id),
            alpha=None if self.alpha is None else check_alpha(self.alpha),
            split_seed=check_seed("split_seed", 0 if self.split_seed is None else self.split_seed),
        )
