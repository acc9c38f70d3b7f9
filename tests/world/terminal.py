"""A command on a pseudo-terminal, as a person would drive it."""

import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Callable

from world import places


class Terminal:
    def __init__(self, start: Callable[[int], "subprocess.Popen[bytes]"], rows: int, columns: int):
        """`start` gets the terminal's descriptor and starts the command on it."""
        self.fd, device = os.openpty()
        self.resize(rows, columns)
        self.process = start(device)
        os.close(device)
        self._received = b""
        self._matched = 0

    @property
    def output(self) -> str:
        """All that has been read so far."""
        return self._received.decode(errors="replace")

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def send(self, text: str) -> None:
        os.write(self.fd, text.encode())

    def _read(self, timeout: float) -> bool:
        data = b""
        if select.select([self.fd], [], [], max(timeout, 0))[0]:
            with contextlib.suppress(OSError):  # EIO: the other end is closed
                data = os.read(self.fd, 65536)
        self._received += data
        return bool(data)

    def expect(self, pattern: str, timeout: float = 30) -> re.Match[str]:
        """Reads until the regular expression matches, after the end of the last match."""
        deadline = time.monotonic() + timeout * places.SLOWNESS
        while not (match := re.compile(pattern).search(self.output, self._matched)):
            if not self._read(deadline - time.monotonic()):
                raise AssertionError(f"the terminal never showed {pattern!r}:\n{self.output}")
        self._matched = match.end()
        return match

    def press_until(self, key: str, pattern: str, tries: int = 15) -> re.Match[str]:
        """For a program that drops the keys which come before it is ready."""
        for _ in range(tries):
            self.send(key)
            with contextlib.suppress(AssertionError):
                return self.expect(pattern, 2)
        return self.expect(pattern, 0)

    def wait(self, timeout: float = 30) -> int:
        """Reads the rest, and returns the exit status."""
        deadline = time.monotonic() + timeout * places.SLOWNESS
        while self._read(0.02) or self.process.poll() is None:
            if time.monotonic() > deadline:
                raise AssertionError(f"the command did not end:\n{self.output}")
        return self.process.returncode

    def hang_up(self) -> None:
        """As when its window is closed."""
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self.fd, inheritable=False)

    def close(self) -> None:
        os.close(self.fd)
