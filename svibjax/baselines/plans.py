"""Everything that decides a run's weights, as its `run.json` holds it."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import jax.numpy as jnp

from svibjax.baselines.models import MODELS, Baseline
from svibjax.baselines.nets.kit import Kit
from svibjax.baselines.nets.model import Shape
from svibjax.baselines.network import Network
from svibjax.baselines.recipes import Recipe
from svibjax.core.errors import SvibjaxError
from svibjax.formats.output import read_bounded

PLAN_FILE = "run.json"
RUN_FORMAT = 1
_LARGEST_PLAN = 2**24


def as_json(document: dict[str, Any]) -> str:
    def refuse(_: Any) -> None:
        raise SvibjaxError("A run stores its task, and no file can hold a rule that is a function; write it as text.")

    return json.dumps(document, indent=1, default=refuse)


@dataclasses.dataclass(frozen=True)
class Plan:
    """`task` and `options` are those of `make`, if there is a task. `data`, `init` and `backbone` are as given."""

    model: str
    preset: str
    recipe: Recipe
    shape: Shape
    examples: int
    seed: int
    task: str | None = None
    task_version: int | None = None
    options: dict[str, Any] | None = None
    data: str | None = None
    init: str | None = None
    backbone: str | None = None
    bfloat16: bool = False

    @property
    def baseline(self) -> Baseline:
        return MODELS[self.model]

    @property
    def document(self) -> dict[str, Any]:
        return json.loads(as_json({"format": RUN_FORMAT} | dataclasses.asdict(self)))

    def network(self) -> Network:
        kit = Kit(self.seed, jnp.bfloat16 if self.bfloat16 else jnp.float32)
        return Network(self.baseline.build(kit, self.shape, **self.recipe.sizes))


def read_plan(folder: Path) -> Plan:
    path = folder / PLAN_FILE
    if not path.is_file():
        raise SvibjaxError(f"{folder} has no {PLAN_FILE}, so it is no run; name the --out folder of `svibjax train`.")
    content = read_bounded(path, _LARGEST_PLAN)
    try:
        fields = json.loads(content)
        version = fields.pop("format")
        if version == RUN_FORMAT:
            shape: dict[str, Any] = {
                name: tuple(value) if isinstance(value, list) else value for name, value in fields["shape"].items()
            }
            plan = Plan(**fields | {"recipe": Recipe(**fields["recipe"]), "shape": Shape(**shape)})
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise SvibjaxError(f"{path} is damaged; restore it, or train into another folder.") from None
    if version != RUN_FORMAT or plan.model not in list(MODELS):
        raise SvibjaxError(
            f"{folder} is a run of format {version!r} or of a model that this svibjax lacks; upgrade svibjax."
        )
    return plan


def differences(held: Any, wanted: Any, name: str = "") -> list[str]:
    """Where two documents differ, in words."""
    if isinstance(held, dict) and isinstance(wanted, dict):
        return [text for key in held | wanted for text in differences(held.get(key), wanted.get(key), key)]
    return [] if held == wanted else [f"{name} was {held!r:.60} and is now {wanted!r:.60}"]
