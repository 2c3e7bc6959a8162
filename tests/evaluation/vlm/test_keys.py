"""Who gets OpenAI's key. Requests go only to mock servers on 127.0.0.1; for other hosts the client is only built."""

from types import SimpleNamespace

import pytest
from evaluation.vlm.server import serving
from helpers import FIXTURES

import svibjax
from svibjax import SvibjaxError
from svibjax.evaluation.vlm.chat_api import ChatApi, _withhold_account_headers

VARIABLES = {
    "OPENAI_API_KEY": "secret-key",
    "OPENAI_ADMIN_KEY": "secret-admin",
    "OPENAI_ORG_ID": "secret-organisation",
    "OPENAI_PROJECT_ID": "secret-project",
    "OPENAI_CUSTOM_HEADERS": "authorization: Bearer secret-header\nX-Api-Key: secret-gateway",
    "OWN_KEY": "own-key",
    "NO_PROXY": "127.0.0.1",
}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def ask(tmp_path):
    return lambda server, **options: svibjax.ask(
        FIXTURES / "chat-2", model="m", out=tmp_path / "out.jsonl", endpoint=server.url, limit=1, retries=0, **options
    )


@pytest.mark.parametrize(("variable", "sent"), [(None, "none"), ("OWN_KEY", "own-key"), ("UNSET_KEY", "none")])
def test_another_server_gets_nothing_of_openais(ask, variable, sent):
    with serving() as server:
        assert ask(server, key_variable=variable).answered == 1
    [request] = server.requests
    assert request.key == f"Bearer {sent}" and "secret" not in request.headers


def test_a_named_key_does_not_follow_a_redirect_to_another_server(ask):
    with serving() as first, serving() as second:
        first.answer = lambda request: (307, {}, {"Location": f"{second.url}/chat/completions"})
        assert ask(first, key_variable="OPENAI_API_KEY").answered == 1
    assert first.requests[0].key == "Bearer secret-key"
    assert "secret" not in second.requests[0].headers


def test_a_refused_key_is_named_by_its_variable_and_never_shown(ask):
    with serving() as server, pytest.raises(SvibjaxError, match=r"refused the key.*OWN_KEY") as refusal:
        server.answer = lambda request: (401, {"detail": request.key}, {})
        ask(server, key_variable="OWN_KEY")
    assert "own-key" not in str(refusal.value)


@pytest.mark.parametrize(
    ("endpoint", "is_openai"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com:443/v1/", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com:8443/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://api.openai.com@host.example/v1", False),
        ("https://host.example/api.openai.com/v1", False),
        ("https://myapi.openai.com/v1", False),
    ],
)
def test_only_openai_over_https_is_given_its_key_and_headers(endpoint, is_openai):
    client = ChatApi(endpoint, "m", None, timeout=1, retries=0)._client
    assert client.api_key == ("secret-key" if is_openai else "none")
    request = SimpleNamespace(url=client.base_url, headers={"openai-organization": "mine"})
    _withhold_account_headers(request)
    assert bool(request.headers) == is_openai
