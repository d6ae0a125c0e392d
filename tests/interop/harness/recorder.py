"""A small JSON server on loopback that records its calls. It acts as an agent, model or proxy."""

import json
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

# How soon the server notices that its test is over.
POLL_SECONDS = 0.02


@dataclass
class Call:
    method: str
    path: str
    headers: Message
    # The parsed body if it is JSON, and otherwise its text.
    body: Any
    raw: bytes
    reply: Any = None


# Returns the JSON (or the bytes) to reply with, or a status and the JSON.
Responder = Callable[[Call], Any]


@dataclass
class Recorder:
    # The host and port, in the form that `server.allowed_agent_hosts` expects.
    host: str = ""
    calls: list[Call] = field(default_factory=list)
    scheme: str = "http"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}"


@contextmanager
def recording(respond: Responder, tls: ssl.SSLContext | None = None) -> Iterator[Recorder]:
    """Serves every path. If `respond` raises, the caller gets a 500 and the test fails."""
    recorder = Recorder(scheme="https" if tls else "http")
    failures: list[Exception] = []

    class Handler(BaseHTTPRequestHandler):
        def serve(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            call = Call(self.command, self.path, self.headers, _parsed(body), body)
            recorder.calls.append(call)
            try:
                reply = respond(call)
            except Exception as failure:
                failures.append(failure)
                reply = 500, {"error": str(failure)}
            status, call.reply = reply if isinstance(reply, tuple) else (200, reply)
            data = call.reply if isinstance(call.reply, bytes) else json.dumps(call.reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            # The router disconnects from a call that it no longer needs.
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        # The default of 5 drops connections when a router fans out.
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        recorder.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[POLL_SECONDS], daemon=True).start()
        try:
            yield recorder
        finally:
            server.shutdown()
    if failures:
        raise failures[0]


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError:
        return body.decode(errors="replace")
