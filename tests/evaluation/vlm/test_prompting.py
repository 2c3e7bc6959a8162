"""The ways in which `ask` can put a question, and the scoring of several samples."""

import collections
import io
import json

import av
import numpy as np
import pytest
from evaluation.vlm.server import completion
from helpers import FIXTURES
from PIL import Image

import svibjax
from svibjax import SvibjaxError, metrics
from svibjax.cli.main import run
from svibjax.files.videos import mp4

CAPTIONS, MOTION = FIXTURES / "captions-2", FIXTURES / "motion-2"  # the captions are true, false, true, false


def test_a_system_prompt_and_reasoning_are_sent_recorded_and_named(ask, server, out):
    server.answer = lambda request: completion("It is not false.\nAnswer: true")
    system = 'Sei gründlich.\n"Genau"'
    command = ["ask", str(CAPTIONS), "--endpoint", server.url, "--model", "m", "--out", str(out)]
    assert run([*command, "--system", system, "--reasoning", "--temperature", "0.7"]) == 0
    for request in server.requests:
        assert (request.earlier, request.settings["temperature"]) == ([{"role": "system", "content": system}], 0.7)
        assert "step by step" in request.prompt and "one word" not in request.prompt
    assert {json.loads(line)["system"] for line in out.read_text().splitlines()} == {system}
    report = metrics.score(CAPTIONS, out)
    assert report.overall.correct == 2
    assert report.provenance.model.startswith("m (reasoning, system prompt ") and "temperature 0.7)" in str(report)
    for changed in ({"system": None}, {"reasoning": False}, {"temperature": 0}):
        with pytest.raises(SvibjaxError, match=f"made with {next(iter(changed))} ="):
            ask(CAPTIONS, **{"system": system, "reasoning": True, "temperature": 0.7} | changed)


def test_samples_are_scored_by_their_majority_and_their_mean(ask, server, out):
    replies = iter(["true", "true", "false", "true", "?", "true", "?", "?", "?", "false", "true", "?"])
    server.answer = lambda request: completion(next(replies))
    assert ask(CAPTIONS, samples=3, concurrency=1).answered == 12
    assert {request.settings["temperature"] for request in server.requests} == {1}
    with pytest.warns(svibjax.SvibjaxWarning, match="could not be read"):
        report = metrics.score(CAPTIONS, out)
    # The last question has a tie, which its first sample decides.
    assert (report.overall.correct, len(report.unparsable), report.sources.samples) == (2, 1, 3)
    assert report.figures["mean_accuracy_of_a_sample"] == pytest.approx(3 / 12)
    assert report.figures["share_with_right_and_wrong_samples"] == 2 / 4
    assert "the majority of 3 samples" in str(report)

    server.answer = lambda request: completion("true")
    more = ask(CAPTIONS, samples=4, limit=3)
    assert (more.answered, more.kept, len(metrics.score(CAPTIONS, out).missing)) == (3, 12, 1)


def test_samples_of_a_circular_question_cover_every_rotation(ask, server, out):
    ask(MOTION, samples=2, circular=True)
    assert set(collections.Counter((request.prompt, *request.images) for request in server.requests).values()) == {2}
    assert metrics.score(MOTION, out).figures["share_inconsistent"] == 1


def test_replies_of_format_2_are_continued(ask, out):
    ask(MOTION, limit=2)
    added = ("sample", "samples", "system", "reasoning", "temperature", "video", "constrained")
    rows = [json.loads(line) | {"format": 2} for line in out.read_text().splitlines()]
    out.write_text("".join(json.dumps({key: row[key] for key in row if key not in added}) + "\n" for row in rows))
    assert (ask(MOTION).kept, metrics.score(MOTION, out).missing) == (2, [])


def decoded(video):
    with av.open(io.BytesIO(video)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def test_a_video_holds_the_frames_in_order_and_a_still_stays_an_image(ask, server, out):
    ask(MOTION, video=True, limit=1)
    [(kind, video)] = server.requests[0].images
    ask(MOTION, limit=1, out=out.with_name("images.jsonl"))
    shown = np.stack([Image.open(io.BytesIO(image)) for _, image in server.requests[1].images])
    # H.264 keeps colour at half the resolution, so only brightness is compared.
    errors = np.abs((decoded(video).astype(float)[:, None] - shown[None]) @ [0.299, 0.587, 0.114]).mean(axis=(2, 3))
    assert (kind, errors.argmin(axis=1).tolist()) == ("data:video/mp4", list(range(9)))
    assert errors.diagonal().max() < 3
    ask(CAPTIONS, video=True, limit=1, out=out.with_name("still.jsonl"))
    assert server.requests[-1].images[0][0] == "data:image/jpeg"
    assert decoded(mp4([np.zeros((33, 47, 3), np.uint8)] * 2, 1)).shape == (2, 34, 48, 3)


@pytest.mark.parametrize(("export", "reasoning"), [(CAPTIONS, False), (MOTION, True)])
def test_a_constrained_reply_is_one_of_the_options(ask, server, out, export, reasoning):
    def last_choice(request):
        fields = request.settings["response_format"]["json_schema"]["schema"]["properties"]
        assert list(fields) == ["reasoning"] * reasoning + ["answer"] and "JSON" in request.prompt
        thought = {"reasoning": 'Maybe "A" {or true}.\nAnswer: A'} if reasoning else {}
        return completion(json.dumps(thought | {"answer": fields["answer"]["enum"][-1]}))

    server.answer = last_choice
    assert ask(export, constrained=True, reasoning=reasoning).answered == 4
    rows = list(svibjax.load(export))
    right = [row.answer_index == (row.options >= 0).sum() - 1 if reasoning else not row.label for row in rows]
    report = metrics.score(export, out)
    assert (report.overall.correct, report.unparsable) == (sum(right), {})


def rejects(param):
    return lambda request: (400, {"error": {"message": "No.", "code": "unsupported_value", "param": param}}, {})


@pytest.mark.parametrize(
    ("options", "answer", "message"),
    [
        ({"constrained": True}, lambda request: completion("I think so."), "does not constrain"),
        ({"constrained": True}, rejects("response_format"), "cannot constrain"),
        ({"temperature": 0.5}, rejects("temperature"), "takes no temperature"),
        ({"samples": 2, "temperature": 0}, None, "all samples are alike"),
        ({"temperature": float("nan")}, None, "from 0 to 2"),
        ({"samples": 257}, None, "from 1 to 256"),
        ({"video": True, "local": True, "endpoint": None}, None, "are for a server"),
    ],
)
def test_a_setting_that_cannot_be_kept_stops_the_run_at_once(ask, server, out, options, answer, message):
    server.answer = answer
    with pytest.raises(SvibjaxError, match=message):
        ask(CAPTIONS, **options)
    assert (len(server.requests), out.exists()) == (int(bool(answer)), False)
