"""One value for each family, through which all shared code finds the family's rooms."""

import dataclasses
import functools
import importlib.util
from collections.abc import Mapping
from typing import Any

from svibjax.tasks.problem import Problem
from svibjax.tasks.rooms import Definitions, Native, Promises, Prompts, Questioning, ReplyScoring, Scoring
from svibjax.tasks.task import Task


@dataclasses.dataclass(frozen=True)
class Family:
    """A family's rooms are the modules of its package, each imported when it is first needed.

    Only `task` is required. `native`, `prompts` and `audit` have defaults, and the others may be absent.

    Attributes:
        name: What its task ids start with, before the slash.
        package: The name of the package, as in `__name__`.
        credit: The benchmark that it follows, for dataset cards.
        export_size: The side of an export's images, unless one is given.
    """

    name: str
    package: str
    credit: str = ""
    export_size: int = 128

    def _room(self, name: str, *, has_default: bool = False) -> Any:
        if importlib.util.find_spec(f"{self.package}.{name}"):
            return importlib.import_module(f"{self.package}.{name}")
        return importlib.import_module(f"svibjax.tasks.defaults.{name}") if has_default else None

    @property
    def tasks(self) -> Mapping[str, type[Task]]:
        """The class of each id: `TASKS` in the room `task`."""
        return importlib.import_module(f"{self.package}.task").TASKS

    @functools.cached_property
    def native(self) -> Native:
        return self._room("native", has_default=True)

    @functools.cached_property
    def prompts(self) -> Prompts:
        return self._room("prompts", has_default=True)

    @property
    def audit(self) -> Promises:
        return self._room("audit", has_default=True)

    @property
    def scoring(self) -> Scoring | None:
        return self._room("scoring")

    @property
    def questions(self) -> tuple[Questioning, ReplyScoring] | None:
        """The rooms `prompts` and `scoring`, if they put examples as questions."""
        prompts, scoring = self._room("prompts"), self._room("scoring")
        return (prompts, scoring) if hasattr(prompts, "question") and hasattr(scoring, "references_of") else None

    @property
    def definitions(self) -> Definitions | None:
        return self._room("definitions")

    @functools.cached_property
    def problems(self) -> Mapping[str, Problem]:
        """What the baselines are given, by name: `PROBLEMS` in the room `problems`."""
        return room.PROBLEMS if (room := self._room("problems")) else {}
