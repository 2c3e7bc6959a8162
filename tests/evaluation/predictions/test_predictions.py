import openpyxl
import pytest

from svibjax import SvibjaxError
from svibjax.evaluation.predictions import read_predictions

EXPORTED = [{"id": name} for name in ("q1", "q2", "q3")]
PUBLISHED = [
    {"id": str(number), "image": image, "caption": caption}
    for number, (image, caption) in enumerate([("a.jpg", "On."), ("a.jpg", "In."), ("b.jpg", "On.")])
]


def read(tmp_path, name, text, names=EXPORTED, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_predictions(tmp_path / name, names).replies


FORMS = {
    "lines.txt": "A\nB\nC\n",
    "spaced.txt": "\nA\n\nB \n\nC\n\n\n",
    "headed.csv": "Prediction\nA\nB\nC",
    "quoted.csv": '"A"\n"B"\n"C"\n',
    "ids.jsonl": '{"id": "q3", "reply": "C"}\n\n{"id": "q1", "reply": "A"}\n{"id": "q2", "reply": "B"}\n',
    "ordered.txt": '{"answer": "A"}\n{"answer": "B"}\n{"answer": "C"}\n',
    "indices.jsonl": '{"answer": "B", "answer_index": 0}\n{"answer_index": 1}\n{"answer_index": 2.0}\n',
    "list.json": '["A",\n "B", "C"]',
    "pairs.json": '[["q2", "B"], ["q1", "A"], ["q3", "C"]]',
    "wrapped.json": '{"results": [{"pred": "A"}, {"pred": "B"}, {"pred": "C"}]}',
    "mapping.json": '{"q3": "C", "q1": "A", "q2": "B"}',
    "commas.csv": "id,prediction\nq2,B\n\nq1,A\n,\nq3,C\n",
    "semicolons.txt": "sep=;\nQA ID; Answer\nq2; B\nq1; A\nq3; C\n",
    "tabs.tsv": "my model\tid\nB\tq2\nA\tq1\nC\tq3\n",
    "copied.csv": ",id,answer,response\n0,q2,F,B\n1,q1,F,A\n2,q3,F,C\n",
    "renamed.csv": "sample,prediction\nq2,B\nq1,A\nq3,C\n",
    "fenced.csv": "```csv\nid,pred\nq2,B\nq1,A\nq3,C\n```\n",
    "bare.csv": "q2;B\nq1;A\nq3;C\n",
    "bare.txt": "q2,B\nq1,A\nq3,C\n",
    "titled.csv": "Predictions;\nRun 2, on Monday;\n;\nid;pred\nq2;B\nq1;A\nq3;C\n",
}


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
@pytest.mark.parametrize("name", FORMS)
def test_forms_read_alike(tmp_path, name, ending, encoding):
    assert read(tmp_path, name, FORMS[name].replace("\n", ending), encoding=encoding) == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("name", "text", "replies"),
    [
        ("a.txt", "A\n\nC\n\n", ["A", "", "C"]),
        ("a.csv", 'reply\nYes, it is\n""\n"No,\nnever"\n', ["Yes, it is", '""', "No,\nnever"]),
        ("a.txt", "\nB\nC\n", ["", "B", "C"]),
        ("a.txt", "[A]\n[B] left\n[C]\n", ["[A]", "[B] left", "[C]"]),
        ("a.txt", "Yes, it is\nAnswer, no\nNo,\u2028never\n", ["Yes, it is", "Answer, no", "No,\u2028never"]),
        ("a.txt", '"Yes\nNo\n"No"\n', ['"Yes', "No", '"No"']),
        ("a.csv", 'id,reply\nq1,"So:\n\n""B"", then"\nq3,Yes, it is\n', ['So:\n\n"B", then', None, "Yes, it is"]),
        ("a.jsonl", '{"id": "q1", "pred": true}\n{"id": "q2", "label": 1}\n', ["true", None, None]),
    ],
)
def test_free_text_and_gaps(tmp_path, name, text, replies):
    assert read(tmp_path, name, text) == replies


@pytest.mark.parametrize(
    "text",
    [
        "1\n0\n0\n",
        "index,pred\n2,0\n0.0,1\n01,0\n",
        "2,0\n0,1\n1,0\n",
        "id,image,caption,pred\n1,b.jpg,On.,0\n2,coco/a.jpg,On.,1\n3,a.jpg,In.,0\n",
        "image,pred\na.jpg,1\na.jpg,0\nb.jpg,0\n",
    ],
)
def test_published_captions_go_by_position_or_by_image_and_caption(tmp_path, text):
    assert read(tmp_path, "a.csv", text, PUBLISHED) == ["1", "0", "0"]


def test_images_that_repeat_cannot_name_rows_in_another_order(tmp_path):
    with pytest.raises(SvibjaxError, match="by image, which several references share"):
        read(tmp_path, "a.csv", "image,pred\nb.jpg,1\na.jpg,0\na.jpg,0\n", PUBLISHED)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "A\nB\n\n", "has 2 lines and the references have 3"),
        ("a.txt", "A\n\nB\nC\nD\n", r"has 4 lines \(5 with the blank ones\)"),
        ("a.txt", " \n", "is empty"),
        ("a.csv", "id,pred,seconds\nq1,,2\nq2,,3\n", "has no reply in 'pred'"),
        ("a.json", '// my run\n["A", "B", "C"]', "line 1, is not valid JSON"),
        ("a.txt", "q2 B\nq1 A\nq3 C\n", "has an id on each line"),
        ("a.csv", "q2,A,B\nq1,A,B\nq3,A,B\n", "no header"),
        ("a.csv", "id,pred\n", "holds no predictions"),
        ("a.csv", "id,pred\nq1,A\nq1,B\n", "line 3, repeats the id 'q1'"),
        ("a.csv", "id,pred\nq1,A\nq9,B\n", "line 3, has the unknown id 'q9'"),
        ("a.csv", "id,pred\nq1,A\n,B\n", "line 3, has no 'id'"),
        ("a.csv", 'id,pred\nq1,"A\nq2,B\n', "line 2, opens a quote"),
        ("a.csv", "id,small,large\nq1,A,B\n", "not clear which holds the replies"),
        ("a.csv", "id,pred,pred\nq1,A,B\n", "two columns named 'pred'"),
        ("a.csv", "pred,id\nYes, it is,q1\n", "line 2, has 3 cells"),
        ("a.csv", "x,A\ny,B\nz,C\n", "head them 'id' and 'prediction'"),
        ("a.json", '{"q1": "A", "q2": "B", "q1": "C"}', "repeats the id 'q1'"),
        ("a.jsonl", '{"pred": "A"}\n{"pred": "B"}\n', "2 rows without ids"),
        (
            "a.txt",
            '{"id": "q1", "pred": "A"}\n{"id": "q2", "pred": "A"}\n{"id": "q3", "pr',
            "line 3, is not valid JSON",
        ),
    ],
)
def test_refusals_name_the_cause(tmp_path, name, text, message):
    with pytest.raises(SvibjaxError, match=message):
        read(tmp_path, name, text)


def test_another_encoding_is_refused(tmp_path):
    with pytest.raises(SvibjaxError, match="save it as text in UTF-8"):
        read(tmp_path, "a.txt", "A\nIt isn\u2019t left\nC\n", encoding="cp1252")


@pytest.mark.parametrize(
    ("lines", "replies"),
    [
        (["Predictions", "id,prediction", "q3,C", "q1,A", "q2,B"], ["A", "B", "C"]),
        (["Predictions", "id,prediction", "q3,C", "q1,A"], ["A", None, "C"]),
        (["", ",id,pred", ",q1,A", "", ",id,pred", ",q2,", ",q3,C"], ["A", "", "C"]),
        (["q2,B", "q1,A"], ["A", "B", None]),
        (["A", "", "C"], ["A", "", "C"]),
        (["Predictions", "Reply", "A", "B", "C"], ["A", "B", "C"]),
        (["Predictions", "sample,llava", "q2,B", "q1,A"], None),
        (["q1,A,B", "q2,A,B", "q3,A,B"], None),
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_workbook_reads_as_the_same_csv_does(tmp_path, name, lines, replies):
    width, book = max(line.count(",") for line in lines), openpyxl.Workbook()
    (tmp_path / "a.csv").write_text("".join(line + "," * (width - line.count(",")) + "\n" for line in lines))
    for line in lines:
        book.active.append([cell or None for cell in line.split(",")])
    if "id" in "".join(lines):
        book.create_sheet("Notes", 0).append(["Run on Monday", "at 64 px"])
    book.save(tmp_path / "a.xlsx")
    if replies:
        assert read_predictions(tmp_path / name, EXPORTED).replies == replies
    else:
        with pytest.raises(SvibjaxError, match="header"):
            read_predictions(tmp_path / name, EXPORTED)


def test_the_columns_of_ask_mean_nothing_in_a_users_own_file(tmp_path):
    rows = ["q1,A,no error,none,mug,true,90", "q2,,failed,none,cup,true,45", "q3,C,timeout,,cup,true,0"]
    (tmp_path / "a.csv").write_text("\n".join(["id,pred,status,error,model,circular,rotation", *rows]))
    found = read_predictions(tmp_path / "a.csv", EXPORTED)
    assert (found.replies, found.model, found.is_circular) == (["A", "", "C"], "a.csv", False)
