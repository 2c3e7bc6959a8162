"""Parse a dynamics world and its rules from the contents of a TOML file or a dictionary. See docs/dynamics.md."""

import dataclasses
import functools
import hashlib
import json
from pathlib import Path

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.holdouts import Holdout, parse_holdout
from svibjax.core.types import Document
from svibjax.tasks.abilities import Definitions
from svibjax.tasks.dynamics.vocabulary import MAX_OBJECTS, PROPERTIES, PROPERTY_RANGES, RULES, footprints
from svibjax.tasks.factor_worlds.counts import check_counts
from svibjax.tasks.factor_worlds.hidden_rules import HiddenRule, hidden_rule_of
from svibjax.tasks.factor_worlds.own_ids import OwnIds
from svibjax.tasks.factor_worlds.rule_function import FunctionRule, rule_of
from svibjax.tasks.factor_worlds.rules import Rule
from svibjax.tasks.factor_worlds.user_functions import UserFunction, as_stored_as, folder_entry
from svibjax.tasks.factor_worlds.values import check_levels, check_table
from svibjax.tasks.factor_worlds.worlds import FACTORS, World, beside, check_factors_apart, packaged, parse_world

WORLDS = ("dsprites", "clevr")
TASK_IDS = tuple(f"dynamics/{world}/{rule}" for world in WORLDS for rule in RULES)
OWN_IDS = OwnIds("dynamics/own")
own_id = OWN_IDS.own_id
_LOOK_KEYS = ("ground", "assets", "folder")
_KEYS = ("name", "world", "objects", "rule", "contact_rule", "holdout", *_LOOK_KEYS, "factors", "properties")
_MOST_BINDS = 2**16
_THINNEST = 0.02  # the least inner radius, in table widths; a body could cross a thinner object in one substep


@dataclasses.dataclass(frozen=True)
class Definition:
    """A dynamics world and its rules.

    Attributes:
        world: The factors. Its `objects` is always 2, since a contact rule acts on a pair.
        counts: The numbers of objects that an episode may have.
        rule: The rule that gives an object its physical properties.
        contact_rule: The rule that changes the factors of objects when they meet, or None.
        holdout: The condition on the objects that only the test split shows, or None.
    """

    world: World
    counts: tuple[int, ...]
    rule: HiddenRule
    contact_rule: Rule | None
    holdout: Holdout | None = None

    @property
    def functions(self) -> dict[str, UserFunction]:
        """The rules that are functions, by their keys."""
        on_contact = self.contact_rule.function if isinstance(self.contact_rule, FunctionRule) else None
        return {key: each for key, each in {"rule": self.rule.function, "contact_rule": on_contact}.items() if each}

    @property
    def lacks_code(self) -> bool:
        """Whether a rule is a function that was not imported, because the definition was opened from a file."""
        return any(function.code is None for function in self.functions.values())

    def with_holdout(self, text: object) -> "Definition":
        """The definition with the holdout `text` in place of its own, or as it is if `text` is None."""
        return self if text is None else dataclasses.replace(self, holdout=parse_holdout(self.world.space, text))

    @property
    def document(self) -> Document:
        """The complete definition in canonical form, which can be stored as JSON."""
        rules = {"rule": self.rule, "contact_rule": self.contact_rule}
        document = {
            "objects": list(self.counts),
            "factors": self.world.document["factors"],
            "properties": dict(zip(PROPERTIES, map(list, self.rule.levels), strict=True)),
        } | {key: rule.document for key, rule in rules.items() if rule}
        document |= {key: value for key, value in self.world.document.items() if key in _LOOK_KEYS and value}
        return (
            document | ({"holdout": self.holdout.text} if self.holdout else {}) | folder_entry(self.functions.values())
        )

    @property
    def digest(self) -> str:
        """A hash of the definition. A function counts by its results alone, whatever its name is."""
        document = self.document | {key: function.digest for key, function in self.functions.items()}
        document.pop("folder", None)
        return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:16]


def _world(factors: Document, keys: Document) -> World:
    """Build a world from its factors and a definition's grounds and files, and refuse any that cannot be simulated."""
    drawn = parse_world({name: keys[name] for name in _LOOK_KEYS if name in keys} | {"factors": factors})
    if (space := drawn.space).size > _MOST_BINDS:
        raise SvibjaxError(f"factors make {space.size:,} binds; list fewer values, for {_MOST_BINDS:,} at most.")
    world = World("clevr" if drawn.is_3d else "dsprites", space, is_3d=drawn.is_3d, grounds=drawn.grounds)
    world = dataclasses.replace(world, assets=drawn.assets, asset_folder=drawn.asset_folder)
    if (thinnest := footprints(world).inradius.min()) < _THINNEST:
        least = 1.01 * min(space.sizes) * _THINNEST / thinnest
        raise SvibjaxError(
            f"factors.size has {min(space.sizes)}, too small to collide surely; use {least:.3f} or more."
        )
    return world


def _contact_rule(world: World, keys: Document) -> Rule:
    """Make a definition's contact rule, which may neither assign positions nor read them."""
    try:
        rule = rule_of(world, keys["contact_rule"], keys, is_for_pairs=True)
    except SvibjaxError as error:
        raise SvibjaxError(f"In contact_rule: {error}") from None
    if rule.moves:
        raise SvibjaxError("contact_rule assigns x or y, and only physics moves an object here; assign factors.")
    is_loaded = not isinstance(rule, FunctionRule) or rule.function.code is not None
    if is_loaded and any(term.name == "position" for term in rule.inputs):
        raise SvibjaxError("contact_rule reads x or y, which it is not given; read factors, or the quadrant.")
    return rule


def parse_definition(document: object) -> Definition:
    """Check and parse a definition. Missing properties and object counts come from the built-in 2D or 3D world."""
    keys = as_stored_as(document, check_table("the definition", document, _KEYS))
    check_factors_apart(keys, _KEYS)
    factors = check_table("factors", keys.get("factors", {}), FACTORS)
    if "world" in keys:
        factors = packaged(match_name("value of world:", keys["world"], WORLDS), "dynamics")["factors"] | factors
    world = _world(factors, keys)
    base = packaged(world.name, "dynamics")
    listed = base["properties"] | check_table("properties", keys.get("properties", {}), PROPERTIES)
    levels = {name: check_levels(f"properties.{name}", listed[name], *PROPERTY_RANGES[name]) for name in PROPERTIES}
    return Definition(
        world,
        check_counts("objects", keys.get("objects", base["objects"]), MAX_OBJECTS),
        hidden_rule_of(world, levels, keys),
        _contact_rule(world, keys) if "contact_rule" in keys else None,
    ).with_holdout(keys.get("holdout"))


@functools.cache
def built_in_definition(task_id: str) -> Definition:
    """The definition of a built-in task, such as "dynamics/clevr/S-A"."""
    _, world, rule = task_id.split("/")
    return parse_definition({"world": world, "rule": RULES[rule]})


def identify(document: object, path: Path | None = None) -> tuple[str, Document]:
    """The id and options of a definition's task. A definition that equals a built-in task's gets that task's id.

    `path` is the definition's TOML file, or None for a dictionary.
    """
    definition = parse_definition(beside(document, path))
    user_id = OWN_IDS.named(check_table("the definition", document, _KEYS).get("name"), path.stem if path else "world")
    same = [task_id for task_id in TASK_IDS if built_in_definition(task_id) == definition]
    return (same[0], {}) if same else (user_id, {"definition": definition.document})


DEFINITIONS = Definitions(identify, own_id)
