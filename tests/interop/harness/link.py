"""A TCP proxy between a router and the test's PostgreSQL, which simulates network failures."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass


@dataclass
class _Connection:
    client: socket.socket
    server: socket.socket
    silent: bool

    def close(self) -> None:
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()


class Link:
    def __init__(self, target: int) -> None:
        self.loses_notices = False
        self.notices = 0
        # The proxy starts dropping all traffic as soon as a router sends these bytes.
        self.last_words: bytes | None = None
        self.silent = threading.Event()
        self._target = target
        self._connections: list[_Connection] = []
        self._listener: socket.socket | None = None
        # Keeps the port reserved while nothing listens on it.
        self._holder = socket.socket()
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._holder.bind(("127.0.0.1", 0))
        self.port: int = self._holder.getsockname()[1]
        self.restore()

    def refuse(self) -> None:
        """Simulates a stopped server: open connections are closed, and new ones are refused."""
        if self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._listener.close()
            self._listener = None
        for connection in self._connections:
            connection.close()

    def swallow(self) -> None:
        """Simulates a firewall that drops packets: nothing arrives, and neither end is notified."""
        self.silent.set()
        for connection in self._connections:
            connection.silent = True

    def restore(self) -> None:
        """Lets new connections work again. Silenced ones stay silent, as after a failover."""
        self.silent.clear()
        self.last_words = None
        if self._listener is None:
            self._listener = socket.create_server(("127.0.0.1", self.port))
            _start(self._accept, self._listener)

    def close(self) -> None:
        self.refuse()
        self._holder.close()

    def _accept(self, listener: socket.socket) -> None:
        while True:
            client, _ = listener.accept()
            server = socket.create_connection(("127.0.0.1", self._target))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection = _Connection(client, server, self.silent.is_set())
            self._connections.append(connection)
            _start(self._carry_requests, connection)
            _start(self._carry_replies, connection)

    def _carry_requests(self, connection: _Connection) -> None:
        while data := connection.client.recv(65536):
            if self.last_words and self.last_words in data:
                self.swallow()
            if not connection.silent:
                connection.server.sendall(data)
        if not connection.silent:
            connection.close()

    def _carry_replies(self, connection: _Connection) -> None:
        """Each message starts with a type letter and its length. Type `A` is a notification."""
        with connection.server.makefile("rb") as replies:
            while head := replies.read(5):
                message = head + replies.read(int.from_bytes(head[1:]) - 4)
                is_notice = head.startswith(b"A")
                self.notices += is_notice
                if not (connection.silent or (is_notice and self.loses_notices)):
                    connection.client.sendall(message)
        if not connection.silent:
            connection.close()


def _start(work: Callable[..., None], argument: object) -> None:
    def run() -> None:
        with suppress(OSError):
            work(argument)

    threading.Thread(target=run, daemon=True).start()


@contextmanager
def linking(port: int) -> Iterator[Link]:
    link = Link(port)
    try:
        yield link
    finally:
        link.close()
