"""An OpenAI-compatible server on loopback, whose `answer` a test replaces."""

import base64
import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

KEY = "sk-only-for-this-test"


class Request(NamedTuple):
    prompt: str
    images: list
    key: str
    time: float
    headers: str
    settings: dict  # the fields of the request other than its messages
    earlier: list  # the messages before the question


def completion(text, finish_reason="stop", **fields):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return 200, {"choices": [choice]} | fields, {}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        *earlier, last = asked["messages"]
        *images, text = last["content"]
        urls = [image[image["type"]]["url"].split(";base64,") for image in images]
        images = [(kind, base64.b64decode(data)) for kind, data in urls]
        request = Request(
            text["text"],
            images,
            self.headers["Authorization"],
            time.monotonic(),
            str(self.headers),
            {name: value for name, value in asked.items() if name != "messages"},
            earlier,
        )
        self.server.requests.append(request)
        status, body, headers = self.server.answer(request) if self.path == "/v1/chat/completions" else (404, {}, {})
        # A body is text, a JSON object, or an iterator of pieces that are sent as they come.
        pieces = [json.dumps(body)] if isinstance(body, dict) else [body] if isinstance(body, str) else body
        length = {"Content-Length": len(pieces[0].encode())} if isinstance(pieces, list) else {}
        with contextlib.suppress(ConnectionError):  # a client that timed out, or was killed
            self.send_response(status)
            for name, value in ({"Content-Type": "application/json"} | length | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            for piece in pieces:
                self.wfile.write(piece.encode())

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        server.answer = lambda request: completion("A")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
