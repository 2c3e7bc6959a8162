import pytest
from evaluation.vlm.server import KEY, serving

import svibjax


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with serving() as server:
        yield server


@pytest.fixture
def out(tmp_path):
    return tmp_path / "replies.jsonl"


@pytest.fixture
def ask(server, out):
    return lambda export, **options: svibjax.ask(
        export, **{"model": "m", "out": out, "endpoint": server.url, "retries": 0} | options
    )
