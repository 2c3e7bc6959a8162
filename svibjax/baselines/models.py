"""Each model's name, network and problem."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from svibjax.baselines.nets.answering import Answerer
from svibjax.baselines.nets.drnet import DrNet
from svibjax.baselines.nets.encoders import Cnn, Oracle, Vit
from svibjax.baselines.nets.imaginer import Imaginer
from svibjax.baselines.nets.model import Model
from svibjax.baselines.nets.region_models import PprFcn, VipCnn, VTransE
from svibjax.baselines.nets.state_space import Slots, Vae
from svibjax.baselines.nets.symbolic import Coordinate, Language
from svibjax.baselines.nets.timing import Timing
from svibjax.baselines.problems.captions import CaptionTruth
from svibjax.baselines.problems.imagination import Imagination
from svibjax.baselines.problems.motion import MotionChoice
from svibjax.baselines.problems.problem import Problem
from svibjax.baselines.problems.spatial import Spatial
from svibjax.baselines.problems.temporal import Temporal


class Baseline(NamedTuple):
    """`build` takes a kit, a shape and a recipe's sizes. The inputs named in `hidden` are never made."""

    problem: Problem
    build: Callable[..., Model]
    hidden: tuple[str, ...] = ()

    @property
    def needs_pixels(self) -> bool:
        return "images" not in self.hidden


def _answerers(name: str, problem: Problem) -> dict[str, Baseline]:
    return {
        name: Baseline(problem, Answerer),
        f"{name}-blind": Baseline(problem, functools.partial(Answerer, sees=False), ("images",)),
        f"{name}-image-only": Baseline(problem, functools.partial(Answerer, reads=False)),
    }


_ENCODERS = {"i2i-cnn": Cnn, "i2i-vit": Vit, "ssm-vae": Vae, "ssm-slot": Slots, "oracle": Oracle}
_IMAGE_MODELS = {"drnet": DrNet, "vtranse": VTransE, "vip-cnn": VipCnn, "ppr-fcn": PprFcn}

MODELS: dict[str, Baseline] = {
    **{name: Baseline(Imagination(), functools.partial(Imaginer, kind)) for name, kind in _ENCODERS.items()},
    "language": Baseline(Spatial(), Language, ("images", "boxes")),
    "coordinate": Baseline(Spatial(), Coordinate, ("images",)),
    **{name: Baseline(Spatial(), kind) for name, kind in _IMAGE_MODELS.items()},
    "time-only": Baseline(Temporal(), Timing, ("images",)),
    "time-image": Baseline(Temporal(), Timing),
    **_answerers("caption", CaptionTruth()),
    **_answerers("motion", MotionChoice()),
}


def list_models() -> list[str]:
    """Every name that `train` takes."""
    return list(MODELS)
