"""A recording HTTP/1.1 origin."""

import http.client
import json
import socket
import ssl
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import BinaryIO

from world.network import TcpServer

PIECE = 1 << 16


class Request:
    def __init__(self, line: bytes, connection: socket.socket, reader: BinaryIO):
        self.method, self.target, self.version = line.decode("latin-1").split()  # the target byte for byte
        self.headers = http.client.parse_headers(reader)  # type: ignore[arg-type]
        self.connection = connection
        self.peer: str = connection.getpeername()[0]
        self.reader = reader
        self.tls = isinstance(connection, ssl.SSLSocket)
        self.pieces = self._read_body()  # for a body too large to keep; `body` is then what is left

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @cached_property
    def body(self) -> bytes:
        return b"".join(self.pieces)

    def _read_body(self) -> Iterator[bytes]:
        if self.headers.get("Expect", "").lower() == "100-continue":
            self.connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            yield from self._read(int(self.headers.get("Content-Length", "0")))
            return
        while size := int(self._line().partition(b";")[0], 16):
            yield from self._read(size)
            self._line()
        while self._line().strip():
            pass

    def _line(self) -> bytes:
        if line := self.reader.readline():
            return line
        raise ConnectionResetError("the body ends early")

    def _read(self, size: int) -> Iterator[bytes]:
        while size:
            piece = self.reader.read(min(size, PIECE))
            if not piece:
                raise ConnectionResetError("the body ends early")
            size -= len(piece)
            yield piece

    def __repr__(self) -> str:
        return f"<{self.method} {self.target}>"


@dataclass
class Response:
    body: bytes | str | Iterable[bytes] = b""  # an iterable is sent in chunks, each as it comes
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def json(cls, value: object, status: int = 200) -> "Response":
        return cls(json.dumps(value) + "\n", status, {"Content-Type": "application/json"})

    def send(self, request: Request) -> None:
        body = self.body.encode() if isinstance(self.body, str) else self.body
        framing = {"Content-Length": str(len(body))} if isinstance(body, bytes) else {"Transfer-Encoding": "chunked"}
        lines = [f"HTTP/1.1 {self.status} {http.client.responses.get(self.status, 'Unknown')}"]
        lines += [f"{name}: {value}" for name, value in (framing | self.headers).items()]
        head = "\r\n".join([*lines, "", ""]).encode("latin-1")
        if request.method == "HEAD":
            request.connection.sendall(head)
        elif isinstance(body, bytes):
            request.connection.sendall(head + body)
        else:
            request.connection.sendall(head)
            for piece in filter(None, body):
                request.connection.sendall(b"%x\r\n%b\r\n" % (len(piece), piece))
            request.connection.sendall(b"0\r\n\r\n")


# A handler that returns nothing has dealt with `request.connection` itself, which is then closed.
Handler = Callable[[Request], Response | None]


def say_ok(_: Request) -> Response:
    return Response("ok\n")


@dataclass
class Origin:
    name: str
    address: str
    handler: Handler
    requests: list[Request] = field(default_factory=list)
    servers: list[TcpServer] = field(default_factory=list)

    @property
    def seen(self) -> list[str]:
        """Each request so far, as "METHOD target"."""
        return [f"{request.method} {request.target}" for request in self.requests]

    @property
    def connections(self) -> int:
        return sum(server.connections for server in self.servers)

    def serve(self, connection: socket.socket) -> None:
        with connection.makefile("rb") as reader:
            while line := reader.readline():
                request = Request(line, connection, reader)
                self.requests.append(request)
                response = self.handler(request)
                if response is None:
                    return
                _ = request.body
                response.send(request)
                if request.version == "HTTP/1.0" or request.headers.get("Connection", "").lower() == "close":
                    return
