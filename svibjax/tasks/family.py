"""The `Family` record, through which all shared code finds a family's tasks and abilities."""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import TypeVar

from svibjax.tasks.task import Task

Ability = TypeVar("Ability")


@dataclasses.dataclass(frozen=True)
class Family:
    """A family of tasks, and the places where its abilities (optional features, such as `Prompts`) are defined.

    A plug-in names its `Family` in the entry point group `svibjax.families`. Tasks and abilities are given by module
    name, so that each module is imported only when it is first needed.

    Attributes:
        name: The part of the family's task ids before the first slash.
        package: The name of the family's package, usually `__name__`. That package must have a module `task`, whose
            dictionary `TASKS` maps each task id to its class.
        credit: A citation of the benchmark that the family follows, for dataset cards.
        export_size: The side of an export's images in pixels, unless the user gives a size.
        abilities: For each ability class, such as `Prompts`, where the package defines its instance, written as
            "module:NAME".
        task_abilities: For a task that differs from the rest of its family, by its id: the abilities that are added to
            `abilities` or replace them. None in place of a module takes an ability away.

    Examples:
        >>> from svibjax.tasks import Family, Prompts
        >>> family = Family("svib", "svibjax.tasks.svib", abilities={Prompts: "prompts:PROMPTS"})
        >>> family.tasks["svib/dsprites/S-A"].__name__
        'SvibTask'
        >>> type(family.find(Prompts)).__name__
        'Prompts'
    """

    name: str
    package: str
    credit: str = ""
    export_size: int = 128
    abilities: Mapping[type, str] = dataclasses.field(default_factory=dict)
    task_abilities: Mapping[str, Mapping[type, str | None]] = dataclasses.field(default_factory=dict)

    @property
    def tasks(self) -> Mapping[str, type[Task]]:
        """The class of each of the family's tasks, by task id."""
        return pkgutil.resolve_name(f"{self.package}.task:TASKS")

    def for_task(self, task_id: str) -> "Family":
        """Apply one task's `task_abilities`.

        Args:
            task_id: The task's id.

        Returns:
            The family, with the abilities that this task has.
        """
        if task_id not in self.task_abilities:
            return self
        places = {**self.abilities, **self.task_abilities[task_id]}
        return dataclasses.replace(self, abilities={kind: place for kind, place in places.items() if place})

    def find(self, kind: type[Ability]) -> Ability | None:
        """Import and return one of the family's abilities.

        Args:
            kind: The ability's class, such as `Prompts`.

        Returns:
            The family's instance of that class, or None if the family does not have the ability.

        Raises:
            TypeError: If the object that `abilities` names is not an instance of `kind`.
        """
        if kind not in self.abilities:
            return None
        ability = pkgutil.resolve_name(place := f"{self.package}.{self.abilities[kind]}")
        if not isinstance(ability, kind):
            raise TypeError(f"{place} is a {type(ability).__name__}, and no {kind.__name__}")
        return ability
