"""Mock servers on 127.0.0.1 that answer and fail in the forms of OpenAI, vLLM, SGLang and Ollama."""

import contextlib
import email.utils
import json
import socket
import sys
import threading
import time
from types import SimpleNamespace

import pytest
from evaluation.vlm.server import completion
from helpers import FIXTURES

from svibjax import SvibjaxError, metrics
from svibjax.evaluation.vlm import chat_api

CHAT, MOTION = FIXTURES / "chat-2", FIXTURES / "motion-2"
PROSE = "The model got an unknown image type, which does not exist."


def openai_error(status, code, param=None, message=PROSE, **headers):
    return (
        status,
        {"error": {"message": message, "type": "invalid_request_error", "param": param, "code": code}},
        headers,
    )


def vllm_error(status, kind, param=None):
    return status, {"error": {"message": PROSE, "type": kind, "param": param, "code": status}}, {}


def sglang_error(status, kind):
    return status, {"object": "error", "message": PROSE, "type": kind, "param": None, "code": status}, {}


def ollama_error(status, kind):
    return status, {"error": {"message": PROSE, "type": kind, "param": None, "code": None}}, {}


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait before a retry, none of which is really waited."""
    waits = []
    monkeypatch.setattr(chat_api, "time", SimpleNamespace(**vars(time) | {"sleep": waits.append}))
    return waits


@pytest.mark.parametrize("code", ["unsupported_value", "unsupported_parameter"])
def test_a_reasoning_model_gets_the_settings_that_it_takes_and_they_are_recorded(ask, server, out, code):
    def answer(request):
        if "temperature" in request.settings:
            return openai_error(400, code, "temperature")
        if "max_tokens" in request.settings:
            return openai_error(400, "unsupported_parameter", "max_tokens")
        return completion("true")

    server.answer = answer
    assert (ask(CHAT, max_tokens=99).answered, len(server.requests)) == (4, 6)
    assert server.requests[-1].settings == {"model": "m", "max_completion_tokens": 99}
    assert [row["decoding"] for row in rows(out)] == [{"max_completion_tokens": 99}] * 4
    assert (ask(CHAT, max_tokens=99).kept, metrics.score(CHAT, out).overall.accuracy) == (4, 0.5)


def test_other_servers_get_max_tokens_and_temperature_0(ask, server, out):
    ask(CHAT, limit=1)
    assert server.requests[0].settings == {"model": "m"} | rows(out)[0]["decoding"]
    assert rows(out)[0]["decoding"] == {"max_tokens": 1024, "temperature": 0}


@pytest.mark.parametrize(
    "error",
    [
        openai_error(400, "invalid_image_format"),
        openai_error(400, "context_length_exceeded", "messages"),
        vllm_error(400, "BadRequestError"),
        vllm_error(400, "BadRequestError", "max_tokens"),  # too many tokens after this one prompt
        sglang_error(400, "BadRequestError"),
        sglang_error(500, "InternalServerError"),
        ollama_error(500, "api_error"),
        (502, "<html>unknown model</html>", {}),
        completion("A", "abort"),
    ],
)
def test_a_fault_of_one_question_fails_one_row(ask, server, error):
    server.answer = lambda request: completion("true") if server.requests[1:] else error
    done = ask(CHAT)
    assert (done.answered, done.failed) == (3, 1)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (openai_error(404, "model_not_found"), "does not serve"),
        (openai_error(403, "model_not_found"), "does not serve"),
        (openai_error(400, None, "model", "Fine."), "does not serve"),
        (openai_error(429, "insufficient_quota"), "quota"),
        (openai_error(429, None, **{"Retry-After": 86400}), "quota"),
        (openai_error(400, "invalid_value", "max_tokens"), "lower --max-tokens"),
        (vllm_error(404, "NotFoundError", "model"), "does not serve"),
        (ollama_error(404, "not_found_error"), "does not serve"),
    ],
)
def test_a_fault_of_the_run_stops_it_after_one_request(ask, server, error, message):
    server.answer = lambda request: error
    with pytest.raises(SvibjaxError, match=message):
        ask(CHAT, retries=4)
    assert len(server.requests) == 1


@pytest.mark.parametrize("is_date", [False, True])
def test_a_long_retry_after_is_waited_for(ask, server, waits, is_date):
    asked = email.utils.formatdate(time.time() + 3000, usegmt=True) if is_date else 180
    server.answer = lambda request: completion("true") if server.requests[1:] else (429, {}, {"Retry-After": asked})
    assert ask(CHAT, limit=1, retries=1).answered == 1
    assert waits == [pytest.approx(3000, abs=300) if is_date else 180]


def test_only_a_passing_fault_is_retried_and_the_waits_grow(ask, server, waits):
    server.answer = lambda request: (503 if len(server.requests) < 4 else 400, {}, {})
    assert (ask(CHAT, limit=1, retries=9).failed, len(server.requests), waits) == (1, 4, [0.5, 1, 2])


def test_a_reply_that_trickles_for_ever_times_out(ask, server):
    has_ended = threading.Event()
    server.answer = lambda request: (200, iter(lambda: "" if has_ended.wait(0.02) else " ", ""), {})
    try:
        done = ask(CHAT, limit=1, timeout=0.5)
    finally:
        has_ended.set()
    assert (done.failed, "Timeout" in done.error) == (1, True)


@pytest.mark.skipif(sys.platform != "linux", reason="Linux drops the packets for a socket whose queue is full")
def test_a_host_that_drops_packets_stops_the_run_at_the_first_connection(ask, waits, monkeypatch):
    monkeypatch.setattr(chat_api, "_CONNECT_SECONDS", 0.2)
    with contextlib.ExitStack() as stack:
        address = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0)).getsockname()
        with contextlib.suppress(TimeoutError):  # nothing is accepted, so the queue fills
            for _ in range(20):
                stack.enter_context(socket.create_connection(address, timeout=0.2))
        with pytest.raises(SvibjaxError, match=r"Cannot reach .*timed out"):
            ask(CHAT, endpoint=f"http://127.0.0.1:{address[1]}/v1", retries=4, timeout=20)
    assert waits == []


def test_content_in_parts_is_joined_without_its_reasoning(ask, server, out):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "False?"}]}
    server.answer = lambda request: completion([thinking, *({"type": "text", "text": text} for text in ("tr", "ue"))])
    assert (ask(CHAT, limit=1).answered, rows(out)[0]["reply"]) == (1, "true")


@pytest.mark.filterwarnings("ignore::svibjax.SvibjaxWarning")
@pytest.mark.parametrize(
    "response",
    [
        completion(None, "content_filter"),
        completion("True, unless", "content_filter"),
        completion(None),
        openai_error(400, "content_filter", "prompt"),
    ],
)
def test_a_filtered_or_empty_reply_is_wrong_and_is_not_asked_again(ask, server, out, response):
    server.answer = lambda request: response
    assert (ask(CHAT).failed, ask(CHAT).kept, len(server.requests)) == (0, 4, 4)
    report = metrics.score(CHAT, out)
    assert (report.overall.accuracy, report.unparsable_causes) == (0, {"empty": 4})


@pytest.mark.parametrize(
    ("image_tokens", "count", "fingerprint", "is_cut"),
    [
        (500, lambda tokens: min(tokens, 4096), "fp_ollama", True),
        (500, lambda tokens: min(tokens, 4096), None, True),
        (500, lambda tokens: tokens - 500 * (tokens > 4096), "fp_ollama", True),  # a whole image is dropped
        (500, lambda tokens: 4096, None, True),
        (500, lambda tokens: tokens, "fp_ollama", False),
        (444, lambda tokens: tokens, None, False),  # a whole prompt that happens to have 4,096 tokens
    ],
)
def test_a_prompt_that_was_cut_to_the_context_is_refused(ask, server, out, image_tokens, count, fingerprint, is_cut):
    server.answer = lambda request: completion(
        "A", usage={"prompt_tokens": count(100 + image_tokens * len(request.images))}, system_fingerprint=fingerprint
    )
    refusal = pytest.raises(SvibjaxError, match=r"cut a prompt with 9 images.*OLLAMA_CONTEXT_LENGTH")
    with refusal if is_cut else contextlib.nullcontext():
        ask(MOTION, limit=1)
    assert (out.exists(), [len(request.images) for request in server.requests]) == (not is_cut, [9, 0, 1])
