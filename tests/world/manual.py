"""Reads the examples out of a page of the manual, and types them into a shell as its reader would."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from world import places
from world.kitbox import Kitbox

# The last line of prose before a fenced block, the block's language, and its text.
BLOCK = re.compile(r"^([^\n]*)\n\n```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\].*?(\x07|\x1b\\)|[ -/]*[0-~])|[\x0f\r]")
PROMPT = "<status $?>"
PROMPT_OR_QUESTION = r"<status (?P<status>\d+)>|(?P<secret>Secret for \w+: )|\[y/N\] "


@dataclass(frozen=True)
class Command:
    typed: str
    shown: str


@dataclass(frozen=True)
class File:
    path: str  # relative to the home folder
    text: str


def blocks(page: str) -> list[tuple[str, str, str]]:
    text = (places.CHECKOUT / "docs" / page).read_text()
    found = BLOCK.findall(text)
    assert 2 * len(found) == text.count("```"), f"{page} has a block that cannot be read"
    return found


def steps(page: str) -> Iterator[Command | File]:
    """Each block of the page must be a console session, or a file that the reader is told to save."""
    for prose, language, text in blocks(page):
        if language == "console":
            before, *commands = re.split(r"^\$ ", text, flags=re.MULTILINE)
            assert before == "", f"{page} shows output with no command: {before}"
            yield from (Command(*command.split("\n", 1)) for command in commands)
        else:
            named = re.search(r"Save this as `~/(.+)`:$", prose)
            assert named, f"{page} does not say what to do with:\n{text}"
            yield File(named[1], text)


def _pattern(line: str) -> str:
    """`...` stands for any part of the line."""
    return ".*".join(map(re.escape, line.split("...")))


def is_part_of(quoted: str, printed: str) -> bool:
    return re.search(_pattern(quoted.strip()), printed) is not None


def is_all_of(shown: str, printed: str) -> bool:
    """A line of nothing but `...` stands for any number of lines."""
    lines = [r"(?:.*\n)*" if line == "..." else _pattern(line) + r" *\n" for line in shown.splitlines()]
    return re.fullmatch("".join(lines), printed) is not None


class Shell:
    """One bash on a terminal, so that `cd` and variables hold for the next command, and kitbox asks questions."""

    def __init__(self, kitbox: Kitbox, secret: str):
        self.secret = secret
        self.terminal = kitbox.terminal(f"--chdir={places.SOURCE}", f"PS1={PROMPT}", "bash", "--norc", "--noediting",
                                        program="env")
        self.terminal.expect(PROMPT_OR_QUESTION)

    def run(self, command: Command, timeout: float) -> tuple[int, str]:
        """Answers each question as the page does. Returns the exit status, and what appeared below the command."""
        answers = re.findall(r"\[y/N\] (\w+)$", command.shown, re.MULTILINE)
        self.terminal.send(command.typed + "\n")
        start = self.terminal.expect(re.escape(command.typed) + r"\r\n").end()
        while not (stop := self.terminal.expect(PROMPT_OR_QUESTION, timeout))["status"]:
            assert stop["secret"] or answers, f"the page has no answer to:\n{self.terminal.output[start:]}"
            self.terminal.send((self.secret if stop["secret"] else answers.pop(0)) + "\n")
        return int(stop["status"]), ESCAPE_SEQUENCE.sub("", self.terminal.output[start:stop.start()])
