import jax
import numpy as np
import pytest

from svibjax.objects.catalogue import Catalogue
from svibjax.objects.facts import facts
from svibjax.tasks.catalogue_scenes.cameras import Pinhole, looking
from svibjax.tasks.catalogue_scenes.references import Lineup, Way, draw_color_names, refer, singles_out

ways_of = jax.jit(singles_out)


def picked(second_mug, colors=(0, 1)):
    """The (way, slot, anchor) that hold of a mug on a stool, another mug, the stool and a bag. −1 is any anchor."""
    camera = Pinhole(np.float32([0, -3, 1.5]), looking(0.4, 0.0), np.float32(1))
    positions = np.float32([[0, 0, 0.55], second_mug, [0, 0, 0.25], [1.5, -1, 0.2], [0, 0, 0]])
    sizes = np.float32([[0.1] * 3, [0.1] * 3, [0.4, 0.4, 0.5], [0.4] * 3, [0] * 3])
    ways = np.asarray(
        ways_of(Lineup(np.array([7, 7, 3, 4, -1]), np.array([*colors, -1, -1, -1]), positions, sizes, camera))
    )
    return {(Way(way), slot, -1 if ways[way, slot].all() else anchor) for way, slot, anchor in np.argwhere(ways)}


def test_each_way_picks_the_mug_that_a_person_would():
    assert picked([1, -1, 0.05]) == {
        *((Way.NOUN, slot, -1) for slot in (2, 3)),
        *((Way.COLOR, slot, -1) for slot in (0, 1)),
        (Way.ON, 0, 2),
        *((Way.NEAREST, 0, 2), (Way.NEAREST, 1, 3), (Way.FARTHEST, 1, 2), (Way.FARTHEST, 0, 3)),
        *((Way.LEFTMOST, 0, -1), (Way.RIGHTMOST, 1, -1), (Way.FOREMOST, 1, -1), (Way.HINDMOST, 0, -1)),
    }


@pytest.mark.parametrize("colors", [(2, 2), (2, -1)])
def test_nothing_picks_one_of_two_mugs_that_stand_together_in_what_may_be_one_colour(colors):
    assert {slot for _, slot, _ in picked([0.02, 0.1, 0.55], colors)} == {2, 3}


def test_objects_of_a_noun_get_different_colours_that_suit_it_while_any_are_left():
    catalogue = Catalogue()
    categories = np.array([*map(catalogue.names.index, ("mug", "bear", "mug", "bear", "bear", "tree", "mug")), -1])
    words = np.random.default_rng(0).integers(2**32, size=(700, 8), dtype=np.uint32)
    colors = np.asarray(jax.jit(jax.vmap(lambda row: draw_color_names(catalogue, row, categories)))(words))
    assert (colors[:, [4, 5, 7]] == -1).all()
    assert facts(catalogue).colors[categories, colors][:, [0, 1, 2, 3, 6]].all()
    assert (np.diff(np.sort(colors[:, [0, 2, 6]])) > 0).all() and (colors[:, 1] != colors[:, 3]).all()
    assert all(60 < count < 140 for slot in (0, 6) for count in np.bincount(colors[:, slot]))


def test_a_phrase_names_the_noun_and_what_sets_it_apart():
    assert refer(Way.COLOR, "mug", "red") == "the red mug"
    assert refer(Way.ON, "mug", anchor="the blue stool") == "the mug that is on the blue stool"
    assert len({refer(way, "mug", "red", "the stool", wording) for way in Way for wording in range(4)}) == 16
