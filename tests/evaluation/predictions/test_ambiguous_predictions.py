"""Files in which the truth stands beside the replies, or whose rows are not in the references' order."""

import json
import random
import warnings

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import SHARED

from svibjax import SvibjaxError, SvibjaxWarning, metrics

NOUNS = ("cat", "dog", "cup", "box", "bed", "pot")
TRUTHS = ["True", "True", "False", "True", "False", "False"]
WRONG = [str(truth == "False") for truth in TRUTHS]
ORDER = [2, 4, 0, 5, 1, 3]


def caption(row):
    return f"The {NOUNS[row]} is on the table."


def write(path, columns, order=range(6)):
    rows = [{name: values[row] for name, values in columns.items()} for row in order]
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for cells in [list(columns), *(list(row.values()) for row in rows)]:
            book.active.append(cells)
        book.save(path)
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        path.write_text(
            "".join(",".join(map(str, cells)) + "\n" for cells in [columns, *(row.values() for row in rows)])
        )
    return path


@pytest.fixture(params=["published", "exported"])
def references(request, tmp_path):
    columns = {"image": [f"{noun}.png" for noun in NOUNS], "caption": list(map(caption, range(6)))}
    columns["label"] = [int(truth == "True") for truth in TRUTHS]
    if request.param == "exported":
        columns["id"] = [f"test-{row:08d}" for row in range(6)]
    return write(tmp_path / "test.jsonl", columns)


def right(references, path, **options):
    return metrics.score(references, path, **options).overall.correct


def right_or_refused(references, path):
    try:
        return right(references, path)
    except SvibjaxError:
        return None


def test_no_names_for_the_two_columns_get_the_truth_scored(references, tmp_path):
    truths = ("answer", "label", "target", "gt", "gold", "ground_truth", "correct_answer", "output", "response", "y")
    replies = (
        "prediction",
        "model_pred",
        "guess",
        "predict",
        "res",
        "text",
        "llava",
        "score",
        "filtered_resps",
        "gpt_answer",
    )
    draws, read = random.Random(0), 0
    for truth in truths:
        for reply in replies:
            if truth in ("output", "response") and reply == "score":
                continue  # a reply and a judge's verdict
            columns = dict(draws.sample([(truth, TRUTHS), (reply, WRONG)], 2))
            found = right_or_refused(references, write(tmp_path / f"a.{draws.choice(['csv', 'jsonl'])}", columns))
            assert found in (0, None), (truth, reply)
            read += found == 0
    assert read > 55


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
def test_no_name_for_the_ids_gets_shuffled_rows_matched_by_order(references, tmp_path, suffix):
    ways = {
        "from 0": list(range(6)),
        "padded": [f"{row:04d}" for row in range(6)],
        "paths": [f"C:\\data\\{noun}.jpg" for noun in NOUNS],
        "captions": list(map(caption, range(6))),
        "from 1": list(range(1, 7)),
        "foreign": [f"x{row}" for row in range(6)],
    }
    for name in ("", "index", "sample_id", "doc_id", "uid", "file", "n", "thing"):
        for way, ids in ways.items():
            path = write(tmp_path / f"a.{suffix}", {name: ids, "prediction": TRUTHS}, ORDER)
            assert right_or_refused(references, path) == (None if way in ("from 1", "foreign") else 6), (name, way)


def test_a_refusal_names_the_columns_and_the_flags_that_settle_it(references, tmp_path):
    path = write(tmp_path / "a.csv", {"uid": list("uvwxyz"), "answer": TRUTHS, "llava": WRONG})
    with pytest.raises(SvibjaxError, match=r"'answer', 'llava'.*--prediction-field"):
        right(references, path)
    with pytest.raises(SvibjaxError, match=r"'uid' may name the rows.*--id-field"):
        right(references, path, prediction_field="LLaVA")
    assert right(references, path, prediction_field="LLaVA", id_field="order") == 0
    with pytest.raises(SvibjaxError, match="no field 'qwen'"):
        right(references, path, prediction_field="qwen")


def test_two_numberings_that_disagree_are_refused(references, tmp_path):
    path = write(tmp_path / "a.csv", {"index": [1, 0, 2, 3, 4, 5], "sample_id": list(range(6)), "pred": TRUTHS}, ORDER)
    with pytest.raises(SvibjaxError, match="'index', 'sample_id' name different rows"):
        right(references, path)
    assert right(references, path, id_field="sample_id") == 6


def test_a_counter_does_not_hide_shuffled_prompts(references, tmp_path):
    prompts = [f"True or false? {caption(row)}" for row in ORDER]
    with pytest.raises(SvibjaxError, match="'prompt' has other captions"):
        right(references, write(tmp_path / "a.jsonl", {"index": list(range(6)), "prompt": prompts, "pred": TRUTHS}))


def test_a_column_without_answers_does_not_stand_in_for_the_replies(references, tmp_path):
    with pytest.raises(SvibjaxError, match="not clear which holds the replies"):
        right(references, write(tmp_path / "a.csv", {"index": range(6), "seconds": [1.5] * 6}))


def test_the_references_are_not_their_own_predictions(references):
    with pytest.raises(SvibjaxError, match="copy of the references"):
        right(references, references)
    assert right(references, references, prediction_field="label") == 6


def test_a_lone_column_that_may_be_the_truth_must_be_named(references, tmp_path):
    lone = write(tmp_path / "a.csv", {"index": range(6), "answer": TRUTHS})
    with pytest.raises(SvibjaxError, match=r"Every 'answer' in .* is right.*--prediction-field answer"):
        right(references, lone)
    assert right(references, lone, prediction_field="answer") == 6


def layouts():
    rows = {str(row): {"answer": WRONG[row], "prediction": TRUTHS[row]} for row in ORDER}
    names, indexed = ["answer", "prediction"], [{"index": int(row)} | fields for row, fields in rows.items()]
    yield "index", rows
    yield "columns", {name: {row: fields[name] for row, fields in rows.items()} for name in names}
    yield "split", {"columns": names, "index": ORDER, "data": [list(fields.values()) for fields in rows.values()]}
    yield "table", {"schema": {"fields": [{"name": "index"}], "primaryKey": ["index"]}, "data": indexed}
    yield "lists", {name: [row[name] for row in indexed] for name in indexed[0]}
    yield "nested", [{"doc_id": int(row), "result": fields} for row, fields in rows.items()]
    logs = [
        {"doc_id": row, "doc": {"answer": WRONG[row]}, "resps": [[TRUTHS[row]]], "target": WRONG[row]} for row in ORDER
    ]
    yield "lmms-eval", {"args": {"model": "m"}, "logs": logs}


@pytest.mark.parametrize(("name", "document"), list(layouts()), ids=[name for name, _ in layouts()])
def test_json_layouts(references, tmp_path, name, document):
    (tmp_path / "a.json").write_text(json.dumps(document))
    assert right(references, tmp_path / "a.json") == 6


def test_failed_requests_are_missing_and_no_replies(references, tmp_path):
    replies = [TRUTHS[0], "Failed to obtain answer via API.", "False", None, *TRUTHS[4:]]
    report = metrics.score(references, write(tmp_path / "a.jsonl", {"prediction": replies}))
    assert (report.overall.correct, len(report.missing), report.unparsable) == (4, 2, {})


@pytest.mark.parametrize(
    ("name", "missing"), [("title_row.xlsx", 0), ("title_row_one_missing.xlsx", 1), ("status_column.csv", 0)]
)
def test_the_shared_tables(name, missing):
    if not (folder := SHARED / "inputs/tables").is_dir():
        pytest.skip("the shared folder of tables is absent")
    report = metrics.score(folder / "captions.jsonl", folder / name)
    assert (report.overall.correct, len(report.missing)) == (8 - missing, missing)


def test_unparsable_replies_are_counted_by_cause_and_warned_of(references, tmp_path):
    path = write(tmp_path / "a.jsonl", {"reply": ["No idea.", "<think>It", "I can't tell.", *TRUTHS[3:]]})
    with pytest.warns(SvibjaxWarning, match=r"3 of the 6 replies .*\(refusal 2, cut off 1\)"):
        report = metrics.score(references, path)
    assert report.unparsable_causes == {"refusal": 2, "cut off": 1}
    assert "By cause: refusal 2, cut off 1" in str(report)
    with warnings.catch_warnings(action="error"):
        right(references, write(path, {"reply": TRUTHS}))


def test_the_paired_difference_is_on_the_rows_that_both_answered(references, tmp_path):
    first = write(tmp_path / "a.csv", {"index": range(6), "pred": TRUTHS[:4] + WRONG[4:]})
    second = write(tmp_path / "b.csv", {"index": range(6), "pred": WRONG[:3] + TRUTHS[3:]}, [4, 3, 2, 1, 0])
    report = metrics.score(references, first, against=second)
    found = report.against
    assert (found.count, found.difference, found.only_first, found.only_second) == (5, 0.4, 3, 1)
    assert found.interval[0] < 0 < 0.4 < found.interval[1]
    assert "Paired difference: +40.0 points" in str(report)


@pytest.mark.filterwarnings("ignore::svibjax.SvibjaxWarning")
def test_the_shared_files():
    if not (folder := SHARED / "inputs/predictions").is_dir():
        pytest.skip("the shared folder of predictions is absent")
    due = {"truth_in": 0, "truth_without": None, "shuffled": 6, "unclosed": 6, "pandas": 6, "long": 5}
    for start, count in due.items():
        paths = list(folder.glob(f"{start}*"))
        assert paths
        for path in paths:
            references = "questions" if "index" in path.name or "label" in path.name else "captions"
            assert right_or_refused(folder / f"{references}.jsonl", path) == count, path.name
    for references in ("questions.jsonl", "evaluator/reference_answers.json", "evaluator"):
        assert right(folder / references, folder / "evaluator/results.jsonl") == 4
    for name, mse in {"images_beside_truth": 45.34, "images_16_bit": 120.75}.items():
        assert metrics.score(folder / "episodes", folder / name).model.mse.mean == pytest.approx(mse, abs=0.01)
