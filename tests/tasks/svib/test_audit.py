import dataclasses
import json

import jax
import numpy as np
import pytest
from PIL import Image
from tasks.surveys import broken, checks_of, put, simulate
from tasks.svib.checker import THREE_OBJECTS

import svibjax
from svibjax.auditing.results import Status
from svibjax.auditing.run import audit, take_sample
from svibjax.auditing.sample import AuditSample
from svibjax.cli.main import run
from svibjax.tasks.factor_worlds import expressions
from svibjax.tasks.svib.audit import CHECKS
from svibjax.tasks.svib.task import SvibTask

TASK, COUNT = "svib/dsprites/S-A", 1000
LEAKS, INPUTS = (
    "Training episodes with a held-out bind in a target",
    "Test episodes whose rule inputs all occur in train",
)
RIVALS, PIXELS = "Swapped inputs that fit train and fail test", "Objects that show under 100 pixels"
ORDER = "Targets that change when the objects are listed in another order"
TIES, BORDERS = (
    "Objects to which no other is clearly the nearest or farthest",
    "Objects within two pixels of a quadrant's border",
)
HIDDEN = "Objects that are over half hidden in a frame that the rule reads"


def splits(**options):
    return {split: svibjax.make(TASK, split=split, **options) for split in SvibTask.split_sizes}


def take(count=COUNT, pictures=0, **options):
    tasks = splits(**options)
    return take_sample(CHECKS, tasks, dict.fromkeys(tasks, count), dict.fromkeys(tasks, pictures))


@pytest.fixture(scope="module")
def survey():
    return take(pictures=40, strict=False)


def test_the_papers_protocol_keeps_its_promises_and_its_leak_is_a_finding(survey):
    checks, train = checks_of(CHECKS, survey), survey.examples["train"]
    assert {check.status for check in checks.values()} == {Status.KEPT, Status.FINDING}
    held_out = set(map(tuple, survey.tasks["test"].binds))
    leaks = sum(any(tuple(bind) in held_out for bind in target) for target in train.target_factors)
    assert (checks[LEAKS].status, checks[LEAKS].count, checks[LEAKS].total) == (Status.FINDING, leaks, COUNT)
    assert leaks > 0
    # Swapping two shapes changes nothing if they are the same.
    shapes = survey.examples["test"].source_factors[..., 1]
    assert checks["Right by copying the source's factors"].count == (shapes[:, 0] == shapes[:, 1]).sum()
    assert (checks[INPUTS].share, checks[RIVALS].count) == (1, 0)


def test_pixels_are_counted_in_the_examples_own_masks(survey):
    # In the survey's batch sizes, so that nothing is compiled again.
    batch = survey.task.render(jax.device_get(survey.task.sample(np.arange(256))).select(slice(32)))
    shown = [
        [(np.asarray(batch[name]) == slot).sum(axis=(1, 2)) for slot in (1, 2)]
        for name in ("source_mask", "target_mask")
    ]
    assert survey.pictures.shown.shape == (4 * 40, 2, 2)
    np.testing.assert_array_equal(survey.pictures.shown[:32], np.transpose(shown, (2, 0, 1)))


def test_at_alpha_zero_any_factor_can_stand_for_the_shape():
    checks = checks_of(CHECKS, take(256, alpha=0))
    assert (checks[INPUTS].share, checks[RIVALS].count, checks[RIVALS].total) == (1, 2, 2)
    assert "other.color for other.shape in shape" in checks[RIVALS].note


def lose_the_star(data):
    data.train.source_factors[..., 1] %= 3


def favour_one_bind(data):
    data.val.source_factors[:60] = data.val.source_factors[0, 0]


@pytest.mark.parametrize(
    ("plant", "name"),
    [
        (lambda data: put(data.train.source_factors, 5, data.test.source_factors[9]), "Test binds that occur in train"),
        (
            lambda data: put(data.val.source_factors, 5, data.test.source_factors[9]),
            "Test binds that occur in val or test_id",
        ),
        (lose_the_star, "Values of shape that occur in train"),
        (favour_one_bind, "Binds off their share"),
        (lambda data: put(data.test_id.valid, 7, False), "Examples without a valid scene"),
        (lambda data: put(data.test.digest, 3, data.val.digest[8]), "Scenes that repeat another split's geometry"),
    ],
)
def test_planted_faults_are_caught(survey, plant, name):
    assert name in broken(checks_of(CHECKS, survey, plant))


def test_unseen_rule_inputs_are_counted(survey):
    has_a_star = (survey.examples["test"].source_factors[..., 1] == 3).any(axis=1)
    assert 0 < checks_of(CHECKS, survey, lose_the_star)[INPUTS].count == (~has_a_star).sum() < COUNT


def test_the_same_leak_breaks_the_promise_of_strict(survey):
    assert LEAKS in broken(checks_of(CHECKS, dataclasses.replace(survey, tasks=splits())))


def test_by_default_no_leak_and_every_value_are_promised():
    survey = take(256)
    checks = checks_of(CHECKS, survey)
    assert [checks[name].status for name in (LEAKS, "Values of shape that occur in train")] == [Status.KEPT] * 2
    assert "Values of shape that occur in train" in broken(checks_of(CHECKS, take(), lose_the_star))


def draw_episodes(task, count, rng):
    sources, offsets = rng.choice(task.binds, (count, 2)), rng.integers(-99, 99, (count, 2, 2))
    fields = {"source_factors": sources, "target_factors": task.rule.step(sources, offsets)[0]}
    pixels = dict.fromkeys(("shown", "alone"), 200)
    pixels = {name: np.full((count, 2, 2), each) for name, each in pixels.items()}
    return fields | pixels | {"positions": task.world.positions(offsets)}


@pytest.mark.parametrize(
    ("task_id", "name", "status"),
    [
        ("svib/clevr/M-NA", PIXELS, Status.BROKEN),
        (TASK, PIXELS, Status.FINDING),
        ({"world": "clevr", "rule": "color = other.color"}, HIDDEN, Status.BROKEN),
        ({"world": "dsprites", "rule": "color = other.color"}, HIDDEN, Status.BROKEN),
    ],
)
def test_a_hidden_object_breaks_a_promise_everywhere_but_in_the_published_dsprites(task_id, name, status):
    survey = simulate(task_id, draw_episodes, 200)
    check = checks_of(CHECKS, survey, lambda data: put(data.pictures.shown, (3, 0, 0), 99))[name]
    assert (check.status, check.count) == (status, 1)


def test_the_manuals_world_of_three_objects_keeps_its_promises():
    result = audit(svibjax.make(THREE_OBJECTS), count=512, pictures=32)
    statuses = {check.name: check.status for check in result.checks}
    assert not result.broken
    assert [statuses[name] for name in (LEAKS, ORDER, TIES, BORDERS, HIDDEN)] == [Status.KEPT] * 5


def test_a_rule_that_reads_the_order_of_slots_fails_the_audit(monkeypatch):
    """In this world `other` is the next slot, and objects stand anywhere."""
    tasks = {split: svibjax.make(THREE_OBJECTS, split=split, strict=False) for split in SvibTask.split_sizes}
    monkeypatch.setattr(expressions, "of_chosen", lambda columns, name, *_: np.roll(columns[name], -1, axis=0))
    random, examples = np.random.default_rng(0), {}
    for split, task in tasks.items():
        sources, offsets = random.choice(task.binds, (256, 3)), random.integers(-5000, 5000, (256, 3, 2))
        examples[split] = svibjax.Episodes(
            source_factors=sources,
            target_factors=task.rule.step(sources, offsets)[0],
            positions=task.world.positions(offsets),
            valid=np.ones(256, bool),
            fallback=np.zeros(256, bool),
            digest=random.integers(2**62, size=(256, 2)),
        )
    checks = checks_of(CHECKS, AuditSample(tasks, examples, None))
    assert set(broken(checks)) == {ORDER, TIES, BORDERS}
    assert checks[ORDER].share > 0.8


def test_an_own_rule_that_training_cannot_teach(tmp_path, capsys):
    (path := tmp_path / "mine.toml").write_text('world = "dsprites"\nobjects = 1\nrule = "size = color + shape"\n')
    assert run(["audit", str(path), "--alpha", "0", "--no-strict", "--count", "256", "--pictures", "0", "--json"]) == 0
    [check] = [check for check in json.loads(capsys.readouterr().out)["checks"] if check["name"] == INPUTS]
    taught = {(color, shape) for color, shape, _ in svibjax.make(path, alpha=0, strict=False).binds}
    asked = np.asarray(svibjax.make(path, split="test").sample(np.arange(256)).source_factors)[:, 0]
    assert check["count"] == sum((color, shape) in taught for color, shape, _ in asked) < 128


def test_a_world_without_a_test_split_cannot_be_audited():
    task = svibjax.make({"factors": {"color": "red", "shape": ["star", "circle"], "size": 0.2}, "rule": "shape = 0"})
    with pytest.raises(svibjax.SvibjaxError, match="needs every split, and 'test'"):
        audit(task)


@pytest.mark.parametrize("count", [2, 3, 10, 40])
def test_small_counts_do_not_fail_by_chance(survey, count):
    for start in range(0, COUNT - count, 50):
        examples = {split: each.select(slice(start, start + count)) for split, each in survey.examples.items()}
        assert not broken(checks_of(CHECKS, dataclasses.replace(survey, examples=examples)))


def test_the_command_prints_a_table_or_json_and_draws(tmp_path, capsys):
    command = ["audit", TASK, "--alpha", "0.2", "--count", "300", "--pictures", "2"]
    assert run([*command, "--plot", str(tmp_path / "audit.png")]) == 0
    table = capsys.readouterr().out
    assert "alpha 0.2" in table and "0 broken" in table
    assert Image.open(tmp_path / "audit.png").width > 800
    assert run([*command, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["broken"], report["examples"]["test"], report["pictures"]["val"]) == (0, 300, 2)
    assert all(check["name"] in table for check in report["checks"])


def test_the_command_fails_where_splits_share_their_keys(monkeypatch, capsys):
    original = SvibTask.sampler

    def with_one_root(task, alpha):
        sampler, source = original(task, alpha)
        return sampler, source._replace(root=np.zeros(2, np.uint32))

    monkeypatch.setattr(SvibTask, "sampler", with_one_root)
    assert run(["audit", TASK, "--count", "20", "--pictures", "0"]) == 1
    [line] = [line for line in capsys.readouterr().out.splitlines() if "BROKEN" in line]
    assert "repeat another split" in line


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--count", "1"], "count is 1"),
        (["--pictures", "-1"], "pictures is -1"),
        (["--mix", "measured"], "option 'mix'"),
    ],
)
def test_bad_flags_get_one_message(flags, message, capsys):
    assert run(["audit", TASK, *flags]) == 2
    assert message in capsys.readouterr().err


def test_a_plot_replaces_no_other_file_and_an_id_is_no_task(tmp_path):
    (path := tmp_path / "notes.png").write_text("mine")
    assert run(["audit", TASK, "--plot", str(path)]) == 2
    assert path.read_text() == "mine"
    with pytest.raises(svibjax.SvibjaxError, match=r"svibjax\.make"):
        audit(TASK)


@pytest.mark.long
@pytest.mark.parametrize(
    ("task_id", "options"),
    [
        ("svib/dsprites/M-NA", {"steps": 2}),
        ("svib/dsprites/omni", {}),
        ("svib/clevr/M-A", {}),
        (THREE_OBJECTS | {"world": "clevr"}, {}),
    ],
)
def test_other_tasks_keep_their_promises(task_id, options):
    result = audit(svibjax.make(task_id, **options), count=1024, pictures=32)
    assert not [check for check in result.checks if check.status in (Status.BROKEN, Status.UNDECIDED)]


@pytest.mark.long
def test_a_million_binds_and_a_rule_that_reads_all_ten_objects():
    sizes = {"from": 0.05, "to": 0.1, "count": 250}
    world = {"world": "dsprites", "objects": 10, "factors": {"color": {"hues": 1000}, "size": sizes}}
    task = svibjax.make(world | {"rule": lambda own, other: {"shape": own.shape.sum(), "x": other.x}})
    result = audit(task, pictures=4)
    assert not [check for check in result.checks if check.status in (Status.BROKEN, Status.UNDECIDED)]
    # 4,096 episodes show at most 40,960 of the 4¹⁰ rows of shapes, and a test episode needs ten of them.
    assert next(check.share for check in result.checks if check.name == INPUTS) == 0
