"""Sockets and servers on either side of the world's link."""

import contextlib
import ctypes
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from world.places import HOST_V4, HOST_V6, ORIGINS_NETNS

from world import places

T = TypeVar("T")
ConnectionHandler = Callable[[socket.socket], object]


def wait_for(probe: Callable[[], T | None], what: str = "the condition", timeout: float = 15) -> T:
    """Polls until `probe` returns something true, and returns that."""
    deadline = time.monotonic() + timeout * places.SLOWNESS
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return found


def _set_network(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0) != 0:
        raise OSError(ctypes.get_errno(), "setns")


@contextlib.contextmanager
def in_namespace(network: Path) -> Iterator[None]:
    """Sockets and processes that this thread makes meanwhile belong to that namespace for good."""
    with open("/proc/thread-self/ns/net") as own, network.open() as other:
        _set_network(other.fileno())
        try:
            yield
        finally:
            _set_network(own.fileno())


def among_origins() -> contextlib.AbstractContextManager[None]:
    return in_namespace(ORIGINS_NETNS)


def side_of(address: str) -> contextlib.AbstractContextManager[None]:
    """Loopback addresses and its own mean the host that kitbox runs on; all others, the origins."""
    is_host = address.startswith("127.") or address in ("::1", HOST_V4, HOST_V6)
    return contextlib.nullcontext() if is_host else among_origins()


def is_listening(address: str, port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((address, port), timeout=1):
        return True
    return False


class TcpServer:
    """Calls `handler` with each connection, on a thread of its own, and closes it afterwards."""

    def __init__(self, address: str, port: int, handler: ConnectionHandler, tls: ssl.SSLContext | None = None):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with side_of(address):
            self._listener = socket.create_server((address, port), family=family, backlog=1024)
        self.address = address
        self.port: int = self._listener.getsockname()[1]
        self.connections = 0  # accepted so far
        self._handler = handler
        self._tls = tls
        self._open: set[socket.socket] = set()
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError), self._listener:
            while True:
                connection, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with contextlib.suppress(ConnectionError, ssl.SSLError):  # a client may hang up at any point
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            self._open.add(connection)
            try:
                self._handler(connection)
            finally:
                self._open.discard(connection)
                connection.close()

    def close(self) -> None:
        for each in [self._listener, *self._open]:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)  # wakes its thread, and leaves TLS state alone
        self._thread.join()
