"""Stands between faceparse and the test server, and misbehaves as real S3 servers do."""

import http.client
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

HANG_UP, LOSE_THE_ANSWER = "hang up", "lose the answer"


@contextmanager
def proxy(fault_for):
    """`fault_for(request)` gives None, one of the two above, or a status and an error code."""
    server = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body, fault = self.rfile.read(int(self.headers.get("Content-Length", 0))), fault_for(self)
            self.close_connection = True
            if isinstance(fault, tuple):
                content = f"<Error><Code>{fault[1]}</Code><Message>{fault[1]}</Message></Error>".encode()
                return self.answer(fault[0], [("Content-Length", len(content))], content * (self.command != "HEAD"))
            if fault == HANG_UP:
                return None
            upstream = http.client.HTTPConnection(server)
            upstream.request(self.command, self.path, body, self.headers)
            content = (answer := upstream.getresponse()).read()
            upstream.close()
            if fault and not content:
                return None
            cut = fault and "Range" in self.headers
            return self.answer(answer.status, answer.getheaders(), content[: len(content) // 2] if cut else content)

        def answer(self, status, headers, content):
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_PUT = do_HEAD = do_DELETE = do_POST = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as between, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=between.serve_forever, daemon=True).start()
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{between.server_port}")
        try:
            yield
        finally:
            between.shutdown()
