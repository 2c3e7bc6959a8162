"""The ids and options of the built-in tasks as types, so that editors and type checkers understand `make`."""

from collections.abc import Callable, Iterable
from typing import Literal, TypedDict

from jax.sharding import Mesh

from svibjax.core.errors import ImageSize
from svibjax.core.types import PathLike
from svibjax.tasks.options import Names

# fmt: off
SvibId = Literal[
    "svib/dsprites/S-A", "svib/dsprites/S-NA", "svib/dsprites/M-A", "svib/dsprites/M-NA", "svib/dsprites/omni",
    "svib/clevr/S-A", "svib/clevr/S-NA", "svib/clevr/M-A", "svib/clevr/M-NA", "svib/clevr/omni",
    "svib/clevrtex/S-A", "svib/clevrtex/S-NA", "svib/clevrtex/M-A", "svib/clevrtex/M-NA", "svib/clevrtex/omni",
]
DynamicsId = Literal[
    "dynamics/dsprites/S-A", "dynamics/dsprites/S-NA", "dynamics/dsprites/M-A", "dynamics/dsprites/M-NA",
    "dynamics/clevr/S-A", "dynamics/clevr/S-NA", "dynamics/clevr/M-A", "dynamics/clevr/M-NA",
]
# fmt: on
SpatialId = Literal["stupd/static", "stupd/dynamic", "stupd/spatial"]
TemporalId = Literal["stupd/temporal"]
CaptionId = Literal["vsr/random", "vsr/zeroshot", "vsr/plain"]
MotionId = Literal["motion/qa"]
StrictMotionId = Literal["motion/strict"]
MoviId = Literal["movi/a", "movi/b", "movi/c", "movi/d", "movi/e"]
ViolationId = Literal["movi/violations"]

Numbers = int | Iterable[int] | None


class _Common(TypedDict, total=False):
    split: str
    seed: int
    image_size: ImageSize
    quality: str
    mesh: Mesh | None


class _HoldOut(_Common, total=False):
    alpha: float | None
    split_seed: int | None


class _Catalogue(_Common, total=False):
    look: str
    difficulty: str
    catalogue: PathLike | None


class _Stupd(_HoldOut, _Catalogue, total=False):
    relations: Names
    categories: Names
    frames: Numbers


class SvibKeywords(_HoldOut, total=False):
    """The options of an SVIB task."""

    steps: int | None
    strict: bool
    holdout: str | None
    objects: Numbers
    test_objects: Numbers


class DynamicsKeywords(_HoldOut, total=False):
    """The options of a dynamics task."""

    steps: int
    objects: Numbers
    test_objects: Numbers
    holdout: str | None
    policy: str | Callable[..., object]
    policy_noise: float
    goal: str
    goal_objects: int
    look: str
    camera: str
    noise: float
    occluders: int
    frames: Numbers


class MoviKeywords(_HoldOut, total=False):
    """The options of MOVi's five sets."""

    length: int
    frames: Numbers
    objects: Numbers
    test_objects: Numbers
    resting: Numbers
    holdout: str | None
    rule: str | None
    camera: str | None
    catalogue: PathLike | None
    backgrounds: PathLike | None


class ViolationKeywords(_Common, total=False):
    """The options of the violations of expectation."""

    frames: Numbers
    principles: Names


class SpatialKeywords(_Stupd, total=False):
    """The options of STUPD's spatial tasks."""

    everyday: bool


class TemporalKeywords(_Stupd, total=False):
    """The options of `stupd/temporal`."""

    rules: str


class CaptionKeywords(_HoldOut, _Catalogue, total=False):
    """The options of a caption task."""

    relations: Names
    reference_frame: str
    mix: str
    image_format: str


class StrictMotionKeywords(_Catalogue, total=False):
    """The options of `motion/strict`."""

    questions: Names
    groups: Names
    frames: Numbers


class MotionKeywords(StrictMotionKeywords, total=False):
    """The options of `motion/qa`."""

    cue: str | None
