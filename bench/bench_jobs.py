"""A key's echo through `attach` and through tmux, and a plain `exec` beside a kitbox that had no jobs.

Under `cat` the kernel echoes the key. The other program draws a box of five coloured lines for each, as an agent's
prompt does. A sample is the median time of many keys, from the write to the viewer's terminal until the key can be
read there.
"""

import copy
import os
import select
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from bench_start import Probe, timed
from figures import Figure, alternate
from world import places
from world.kitbox import PROGRAM, Kitbox
from world.terminal import Terminal

ROUNDS = 15
KEYS = 40
EXEC_ROUNDS = 300
PIPED_MIB = 256
KEY_PAUSE = 0.005
REDRAW = r"""
import itertools, os, tty
tty.setraw(0)
os.write(1, b"ready")
for count in itertools.count():
    lines = [f"\033[2K\033[38;5;{count % 200 + row}m{'-' * 70}\033[0m\r\n" for row in range(4)]
    os.write(1, f"\033[H{''.join(lines)}\033[2K{' ' * (count % 60)}{os.read(0, 1).decode()}".encode())
"""
PROGRAMS = {"A key's echo through attach": ["sh", "-c", "echo ready; exec cat"],
            "The same, when the program redraws its prompt": ["python3", "-c", REDRAW]}


def drain(terminal: Terminal, patience: float) -> None:
    while select.select([terminal.fd], [], [], patience)[0]:
        os.read(terminal.fd, 65536)


def echo(terminal: Terminal) -> Probe:
    def one_key() -> float:
        drain(terminal, KEY_PAUSE)
        began = time.perf_counter()
        os.write(terminal.fd, b"x")
        while b"x" not in os.read(terminal.fd, 65536):
            pass
        return (time.perf_counter() - began) * 1e6

    def probe() -> float:
        median = statistics.median(one_key() for _ in range(KEYS))
        terminal.send("\r")
        drain(terminal, 0.05)
        return median

    terminal.expect("ready")
    drain(terminal, 0.5)
    return probe


def plain_execs(kitbox: Kitbox, program: Path) -> tuple[Probe, Probe]:
    """`true`, and bytes through `cat` and back. Each program has its own state and supervisor."""
    env = {"KITBOX_HOME": str(kitbox.mkdir(kitbox.home / f"state-{program.parent.name}"))}
    kitbox.host(program, "run", "-d", "--name", "box", *kitbox.options(), "host", ".", "--", "true", env=env)
    kitbox.callback(kitbox.host, program, "rm", "box", env=env)
    own = copy.copy(kitbox)
    own.env = kitbox.env | env
    return (timed(own, program, "exec", "box", "true", pause=0.01),
            timed(own, "sh", "-c", f'head -c {PIPED_MIB}M /dev/zero | "$0" exec -i box cat | cat', program))


def measure() -> Iterator[Figure]:
    with Kitbox("user") as kitbox:
        box = kitbox.create(name="box")
        for number, (what, program) in enumerate(PROGRAMS.items()):
            kitbox("run", "-d", "--tty", box.name, "--", *program)
            tmux = ["-S", str(kitbox.home / f"tmux-{number}"), "-f", "/dev/null"]
            kitbox.callback(kitbox.host, "tmux", *tmux, "kill-server")
            ours, theirs = alternate(ROUNDS, echo(kitbox.terminal("attach", box.name)),
                                     echo(kitbox.terminal(*tmux, "new-session", *program, program="tmux")))
            yield Figure(what, "µs", ours, "tmux", theirs, at_most=1)

        earlier = places.RELEASES / os.environ["BEFORE_JOBS"] / "kitbox"
        (our_true, our_pipe), (their_true, their_pipe) = plain_execs(kitbox, PROGRAM), plain_execs(kitbox, earlier)
        ours, theirs = alternate(EXEC_ROUNDS, our_true, their_true)
        yield Figure("exec true", "ms", ours, "before jobs", theirs, at_most=1)
        ours, theirs = alternate(ROUNDS, our_pipe, their_pipe)
        yield Figure(f"{PIPED_MIB} MiB through exec -i cat", "ms", ours, "before jobs", theirs, at_most=1)
        os.chdir("/")
