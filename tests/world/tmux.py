"""A window of tmux, whose screen is read as a person would see it."""

import itertools
import re
from pathlib import Path

from world import places
from world.kitbox import Kitbox
from world.network import wait_for

PROMPT = "ready$"
_numbers = itertools.count(1)


class Window:
    """Starts with an interactive shell, which has kitbox on its PATH."""

    def __init__(self, kitbox: Kitbox, rows: int = 24, columns: int = 80):
        self.kitbox = kitbox
        self.socket: Path = kitbox.home / f"{next(_numbers)}.tmux"
        shell = ["env", f"PS1={PROMPT} ", f"PATH={places.PROGRAMS}:{kitbox.env['PATH']}", "bash", "--norc"]
        self.tmux("new-session", "-d", f"-x{columns}", f"-y{rows}", *shell, ";", "set", "status", "off")
        kitbox.callback(self.close)
        self.resize(rows, columns)
        self.wait_for_prompt()

    def tmux(self, *words: str, status: int | None = 0) -> str:
        return self.kitbox.host("tmux", "-S", self.socket, "-f", "/dev/null", *words, status=status,
                                env={"SHELL": "/bin/sh", "LANG": "C.UTF-8"}).out

    def close(self) -> None:
        self.tmux("kill-server", status=None)

    def press(self, *keys: str) -> None:
        """Each is a key's name, such as Enter or C-z, or else text."""
        self.tmux("send-keys", *keys)

    def enter(self, line: str) -> None:
        self.press(line, "Enter")

    def resize(self, rows: int, columns: int) -> None:
        self.tmux("resize-window", f"-x{columns}", f"-y{rows}")

    def screen(self, with_styles: bool = False) -> str:
        return self.tmux("capture-pane", "-p", *(["-e", "-N"] if with_styles else []))

    def history(self) -> str:
        """The scrollback and the screen, with wrapped lines joined."""
        return self.tmux("capture-pane", "-p", "-J", "-S-")

    def state(self, question: str) -> str:
        """Expands one of tmux's formats."""
        return self.tmux("display", "-p", question).strip()

    def wait(self, pattern: str, timeout: float = 30) -> re.Match[str]:
        """Until the screen matches. ^ and $ stand for the ends of a line."""
        try:
            return wait_for(lambda: re.search(pattern, self.screen(), re.MULTILINE), pattern, timeout)
        except TimeoutError:
            raise AssertionError(f"the screen never showed {pattern!r}:\n{self.screen()}") from None

    def wait_until_gone(self, pattern: str) -> None:
        self.wait(rf"\A(?![\s\S]*(?:{pattern}))")

    def wait_for_prompt(self) -> None:
        self.wait(re.escape(PROMPT) + r"\s*\Z")

    def start_top(self, command: str = "kitbox top") -> None:
        self.enter(command)
        self.wait(r"kitbox top +\d+ sandbox")
