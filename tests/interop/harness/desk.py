"""Two `http` agents for the tests of clients that call the router over MCP and A2A.

`weather` is there to be passed over. `billing` acts on the requests that are named below.
"""

import json
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from harness.recorder import POLL_SECONDS

KEY = "a-key-for-the-tests"

CONVERT, QUESTION = "Convert my invoice", "Which currency?"
CURRENCY, CONVERTED = "EUR", "Converted to EUR"
AS_PDF, PDF = "Send my invoice as a PDF", b"%PDF-1.7\n\xff\x00"
AS_IMAGE, IMAGE = "Send my invoice as an image", b"\x89PNG\r\n\x1a\n"
AS_DATA, DATA = "Send my invoice as data", {"invoice": "R-17", "paid": True}
BREAK = "Break my invoice"
# The reply stops after its first word, until the test sets `released` or the router hangs up.
AUDIT, AUDITED = "Audit my invoice", "Checking... all is well"
# Both agents decline this, like any other request.
UNRELATED = "Compose a limerick about penguins"


@dataclass
class Desk:
    url: str = ""
    # The agent's name and the body of each call.
    calls: list[tuple[str, Any]] = field(default_factory=list)
    holding: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)
    hung_up: threading.Event = field(default_factory=threading.Event)

    def config(self) -> dict[str, Any]:
        """Returns the sections for a router that has these agents and needs `KEY`."""
        billing = {
            "description": "Invoices and refunds",
            "examples": [CONVERT, AS_PDF, AS_IMAGE, AS_DATA, BREAK, AUDIT],
        }
        weather = {"description": "Weather forecasts", "examples": ["Will it rain?"]}
        return {
            "keys": [{"name": "ops", "key": KEY, "role": "admin"}],
            "agents": [
                {"name": name, "url": f"{self.url}/{name}", **fields}
                for name, fields in [("billing", billing), ("weather", weather)]
            ],
        }

    def assert_resumed(self) -> None:
        """Checks that the answer to the question reached the agent that asked, and only once."""
        ((name, body),) = [call for call in self.calls if call[1]["input"] == CURRENCY]
        assert name == "billing"
        assert [turn["content"] for turn in body["history"]] == [CONVERT, QUESTION]


@contextmanager
def serving() -> Iterator[Desk]:
    desk = Desk()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            desk.calls.append((self.path.lstrip("/"), body))
            text = body["input"]
            if text == CONVERT:
                self.reply(QUESTION.encode(), {"X-Agent-Status": "input_required"})
            elif text == CURRENCY:
                self.reply(CONVERTED.encode())
            elif text == AS_PDF:
                name = {"Content-Disposition": 'attachment; filename="invoice.pdf"'}
                self.reply(PDF, {"Content-Type": "application/pdf", **name})
            elif text == AS_IMAGE:
                self.reply(IMAGE, {"Content-Type": "image/png"})
            elif text == AS_DATA:
                self.reply(json.dumps(DATA).encode(), {"Content-Type": "application/json"})
            elif text == BREAK:
                self.reply(b"the ledger is locked", status=500)
            elif text == AUDIT:
                self.audit()
            else:
                self.reply(b"", {"X-Agent-Status": "declined"})

        def reply(
            self, body: bytes, headers: dict[str, str] | None = None, status: int = 200
        ) -> None:
            self.send_response(status)
            for name, value in {"Content-Type": "text/plain", **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def audit(self) -> None:
            first, space, rest = AUDITED.encode().partition(b" ")
            self.reply(first)
            desk.holding.set()
            while not desk.released.is_set():
                # The request has been read, so the socket becomes readable only when it closes.
                if select.select([self.connection], [], [], POLL_SECONDS)[0]:
                    desk.hung_up.set()
                    return
            self.wfile.write(space + rest)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        desk.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[POLL_SECONDS], daemon=True).start()
        try:
            yield desk
        finally:
            desk.released.set()
            server.shutdown()
