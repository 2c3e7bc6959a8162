"""Which task, α and protocol a folder holds."""

import itertools
import shutil

import pytest
from helpers import FIXTURES, RULES, WORLDS

import svibjax
from svibjax.evaluation.problem import Request
from svibjax.tasks.svib.problems import PROBLEMS

PROBLEM = PROBLEMS["imagination"]
WORLD_FOLDERS = dict(zip(WORLDS, ("dSprites", "CLEVR", "CLEVRTex"), strict=True))
RULE_FOLDERS = dict(
    zip(RULES, ("Single_Atomic", "Single_Non-Atomic", "Multiple_Atomic", "Multiple_Non-Atomic"), strict=True)
)


PLAIN = {"holdout": None, "objects": None, "test_objects": None}


def paper(alpha):
    return PLAIN | {"alpha": alpha, "strict": False, "split_seed": None}


def copied(source, target):
    return shutil.copytree(source, target, copy_function=shutil.copyfile)


@pytest.mark.parametrize(("world", "rule"), list(itertools.product(WORLDS, RULES)))
def test_each_published_split_is_known(svib_data, world, rule):
    folder, task_id = svib_data / WORLD_FOLDERS[world] / RULE_FOLDERS[rule], f"svib/{world}/{rule}"
    assert PROBLEM.task_in(folder / "Test") == (task_id, PLAIN | {"split": "test", "split_seed": None})
    for alpha in (0.0, 0.2, 0.4, 0.6):
        assert PROBLEM.task_in(folder / f"Train/alpha-{alpha}") == (task_id, paper(alpha))


def test_a_holdout_is_refused_on_published_files_which_show_its_objects(svib_data, tmp_path):
    held = {"holdout": "shape == star"}
    with pytest.raises(svibjax.SvibjaxError, match="holdout = None"):
        folder = svib_data / "dSprites/Single_Atomic/Train/alpha-0.6"
        svibjax.baselines.train("i2i-cnn", data=folder, out=tmp_path / "run", preset="tiny", **held)
    with pytest.raises(svibjax.SvibjaxError, match="published"):
        task = svibjax.make("svib/dsprites/S-A", **held)
        svibjax.benchmark(task, model="i2i-cnn", data=svib_data, out=tmp_path / "results", preset="tiny")


def test_a_renamed_folder_is_known_by_its_files_if_they_are_enough(svib_data, tmp_path):
    train = svib_data / "dSprites/Multiple_Non-Atomic/Train"
    assert PROBLEM.task_in(copied(train / "alpha-0.6", tmp_path / "data")) == ("svib/dsprites/M-NA", paper(0.6))
    few = copied(train / "alpha-0.0", tmp_path / "few")
    with pytest.raises(svibjax.SvibjaxError, match="too few episodes to tell its split"):
        PROBLEM.task_in(few)
    for number in range(2, 20):  # the binds of α = 0 are among those of every α, so only their small number tells
        copied(few / f"{number % 2:08d}", few / f"{number:08d}")
    assert PROBLEM.task_in(few) == ("svib/dsprites/M-NA", paper(0.0))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Single_Atomic/Train/alpha-0.6", "says Single_Atomic, but .* Multiple_Non-Atomic"),
        ("Multiple_Non-Atomic/Train/alpha-0.0", r"says alpha-0\.0, but .* alpha-0\.6"),
        ("Test", r"says Test, but .* alpha-0\.6"),
    ],
)
def test_a_path_that_contradicts_the_files_is_refused(svib_data, tmp_path, name, message):
    folder = copied(svib_data / "dSprites/Multiple_Non-Atomic/Train/alpha-0.6", tmp_path / name)
    with pytest.raises(svibjax.SvibjaxError, match=message):
        PROBLEM.task_in(folder)


def test_a_mixture_of_rules_and_another_rules_task_are_refused(svib_data, tmp_path):
    folder = copied(svib_data / "dSprites/Multiple_Non-Atomic/Test", tmp_path / "mixed")
    with pytest.raises(svibjax.SvibjaxError, match="holds svib/dsprites/M-NA, and not svib/dsprites/S-A"):
        PROBLEM.published(Request(folder, svibjax.make("svib/dsprites/S-A"), "test", 128, True))
    copied(svib_data / "dSprites/Single_Atomic/Test/00000000", folder / "00000099")
    with pytest.raises(svibjax.SvibjaxError, match="fit no published rule"):
        PROBLEM.task_in(folder)


def test_an_export_is_known_by_its_manifest_and_an_old_one_has_the_papers_protocol():
    task_id, options = PROBLEM.task_in(FIXTURES / "native-2")
    assert (task_id, options["strict"]) == (svibjax.load(FIXTURES / "native-2").task.id, False)
