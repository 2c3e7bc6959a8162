"""Seeded property tests: round trips keep every bit, and a parser either reads a file or names what is wrong."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import FIXTURES
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import svibjax
from svibjax.evaluation.predictions import read_predictions
from svibjax.files.output import inside, read_bounded
from svibjax.io.parquet import RowReader, as_table, encode_pictures
from svibjax.io.receipts import pack_record, unpack_record

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)
FIELDS = arrays(
    st.sampled_from(["bool", "int32", "uint32", "float32"]), array_shapes(min_dims=0, max_dims=4, max_side=3)
)
RECORDS = st.dictionaries(st.sampled_from(["a", "b", "index"]), FIELDS, min_size=1)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
STUPD = """relation,subject_category,image_path,subject_bbox2d,subject_position3d
up,mug,"['a/0.png', 'a/1.png']","[[1.0, 2.0, 3.0, 4.5], None]","[{'x': 0.5, 'y': 1, 'z': 9.5}, None]"
"""
TEMPORAL = """relation,event_A_id,event_B_id,event_A_category,event_A_start_end,event_B_start_end
['after'],3,4.0,/a/on.csv,"[26, 48]","[7, 8]"
"""
VSR = '{"image": "1.jpg", "caption": "The cat is on the bed.", "label": 1, "vote_true_validator_id": "[2, 9]"}\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(shutil.copytree(FIXTURES, tmp_path_factory.mktemp("properties") / "fixtures"))


def assert_identical(found, wanted):
    assert {name: (field.dtype, field.shape, field.tobytes()) for name, field in found.items()} == {
        name: (field.dtype, field.shape, field.tobytes()) for name, field in wanted.items()
    }


@SEEDED
@given(RECORDS)
def test_a_receipt_keeps_a_record(record):
    assert_identical(unpack_record(json.loads(json.dumps(pack_record(record))), Path()), record)


@SEEDED
@given(RECORDS, arrays("uint8", array_shapes(min_dims=2, max_dims=4, max_side=3)), st.integers(0, 2))
def test_parquet_keeps_a_record_and_its_pictures(folder, record, masks, place):
    images = np.stack([masks, ~masks, masks // 2], axis=-1)
    row = record | {"images": encode_pictures(images, "RGB"), "masks": encode_pictures(masks, "L")}
    other = row | {name: np.zeros_like(field) for name, field in record.items()}
    pq.write_table(as_table([other] * place + [row, other]), folder / "rows.parquet", row_group_size=2)
    assert_identical(RowReader().read(folder / "rows.parquet", place), record | {"images": images, "masks": masks})


@SEEDED
@given(st.lists(st.sampled_from(["..", ".", "/", "\\", "a", "C:", " ", "~"]), max_size=6).map("".join))
def test_a_path_is_refused_or_stays_inside(folder, name):
    with contextlib.suppress(svibjax.SvibjaxError):
        assert inside(folder, name).resolve().is_relative_to(folder.resolve())


def edited(text):
    """The text with one stretch replaced."""
    pieces = st.text("[]{}(),;:'\"\n\\ .-+*0123456789eNonax\0", max_size=4)
    edits = st.tuples(st.integers(0, len(text)), st.integers(0, 6), pieces)
    return edits.map(lambda edit: text[: edit[0]] + edit[2] + text[edit[0] + edit[1] :])


def reads_or_refuses(read):
    """Any other exception fails the test."""
    try:
        read()
    except svibjax.SvibjaxError as error:
        assert len(str(error).splitlines()) == 1


@SEEDED
@given(edited(STUPD) | edited(TEMPORAL))
def test_stupd_tables(folder, text):
    (folder / "rows.csv").write_text(text)
    reads_or_refuses(lambda: svibjax.read_stupd(folder / "rows.csv"))


@SEEDED
@given(edited(VSR))
def test_caption_files(folder, text):
    (folder / "rows.jsonl").write_text(text)
    reads_or_refuses(lambda: svibjax.read_vsr(folder / "rows.jsonl"))


def with_value(document, value, choose):
    """The document with one of its values, at any depth, replaced."""
    if not isinstance(document, dict | list) or not document or choose(st.integers(0, 3)) == 0:
        return value
    key, copy = (
        choose(st.sampled_from(list(document if isinstance(document, dict) else range(len(document))))),
        document.copy(),
    )
    copy[key] = with_value(document[key], value, choose)
    return copy


@pytest.mark.parametrize("name", ["parquet-2/.svibjax.json", "native-1/.svibjax.json", "native-1/00000000/source.json"])
@SEEDED
@given(JSON, st.data())
def test_manifests_and_scene_files(folder, name, value, data):
    (folder / name).write_text(json.dumps(with_value(json.loads((FIXTURES / name).read_text()), value, data.draw)))
    try:
        reads_or_refuses(lambda: list(svibjax.load(folder / Path(name).parts[0])))
    finally:
        shutil.copy(FIXTURES / name, folder / name)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.jsonl").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(svibjax.SvibjaxError, match="larger than 1,024 MiB"):
        svibjax.read_vsr(tmp_path / "huge.jsonl")
    assert read_bounded(FIXTURES / "native-1/.svibjax.json", 2**20).startswith(b"{")


@SEEDED
@given(edited('Run 2\nid;reply\n0;"Yes; it is"\n'), st.sampled_from(["csv", "txt"]))
def test_tables_of_predictions(folder, text, suffix):
    (folder / f"rows.{suffix}").write_text(text)
    reads_or_refuses(lambda: read_predictions(folder / f"rows.{suffix}", [{"id": "0"}]))


def test_a_no_break_space_in_toml_is_named(tmp_path):
    (tmp_path / "world.toml").write_text("objects =\xa03", "utf-8")
    with pytest.raises(svibjax.SvibjaxError, match=r"line 1.*no-break spaces"):
        svibjax.make(tmp_path / "world.toml")
