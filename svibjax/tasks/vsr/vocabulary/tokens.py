"""Captions as token ids, one for each word."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.objects.catalogue import Catalogue
from svibjax.tasks.vsr.vocabulary.grammar import RELATIONS, write_caption
from svibjax.tasks.vsr.vocabulary.nouns import nouns


def _phrases(catalogue: Catalogue) -> tuple[list[list[str]], ...]:
    """The words that a subject, a relation and an object each add to a caption."""
    middles = [write_caption("", relation, "").removesuffix(".").split()[1:] for relation in RELATIONS]
    return [["the", *noun.split()] for noun in nouns(catalogue)], middles, [noun.split() for noun in nouns(catalogue)]


@functools.cache
def words(catalogue: Catalogue) -> tuple[str, ...]:
    """The word of each id. Id 0 is padding."""
    return ("", *sorted({word for phrases in _phrases(catalogue) for phrase in phrases for word in phrase}))


@functools.cache
def _tables(catalogue: Catalogue) -> list[np.ndarray]:
    tables = []
    for phrases in _phrases(catalogue):
        longest = max(map(len, phrases))
        rows = [[words(catalogue).index(word) for word in phrase] + [0] * (longest - len(phrase)) for phrase in phrases]
        tables.append(np.array(rows, np.int32))
    return tables


def encode(catalogue: Catalogue, bind: Array) -> Array:
    """The tokens of a (subject, relation, object), with the padding at the end."""
    spaced = jnp.concatenate(
        [jnp.asarray(table)[number] for table, number in zip(_tables(catalogue), bind, strict=True)]
    )
    places = jnp.cumsum(spaced > 0, dtype=jnp.int32) - 1
    return (spaced * (places == np.arange(len(spaced), dtype=np.int32)[:, None])).sum(axis=1, dtype=jnp.int32)


def decode(catalogue: Catalogue, tokens: np.ndarray) -> str:
    return " ".join(words(catalogue)[token] for token in tokens if token).capitalize() + "."
