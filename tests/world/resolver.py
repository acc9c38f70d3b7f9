"""The name server behind the world's resolv.conf. It records every question."""

import ipaddress
import socket
import struct
import threading

from world.network import among_origins
from world.places import RESOLVER_V4

HEADER = struct.Struct("!6H")
RECORD_TYPES = {4: 1, 6: 28}  # A and AAAA, by IP version
ANSWER, NO_SUCH_NAME = 0x8180, 0x8183


class Resolver:
    def __init__(self) -> None:
        self.queries: list[str] = []
        self.records: dict[str, list[str]] = {}
        with among_origins():
            self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind((RESOLVER_V4, 53))
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while True:
            query, client = self._socket.recvfrom(4096)
            if not query:
                return
            self._socket.sendto(self._answer(query), client)

    def _answer(self, query: bytes) -> bytes:
        labels, at = [], HEADER.size
        while length := query[at]:
            labels.append(query[at + 1:at + 1 + length].decode("latin-1").lower())
            at += 1 + length
        name, wanted = ".".join(labels), int.from_bytes(query[at + 1:at + 3], "big")
        self.queries.append(name)

        addresses = map(ipaddress.ip_address, self.records.get(name, []))
        found = [address.packed for address in addresses if RECORD_TYPES[address.version] == wanted]
        flags = ANSWER if name in self.records else NO_SUCH_NAME
        header = HEADER.pack(HEADER.unpack_from(query)[0], flags, 1, len(found), 0, 0)
        # RFC 1035 §4.1.4: each answer points back at the name in the question.
        answers = [struct.pack("!HHHIH", 0xC000 | HEADER.size, wanted, 1, 0, len(data)) + data for data in found]
        return header + query[HEADER.size:at + 5] + b"".join(answers)

    def close(self) -> None:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as waker:
            waker.sendto(b"", (RESOLVER_V4, 53))
        self._thread.join()
        self._socket.close()
