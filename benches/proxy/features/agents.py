"""Stand-ins for an agent of each protocol. nginx cannot be these, as their replies depend on the
request. An agent at `/KIND/COUNT` answers with COUNT chunks: one by one if it is asked to stream,
and otherwise in one object."""

import json
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from front_ends import MCP_REVISION

PACE_SECONDS = 0.001
# The fields with which each kind is registered.
KINDS = {
    "http": {"output_pointer": "/text"},
    "sse": {"output_pointer": "/text"},
    "openai": {"protocol": "openai", "model": "fixed"},
    "paced": {"protocol": "openai", "model": "fixed"},
    "always_paced": {"protocol": "openai", "model": "fixed"},
    "always_burst": {"protocol": "openai", "model": "fixed"},
    "a2a": {"protocol": "a2a"},
    "adk": {"protocol": "adk", "app": "app"},
    "mcp": {"protocol": "mcp", "tool": "answer"},
}


@cache
def chunks(count: int) -> list[str]:
    """Each has 20 bytes."""
    return [f"(chunk {n:05} of it.)" for n in range(count)]


def text(count: int) -> str:
    return "".join(chunks(count))


class Agents(ThreadingHTTPServer):
    # How many connections have been opened.
    connections = 0

    def record(self, kind: str, count: int) -> dict[str, Any]:
        return {"url": f"http://127.0.0.1:{self.server_port}/{kind}/{count}/v1", **KINDS[kind]}

    def process_request(self, request: Any, client_address: Any) -> None:
        self.connections += 1
        super().process_request(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A router that stops resets its connections.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Agents

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        url = f"http://{self.headers['Host']}{self.path.split('/.well-known')[0]}"
        interface = {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        card = {"name": "fixed", "capabilities": {"streaming": True}}
        self.reply({**card, "supportedInterfaces": [interface]})

    def do_DELETE(self) -> None:
        # The body follows the head late enough that a router which does not wait for it must close
        # the connection every time.
        self.reply(None, PACE_SECONDS)

    def do_POST(self) -> None:
        _, kind, count, *_ = self.path.split("/")
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        getattr(self, kind)(request, chunks(int(count)))

    def begin(self, content_type: str, framing: tuple[str, str]) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header(*framing)
        self.end_headers()

    def reply(self, value: Any, pause: float = 0) -> None:
        body = json.dumps(value).encode()
        self.begin("application/json", ("Content-Length", str(len(body))))
        time.sleep(pause)
        self.wfile.write(body)

    def stream(self, events: list[Any], pause: float = 0) -> None:
        """Without a pause there is one write, so that timing cannot change the router's work."""
        lines = (f"data: {it if isinstance(it, str) else json.dumps(it)}\n\n" for it in events)
        frames = [f"{len(line):x}\r\n{line}\r\n".encode() for line in lines] + [b"0\r\n\r\n"]
        self.begin("text/event-stream", ("Transfer-Encoding", "chunked"))
        for frame in frames if pause else [b"".join(frames)]:
            time.sleep(pause)
            self.wfile.write(frame)

    def http(self, _: Any, pieces: list[str]) -> None:
        self.reply({"text": "".join(pieces)})

    def sse(self, _: Any, pieces: list[str]) -> None:
        self.stream([{"text": piece} for piece in pieces])

    def openai(self, request: Any, pieces: list[str], pause: float = 0) -> None:
        def completion(field: str, content: str, finish: str | None = None) -> dict[str, Any]:
            choice = {field: {"role": "assistant", "content": content}, "finish_reason": finish}
            return {"id": "c", "created": 1, "model": "fixed", "choices": [{"index": 0, **choice}]}

        if request.get("stream"):
            deltas = [completion("delta", piece) for piece in pieces]
            self.stream([*deltas, completion("delta", "", "stop"), "[DONE]"], pause)
        else:
            self.reply(completion("message", "".join(pieces), "stop"))

    def paced(self, request: Any, pieces: list[str]) -> None:
        self.openai(request, pieces, PACE_SECONDS)

    def always_paced(self, _: Any, pieces: list[str]) -> None:
        self.paced({"stream": True}, pieces)

    def always_burst(self, _: Any, pieces: list[str]) -> None:
        self.openai({"stream": True}, pieces)

    def a2a(self, request: Any, pieces: list[str]) -> None:
        def artifact(content: str) -> dict[str, Any]:
            return {"artifactId": "a", "parts": [{"text": content}]}

        task, ids = {"id": "t", "contextId": "c"}, {"taskId": "t", "contextId": "c"}
        completed = {"status": {"state": "TASK_STATE_COMPLETED"}}
        if request["method"] == "SendStreamingMessage":
            events = [{"task": {**task, "status": {"state": "TASK_STATE_WORKING"}}}]
            for n, piece in enumerate(pieces):
                update = {**ids, "artifact": artifact(piece), "append": n > 0}
                events.append({"artifactUpdate": update})
            events.append({"statusUpdate": {**ids, **completed}})
            self.stream([result(request, event) for event in events])
        else:
            whole = {**task, **completed, "artifacts": [artifact("".join(pieces))]}
            self.reply(result(request, {"task": whole}))

    def adk(self, request: Any, pieces: list[str]) -> None:
        def event(content: str, partial: bool) -> dict[str, Any]:
            message = {"role": "model", "parts": [{"text": content}]}
            return {"author": "app", "content": message, "partial": partial}

        if self.path.endswith("/sessions"):
            self.reply({"id": request["sessionId"]})
        else:
            partials = [event(piece, True) for piece in pieces if request["streaming"]]
            self.stream([*partials, event("".join(pieces), False)])

    def mcp(self, request: Any, pieces: list[str]) -> None:
        schema = {"type": "object", "properties": {"text": {"type": "string"}}}
        server = {"supportedVersions": [MCP_REVISION], "capabilities": {"tools": {}}}
        results = {
            "server/discover": {**server, "ttlMs": 0, "cacheScope": "private"},
            "tools/list": {"tools": [{"name": "answer", "inputSchema": schema}]},
            "tools/call": {"content": [{"type": "text", "text": "".join(pieces)}]},
        }
        self.reply(result(request, {"resultType": "complete", **results[request["method"]]}))


def result(request: Any, value: Any) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": request["id"], "result": value}


@contextmanager
def serving() -> Iterator[Agents]:
    with Agents(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
