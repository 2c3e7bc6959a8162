"""Exports and runs in emulated object stores, which sometimes fail."""

import base64
import hashlib
import importlib.util
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import fsspec
import pytest
from helpers import assert_same, contents
from hypothesis import given, settings
from hypothesis import strategies as st

import svibjax
from svibjax import SvibjaxError, SvibjaxWarning, baselines
from svibjax.baselines.runs import open_run
from svibjax.baselines.training.logs import read_log
from svibjax.cli.main import run
from svibjax.files import stores
from svibjax.files.output import write_file, write_first
from svibjax.files.stores import as_path
from svibjax.io import manifest, writers

TASK = "svib/dsprites/M-A"
TRAINING = {"preset": "tiny", "steps": 12, "save_every": 4}
pytestmark = pytest.mark.xdist_group("tests/io/test_exports.py")  # whose programs these share


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    monkeypatch.setattr(writers, "_MOST_PER_FILE", 4)


def export(out, layout="parquet", **options):
    return svibjax.export(TASK, out, format=layout, **{"split": "test", "image_size": 32, "count": 10} | options)


def without_lock(folder):
    return {path: content for path, content in contents(folder).items() if path.name != "lock"}


def is_upload(method, path, body, name):
    return method in ("PUT", "POST") and name.encode() in path.encode() + body[:400]


@pytest.mark.parametrize("layout", ["native", "parquet", "arrayrecord", "webdataset"])
def test_shards_leave_a_store_with_the_bytes_of_a_disk(bucket, tmp_path, layout):
    export(tmp_path, layout)
    url = f"{bucket}split"
    assert export(url, layout, shard=(1, 2)).remaining
    with pytest.raises(SvibjaxError, match="unfinished"):
        svibjax.load(url)
    assert export(url, layout).kept
    assert contents(bucket / "split") == without_lock(tmp_path)
    assert run(["verify", url]) == 0
    assert_same(pickle.loads(pickle.dumps(svibjax.load(url)))[9], svibjax.load(tmp_path)[9])

    gone, changed = sorted(path for path in contents(bucket / "split") if path.parts[0][0] in "0d")[:2]
    (bucket / "split" / str(gone)).unlink()
    (bucket / "split" / str(changed)).write_bytes(b"cut")
    assert {(fault.path, fault.problem.split()[0]) for fault in svibjax.verify(url).faults} == {
        (str(gone), "missing"),
        (str(changed), "truncated"),
    }
    export(url, layout)
    assert contents(bucket / "split") == without_lock(tmp_path)


def test_a_forked_loader_reads_a_store(bucket):
    export(bucket / "split")
    script = f"""
import multiprocessing, svibjax
dataset = svibjax.load("{bucket}split")
def index_of(row):
    return int(dataset[row].index[1])
assert index_of(1) == 1
assert multiprocessing.get_context("fork").Pool(2).map(index_of, [8, 5]) == [8, 5]
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


@pytest.mark.parametrize("name", ["test-00000004.parquet", "00000004.json", "finished.json"])
def test_a_refused_upload_gets_no_receipt_and_the_export_goes_on_later(bucket, emulators, tmp_path, name):
    emulators[bucket.protocol].fault = lambda *request: 403 if is_upload(*request, name) else None
    with pytest.raises(SvibjaxError, match=r"Cannot use .*credentials"):
        export(bucket / "split")
    assert not svibjax.verify(bucket / "split")
    emulators[bucket.protocol].fault = None
    export(tmp_path)
    assert export(bucket / "split").kept >= 4
    assert contents(bucket / "split") == without_lock(tmp_path)


@pytest.mark.parametrize("fault", ["cut", 503])
def test_an_upload_that_breaks_off_is_tried_again(bucket, emulators, tmp_path, fault):
    faults = [fault]
    emulators[bucket.protocol].fault = lambda *request: is_upload(*request, "4.parquet") and faults and faults.pop()
    export(bucket / "split")
    export(tmp_path)
    assert not faults and contents(bucket / "split") == without_lock(tmp_path)


def test_an_upload_that_is_altered_on_its_way_never_passes_as_whole(bucket, emulators):
    def altered(method, path, body):
        return is_upload(method, path, body, "4.parquet") and body.replace(b"PAR1", b"PAR2", 1)

    emulators[bucket.protocol].fault = altered
    # S3 would refuse it. Its emulator takes it, and the client then notices as it reads.
    with pytest.raises(SvibjaxError, match="checksum" if bucket.protocol == "s3" else "Cannot use"):
        export(bucket / "split")
        svibjax.verify(bucket / "split")
    assert bucket.protocol == "s3" or not (bucket / "split/data/test-00000004.parquet").exists()


@pytest.mark.parametrize("content", [b"", b"\r", b"\r\n--\r\n", bytes(range(256)) * 4])
def test_an_upload_carries_its_checksum_and_arrives_as_it_was(bucket, emulators, content):
    requests = []
    emulators[bucket.protocol].fault = lambda *request: requests.append(request)
    write_file(bucket / "a b/é.bin", content)
    assert (bucket / "a b/é.bin").read_bytes() == content
    assert bucket.protocol == "s3" or base64.b64encode(hashlib.md5(content).digest()) in requests[0][2]


@pytest.mark.parametrize("layout", ["native", "parquet", "arrayrecord"])
def test_a_store_that_denies_access_is_not_taken_for_a_missing_or_damaged_export(bucket, emulators, layout):
    export(folder := bucket / "split", layout, count=2)
    dataset, gateway = svibjax.load(folder), emulators[bucket.protocol]
    calls = [svibjax.load, svibjax.verify, baselines.evaluate, svibjax.compare, export, lambda _: dataset[1]]
    gateway.fault = lambda *_: 403
    for call in calls:
        with pytest.raises(SvibjaxError, match="access is denied"):
            call(folder)
    gateway.fault = lambda _, path, __: 403 if re.search(r"png|parquet|array_record", path) else None
    with pytest.raises(SvibjaxError, match="access is denied"):
        dataset[1]


def test_a_bucket_whose_requesters_pay_names_the_setting_that_opens_it(emulators):
    gateway, folder = emulators["gs"], emulators["gs"].new_bucket() / "split"
    refusal = {"error": {"code": 400, "message": "Bucket is a requester pays bucket but no user project provided."}}
    gateway.fault = lambda _, path, __: None if "userProject=mine" in path else (400, json.dumps(refusal).encode())
    try:
        with pytest.raises(SvibjaxError, match="FSSPEC_GS_REQUESTER_PAYS"):
            export(folder)
        settings = {}
        fsspec.config.set_conf_env(settings, {"FSSPEC_GS_REQUESTER_PAYS": "mine"})
        with mock.patch.dict(fsspec.config.conf["gs"], settings["gs"]):
            assert export(str(folder), count=2).written == 2 and svibjax.verify(str(folder))
    finally:
        gateway.fault = None


CONFLICT = 409, b"<Error><Code>ConditionalRequestConflict</Code><Message>A conflicting operation.</Message></Error>"


@pytest.mark.parametrize("answer", [CONFLICT, 412])
def test_a_conflict_on_s3_is_tried_again_unless_another_writer_has_won(emulators, monkeypatch, answer):
    gateway, folder, answers = emulators["s3"], emulators["s3"].new_bucket(), [answer] * 2
    monkeypatch.setattr(stores, "_CONFLICT_PAUSE", 0)
    monkeypatch.setattr(gateway, "fault", lambda method, *_: method == "PUT" and answers and answers.pop())
    assert write_first(folder / "first", b"ours") and not answers
    gateway.fault = lambda method, *_: method == "PUT" and answer
    assert not write_first(folder / "first", b"theirs")
    assert (folder / "first").read_bytes() == b"ours"
    with pytest.raises(SvibjaxError, match="other writes of it"):
        write_first(folder / "second", b"never")


def test_of_two_exports_that_start_at_once_in_a_store_one_is_refused(emulators, monkeypatch):
    out, write_first = emulators["s3"].new_bucket() / "split", manifest.write_first

    def overtaken(*arguments):
        monkeypatch.setattr(manifest, "write_first", write_first)
        export(out, seed=1)
        return write_first(*arguments)

    monkeypatch.setattr(manifest, "write_first", overtaken)
    with pytest.raises(SvibjaxError, match="seed = 1, not 0"):
        export(out)
    assert svibjax.verify(out) and svibjax.load(out).task.options["seed"] == 1


def test_others_objects_and_absent_buckets_are_left_alone(bucket):
    (bucket / "split/thesis.tex").write_bytes(b"mine")
    with pytest.raises(SvibjaxError, match=r"other data \(thesis.tex\)"):
        export(bucket / "split")
    assert export(bucket / "spli").written == 10
    with pytest.raises(SvibjaxError, match="Check the bucket"):
        export(f"{bucket.protocol}://no-such-bucket/split")
    assert not bucket.fs.exists("no-such-bucket")


def test_missing_credentials_are_named_before_any_work(bucket, emulators, monkeypatch, capsys):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setattr(svibjax.Task, "batch", None)
    emulators["gs"].fault = lambda *_: 401  # what Cloud Storage tells an anonymous caller
    type(bucket.fs).clear_instance_cache()
    try:
        for words in (
            ["generate", TASK],
            ["train", "oracle", "--task", TASK],
            ["benchmark", "smoke", "--model", "oracle"],
        ):
            assert run([*words, "--out", f"{bucket}x"]) == 2
            [message] = capsys.readouterr().err.splitlines()
            assert {"s3": "aws configure", "gs": "gcloud auth"}[bucket.protocol] in message
    finally:
        emulators["gs"].fault = None
        type(bucket.fs).clear_instance_cache()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"generate {TASK} --out nosuch://x", "nosuch:// is not known"),
        (f"generate {TASK} --out file:///x --dry-run", "file:// is not known"),
        (f"generate {TASK} --out gs://", "gs://BUCKET/FOLDER"),
        (f"generate {TASK} --out s3://x/y", r"svibjax[s3]"),
        (f"train oracle --task {TASK} --out az://x/y", "az:// is not known"),
        ("benchmark smoke --model oracle --out gs://x/y", r"svibjax[gcs]"),
        ("evaluate http://x/y", "http:// is not known"),
        ("verify nosuch://x", "nosuch:// is not known"),
        (f"preview {TASK} --out gs://x/y.png", "must be on a disk"),
    ],
)
def test_an_unknown_scheme_or_a_missing_extra_is_refused(tmp_path, monkeypatch, capsys, words, message):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "upath" else find_spec(name))
    monkeypatch.chdir(tmp_path)
    assert run(words.split()) == 2
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())


@settings(derandomize=True, database=None)
@given(st.from_regex(r"[a-zA-Z][a-z0-9+]{1,5}", fullmatch=True), st.text("ab/:. ", max_size=8), st.booleans())
def test_no_url_is_taken_for_a_local_path(scheme, rest, through_path):
    url = f"{scheme}://x{rest}"
    try:
        assert not isinstance(as_path(Path(url) if through_path else url), Path) and scheme.lower() in ("gs", "s3")
    except SvibjaxError:
        assert scheme.lower() not in ("gs", "s3") or ".." in rest
    assert as_path(f"/{url}") == Path(f"/{url}") and as_path("C:/data") == Path("C:/data")


def test_a_run_in_a_store_outlasts_a_failed_checkpoint_and_a_damaged_one(bucket, emulators, tmp_path):
    data, out = str(bucket / "data"), bucket / "run"
    export(data, image_size=16)
    baselines.train("oracle", data=data, out=tmp_path, **TRAINING)
    gateway = emulators[bucket.protocol]
    gateway.fault = lambda *request: 403 if is_upload(*request, "8/receipt.json") else None
    with pytest.raises(SvibjaxError, match="Cannot use"):
        baselines.train("oracle", data=data, out=str(out), **TRAINING)
    gateway.fault = None
    assert baselines.train("oracle", data=data, out=str(out), **TRAINING).resumed_at == 4

    # A store that cannot be read says nothing of the checkpoint, which stays.
    before, gateway.fault = contents(out), lambda method, path, _: 403 if "ocdbt" in path and "12" in path else None
    with pytest.raises(SvibjaxError, match="Cannot use"):
        baselines.train("oracle", data=data, out=out, **TRAINING)
    gateway.fault = None
    assert contents(out) == before

    (out / "checkpoints/12/default/_METADATA").write_bytes(b"{}")
    with pytest.warns(SvibjaxWarning, match="goes on from step 8"):
        baselines.train("oracle", data=data, out=out, **TRAINING)
    assert_same(open_run(out, checkpoint="best")[2], open_run(tmp_path, checkpoint="best")[2])
    assert [entry["loss"] for entry in read_log(out)] == [entry["loss"] for entry in read_log(tmp_path)]
    result = baselines.evaluate(str(out), data=data, count=4)
    assert (as_path(result.folder) / "scores.json").exists() and result.folder.startswith(f"{out}/")
