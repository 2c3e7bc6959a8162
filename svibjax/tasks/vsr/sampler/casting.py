"""Draw what the two pictures of a four show and what their captions say. It is all integers, and is never retried."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below
from svibjax.core.pools import Pools
from svibjax.core.types import Tensor
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.facts import IS_INDOORS, facts
from svibjax.tasks.catalogue_scenes.bodies import draw_variants
from svibjax.tasks.catalogue_scenes.references import draw_color_names
from svibjax.tasks.vsr.sampler.binds import PLACE_BITS, RAISED_WIDTH, Bind, millimetres, raised_places
from svibjax.tasks.vsr.sampler.couples import of_template, prop_of
from svibjax.tasks.vsr.sampler.levels import Level
from svibjax.tasks.vsr.sampler.templates import RAISED, TEMPLATES
from svibjax.tasks.vsr.vocabulary.cues import Cue
from svibjax.tasks.vsr.vocabulary.grammar import EITHER, FRAME_OF, OBJECT, RELATIONS, VIEWER
from svibjax.tasks.vsr.vocabulary.nouns import roles

WORDS = 20  # how many random uint32 words `draw_cast` uses
# The least bulk and the greatest length of a mark and of an observer, in thousandths of their couple's width.
_LANDMARK_BULKS, _LANDMARK_LENGTHS = np.array([[[50], [56]], [[330], [500]]], np.int32)
_MOST_LENGTH = 8  # of a landmark, over the bulk of the smaller named object
_LONG_TRACK = 8000  # millimetres: outdoors, a couple of this width has a road between its objects, and not a path


class Source(NamedTuple):
    """The arrays that one split draws from. Their shapes are fixed, so all caption tasks share a compiled sampler."""

    root: np.ndarray
    pools: Pools  # the binds, with one group for each relation
    relation_order: np.ndarray  # the relations of successive fours
    order_length: np.uint32  # how many entries of `relation_order` are in use
    frame: np.int32  # an index of `REFERENCE_FRAMES`
    nouns: np.ndarray  # for each category, whether the split's captions may name it
    wordings: np.int32  # how many of the `WORDINGS` the split uses
    level: Level


class Cast(NamedTuple):
    """What a four shows. A couple's three slots are the figure, the ground and the prop.

    Attributes:
        template: An index of `TEMPLATES`.
        frame: The frame of reference that both captions name, as an index of `TRUE_IN`.
        cue: The `Cue` that tells the two subjects apart.
        place: An index of `PLACES`.
        needs_closest: Whether the captions name their object as the one closest to the subject.
        categories: [2, 3]: by couple and slot, or −1.
        variants: [2, 2, 3]: by couple, scene and slot.
        colors: [2, 3]: by couple and slot, the colours that the captions name, or −1.
        landmarks: [3]: the categories of the first couple's mark, of the second's and of the observer, or −1.
        landmark_variants: [3]: their variants.
    """

    template: Array
    frame: Array
    cue: Array
    place: Array
    needs_closest: Array
    categories: Array
    variants: Array
    colors: Array
    landmarks: Array
    landmark_variants: Array

    @property
    def has_marks(self) -> Array:
        return self.landmarks[0] >= 0

    def without_landmarks(self, condition: Array) -> "Cast":
        """If `condition`, the cast of a fallback: what landmarks told apart is told by its place in the picture."""
        is_changed = condition & (self.landmarks >= 0).any()
        cue = jnp.where(is_changed, jnp.int32(Cue.PICTURE), self.cue)
        return self._replace(cue=cue, landmarks=jnp.where(is_changed, -1, self.landmarks))


def _draw_weighted(word: Array, weights: Tensor) -> Array:
    """An index of `weights`, drawn in proportion to them with the random uint32 `word`. It is 0 if all are zero."""
    ranks = jnp.cumsum(weights, dtype=jnp.int32)
    return (ranks <= below(word, jnp.maximum(ranks[-1], 1))).sum(dtype=jnp.int32) % len(weights)


def _draw_best(word: Array, merits: Tensor) -> Array:
    """The index of the greatest of `merits`, with ties broken by the random uint32 `word`."""
    return _draw_weighted(word, merits == merits.max())


def _draw_binds(catalogue: Catalogue, source: Source, relation: Array, words: Array) -> tuple[Bind, Bind, Array]:
    """Draw the binds of the two couples, and the frame of reference that both captions name.

    The second is the first again, unless the level tells couples apart by their nouns and the split has a bind to suit.
    """
    rows, level, alike = jnp.asarray(source.pools.binds)[relation], source.level, jnp.asarray(facts(catalogue).alike)
    pool, is_drawn = Bind(*rows.T), np.arange(len(rows), dtype=np.int32) < jnp.asarray(source.pools.sizes)[relation]
    frame = jnp.asarray([FRAME_OF.get(name, -1) for name in RELATIONS], jnp.int32)[relation]
    wanted = jnp.where(source.frame == EITHER, VIEWER + below(words[0], 2), source.frame)
    wanted = jnp.where(frame == EITHER, wanted, jnp.maximum(frame, 0))
    # Only an object whose front shows has a frame of its own, to be named or to be the viewer's rival.
    is_headed = jnp.asarray(roles(catalogue)["headed"])[pool.object] & (frame == EITHER)
    raised = of_template(pool.template, lambda each: TEMPLATES.index(RAISED[each]) if each in RAISED else -1)
    places = jnp.asarray(raised_places(catalogue))[pool.subject, pool.object]
    is_raised = (raised >= 0) & (places > 0) & level.has_rivals & (wanted == VIEWER)
    merits = 1 + (is_headed & (level.has_rivals | (wanted == OBJECT))) + 2 * is_raised.astype(jnp.int32)
    row = _draw_best(words[1], is_drawn * merits)
    first = Bind(*rows[row])
    frame = jnp.where((frame == EITHER) & ~is_headed[row], VIEWER, wanted)

    is_confused = alike[first.subject] | alike[first.object]
    suits = is_drawn & (pool.template == first.template) & ~is_confused[pool.subject] & ~is_confused[pool.object]
    suits &= (pool.places & first.places > 0) & (pool.width <= first.widest) & (first.width <= pool.widest)
    suits &= (is_headed | ~is_headed[row] | (frame != OBJECT)) & (level.cues[Cue.NOUN] > 0)
    second = Bind(*rows[jnp.where(suits.any(), _draw_weighted(words[2], suits), row)])
    first = first._replace(
        template=jnp.where(is_raised[row], raised[row], first.template),
        places=jnp.where(is_raised[row], places[row], first.places & second.places),
        width=jnp.maximum(first.width, is_raised[row] * RAISED_WIDTH),
    )
    return first, second, frame


def _draw_landmarks(catalogue: Catalogue, source: Source, bind: Bind, words: Array) -> tuple[Array, Array, Array]:
    """Draw a place that suits a bind, and a mark and an observer that suit both; or −1 where there is none."""
    known, (bulks, lengths), table = facts(catalogue), millimetres(catalogue), roles(catalogue)
    alike, prop = jnp.asarray(known.alike), prop_of(catalogue, bind.template)
    is_free = source.nouns & ~(alike[bind.subject] | alike[bind.object] | (alike[prop] & (prop >= 0)))
    is_sized = (1000 * bulks >= _LANDMARK_BULKS * bind.width) & (1000 * lengths <= _LANDMARK_LENGTHS * bind.width)
    is_sized &= lengths <= _MOST_LENGTH * jnp.asarray(bulks)[jnp.stack([bind.subject, bind.object])].min()
    suits = (is_free & is_sized & np.stack([table["mark"], table["mover"]]))[:, None] & known.on_ground.T
    is_wanted, (has_mark, has_observer) = source.level.cues[Cue.NOUN] == 0, suits.any(axis=2).astype(jnp.int32)
    place = _draw_best(words[0], (bind.places & PLACE_BITS > 0) * (1 + is_wanted * (2 * has_mark + has_observer)))
    marks, observers = suits[:, place]
    observer = jnp.where(observers.any(), _draw_weighted(words[1], observers), -1)
    marks &= ~alike[observer] | (observer < 0)
    return place, jnp.where(marks.any(), _draw_weighted(words[2], marks), -1), observer


def _draw_objects(catalogue: Catalogue, words: Array, named: Array, bind: Bind, place: Array) -> tuple[Array, Array]:
    """Complete the `named` [2, 2] figures and grounds to the categories [2, 3], and draw their variants [2, 2, 3]."""
    blocks = np.flatnonzero(roles(catalogue)["block"]).astype(np.int32)
    # In `consists of`, the figure is built of the ground's kind of block in the scene. In the foil it is built of a
    # kind that no caption names.
    is_built, is_named = jnp.asarray(roles(catalogue)["build"])[named[0, 0]], blocks[:, None] == named[None, :, 1]
    unnamed = jnp.asarray(blocks)[jnp.lexsort([words[: len(blocks)], is_named.any(axis=1)])[:2]]
    categories = jnp.column_stack([named, jnp.where(is_built, unnamed, prop_of(catalogue, bind.template))])
    carpet, path, road = (catalogue.variant_names.index(f"track/{name}") for name in ("carpet", "running", "road"))
    track = jnp.where(jnp.asarray(IS_INDOORS)[place], carpet, jnp.where(bind.width < _LONG_TRACK, path, road))
    variants = draw_variants(catalogue, words, categories.ravel()).reshape(2, 3)
    variants = jnp.where(categories == catalogue.names.index("track"), track, variants).astype(jnp.int32)[:, None]
    built = draw_variants(catalogue, jnp.zeros(2, jnp.uint32), named[:, 0])[:, None] + categories[:, 1:] - blocks[0]
    return categories, jnp.where(is_built & (np.arange(3) == 0), built[..., None], variants)


def draw_cast(catalogue: Catalogue, source: Source, relation: Array, words: Array) -> Cast:
    """Draw the cast of a four with this relation, from `WORDS` random uint32."""
    for_binds, for_landmarks, (for_cue,), for_objects, for_colors, for_variants = jnp.split(words, [3, 6, 7, 13, 17])
    first, second, frame = _draw_binds(catalogue, source, relation, for_binds)
    place, mark, observer = _draw_landmarks(catalogue, source, first, for_landmarks)
    named = jnp.array([[first.subject, first.object], [second.subject, second.object]])
    colors = draw_color_names(catalogue, for_colors, named.ravel()).reshape(2, 2)
    has_colors = (colors >= 0).all(axis=0)

    allowed = {
        Cue.NOUN: first.subject != second.subject,
        Cue.COLOR: has_colors[0],
        Cue.SIDE: observer >= 0,
        Cue.DISTANCE: mark >= 0,
        Cue.CHAIN: (observer >= 0) & (mark >= 0),
    }
    weights = source.level.cues * jnp.array([allowed.get(cue, False) for cue in Cue])
    last_resort = jnp.where(has_colors[0], jnp.int32(Cue.COLOR), jnp.int32(Cue.PICTURE))
    cue = jnp.where(weights.any(), _draw_weighted(for_cue, weights), last_resort)
    is_shown = np.array(
        [[each in (Cue.DISTANCE, Cue.CHAIN), each == Cue.CHAIN, each in (Cue.SIDE, Cue.CHAIN)] for each in Cue]
    )
    landmarks = jnp.where(jnp.asarray(is_shown)[cue], jnp.stack([mark, mark, observer]), -1)

    colors = jnp.where((cue == Cue.COLOR) & has_colors, colors, -1)
    needs_closest = (cue != Cue.NOUN) & (colors[0, 1] < 0)
    is_swapped = of_template(first.template, lambda template: template.swapped) > 0
    named, colors = (jnp.where(is_swapped, each[:, ::-1], each) for each in (named, colors))
    return Cast(
        jnp.asarray(first.template),
        frame,
        cue,
        place,
        needs_closest,
        *_draw_objects(catalogue, for_objects, named, first, place),
        jnp.pad(colors, ((0, 0), (0, 1)), constant_values=-1),
        landmarks,
        draw_variants(catalogue, for_variants, landmarks),
    )
