"""Either end of an HTTP/2 connection, one frame at a time, and an origin made of that."""

import socket
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import h2.config  # type: ignore[import]
import h2.connection  # type: ignore[import]
import h2.events  # type: ignore[import]

from world import pki
from world.origins import Origins

Fields = Sequence[tuple[str, str]]


@dataclass
class Message:
    headers: dict[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)
    trailers: dict[str, str] = field(default_factory=dict)
    interim: list[str] = field(default_factory=list)
    ended: bool = False
    reset: int | None = None


class Peer:
    """It sends whatever it is told to, valid or not. `received` holds what came, by stream."""

    def __init__(self, connection: socket.socket, client: bool = True):
        self.socket = connection
        self.h2: Any = h2.connection.H2Connection(h2.config.H2Configuration(
            client_side=client, header_encoding="latin-1", validate_outbound_headers=False,
            normalize_outbound_headers=False))
        self.received: dict[int, Message] = defaultdict(Message)
        self.stalled: set[int] = set()  # streams whose window is not given back
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.flush()

    def flush(self) -> None:
        self.socket.sendall(self.h2.data_to_send())

    def _note(self, event: Any) -> None:
        if isinstance(event, (h2.events.RequestReceived, h2.events.ResponseReceived)):
            self.received[event.stream_id].headers = dict(event.headers)
        elif isinstance(event, h2.events.InformationalResponseReceived):
            self.received[event.stream_id].interim.append(dict(event.headers)[":status"])
        elif isinstance(event, h2.events.TrailersReceived):
            self.received[event.stream_id].trailers = dict(event.headers)
        elif isinstance(event, h2.events.DataReceived):
            self.received[event.stream_id].body += event.data
            if event.stream_id not in self.stalled:
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.StreamEnded):
            self.received[event.stream_id].ended = True
        elif isinstance(event, h2.events.StreamReset):
            self.received[event.stream_id].reset = event.error_code

    def read_until(self, done: Callable[[], object]) -> None:
        while not done():
            self.flush()
            if not (data := self.socket.recv(1 << 16)):
                raise ConnectionResetError("the HTTP/2 peer hung up")
            for event in self.h2.receive_data(data):
                self._note(event)

    def send(self, stream: int, headers: Fields, body: bytes = b"", trailers: Fields = (), end: bool = True) -> None:
        if headers:
            self.h2.send_headers(stream, headers, end_stream=end and not body and not trailers)
        for start in range(0, len(body), 1 << 14):
            piece = body[start:start + (1 << 14)]
            self.read_until(lambda: self.h2.local_flow_control_window(stream) >= len(piece))
            self.h2.send_data(stream, piece, end_stream=end and not trailers and start + len(piece) == len(body))
        if trailers:
            self.h2.send_headers(stream, trailers, end_stream=True)
        self.flush()

    def request(self, host: str, path: str = "/ok/a", method: str = "GET", headers: Fields = (), **rest: Any) -> int:
        stream: int = self.h2.get_next_available_stream_id()
        pseudo = [(":method", method), (":scheme", "https"), (":authority", host), (":path", path)]
        self.send(stream, [*pseudo, *headers], **rest)
        return stream

    def response(self, stream: int) -> Message:
        message = self.received[stream]
        self.read_until(lambda: message.ended or message.reset is not None)
        return message


Handler = Callable[[Peer, int, Message], object]


def echo(peer: Peer, stream: int, request: Message) -> None:
    trailers = list(request.trailers.items())
    peer.send(stream, [(":status", "200")], bytes(request.body) or b"ok\n", trailers)


class Origin:
    """Speaks only HTTP/2. It calls `handler` with each request once that has ended."""

    def __init__(self, origins: Origins, name: str, handler: Handler = echo, port: int = 443):
        self.requests: list[Message] = []
        self._handler = handler
        tls = pki.issue(name).server_context(["h2"]) if port == 443 else None
        self.server = origins.tcp(name, port, self._serve, tls)

    def _serve(self, connection: socket.socket) -> None:
        peer = Peer(connection, client=False)
        handled: set[int] = set()

        def ready() -> list[int]:
            return [stream for stream, message in peer.received.items() if message.ended and stream not in handled]

        while True:
            peer.read_until(ready)
            for stream in ready():
                handled.add(stream)
                self.requests.append(peer.received[stream])
                self._handler(peer, stream, peer.received[stream])
