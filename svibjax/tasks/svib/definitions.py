"""Parse an SVIB world and its rule from the contents of a TOML file or a dictionary. See docs/worlds.md."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.holdouts import Holdout, parse_holdout
from svibjax.core.types import Document
from svibjax.tasks.abilities import Definitions
from svibjax.tasks.factor_worlds.own_ids import OwnIds
from svibjax.tasks.factor_worlds.rule_function import FunctionRule, rule_of
from svibjax.tasks.factor_worlds.rules import RULE_FOLDERS, Rule
from svibjax.tasks.factor_worlds.user_functions import UserFunction, as_stored_as, folder_entry
from svibjax.tasks.factor_worlds.values import check_table
from svibjax.tasks.factor_worlds.worlds import (
    ASSET_KEYS,
    FACTORS,
    WORLD_KEYS,
    WORLDS,
    World,
    beside,
    check_factors_apart,
    packaged,
    parse_world,
)

OWN_IDS = OwnIds("svib/own")
own_id = OWN_IDS.own_id
PUBLISHED_IDS = tuple(f"svib/{world}/{rule}" for world in WORLDS for rule in (*RULE_FOLDERS, "omni"))
_KEYS = ("name", "world", "rule", "holdout", *WORLD_KEYS, *ASSET_KEYS)


@dataclasses.dataclass(frozen=True)
class Definition:
    """A world and its rule. Without a rule, the task is an omni set: single images of all factor combinations."""

    world: World
    rule: Rule | None
    holdout: Holdout | None = None

    @property
    def function(self) -> UserFunction | None:
        """The user's function, if the rule is one."""
        return self.rule.function if isinstance(self.rule, FunctionRule) else None

    @property
    def document(self) -> Document:
        """The complete definition in canonical form, which can be stored as JSON."""
        rule = {"rule": self.rule.document} if self.rule else {}
        holdout = {"holdout": self.holdout.text} if self.holdout else {}
        return self.world.document | rule | holdout | folder_entry([self.function])

    @property
    def as_options(self) -> Document:
        """The keys that the options of the same names can replace, in the canonical form of those options."""
        holdout = self.holdout and self.holdout.text
        return {"holdout": holdout, "objects": self.world.usual_counts, "test_objects": self.world.test_counts or None}

    def under(self, options: Document) -> "Definition":
        """The definition with the keys replaced that a task's `options` give."""
        keys = self.as_options | {name: options[name] for name in self.as_options if options.get(name) is not None}
        world = self.world.with_counts(tuple(keys["objects"]), tuple(keys["test_objects"] or ()))
        rule = self.rule if self.rule is None or world == self.world else dataclasses.replace(self.rule, world=world)
        return Definition(world, rule, None if keys["holdout"] is None else parse_holdout(world.space, keys["holdout"]))

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the definition. A function counts by its results alone, whatever its name is."""
        document = self.document | ({"rule": self.function.digest} if self.function else {})
        document.pop("folder", None)  # assets are identified by their hashes, wherever they are stored
        return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:16]


def parse_definition(document: object) -> Definition:
    """Check and parse a definition. Its key `world` names a published world that supplies the missing entries."""
    if isinstance(document, Mapping) and document.keys() & {"properties", "contact_rule"}:
        raise SvibjaxError(
            'properties and contact_rule are for interactive worlds; add family = "dynamics" at the top.'
        )
    keys = check_table("the definition", document, _KEYS)
    check_factors_apart(keys, _KEYS)
    if "world" in keys:
        base = packaged(match_name("value of world:", keys["world"], WORLDS))
        keys = base | keys | {"factors": base["factors"] | check_table("factors", keys.get("factors") or {}, FACTORS)}
    world, rule, holdout = parse_world(keys), keys.get("rule"), keys.get("holdout")
    return Definition(
        world,
        None if rule is None else rule_of(world, rule, as_stored_as(document, keys)),
        None if holdout is None else parse_holdout(world.space, holdout),
    )


@functools.cache
def published_definition(task_id: str) -> Definition:
    """The definition of a built-in task, such as "svib/clevr/S-A"."""
    _, world, rule = task_id.split("/")
    return parse_definition(packaged(world) if rule == "omni" else packaged(f"{world}/{rule}", "svib"))


def definition_of(task_id: str, document: object) -> Definition:
    """A task's definition: the built-in one for a published id, or the parsed `document` for a user's world."""
    OWN_IDS.check_definition(task_id, document)
    return published_definition(task_id) if document is None else parse_definition(document)


def identify(document: object, path: Path | None = None) -> tuple[str, Document]:
    """The id and options of a definition's task. A definition that equals a published task's gets that task's id.

    `path` is the definition's TOML file, or None for a dictionary.
    """
    definition = parse_definition(beside(document, path))
    user_id = OWN_IDS.named(check_table("the definition", document, _KEYS).get("name"), path.stem if path else "world")
    published = [each for each in PUBLISHED_IDS if definition.rule and published_definition(each) == definition]
    return (published[0], {}) if published else (user_id, {"definition": definition.document})


DEFINITIONS = Definitions(identify, own_id)
