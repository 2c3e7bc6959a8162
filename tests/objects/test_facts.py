import re

import numpy as np
import pytest

from svibjax.objects.catalogue import FILES, FLYERS, FURNITURE, Catalogue, read_data
from svibjax.objects.facts import PLACES, facts
from svibjax.objects.paints import COLOR_NAMES

CATALOGUE = Catalogue((*FILES, "fixtures", "assemblies"), added=FLYERS)
FACTS, ROW = facts(CATALOGUE), CATALOGUE.names.index


def test_the_file_names_only_what_exists():
    document = read_data("facts")
    lists = [document[key] for key in ("flies", "moves", "alike")]
    lists += [[*document["scale"]], *([*document[key].values()] for key in ("sets", "places", "rests", "colors"))]
    assert set(re.findall(r"(?<![@\w\\])\w+", str(lists))) <= {*CATALOGUE.names, *FURNITURE.names}
    assert set(" ".join(document["colors"]).split()) == set(COLOR_NAMES)


def test_every_object_has_a_place_and_company():
    assert [name for name in CATALOGUE.names if not FACTS.together[ROW(name)].any()] == []


@pytest.mark.parametrize(("name", "metres"), [("pencil", 0.19), ("ruler", 0.3), ("bowl", 0.26), ("person", 1.75)])
def test_lengths_are_those_of_real_life(name, metres):
    assert FACTS.length[ROW(name)] == pytest.approx(metres, rel=0.15)


def test_what_is_absurd_is_not_allowed():
    for first, second in (("house", "stove"), ("mug", "bus"), ("elephant", "sofa"), ("chair", "stool")):
        assert not FACTS.together[ROW(first), ROW(second)].any()
    assert FACTS.stands_on[ROW("mug"), ROW("table")] and not FACTS.stands_on[ROW("table"), ROW("mug")]
    assert FACTS.fits_in[ROW("mug"), ROW("basket")] and not FACTS.fits_in[ROW("dog"), ROW("basket")]
    kitchen = PLACES.index("kitchen")
    assert FACTS.belongs[ROW("mug"), kitchen] and not FACTS.on_ground[ROW("mug"), kitchen]
    flyers = {"airplane", "balloon", "bird", "butterfly", "drone", "helicopter", "kite"}
    assert set(np.array(CATALOGUE.names)[FACTS.flies]) == flyers


def test_a_users_objects_keep_their_indices_and_get_facts_from_their_size_or_their_keys():
    def thing(name, size, **keys):
        parts = [{"box": [size] * 3, "at": [0, 0, 0]}]
        shared = {"role": "solid", "supercategory": "furniture", "parts": parts, "variants": {"0": {}}}
        return {name: {"noun": name, **shared, **keys}}

    objects = thing("die", 5) | thing("kiosk", 300) | thing("drone", 40, flies=True, places=["farm"])
    document = {"objects": objects, "folder": "", "replace": False}
    before, after = (Catalogue(added=added).with_own(document) for added in ((), FLYERS))
    assert after.variant_names[: len(before.variant_names)] == before.variant_names
    places = {name: set(np.array(PLACES)[facts(after).on_ground[after.names.index(name)]]) for name in objects}
    assert "desk" in places["die"] - places["kiosk"] and "farm" in places["kiosk"] - places["die"]
    assert places["drone"] == {"farm"}
    assert [facts(after).flies[after.names.index(name)] for name in objects] == [False, False, True]
