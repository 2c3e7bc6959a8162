"""A run's configuration: everything that determines its weights, as stored in `run.json`."""

import dataclasses
import json
from pathlib import Path

import jax.numpy as jnp

from svibjax.baselines.code_digests import Code
from svibjax.baselines.models import MODELS, Baseline
from svibjax.baselines.nets.factory import LayerFactory
from svibjax.baselines.network import Network
from svibjax.baselines.own import UserModel, UserModelAdapter
from svibjax.baselines.recipes import Recipe
from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.evaluation.problem import Shape
from svibjax.files.output import as_json, read_bounded, write_file
from svibjax.files.stores import is_file
from svibjax.registry import stored_task
from svibjax.tasks.task import Task

CONFIG_FILE = "run.json"
RUN_FORMAT = 4
# Format 1 lacks `preset_recipe`, `own` and the checkpoints' receipts. Format 2 lacks `own.oracle` and `own.code`. Both
# omit some task options that were at their defaults. Up to format 3, `matmul_precision` is lacking, and a checkpoint
# holds Adam's moments in place of the optimiser's state.
_READ_FORMATS = (1, 2, 3, 4)
RECEIPTS_SINCE = 2
_LARGEST_CONFIG = 2**24


@dataclasses.dataclass(frozen=True)
class UserModelSettings:
    """What a run records about a user model. The model's code itself is never stored.

    Attributes:
        problem: The id of the problem that it is trained on, such as "svib/imagination".
        pixels: Whether it is given images.
        arrays: The shape of each of its arrays, by name.
        oracle: Whether it may read true factors or geometry. In format 2 of `run.json` every user model could, hence
            the default.
        code: The fingerprint of its code. None in format 2 of `run.json`.
        annotations: The annotations that its loss asks for.
        has_masks: Whether it returns masks.
    """

    problem: str
    pixels: bool
    arrays: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    oracle: bool = True
    code: Code | None = None
    annotations: list[str] = dataclasses.field(default_factory=list)
    has_masks: bool = False

    @property
    def baseline(self) -> Baseline:
        return Baseline(
            self.problem,
            hidden=() if self.pixels else ("images",),
            may_read_state=self.oracle,
            annotations=tuple(self.annotations),
            has_masks=self.has_masks,
        )


@dataclasses.dataclass(frozen=True)
class RunConfig:
    """The configuration of a training run.

    Attributes:
        model: A baseline's name, or "own/" and the name of a user model.
        preset: The preset's name.
        recipe: The sizes and optimiser settings in use, with the user's overrides.
        shape: The sizes and vocabularies that the data impose on the network.
        examples: The number of examples in the training split or folder.
        seed: The seed of the initial weights, the dropout and the order of examples.
        task: The task's id. It is None for a folder of published data that matches no svibjax task.
        task_version: The task's version when the run began.
        options: The task's options, as `make` takes them.
        data: The folder that is trained on, if any.
        init: The run whose weights this run starts from, if any.
        backbone: The source of the ImageNet weights, if any.
        bfloat16: Whether the layers compute in bfloat16.
        preset_recipe: The preset as it was when the run began, without the user's overrides.
        own: The settings of a user model. None for a baseline.
        matmul_precision: The format to which matrix products round their inputs, such as "tensorfloat32". A run that
            was resumed at another precision has both, joined by " and ".
    """

    model: str
    preset: str
    recipe: Recipe
    shape: Shape
    examples: int
    seed: int
    task: str | None = None
    task_version: int | None = None
    options: Document | None = None
    data: str | None = None
    init: str | None = None
    backbone: str | None = None
    bfloat16: bool = False
    preset_recipe: Recipe | None = None
    own: UserModelSettings | None = None
    matmul_precision: str = "not recorded"

    @property
    def baseline(self) -> Baseline:
        return self.own.baseline if self.own else MODELS[self.model]

    @property
    def document(self) -> Document:
        """The configuration as the JSON values of `run.json`."""
        return json.loads(as_json({"format": RUN_FORMAT} | dataclasses.asdict(self)))

    @property
    def trained_task(self) -> Task | None:
        """The task in the version, and with the options, that it had when the run began."""
        if self.task is None:
            return None
        return stored_task(self.task, self.task_version or 1, self.options or {})

    def network(self, own: UserModel | None = None) -> Network:
        """Build the run's network with its initial weights. A run of a user model needs that model as `own`."""
        if self.own and own is not None:
            adapter = UserModelAdapter(own, self.baseline, self.shape, self.seed)
            return Network(adapter, adapter.optimizer(self.recipe), adapter.annotations())
        if self.own:
            raise SvibjaxError(
                f"The run is of your own model {self.model.partition('/')[2]}, and holds no code; in Python, pass that "
                "as model=."
            )
        if own is not None:
            raise SvibjaxError(f"The run is of the baseline {self.model}; leave your own model out.")
        factory = LayerFactory(self.seed, jnp.bfloat16 if self.bfloat16 else jnp.float32)
        return Network(self.baseline.build(factory, self.shape, **self.recipe.sizes))


def config_from(document: Document) -> RunConfig:
    """The inverse of `RunConfig.document`."""
    fields: Document = {name: value for name, value in document.items() if name != "format"}
    shape: Document = {
        name: tuple(value) if isinstance(value, list) else value for name, value in fields["shape"].items()
    }
    if (own := fields.get("own")) and own.get("code"):
        fields["own"] = own | {"code": Code(**own["code"])}
    parts = {"recipe": Recipe, "preset_recipe": Recipe, "own": UserModelSettings}
    fields |= {name: kind(**fields[name]) for name, kind in parts.items() if fields.get(name) is not None}
    fields["shape"] = Shape(**shape)
    return RunConfig(**fields)


def read_config(folder: Path) -> RunConfig:
    """Read a run's `run.json`, and refuse one that is damaged or needs a newer svibjax."""
    path = folder / CONFIG_FILE
    if not is_file(path):
        raise SvibjaxError(f"{folder} has no {CONFIG_FILE}, so it is no run; name the --out folder of `svibjax train`.")
    content = read_bounded(path, _LARGEST_CONFIG)
    try:
        document = json.loads(content)
        version = document["format"]
        if version in _READ_FORMATS:
            config = config_from(document)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise SvibjaxError(f"{path} is damaged; restore it, or train into another folder.") from None
    if version not in _READ_FORMATS or not (config.own or config.model in list(MODELS)):
        raise SvibjaxError(
            f"{folder} is a run of format {version!r} or of a model that this svibjax lacks; upgrade svibjax."
        )
    return config


def stored_format(folder: Path) -> int:
    """The format number of a run that `read_config` has already accepted."""
    return int(json.loads(read_bounded(folder / CONFIG_FILE, _LARGEST_CONFIG))["format"])


def write_config(folder: Path, config: RunConfig) -> None:
    write_file(folder / CONFIG_FILE, as_json(config.document).encode(), durable=True)


def differences(held: object, wanted: object, name: str = "") -> list[str]:
    """Describe each value that differs between the stored dictionary `held` and `wanted`, at any depth."""
    if isinstance(held, dict) and isinstance(wanted, dict):
        return [text for key in held | wanted for text in differences(held.get(key), wanted.get(key), key)]
    return [] if held == wanted else [f"{name} was {held!r:.60} and is now {wanted!r:.60}"]
