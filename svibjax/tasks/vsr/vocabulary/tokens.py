"""Convert between captions and token ids. Each word, comma and possessive "'s" is one token.

A caption is written on the device, from *forms*: phrases with fields, such as "the {subject}". Each field is filled
with a row of a table of phrases.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.objects.catalogue import Catalogue
from svibjax.objects.paints import COLOR_NAMES
from svibjax.tasks.vsr.vocabulary.cues import COMPARISONS, OBJECTS, SIDES, SUBJECTS, Cue, closest, pronoun
from svibjax.tasks.vsr.vocabulary.grammar import OBJECT, RELATIONS, write_caption
from svibjax.tasks.vsr.vocabulary.nouns import nouns
from svibjax.tasks.vsr.vocabulary.wordings import PERSPECTIVES, PREDICATES, WORDINGS

TOKENS = 52  # captions are padded to this length, which is enough for nouns of four words

_WORD = re.compile(r"'s\b|,|\w+")
_VERSION_2_WORDS = (",", "viewer", "'s", "perspective")
_OWNERS = ("the viewer", "the {object}", "that {object}")
# A caption is one form of each of these lists, in order.
_FORMS = (
    [f"{SUBJECTS[cue]} {{predicate}}" for cue in Cue],
    OBJECTS,
    ["", *(form.replace("{owner}", f"{owner} ") for owner in _OWNERS for form in PERSPECTIVES)],
)


def _fields(catalogue: Catalogue) -> dict[str, Sequence[str]]:
    """The phrases with which each field of a form can be filled."""
    predicates = [predicate for relation in RELATIONS for predicate in PREDICATES[relation]]
    return {
        **dict.fromkeys(("subject", "object", "observer", "mark"), nouns(catalogue)),
        **dict.fromkeys(("subject_color", "object_color"), COLOR_NAMES),
        "pronoun": [pronoun(noun) for noun in nouns(catalogue)],
        "predicate": predicates,
        "closest": [*map(closest, predicates)],
        "side": SIDES,
        "comparison": COMPARISONS,
    }


def _split(phrase: str) -> list[str]:
    """The tokens and fields of a form or a phrase. A user's noun may have a hyphen or an apostrophe within a word."""
    return phrase.replace(",", " ,").replace("}'s", "} 's").split()


def _sorted_words(phrases: Iterable[str]) -> list[str]:
    return sorted({word for phrase in phrases for word in _split(phrase) if word[0] != "{"})


@functools.cache
def words(catalogue: Catalogue, version: int = 3) -> tuple[str, ...]:
    """The word of each token id, in one `version` of the tasks. Id 0 is padding.

    Each version adds its words at the end, so a word has the same id in all versions that have it.
    """
    first = [*(write_caption("", relation, "")[:-1].lower() for relation in RELATIONS), *nouns(catalogue)]
    phrases = itertools.chain(*_FORMS, *_fields(catalogue).values())
    added = [_sorted_words(first), _VERSION_2_WORDS, _sorted_words(phrases)]
    return tuple(dict.fromkeys(itertools.chain([""], *added[:version])))


def _table(phrases: Sequence[str], ids: Mapping[str, int]) -> np.ndarray:
    """[phrases, longest]: the ids of each phrase's words and fields, padded with 0."""
    rows = [[ids[word] for word in _split(phrase)] for phrase in phrases]
    return np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows], np.int32)


@functools.cache
def _tables(catalogue: Catalogue) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """A table for each list of forms, one of all fields' phrases, and the row at which each field's phrases start.

    In a form, the first field has the id −1, the second −2, and so on.
    """
    fields = _fields(catalogue)
    ids = {word: number for number, word in enumerate(words(catalogue))}
    ids |= {f"{{{name}}}": -1 - number for number, name in enumerate(fields)}
    starts = np.cumsum([0, *map(len, fields.values())], dtype=np.int32)[:-1]
    return [_table(forms, ids) for forms in _FORMS], _table([*itertools.chain(*fields.values())], ids), starts


def encode(
    catalogue: Catalogue,
    named: Array,
    colors: Array,
    relation: Array,
    frame: Array,
    cue: Array,
    couple: Array,
    wording: Array,
) -> Array:
    """[TOKENS]: the token ids of a caption, padded at the end.

    Args:
        catalogue: The objects.
        named: [4]: the categories of the subject, the object, the observer and the mark, or −1.
        colors: [2]: the named colours of the subject and the object, or −1.
        relation: An index of `RELATIONS`.
        frame: The frame of reference that the caption names, as an index of `TRUE_IN`.
        cue: The `Cue` that tells the subject apart.
        couple: 0 if the caption is about the picture's first couple, and 1 if it is about the second.
        wording: Which of the `WORDINGS` to use.
    """
    forms, phrases, starts = _tables(catalogue)
    has_twin = cue != Cue.NOUN
    owner = (frame == OBJECT) * (1 + has_twin.astype(jnp.int32))
    chosen = cue, has_twin * jnp.where(colors[1] >= 0, 1, 2), (frame > 0) * (1 + owner * WORDINGS + wording)
    form = jnp.concatenate([jnp.asarray(table)[row] for table, row in zip(forms, chosen, strict=True)])
    predicate = relation * WORDINGS + wording
    rows = jnp.concatenate([named, colors, jnp.stack([named[0], predicate, predicate, couple, couple])])
    filled = jnp.asarray(phrases)[(starts + rows)[jnp.maximum(-1 - form, 0)]]
    spaced = jnp.where(form[:, None] < 0, filled, form[:, None] * (np.arange(phrases.shape[1]) == 0)).ravel()
    places = jnp.where(spaced > 0, jnp.cumsum(spaced > 0, dtype=jnp.int32) - 1, TOKENS)
    return jnp.zeros(TOKENS, jnp.int32).at[places].set(spaced, mode="drop")


def decode(catalogue: Catalogue, tokens: np.ndarray) -> str:
    """The sentence that one row of token ids spells."""
    spaced = " ".join(words(catalogue)[token] for token in tokens if token)
    return spaced.replace(" ,", ",").replace(" 's ", "'s ").capitalize() + "."


def split_words(caption: str) -> list[str]:
    """Split a written caption into lower-case tokens."""
    return _WORD.findall(caption.casefold())
