import json
import re
import shutil
import subprocess
import sys
import threading

import pytest
import yaml
from evaluation.vlm.server import KEY, completion
from helpers import FIXTURES

import svibjax
from svibjax import SvibjaxError, metrics
from svibjax.cli.main import run

CAPTIONS, CHAT, MOTION = (FIXTURES / name for name in ("captions-2", "chat-2", "motion-2"))


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def oracle():
    """It knows each motion question's answer by the question's text, and finds its letter."""
    dataset = svibjax.load(MOTION)
    answers = {words.question: words.answer for row in range(4) for words in dataset.task.texts(dataset[row])}
    return lambda request: completion(
        re.search(rf"^(\w)\. (Object )?{answers[request.prompt.splitlines()[1]]}$", request.prompt, re.M)[1]
    )


def test_the_server_gets_the_exports_prompts_and_images(ask, server, out):
    rows = lines(CAPTIONS / "test.jsonl")
    label_of = {(CAPTIONS / row["image_link"]).read_bytes(): row["label"] for row in rows}
    server.answer = lambda request: completion(f"<think>Hm.</think>{bool(label_of[request.images[0][1]])}")
    assert ask(CAPTIONS, key_variable="OPENAI_API_KEY").answered == 4
    assert sorted(request.prompt for request in server.requests) == sorted(row["prompt"] for row in rows)
    assert {(request.images[0][0], request.key) for request in server.requests} == {
        ("data:image/jpeg", f"Bearer {KEY}")
    }
    assert metrics.score(CAPTIONS, out).overall.correct == metrics.score(CHAT, out).overall.correct == 4
    assert KEY not in out.read_text()


def test_a_limit_and_a_blind_run(ask, server, out):
    server.answer = oracle()
    assert (ask(MOTION, limit=3, blind=True).answered, [request.images for request in server.requests]) == (3, [[]] * 3)
    report = metrics.score(MOTION, out)
    assert (report.answered.accuracy, len(report.missing), report.overall.accuracy) == (1, 1, None)
    assert "No overall accuracy: 1 of the 4" in str(report) and "75.0" not in str(report)
    assert ask(MOTION, out=out.with_name("seeing.jsonl"), limit=1) and len(server.requests[-1].images) == 9


def test_a_circular_question_counts_only_if_every_rotation_is_right(ask, server, out):
    counts = [int((svibjax.load(MOTION)[row].options >= 0).sum()) for row in range(4)]
    assert ask(MOTION, circular=True).answered == sum(counts)
    always_a = metrics.score(MOTION, out)
    assert (always_a.overall.correct, always_a.figures["share_inconsistent"]) == (0, 1)
    out.unlink()
    server.answer = oracle()
    ask(MOTION, circular=True, concurrency=1)
    assert metrics.score(MOTION, out).overall.correct == 4
    rows = lines(out)
    rows[1]["reply"] = "AB"[rows[1]["reply"] == "A"]
    out.write_text("".join(json.dumps(row) + "\n" for row in rows[:-1]))
    report = metrics.score(MOTION, out)
    assert (report.overall.correct, report.missing) == (2, [rows[-1]["id"]])
    with pytest.raises(SvibjaxError, match="no options to rotate"):
        ask(CAPTIONS, circular=True)


def test_failures_are_recorded_never_scored_and_asked_again(server, out, capsys):
    release = threading.Event()
    bad = [
        lambda: (500, {"error": f"bad {KEY}"}, {}),
        lambda: (200, "<html>", {}),
        lambda: release.wait(20) and completion("true"),
    ]
    server.answer = lambda request: bad.pop()() if bad else completion("true")
    command = ["ask", str(CHAT), "--endpoint", server.url, "--model", "m", "--out", str(out), "--retries", "0"]
    command += ["--key-variable", "OPENAI_API_KEY"]
    assert run([*command, "--timeout", "2"]) == 1
    release.set()
    assert "3 requests failed" in (printed := capsys.readouterr().out)
    assert KEY not in out.read_text() + printed
    report = metrics.score(CHAT, out)
    assert (len(report.missing), report.unparsable) == (3, {})
    assert run(command) == 0
    assert (len(server.requests), [row["status"] for row in lines(out)]) == (7, ["ok"] * 4)


@pytest.mark.parametrize("text", ["True, unless", None])
def test_a_reply_that_is_cut_off_is_unanswered_until_a_higher_limit_asks_it_again(ask, server, out, capsys, text):
    def answer(request):
        is_long = len(server.requests) > 1 and request.settings["max_tokens"] < 100
        return completion(text, "length") if is_long else completion("true")

    server.answer = answer
    command = ["ask", str(CHAT), "--endpoint", server.url, "--model", "m", "--out", str(out)]
    assert run([*command, "--max-tokens", "50"]) == 1
    assert "higher --max-tokens" in capsys.readouterr().out
    report = metrics.score(CHAT, out)
    assert (len(report.missing), report.cut_off, report.unparsable) == (3, report.missing, {})
    assert (report.answered.count, report.overall.accuracy) == (1, None)
    assert "cut off by the token limit: 3" in str(report)

    same = ask(CHAT, max_tokens=50)
    assert (same.answered, same.kept, same.cut_off, len(server.requests)) == (0, 1, 3, 4)
    higher = ask(CHAT, max_tokens=100)
    assert (higher.answered, higher.kept, higher.cut_off, len(lines(out))) == (3, 1, 0, 4)
    assert metrics.score(CHAT, out).overall.accuracy == 0.5


def test_replies_of_format_1_are_scored_and_continued(ask, server, out):
    ask(CHAT, limit=2)
    rows = [{key: value for key, value in row.items() if key != "questions"} | {"format": 1} for row in lines(out)]
    out.write_text("".join(json.dumps(row | {"reply": "true"}) + "\n" for row in rows))
    server.answer = lambda request: completion("true")
    assert (ask(CHAT).kept, metrics.score(CHAT, out).overall.accuracy) == (2, 0.5)
    out.write_text(json.dumps(rows[0] | {"format": 4}))
    with pytest.raises(SvibjaxError, match="upgrade svibjax"):
        ask(CHAT)


@pytest.mark.parametrize("change", [{"seed": 1}, {"image_size": [64, 64]}, {"task_version": 0}])
@pytest.mark.parametrize("part", [".", "test.jsonl"])
def test_score_refuses_replies_to_another_export(ask, server, out, tmp_path, change, part):
    server.answer = lambda request: completion("true")
    other = shutil.copytree(CAPTIONS, tmp_path / "other")
    manifest = json.loads((other / ".svibjax.json").read_text())
    (other / ".svibjax.json").write_text(json.dumps(manifest | {"recipe": manifest["recipe"] | change}))
    ask(CAPTIONS)
    assert metrics.score(CAPTIONS / part, out).overall.correct == 2
    with pytest.raises(SvibjaxError, match="line 1, is a reply to another export"):
        metrics.score(other / part, out)
    (tmp_path / "plain.txt").write_text("true\n" * 4)
    with pytest.raises(SvibjaxError, match="reply to another export"):
        metrics.score(other / part, tmp_path / "plain.txt", against=out)


def test_score_refuses_references_that_it_cannot_match_and_a_file_of_two_models(ask, server, out, tmp_path):
    server.answer = lambda request: completion("true")
    ask(CAPTIONS)
    with pytest.raises(SvibjaxError, match="references are in none"):
        metrics.score(shutil.copy(CAPTIONS / "test.jsonl", tmp_path), out)
    out.write_text(out.read_text().replace('"blind": false', '"blind": true', 1))
    with pytest.raises(SvibjaxError, match=r"of 'm' and of 'm \(blind\)'"):
        metrics.score(CAPTIONS, out)


def test_the_report_names_the_export_and_the_model(ask, server, out, capsys):
    server.answer = lambda request: completion("true")
    ask(CAPTIONS, model="org/vlm")
    assert run(["score", str(CAPTIONS), str(out), "--json"]) == 0
    named = json.loads(capsys.readouterr().out)["provenance"]
    assert [named[key] for key in ("task", "version", "split", "image_size", "model", "oracle")] == [
        *("vsr/random", 1, "test", [32, 32], "org/vlm", False)
    ]
    assert "org/vlm on vsr/random, version 1, split test, 32 × 32 px" in str(metrics.score(CAPTIONS, out))


def test_a_retry_waits_as_the_server_says(ask, server):
    server.answer = lambda request: completion("true") if server.requests[1:] else (429, {}, {"Retry-After": 1})
    assert ask(CHAT, limit=1, retries=1).answered == 1
    assert server.requests[1].time - server.requests[0].time >= 1


def test_requests_overlap_up_to_the_bound(ask, server):
    together, running, most = threading.Barrier(3, timeout=20), [], []

    def answer(request):
        running.append(request)
        most.append(len(running))
        if 1 < len(most) <= 10:
            together.wait()
        running.pop()
        return completion("A")

    server.answer = answer
    assert ask(MOTION, circular=True, blind=True, concurrency=3).answered >= 10
    assert max(most) == 3


@pytest.mark.parametrize(
    ("status", "body", "message"), [(401, "", "wants a key"), (404, "", "does not serve the model 'm'")]
)
def test_a_wrong_key_or_model_stops_at_once(server, out, capsys, status, body, message):
    server.answer = lambda request: (status, {"detail": body}, {})
    assert run(["ask", str(CHAT), "--endpoint", server.url, "--model", "m", "--out", str(out)]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert (message in line, KEY in line, len(server.requests), out.exists()) == (True, False, 1, False)


def test_a_server_that_has_stopped_is_named(ask, server):
    server.shutdown()
    server.server_close()
    with pytest.raises(SvibjaxError, match="Cannot reach http://127"):
        ask(CHAT)


def test_a_file_that_is_cut_at_any_byte_loses_no_whole_reply(ask, server, out):
    ask(CHAT, limit=2)
    content = out.read_bytes()
    for size in sorted({*range(0, len(content), 23), 3, content.index(b"\n"), len(content) - 1}):
        out.write_bytes(content[:size])
        assert ask(CHAT, limit=2).kept == content[: size + 1].count(b"\n")
        assert len({row["id"] for row in lines(out)}) == len(lines(out)) == 2


def test_a_second_writer_is_refused_and_a_killed_one_continued(ask, server, out):
    is_waiting, release = threading.Event(), threading.Event()

    def answer(request):
        if len(server.requests) == 3:
            is_waiting.set()
            release.wait(60)
        return completion("true")

    server.answer = answer
    command = ["ask", CHAT, "--endpoint", server.url, "--model", "m", "--out", out, "--concurrency", "1"]
    with subprocess.Popen([sys.executable, "-m", "svibjax", *command]) as process:
        try:
            assert is_waiting.wait(120)
            with pytest.raises(SvibjaxError, match="Another process is writing"):
                ask(CHAT)
        finally:
            process.kill()
    release.set()
    done = ask(CHAT)
    assert (done.kept, done.answered) == (2, 2)


def test_other_files_settings_and_exports_are_refused(ask, out, tmp_path):
    ask(CHAT, limit=1)
    notes = shutil.copy(CAPTIONS / "test.jsonl", tmp_path)
    before = out.read_bytes()
    for export, options, message in [
        (CHAT, {"model": "other"}, "model = 'm', not 'other'"),
        (CHAT, {"blind": True}, "blind = False"),
        (MOTION, {}, "to another export"),
        (CHAT, {"out": notes}, "not written by `svibjax ask`"),
        (CHAT, {"endpoint": None}, "Give either --endpoint"),
        (CHAT, {"endpoint": "localhost:8000"}, "no plain URL"),
        (CHAT, {"timeout": 1e300}, "up to 86,400"),
        (CHAT, {"concurrency": 1024}, "256"),
        (CHAT, {"dtype": "bfloat16"}, "are for --local"),
        (FIXTURES / "native-2", {}, "has no questions"),
        (tmp_path, {}, "did not write it"),
    ]:
        with pytest.raises(SvibjaxError, match=message):
            ask(export, **options)
    assert (out.read_bytes(), (tmp_path / "test.jsonl").read_bytes()) == (
        before,
        (CAPTIONS / "test.jsonl").read_bytes(),
    )


@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: content[:-1] + b"x"])
def test_a_damaged_image_is_not_sent(ask, server, tmp_path, damage):
    image = shutil.copytree(CAPTIONS, tmp_path / "export") / "images/test-00000000.jpg"
    image.write_bytes(damage(image.read_bytes()))
    with pytest.raises(SvibjaxError, match=r"test-00000000.jpg is damaged.*svibjax verify"):
        ask(tmp_path / "export")
    assert server.requests == []


def test_lmms_eval_is_told_not_to_stop_at_a_blank_line(tmp_path):
    svibjax.write_lmms_task(CHAT, tmp_path)
    task = yaml.load((tmp_path / "task.yaml").read_text(), yaml.BaseLoader)
    assert task["generation_kwargs"]["until"] == ["<|endoftext|>"]
