import collections
import hashlib
import itertools
import pickle
import re

import jax
import numpy as np
import pytest
from helpers import assert_same, run_python
from tasks.motion import checker

import svibjax
from svibjax.core.errors import SvibjaxError
from svibjax.tasks.motion import task as motion_task
from svibjax.tasks.motion.vocabulary import CUES, GROUPS, OPTIONS, QUESTIONS, TRAPS

pytestmark = pytest.mark.xdist_group("motion")

FACTORS = ("question", "window", "targets", "options", "answer", "answer_index", "group", "wording")
GOLDEN = "77dc377434f56d96"


def record(example, difficulty="medium"):
    return {
        "difficulty": difficulty,
        "task": QUESTIONS[example.question],
        "frame_indices": example.window.tolist(),
        "target_mapping": [name for name, is_asked in zip("AB", example.targets, strict=True) if is_asked],
        "options": [OPTIONS[option] for option in example.options if option >= 0],
        "answer": OPTIONS[example.answer],
        "answer_index": example.answer_index,
        "group": GROUPS[example.group],
        "cue": CUES[example.cue] if example.cue >= 0 else None,
        "image_motion_index": example.image_motion_index if example.image_motion_index >= 0 else None,
    }


def examples(batch):
    return map(batch.select, range(len(batch.valid)))


def faults(batch, difficulty="medium"):
    found = (checker.faults(one, record(one, difficulty)) for one in examples(batch))
    return collections.Counter(itertools.chain.from_iterable(found))


def digest(batch):
    fields = [*(batch[name] for name in FACTORS), batch.categories[:, :2], batch.place]
    return hashlib.sha256(b"".join(np.asarray(field[:240], "<i4").tobytes() for field in fields)).hexdigest()[:16]


def is_even(values, kinds):
    """Whether each of `kinds` values is within four standard deviations of its share."""
    counts, expected = np.unique(values, axis=0, return_counts=True)[1], len(values) / kinds
    return len(counts) == kinds and np.abs(counts - expected).max() < 4 * np.sqrt(expected * (1 - 1 / kinds))


def test_the_checker_agrees_with_every_label(questions):
    assert np.bincount(questions.question).tolist() == [1_080] * 6
    assert not faults(questions.select(slice(3_240)))
    assert not questions.fallback.any()


@pytest.mark.parametrize(
    ("fault", "kinds", "plant"),
    [
        ("answer", range(6), lambda batch: {"answer": batch.answer ^ 1}),
        ("answer", range(6), lambda batch: {"answer_index": batch.answer_index ^ 1}),
        ("answer", [0], lambda batch: {"camera_position": batch.camera_position[:, [0] * 33]}),
        ("answer", [1], lambda batch: {"camera_rotation": batch.camera_rotation[:, [0] * 33]}),
        ("answer", [5], lambda batch: {"positions": batch.positions[:, :, [1, 0]]}),
        ("answer", [2, 4, 5], lambda batch: {"positions": 0.9 * batch.positions[:, :1] + 0.1 * batch.positions}),
        ("group", range(6), lambda batch: {"group": batch.group ^ 1}),
        ("group", range(6), lambda batch: {"group": batch.group ^ 2}),
        ("group", range(6), lambda batch: {"group": batch.group ^ 4}),
        ("cue", [2, 3, 4, 5], lambda batch: {"cue": 1 - batch.cue}),
        ("image_motion_index", [2, 5], lambda batch: {"image_motion_index": batch.image_motion_index ^ 1}),
        ("background_depth", range(6), lambda batch: {"background_depth": batch.background_depth * 1.01}),
    ],
)
def test_the_checker_finds_planted_faults(questions, fault, kinds, plant):
    batch = questions.select(np.flatnonzero(np.isin(questions.question, kinds))[:24])
    assert faults(batch.replace(**plant(batch)))[fault] == 24


@pytest.mark.parametrize("kind", range(6))
def test_answers_letters_and_groups_are_even(questions, kind):
    batch = questions.select(questions.question == kind)
    counts = (batch.options >= 0).sum(axis=1)
    # For each number of options, how many questions have it. An object on the ground cannot go up or down.
    for options, count in ({6: 1_080}, {4: 1_080}, {4: 720, 6: 360}, *[{2: 1_080}] * 3)[kind].items():
        form = batch.select(counts == options)
        assert np.unique(form.answer, return_counts=True)[1].tolist() == [count // options] * options
        assert is_even(np.c_[form.answer, form.answer_index], options**2)
        assert is_even(np.c_[form.answer, form.group], options * (4 if kind == 2 else 8))
    assert is_even(batch.window, 28)
    assert batch.targets.sum(axis=1).tolist() == [(0, 0, 1, 1, 2, 2)[kind]] * 1_080
    assert kind not in (2, 3) or is_even(batch.targets, 2)


def test_the_text_alone_scores_chance(questions):
    def lookup_excess(clue):
        """How far above chance a table from the first half scores on the second, in standard deviations."""
        keys, seen = np.c_[questions.question, clue].tolist(), collections.defaultdict(collections.Counter)
        for key, answer in zip(keys[:3_240], questions.answer, strict=False):
            seen[tuple(key)][answer] += 1
        tested = zip(keys[3_240:], questions.options[3_240:], questions.answer[3_240:], strict=True)
        right = sum(max(row[row >= 0], key=seen[tuple(key)].__getitem__) == answer for key, row, answer in tested)
        chance = 1 / (questions.options[3_240:] >= 0).sum(axis=1)
        return (right - chance.sum()) / np.sqrt((chance * (1 - chance)).sum())

    clues = [questions.window, questions.targets, questions.options[:, :2], *questions.categories[:, :2].T]
    clues += [questions.wording, questions.color_names[:, :2]]
    for clue in [*clues, np.column_stack(clues[:3]), np.column_stack(clues)]:
        assert abs(lookup_excess(clue)) < 3.5
    assert lookup_excess(np.c_[questions.options[:, 0], questions.answer_index == 0]) > 20


def test_every_trap_is_a_slice_of_the_data(questions):
    slices = dict(zip(TRAPS, questions.traps.T, strict=True))
    kinds = {name: sorted(set(questions.question[rows])) for name, rows in slices.items()}
    assert list(kinds.values()) == [[2], [0, 1], [0], [0], [3], [4, 5], [5]]
    assert questions.traps.sum(axis=0).min() >= 10
    assert (questions.options[slices["letter"], 0] == OPTIONS.index("B")).all()


@pytest.mark.parametrize(
    ("options", "kinds", "groups", "cues"),
    [
        ({"groups": "hh"}, range(6), ["LHH", "HLH", "HHH"], [-1, 0, 1]),
        ({"groups": ["HHL", "LL"], "questions": QUESTIONS[1]}, [1], ["LLL", "HHL"], [-1]),
        ({"cue": "conflict", "split": "test"}, [2, 4, 5], GROUPS, [1]),
        ({"cue": "consistent", "questions": QUESTIONS[3:5]}, [3, 4], GROUPS, [0]),
    ],
)
def test_a_selection_gives_just_what_it_names(draw, options, kinds, groups, cues):
    batch = draw(**options)
    assert set(batch.question) == set(kinds)
    assert {GROUPS[group] for group in batch.group} == set(groups)
    assert set(batch.cue) == set(cues)
    assert not faults(batch.select(slice(60)))


def test_a_fallback_keeps_the_question_and_its_answer(draw, questions, monkeypatch):
    monkeypatch.setattr(motion_task, "ROUNDS", 0)
    batch = draw()
    assert batch.fallback.all()
    assert digest(batch) == digest(questions)
    assert not faults(batch, "hard")
    assert min(map(checker.least_gap, examples(batch))) > -1e-4


def test_factors_and_answers_are_pinned(questions):
    assert digest(questions) == GOLDEN


def test_an_example_depends_on_split_seed_and_index_alone(draw, questions):
    assert_same(draw(start=100, image_size=416, frames=3, quality="high"), questions.select(slice(100, 340)))
    others = [draw(split="val"), draw(split="test"), draw(seed=1), draw(start=2**32), questions.select(slice(240))]
    assert len({one.camera_position.tobytes() for batch in others for one in examples(batch)}) == 5 * 240


def test_texts_name_the_window_the_targets_and_the_options(questions):
    task, batch = svibjax.make("motion/qa"), questions.select(slice(72))
    for text, one in zip(task.texts(batch), examples(batch), strict=True):
        assert set(re.findall(r"F(\d)", text.question)) == set(map(str, one.window))
        for slot, (name, color) in enumerate([("A", "orange"), ("B", "green")]):
            noun = task.vocabulary["category"][one.categories[slot]]
            named = re.search(rf"Object {name} \(the (\w+ )?{noun} outlined in {color}\)", text.question)
            assert bool(named) == one.targets[slot]
        assert text.options[one.answer_index] == text.answer == OPTIONS[one.answer]
        assert re.search(rf"^{'ABCDEF'[one.answer_index]}\. (Object )?{text.answer}$", text.prompt, re.MULTILINE)
    assert task.texts(batch.select(5)) == task.texts(batch)[5:6]


def test_options_survive_pickling():
    task = svibjax.make("motion/qa", groups="HH", cue="conflict", frames=[32, 0])
    copy = pickle.loads(pickle.dumps(task))
    assert (copy.fingerprint, copy.frames_per_example) == (task.fingerprint, 2)
    assert task.fingerprint != svibjax.make("motion/qa", groups="HH").fingerprint
    assert [len(svibjax.make("motion/qa", split=split)) for split in ("train", "val", "test")] == [20_000, 1_200, 2_400]
    assert svibjax.make("motion/qa").frames_per_example == 9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "test_id"}, "Unknown split"),
        ({"alpha": 0.2}, "Unknown option 'alpha'"),
        ({"questions": "camera_translation"}, "Did you mean 'camera_translation_direction'"),
        ({"questions": []}, "No question is chosen"),
        ({"groups": "HXH"}, "Unknown group"),
        ({"groups": []}, "No group is chosen"),
        ({"groups": 3}, "no group name"),
        ({"cue": "both"}, "Unknown cue"),
        ({"cue": "conflict", "questions": QUESTIONS[3]}, "never has the cue 'conflict'"),
        ({"cue": "consistent", "questions": QUESTIONS[0]}, "never has the cue 'consistent'"),
        ({"difficulty": "harder"}, "Did you mean 'hard'"),
        ({"frames": 33}, "from 0 to 32"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(SvibjaxError, match=message):
        svibjax.make("motion/qa", **options)


def test_bad_calls_are_refused(questions):
    task, batch = svibjax.make("motion/qa"), questions.select(slice(2))
    for call, message in [
        (lambda: task.sample(0, alpha=0.2), "takes no alpha"),
        (lambda: task.render({"positions": batch.positions}), "no scenes of motion/qa"),
        (lambda: task.render(batch, outputs="flow"), "Unknown output"),
        (lambda: svibjax.make("motion/qa", questions=QUESTIONS[2], groups="LL").sample(0), "only in the groups HLL"),
        (lambda: task.texts([1]), "no scenes of motion/qa"),
        (lambda: jax.eval_shape(task.texts, batch), "jit cannot hold"),
    ]:
        with pytest.raises(SvibjaxError, match=message):
            call()


@pytest.mark.long
def test_global_flags_change_nothing_and_devices_never_talk(questions, tmp_path):
    run_python(
        f"""
        import re, jax, numpy as np, svibjax
        task = svibjax.make("motion/qa", image_size=32, look="flat")
        compiled = jax.jit(task.batch).lower(np.arange(240)).compile()
        assert not re.search("all-reduce|all-gather|all-to-all|collective-permute", compiled.as_text())
        np.savez("{tmp_path}/batch", **compiled(np.arange(240)))
        """,
        JAX_ENABLE_X64="1",
        JAX_THREEFRY_PARTITIONABLE="0",
        JAX_NUM_CPU_DEVICES="8",
    )
    stored = np.load(tmp_path / "batch.npz")
    assert all(stored[name].itemsize <= 4 for name in stored)
    for name, field in questions.select(slice(240)).items():
        assert stored[name].dtype == field.dtype, name
        np.testing.assert_allclose(stored[name].astype(float), field.astype(float), atol=2e-3, err_msg=name)


@pytest.mark.long
@pytest.mark.parametrize("difficulty", checker.MULTIPLES)
def test_a_long_stream_has_no_invalid_example(difficulty):
    task, fallbacks = svibjax.make("motion/qa", difficulty=difficulty), 0
    for start in range(0, 48_000, 240):
        fallbacks += int(task.sample(np.arange(start, start + 240)).fallback.sum())  # an invalid one raises
    assert fallbacks < 48
