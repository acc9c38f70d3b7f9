"""What the programs of a sanitized build report, from any process. tests/sanitizer_hook.c is the other end."""

import struct
from pathlib import Path

from world import places

REPORTS = Path("/run/sanitizer-reports")
SIZE = 1 << 20
LENGTH = struct.Struct("I")


def is_built_in() -> bool:
    return bytes(REPORTS) in (places.PROGRAMS / "kitbox-proxy").read_bytes()


def start() -> None:
    with REPORTS.open("wb") as file:
        file.truncate(SIZE)
    REPORTS.chmod(0o666)


def take_reports() -> str:
    with REPORTS.open("r+b") as file:
        (length,) = LENGTH.unpack(file.read(LENGTH.size))
        text = file.read(length)
        file.seek(0)
        file.write(LENGTH.pack(0))
    return text.decode(errors="replace")
