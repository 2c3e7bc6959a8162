"""S3 and Cloud Storage emulators on the loopback interface, each behind a gateway that can fail on purpose."""

import contextlib
import http.client
import http.server
import itertools
import logging
import os
import socket
import threading

import pytest

from svibjax.files.stores import as_path

HOST = "127.0.0.1"
_numbers = itertools.count()


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


class _Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault and self.server.fault(self.command, self.path, body)
        if fault == "cut" or len(body) < length:  # as a store does, it drops an upload that did not arrive whole
            self.close_connection = True
            return
        if fault and isinstance(fault, int | tuple):
            status, content = (fault, b"") if isinstance(fault, int) else fault
            headers = []
        else:
            with contextlib.closing(http.client.HTTPConnection(HOST, self.server.port)) as emulator:
                headers = {name: value for name, value in self.headers.items() if name.lower() != "expect"}
                emulator.request(self.command, self.path, fault or body, headers)
                answer = emulator.getresponse()
                status, headers, content = answer.status, answer.getheaders(), answer.read()
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("connection", "transfer-encoding", *["content-length"] * (self.command != "HEAD")):
                self.send_header(name, value.replace(f":{self.server.port}/", f":{self.server.server_port}/"))
        if self.command != "HEAD":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
    disable_nagle_algorithm = True


class Gateway(http.server.ThreadingHTTPServer):
    """`fault(method, path, body)` may give a status or (status, body) to answer with, "cut", or a body to pass on."""

    fault, request_queue_size = None, 128

    def __init__(self, scheme, port):
        super().__init__((HOST, 0), _Relay)
        self.scheme, self.port, self.url = scheme, port, f"http://{HOST}:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """Clients are killed on purpose."""

    def new_bucket(self):
        path = as_path(f"{self.scheme}://bucket-{next(_numbers)}")
        path.fs.mkdir(path.path.rstrip("/"))
        return path


@contextlib.contextmanager
def running_emulators():
    from gcp_storage_emulator.server import create_server
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3, gs = ThreadedMotoServer(HOST, 0, verbose=False), create_server(HOST, port := free_port(), in_memory=True)
    with contextlib.ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        for server in (s3, gs):
            server.start()
            stack.callback(server.stop)
        gateways = {"s3": Gateway("s3", s3.get_host_and_port()[1]), "gs": Gateway("gs", port)}
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            if name != "AWS_EC2_METADATA_DISABLED":
                patch.delenv(name)
        settings = {"AWS_ENDPOINT_URL": gateways["s3"].url, "STORAGE_EMULATOR_HOST": gateways["gs"].url}
        settings |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy")
        settings |= dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
        for name, value in (settings | {"AWS_DEFAULT_REGION": "us-east-1", "AWS_MAX_ATTEMPTS": "2"}).items():
            patch.setenv(name, value)
        for gateway in gateways.values():
            stack.callback(gateway.server_close)
            stack.callback(gateway.shutdown)
        yield gateways
