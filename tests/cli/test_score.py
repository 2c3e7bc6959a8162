import collections
import json

import pytest
from PIL import Image

from svibjax.cli.main import run


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows))
    return path


def tally(scores):
    return {name: (score["correct"], score["count"]) for name, score in scores.items()}


@pytest.fixture
def score(capsys):
    def report(*arguments):
        assert run(["score", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return report


@pytest.fixture
def refusal(capsys):
    def message(*arguments):
        assert run(["score", *map(str, arguments)]) == 2
        return capsys.readouterr().err

    return message


@pytest.fixture
def captions(tmp_path):
    pairs = [("left of", "viewer"), ("left of", "both"), ("on", None), ("[red]$\\nope$ atop", None)]
    rows = [
        {"id": f"{pair}-{label}", "pair_id": str(pair), "image": f"{pair}-{label}.png", "label": label}
        | {"caption": f"The cup is {relation} the box.", "true_in": frame}
        for label in (1, 0)
        for pair, (relation, frame) in enumerate(pairs)
    ]
    return write(tmp_path / "captions/test.jsonl", rows).parent


@pytest.fixture
def motion(tmp_path):
    keys = ("qa_id", "task", "group", "options", "answer_index", "cue", "image_motion_index")
    six = ["left", "right", "up", "down", "backward", "forward"]
    rows = [
        dict(zip(keys, values, strict=True)) | {"answer": values[3][values[4]]}
        for values in [
            ("a", "object", "HHH", six, 1, "conflict", 0),
            ("b", "object", "HLH", six[::-1], 4, "consistent", 4),
            ("c", "turn", "HHL", six[:4], 0, None, None),
            ("d", "travel", "HHH", ["B", "A"], 1, "conflict", 0),
        ]
    ]
    folder = tmp_path / "motion"
    write(folder / "qa/qa.jsonl", rows)
    write(folder / "qa/qa.json", [json.dumps(rows, indent=2)])
    write(folder / "eval/inputs.jsonl", [{"qa_id": row["qa_id"], "options": row["options"]} for row in rows[::-1]])
    write(folder / "eval/reference_answers.jsonl", [{k: v for k, v in row.items() if k != "options"} for row in rows])
    return folder


def test_the_published_figures_of_blind_models(vsr_data, tmp_path, score):
    test, train = vsr_data / "random/test.jsonl", vsr_data / "random/train.jsonl"
    report = score(test, write(tmp_path / "true.txt", ["1"] * 2195), "--train", train)
    assert round(100 * report["overall"]["accuracy"], 1) == 53.8
    assert tally(report["baselines"])["always true"] == (1181, 2195)
    assert tally(report["baselines"])["caption lookup"] == (1605, 2195)
    assert (len(report["by"]["relation"]), next(iter(report["by"]["relation"]))) == (61, "touching")
    assert report["pairs"] is None

    seen = collections.Counter(
        (row["caption"], row["label"]) for row in map(json.loads, train.read_text().splitlines())
    )
    lookup = [
        row | {"prediction": seen[row["caption"], 1] <= seen[row["caption"], 0]}
        for row in map(json.loads, test.read_text().splitlines())
    ]
    report = score(test.parent, write(tmp_path / "lookup.jsonl", lookup[::-1]))
    assert round(100 * report["overall"]["accuracy"], 1) == 73.1


def test_captions(captions, tmp_path, score):
    replies = ["id;reply", "0-0;no", "0-1;True", "1-1;1", "1-0;Yes", "2-1;A cup.", "2-0;0", "3-1;yes"]
    report = score(captions, write(tmp_path / "a.csv", replies))
    headline = tally({name: report[name] for name in ("overall", "pairs", "answered")})
    assert headline == {"overall": (5, 8), "pairs": (1, 4), "answered": (5, 7)}
    assert (report["missing"], report["unparsable"]) == (["3-0"], {"2-1": "A cup."})
    # Only the scores that the missing reply cannot change have an accuracy.
    assert [report[name]["accuracy"] for name in ("overall", "pairs", "answered")] == [None, None, 5 / 7]
    assert [each["accuracy"] for each in report["by"]["category"].values()] == [0.75, 0.5, None]
    assert (report["figures"], report["provenance"]["split"], report["provenance"]["model"]) == ({}, "test", "a.csv")
    whole = score(captions, write(tmp_path / "b.csv", [*replies, "3-0;no"]))
    assert (whole["overall"]["accuracy"], whole["figures"]) == (0.75, {"share_answered_true": 0.5})
    assert tally(report["by"]["category"]) == {"Projective": (3, 4), "Topological": (1, 2), "Unlisted": (1, 2)}
    assert tally(report["by"]["frame"]) == {"viewer": (2, 2), "both": (1, 2)}
    assert tally(report["by"]["relation"])["[red]$\\nope$ atop"] == (1, 2)


@pytest.mark.parametrize("part", [".", "eval", "eval/reference_answers.jsonl", "qa/qa.jsonl", "qa/qa.json"])
def test_motion(motion, tmp_path, score, part):
    report = score(motion / part, write(tmp_path / "a.txt", ["A", "It goes right.", "", "Object A"]))
    assert (report["overall"]["correct"], report["unparsable"]) == (2, {"c": ""})
    assert report["overall"]["chance"] == pytest.approx(13 / 48)
    assert report["figures"] == {"mean_of_tasks": 0.5}
    assert {name: tally(scores) for name, scores in report["by"].items()} == {
        "task": {"object": (1, 2), "travel": (1, 1), "turn": (0, 1)},
        "group": {"HHH": (1, 2), "HHL": (0, 1), "HLH": (1, 1)},
        "cohort": {"HH": (2, 3), "HL": (0, 1)},
        "cue": {"conflict": (1, 2), "consistent": (1, 1)},
    }
    assert tally(report["baselines"]) == {
        "always letter A": (1, 4),
        "image motion": (1, 3),
        "image motion, conflict": (0, 2),
        "image motion, consistent": (1, 1),
    }


def test_the_commonest_answer_is_learnt_from_the_training_file(motion, tmp_path, score):
    seen = [("object", "right"), ("turn", "up"), ("travel", "B")]
    train = [{"qa_id": task, "task": task, "options": ["x", text], "answer_index": 1} for task, text in seen]
    report = score(motion, write(tmp_path / "a.txt", "AAAA"), "--train", write(tmp_path / "train.jsonl", train))
    assert tally(report["baselines"])["commonest answer"] == (2, 4)


def test_options_are_sought_and_checked(motion, tmp_path, score, refusal):
    answers, replies = motion / "eval/reference_answers.jsonl", write(tmp_path / "a.txt", "BEAB")
    assert "holds no answer_index" in refusal(motion / "eval/inputs.jsonl", replies)
    write(motion / "eval/inputs.jsonl", [{"qa_id": "a", "options": ["right", "left"]}])
    assert "has the answer 'right', but option 1 is 'left'" in refusal(answers, replies)
    (motion / "eval/inputs.jsonl").unlink()
    assert score(answers, replies)["overall"]["accuracy"] == 1
    assert "gives no options for 'a'" in refusal(answers.rename(tmp_path / "alone.jsonl"), replies)


def test_mixed_up_files_are_refused(captions, motion, tmp_path, refusal):
    replies = write(tmp_path / "a.jsonl", [{"id": "a", "reply": "B"}])
    assert "name the references first" in refusal(replies, motion / "qa/qa.jsonl")
    assert "unknown id 'a'" in refusal(captions, replies)
    assert "same benchmark's training split" in refusal(motion, replies, "--train", captions)
    assert "Cannot read" in refusal(motion, tmp_path / "absent.txt")


def test_the_table_and_the_plot_keep_names_as_text(captions, tmp_path, capsys):
    plot = tmp_path / "plots/a.png"

    def draw(replies):
        assert run(["score", str(captions), str(write(tmp_path / "$\\x$.txt", replies)), "--plot", str(plot)]) == 0
        return plot.read_bytes()

    first = draw("11111111")
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    for start in ("overall 4 8 50.0", "pairs (both right) 0 4 0.0 0.0 to 49.0 25.0", "[red]$\\nope$ atop 1 2 50.0"):
        assert any(row.startswith(start) for row in rows), start
    assert draw("11110000") != first


def test_a_plot_replaces_no_other_file(captions, tmp_path, refusal):
    replies, photo = write(tmp_path / "a.txt", "11111111"), tmp_path / "photo.png"
    Image.new("RGB", (4, 4)).save(photo)
    for path in (photo, write(tmp_path / "notes.png", ["notes"]), replies):
        before = path.read_bytes()
        assert str(path) in refusal(captions, replies, "--plot", path)
        assert path.read_bytes() == before


def test_the_truth_in_a_copy_of_the_references_is_not_taken_for_the_replies(captions, tmp_path, refusal):
    rows = [json.loads(line) | {"my_vlm": "yes"} for line in (captions / "test.jsonl").read_text().splitlines()]
    assert "name that one 'prediction'" in refusal(captions, write(tmp_path / "copy.jsonl", rows))


@pytest.mark.parametrize("field", ["caption", "qa_id"])
def test_a_first_row_of_references_that_lacks_a_field_is_named(captions, motion, tmp_path, refusal, field):
    path = captions / "test.jsonl" if field == "caption" else motion / "qa/qa.jsonl"
    path.write_text(path.read_text().replace(f'"{field}"', '"other"', 1))
    assert f"line 1, has no '{field}'" in refusal(path, write(tmp_path / "a.txt", "A"))
