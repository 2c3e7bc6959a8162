"""Send requests to the chat completions API of an OpenAI-compatible server, with deadlines and retries."""

import contextlib
import email.utils
import json
import os
import re
import time
import urllib.parse
from collections.abc import Mapping
from typing import Any

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document

_CONNECT_SECONDS = 10.0
_LONGEST_WAIT = 3600  # the most seconds that a server's Retry-After is waited for
_LONGEST_ERROR = 300
_OPENAI_KEY_VARIABLE = "OPENAI_API_KEY"
# OpenAI's own API, including its regional hosts such as eu.api.openai.com.
_OPENAI_URL = re.compile(r"https://(?:[a-z]+\.)?api\.openai\.com(?::443)?(?:/.*)?", re.I)
_HEADERS_FOR_ANY_SERVER = {
    *("accept", "accept-encoding", "authorization", "connection", "content-length", "content-type", "host"),
    *("user-agent", "x-stainless-raw-response"),  # the client reads the last header back from its own request
}


def check_endpoint(endpoint: str) -> None:
    """Refuse an endpoint unless it is an HTTP(S) URL without a user name or a query, which could hold a key."""
    try:
        parts = urllib.parse.urlsplit(endpoint)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or parts.username or parts.query:
        raise SvibjaxError(
            "--endpoint is no plain URL; give the server's, such as http://localhost:8000/v1, "
            "and any key in the environment."
        )


def _withhold_account_headers(request: Any) -> None:
    """Strip all but the basic headers from a request to any server other than OpenAI's.

    The client adds headers from OPENAI_ORG_ID, OPENAI_CUSTOM_HEADERS and similar variables, which must not leak.
    """
    if not _OPENAI_URL.fullmatch(str(request.url)):
        for name in set(request.headers) - _HEADERS_FOR_ANY_SERVER:
            del request.headers[name]


def _asked_wait(headers: Mapping[str, str]) -> float:
    """The seconds to wait according to the header Retry-After, which holds seconds or a date. Without it, 0."""
    asked = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return float(asked)
    with contextlib.suppress(ValueError):
        return email.utils.parsedate_to_datetime(asked).timestamp() - time.time()
    return 0


class RequestFailed(Exception):
    """One request failed, and others may succeed. The message is one line, and does not hold the key.

    Attributes:
        code: The `code` of the server's error, such as "unsupported_parameter". Only OpenAI's API has such names.
        param: The field of the request that the server's error blames.
        wait: The least seconds before the request is tried again, or None if that would not help.
    """

    def __init__(self, message: str, code: object = None, param: object = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.code, self.param, self.wait = code, param, wait


class ChatApi:
    """One model on one server. Several threads may use it at once.

    A fault of the whole run raises `SvibjaxError`, and a fault of one request `RequestFailed`. They are told apart by
    the status and by the error's `code` and `param`, and never by its message.
    """

    def __init__(self, endpoint: str, model: str, key_variable: str | None, timeout: float, retries: int) -> None:
        try:
            import openai
        except ImportError:
            raise SvibjaxError(
                "--endpoint needs the openai package; in the clone, run pip install '.[openai]'."
            ) from None
        if key_variable is None and _OPENAI_URL.fullmatch(endpoint):
            key_variable = _OPENAI_KEY_VARIABLE
        self._key, self._key_variable = os.environ.get(key_variable, "").strip() if key_variable else "", key_variable
        if not (self._key.isascii() and self._key.isprintable()):
            raise SvibjaxError(f"{key_variable} holds characters that no key has; set it to the key alone.")
        self.endpoint = endpoint.rstrip("/").removesuffix("/chat/completions")
        self._model, self._timeout, self._retries, self._has_connected = model, timeout, retries, False
        # Given no key, the client would fall back on OPENAI_API_KEY. A server that needs no key ignores "none".
        key = self._key or "none"
        self._client = openai.OpenAI(
            base_url=self.endpoint,
            api_key=key,
            timeout=openai.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            max_retries=0,  # the client's own retries give up on a Retry-After of over two minutes
            default_headers={"Authorization": f"Bearer {key}"},  # overrides any from OPENAI_CUSTOM_HEADERS
            # The hook also runs on redirects. The HTTP library itself drops the key on a redirect to another server.
            http_client=openai.DefaultHttpxClient(event_hooks={"request": [_withhold_account_headers]}),
        )

    def _safe_message(self, error: object) -> str:
        """Shorten an error to one line of ASCII without the key, which servers may quote."""
        text = str(error).replace(self._key, "[key]") if self._key else str(error)
        return ascii(" ".join(text.split())[:_LONGEST_ERROR])[1:-1].replace("\\'", "'")

    def _status_fault(self, error: Any) -> Exception:
        """The exception to raise for the client's `APIStatusError`."""
        status, message = error.status_code, self._safe_message(f"Status {error.status_code}: {error.body}")
        wait = _asked_wait(error.response.headers) if status in (408, 409, 429) or status >= 500 else None
        if status in (404, 405) or error.code == "model_not_found" or error.param == "model":
            return SvibjaxError(
                f"{self.endpoint} does not serve the model {self._model!r} ({message}); "
                "check --model, and that --endpoint ends as the server's does, often in /v1."
            )
        if status in (401, 403):
            cause = (
                f"refused the key (status {status}); put the right one in {self._key_variable}"
                if self._key_variable
                else f"wants a key (status {status}); name the variable that holds it with --key-variable"
            )
            return SvibjaxError(f"{self.endpoint} {cause}.")
        if status == 402 or error.code == "insufficient_quota" or (wait or 0) > _LONGEST_WAIT:
            return SvibjaxError(
                f"The quota at {self.endpoint} is used up ({message}); run the same command when there is more."
            )
        return RequestFailed(message, error.code, error.param, wait)

    def _attempt(self, request: Document, is_last: bool) -> bytes:
        """Send a request once, and return the body of the response."""
        import openai

        deadline, body = time.monotonic() + self._timeout, bytearray()
        try:
            with self._client.chat.completions.with_streaming_response.create(model=self._model, **request) as response:
                # The client's timeout starts again with each piece, so a response that trickles would never reach it.
                for piece in response.iter_bytes():
                    body += piece
                    if time.monotonic() > deadline:
                        raise TimeoutError("Request timed out.")
        except openai.APIStatusError as error:
            self._has_connected = True
            raise self._status_fault(error) from None
        # Major versions of the client use different HTTP libraries, so their errors cannot be named by class.
        except Exception as error:
            is_unreachable = type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout")
            if is_unreachable and (is_last or not self._has_connected):
                raise SvibjaxError(
                    f"Cannot reach {self.endpoint} ({self._safe_message(error.__cause__)}); "
                    "start the server or check --endpoint, then run the same command again."
                ) from None
            raise RequestFailed(self._safe_message(f"{type(error).__name__}: {error}"), wait=0) from None
        self._has_connected = True
        return bytes(body)

    def complete(self, request: Document) -> Document:
        """Send a request, again after each passing fault while retries remain, and return the chat completion."""
        for retry in range(self._retries + 1):
            try:
                body = self._attempt(request, is_last=retry == self._retries)
                break
            except RequestFailed as failure:
                if failure.wait is None or retry == self._retries:
                    raise
                time.sleep(max(min(2**retry / 2, 8), failure.wait))
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            if isinstance((completion := json.loads(body))["choices"][0]["message"], dict):
                return dict(completion)
        raise RequestFailed("The server's response is no chat completion.")
