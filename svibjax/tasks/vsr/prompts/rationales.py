"""Explain a label: first how the caption's phrases find their objects, and then the quantities that decide it."""

import numpy as np

from svibjax.tasks.vsr.labels.quantities import NEEDS, Need, Quantity
from svibjax.tasks.vsr.prompts.evidence import couple_number
from svibjax.tasks.vsr.records import MARK, OBSERVER, TWIN, Captions
from svibjax.tasks.vsr.sampler.templates import TEMPLATES_OF
from svibjax.tasks.vsr.vocabulary.cues import SIDES, Cue
from svibjax.tasks.vsr.vocabulary.grammar import OBJECT, RELATIONS

_BEARING = "as seen from above, {figure} lies {value} off the line from {ground} to {owner} "
# What each quantity says of the figure (the object that is located) and the ground (the one that it is located by).
_SENTENCES = {
    Quantity.GAP: "the gap between {figure} and {ground} is {value}",
    Quantity.ROD_GAP: "the rod stops {value} short of joining {figure} to {ground}",
    Quantity.APART: "as seen from above, {figure} and {ground} are {value} apart",
    Quantity.RISE: "the base of {figure} is {value} higher than the base of {ground}",
    Quantity.SUNK: "the top of {figure} is {value} below the rim of {ground}",
    Quantity.LEAD: "along its heading, {figure} is {value} past {ground}",
    Quantity.OVER_TRACK: "{figure} is {value} beyond the middle of the path, as seen from {ground}",
    Quantity.FROM_MIDDLE: "as seen from above, {figure} is {value} from the middle of the space in {ground}",
    Quantity.ASIDE: "{figure} is {value} to the side of the line through {ground}",
    Quantity.LEFT: _BEARING + "left",
    Quantity.RIGHT: _BEARING + "right",
    Quantity.FRONT: "as seen from above, {figure} lies {value} off the line from {ground} {forwards}",
    Quantity.BACK: "as seen from above, {figure} lies {value} off the line from {ground} {backwards}",
    Quantity.SIDEWAYS: _BEARING + "left or right",
    Quantity.TURN: "the heading of {figure} is {value} off the line to {ground}",
    Quantity.HEADINGS: "the headings of {figure} and {ground} differ by {value}",
    Quantity.CROSSING: "the long sides of {figure} and {ground} differ by {value}",
    Quantity.OFF_CENTRE: "{figure} is {value} of the way from the middle of {ground} to its edge",
    Quantity.ALIKE: "{value} of the pieces of {figure} have the shape of {ground}",
}
_IF_NEGATIVE = {" higher ": " lower ", " below ": " above ", " past ": " before ", " beyond ": " before "}
_VIEWERS = {"owner": "the viewer's", "forwards": "towards the viewer", "backwards": "away from the viewer"}
_OWN = {"owner": "its own", "forwards": "through its own front", "backwards": "through its own back"}


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _amounts(quantity: Quantity, value: float, limit: float) -> list[str]:
    """A value's magnitude and its limit, with their unit, and with enough decimals to compare them."""
    if quantity >= Quantity.LEFT:
        return [f"{each:.0f}{'%' if quantity >= Quantity.OFF_CENTRE else ' degrees'}" for each in (value, limit)]
    digits = 2 if min(limit, abs(value - limit)) >= 0.02 else 3
    return [f"{abs(each):.{digits}f} m" for each in (value, limit)]


def _finding(need: Need, value: float, limit: float, words: dict[str, str]) -> str:
    """State one quantity, and what the caption needs of it."""
    form, (amount, bound) = _SENTENCES[need.quantity], _amounts(need.quantity, value, limit)
    needed = f"the caption needs at {'most' if need.is_upper else 'least'} {bound}"
    for word, opposite in _IF_NEGATIVE.items():
        if word in form and value < -1e-3:
            form, needed = form.replace(word, opposite), f"{needed} the other way"
    return _sentence(f"{form.format(value=amount, **words)}; {needed}")


def _references(names: dict[int, str], example: Captions) -> list[str]:
    """The sentences that tell each named object from the other of its noun."""
    positions, couple, said = np.asarray(example.positions), couple_number(example), []

    def meant(slot: int) -> str:
        return f"{names[slot]} in question"

    def distances(slot: int, twin: int, origin: int) -> str:
        own, other = np.linalg.norm(positions[[slot, twin]] - positions[origin], axis=1)
        return f"{meant(slot)} is {own:.2f} m from {names[origin]}, and {names[twin]} is {other:.2f} m away"

    if OBSERVER in names:
        slot, twin = (MARK, MARK + 1) if example.cue == Cue.CHAIN else (0, TWIN)
        own, other = abs(
            (positions[[slot, twin]] - positions[OBSERVER]) @ np.asarray(example.rotations)[OBSERVER, :, 1]
        )
        said.append(
            f"{meant(slot)} is {own:.2f} m to {names[OBSERVER]}'s own {SIDES[couple]}, "
            f"and {names[twin]} is {other:.2f} m to the {SIDES[1 - couple]}"
        )
    if example.cue == Cue.PICTURE:
        seen = (positions[[0, TWIN]] - example.camera_position) @ np.asarray(example.camera_rotation).T
        apart = 100 * abs(np.subtract(*seen[:, 0] / seen[:, 2])) * example.focal
        said.append(f"{meant(0)} is further {SIDES[couple]} than {names[TWIN]}, by {apart:.0f}% of the picture's side")
    if MARK in names:
        said.append(distances(0, TWIN, MARK))
    if TWIN + 1 in names:
        said.append(distances(1, TWIN + 1, 0))
    return [*map(_sentence, said)]


def rationale(names: dict[int, str], example: Captions) -> str:
    """The rationale of an example, whose objects have these `names`. The caption is true if it meets all its needs."""
    relation = RELATIONS[example.relation]
    figure, ground = (1, 0) if TEMPLATES_OF[relation][0].swapped else (0, 1)
    words = {"figure": names[figure], "ground": names[ground], **(_OWN if example.true_in == OBJECT else _VIEWERS)}
    readings = zip(NEEDS[relation], example.measures.tolist(), example.limits.tolist(), strict=False)
    return " ".join([*_references(names, example), *(_finding(*reading, words) for reading in readings)])
