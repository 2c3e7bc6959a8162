"""The table of baselines: each one's name, its network, and the problem that it is trained on."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from svibjax.baselines.nets.drnet import DrNet
from svibjax.baselines.nets.encoder_decoder import Encoder, EncoderDecoder
from svibjax.baselines.nets.encoders import Cnn, Oracle, Vit
from svibjax.baselines.nets.factory import LayerFactory
from svibjax.baselines.nets.film import FilmModel
from svibjax.baselines.nets.interaction import InteractionNetwork
from svibjax.baselines.nets.invariant_slots import InvariantSlots
from svibjax.baselines.nets.keypoints import KeypointDynamics
from svibjax.baselines.nets.latent_dynamics import LatentDynamics
from svibjax.baselines.nets.model import Model
from svibjax.baselines.nets.recurrent_slots import RecurrentSlots
from svibjax.baselines.nets.region_models import PprFcn, VipCnn, VTransE
from svibjax.baselines.nets.state_space import Slots, Vae
from svibjax.baselines.nets.symbolic import Coordinate, Language
from svibjax.baselines.nets.temporal import Timing
from svibjax.evaluation.problem import Problem, Shape
from svibjax.registry import problems_of


class Baseline(NamedTuple):
    """A kind of model: the problem that it solves, how to build it, and which inputs it gets.

    Attributes:
        problem_id: A family's name and the name of one of its problems, such as "svib/imagination".
        build: Builds the model from a `LayerFactory`, a `Shape` and the recipe's `sizes` as keywords.
        hidden: The inputs that are never computed for it. With "images" among them, nothing is rendered.
        may_read_state: If False, the model does not get the true factors and geometry that the problem's `true_state`
            names. They are still computed, for losses and for pictures of predictions.
        annotations: The problem's annotations, such as true masks, that are rendered for the model's loss.
        has_masks: Whether the model segments its source images.
    """

    problem_id: str
    build: Callable[..., Model] = Model
    hidden: tuple[str, ...] = ()
    may_read_state: bool = True
    annotations: tuple[str, ...] = ()
    has_masks: bool = False

    @property
    def problem(self) -> Problem:
        return problems_of(self.problem_id)[self.problem_id.partition("/")[2]]

    @property
    def needs_pixels(self) -> bool:
        return "images" not in self.hidden

    @property
    def given(self) -> tuple[str, ...]:
        """The names of the inputs that the model may read."""
        withheld = (*self.hidden, *(() if self.may_read_state else self.problem.true_state))
        return tuple(name for name in self.problem.given if name not in withheld)

    @property
    def is_oracle(self) -> bool:
        """Whether the model may read true factors or geometry."""
        return any(name in self.problem.true_state for name in self.given)


def _film_models(name: str, problem: str) -> dict[str, Baseline]:
    """A FiLM baseline and its two ablations: one without the images, and one without the question."""
    return {
        name: Baseline(problem, FilmModel),
        f"{name}-blind": Baseline(problem, functools.partial(FilmModel, sees=False), ("images",)),
        f"{name}-image-only": Baseline(problem, functools.partial(FilmModel, reads=False)),
    }


def _slots(factory: LayerFactory, shape: Shape, *, invariant: bool = False, **sizes: Any) -> Encoder:
    return (InvariantSlots if invariant else Slots)(factory, shape, **sizes)


_ENCODERS: dict[str, Callable[..., Encoder]] = {"i2i-cnn": Cnn, "i2i-vit": Vit, "ssm-vae": Vae, "ssm-slot": _slots}
_IMAGE_MODELS = {"drnet": DrNet, "vtranse": VTransE, "vip-cnn": VipCnn, "ppr-fcn": PprFcn}

MODELS: dict[str, Baseline] = {
    **{
        name: Baseline(
            "svib/imagination",
            functools.partial(EncoderDecoder, kind),
            ("discrete", "continuous"),
            has_masks=kind is _slots,
        )
        for name, kind in _ENCODERS.items()
    },
    "oracle": Baseline("svib/imagination", functools.partial(EncoderDecoder, Oracle)),
    "language": Baseline("stupd/spatial", Language, ("images", "boxes")),
    "coordinate": Baseline("stupd/spatial", Coordinate, ("images",)),
    **{name: Baseline("stupd/spatial", kind) for name, kind in _IMAGE_MODELS.items()},
    "marked-cnn": Baseline("stupd/marked", functools.partial(FilmModel, reads=False)),
    "time-only": Baseline("stupd/temporal", Timing, ("images",)),
    "time-image": Baseline("stupd/temporal", Timing),
    **_film_models("caption", "vsr/truth"),
    **_film_models("motion", "motion/choice"),
    "interaction": Baseline("dynamics/states", InteractionNetwork, ("images",)),
    "latent-dynamics": Baseline("dynamics/pixels", LatentDynamics),
    "keypoints": Baseline("dynamics/sprites", KeypointDynamics),
    "video-slots": Baseline("movi/segmentation", RecurrentSlots, has_masks=True),
}


def list_models() -> list[str]:
    """List the baselines that `train` can train.

    Returns:
        The name of each baseline.

    Examples:
        >>> from svibjax import baselines
        >>> baselines.list_models()[:5]
        ['i2i-cnn', 'i2i-vit', 'ssm-vae', 'ssm-slot', 'oracle']
    """
    return list(MODELS)
