"""A world and its rule, from the document that a TOML file or a dictionary holds. See docs/extending.md."""

import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.tasks.svib.rule_function import FunctionRule, function_rule
from svibjax.tasks.svib.rule_text import TextRule, parse_rule
from svibjax.tasks.svib.rules import RULE_FOLDERS
from svibjax.tasks.svib.values import check_table
from svibjax.tasks.svib.worlds import FACTORS, WORLD_KEYS, WORLDS, World, packaged, parse_world

OWN = "svib/own"
PUBLISHED_IDS = tuple(f"svib/{world}/{rule}" for world in WORLDS for rule in (*RULE_FOLDERS, "omni"))
_KEYS = ("name", "world", "rule", *WORLD_KEYS)
_NAME = re.compile(r"\w[\w.-]{0,63}")


@dataclasses.dataclass(frozen=True)
class Definition:
    """Without a rule, it makes single images over all binds."""

    world: World
    rule: TextRule | FunctionRule | None

    @property
    def document(self) -> dict[str, Any]:
        """Complete, and spelled one way only. JSON holds it unless the rule is a function."""
        if isinstance(self.rule, TextRule):
            return self.world.document | {"rule": {each.name: each.text for each in self.rule.assignments}}
        return self.world.document | ({"rule": self.rule.function} if self.rule else {})

    @functools.cached_property
    def digest(self) -> str:
        """A function has no text to go by, so it counts by what it does."""
        document = self.document | ({"rule": self.rule.behaviour} if isinstance(self.rule, FunctionRule) else {})
        return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:16]


def parse_definition(document: Any) -> Definition:
    keys = check_table("the definition", document, _KEYS)
    if isinstance(factors := keys.get("factors"), Mapping) and (strays := [key for key in _KEYS if key in factors]):
        raise SvibjaxError(f"{strays[0]} is among the factors; in TOML, move it above the line [factors].")
    if "world" in keys:
        base = packaged(match_name("value of world:", keys["world"], WORLDS))
        keys = base | keys | {"factors": base["factors"] | check_table("factors", factors or {}, FACTORS)}
    world, rule = parse_world(keys), keys.get("rule")
    if rule is None:
        return Definition(world, None)
    return Definition(world, function_rule(world, rule) if callable(rule) else parse_rule(world, rule))


@functools.cache
def published_definition(task_id: str) -> Definition:
    _, world, rule = task_id.split("/")
    return parse_definition(packaged(world) if rule == "omni" else packaged(world, rule))


def identify(document: Any, stem: str = "world") -> tuple[str, dict[str, Any]]:
    """The id and options of a document's task. One that says the same as a published task is that task."""
    definition = parse_definition(document)
    name = check_table("the definition", document, _KEYS).get("name", "-".join(_NAME.findall(stem))[:64] or "world")
    own_id = check_own_id(f"{OWN}/{name}")
    published = [task_id for task_id in PUBLISHED_IDS if published_definition(task_id) == definition]
    return (published[0], {}) if published else (own_id, {"definition": definition.document})


def is_own_id(task_id: Any) -> bool:
    return isinstance(task_id, str) and task_id.casefold().startswith(f"{OWN}/")


def check_own_id(task_id: str) -> str:
    if not _NAME.fullmatch(name := task_id[len(OWN) + 1 :]):
        raise SvibjaxError(f"name is {name[:80]!r}; use up to 64 letters, digits, dots and hyphens, a letter first.")
    return f"{OWN}/{name}"
