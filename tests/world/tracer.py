"""Kills one of kitbox's programs just before a chosen system call, from outside, with ptrace."""

import collections
import contextlib
import ctypes
import functools
import os
import signal
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path

from world import processes
from world.kitbox import PROGRAM, Argument, Kitbox
from world.network import wait_for

CONT, SYSCALL, GET_EVENT_MESSAGE, SEIZE, INTERRUPT, GET_SYSCALL_INFO = 7, 24, 0x4201, 0x4206, 0x4207, 0x420e
MARK_SYSCALLS_AND_FOLLOW = 0x1f
FORK_EVENTS, EXEC_EVENT = (1, 2, 3), 4
SYSCALL_STOP, SYSCALL_ENTRY = signal.SIGTRAP | 0x80, 1
ALL_OF_THIS_THREAD = 0x40000000 | 0x20000000  # __WALL | __WNOTHREAD

# A kill before any other call leaves the same state as one before the next of these.
EFFECTS = frozenset("""
    bind chmod clone clone3 connect execveat fallocate fchmod fchmodat fchown fchownat fdatasync flock fsetxattr
    fsmount fsync ftruncate kill link linkat mkdir mkdirat mknodat mount mount_setattr move_mount openat openat2
    pidfd_send_signal pivot_root pwrite64 pwritev rename renameat renameat2 rmdir sendmsg sendto setns symlink
    symlinkat syncfs umount2 unlink unlinkat write writev exit_group""".split())

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_seccomp = ctypes.CDLL("libseccomp.so.2")
_seccomp.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p


@functools.cache
def _call_name(number: int) -> str:
    return str((_seccomp.seccomp_syscall_resolve_num_arch(0, number) or b"").decode())


@dataclass(frozen=True)
class Point:
    """Counting each call apart keeps a point in place when timing adds a call of another kind."""

    call: str
    ordinal: int

    def __str__(self) -> str:
        return f"{self.call} number {self.ordinal}"


@dataclass
class Trace:
    points: list[Point] = field(default_factory=list)  # those that the victim came to
    killed: bool = False
    status: int = 0
    err: str = ""


class _Tracer:
    """All on one thread, whose end lets go of whatever still runs."""

    def __init__(self, command: "subprocess.Popen[bytes]", victim: str, at: Point | None):
        self.command, self.victim, self.at = command, victim, at
        self.trace = Trace()
        self.counts: collections.Counter[str] = collections.Counter()
        # For each thread or fork of the victim, the process that ran the program. For any other, 0.
        self.leaders: dict[int, int] = {}
        self.early: set[int] = set()  # stopped before their parent was seen to make them

    def seize(self, pid: int, leader: int) -> None:
        if _libc.ptrace(SEIZE, pid, None, MARK_SYSCALLS_AND_FOLLOW) < 0:
            raise OSError(ctypes.get_errno(), f"cannot trace process {pid}")
        self.leaders[pid] = leader
        _libc.ptrace(INTERRUPT, pid, None, None)

    def resume(self, pid: int, deliver: int = 0) -> None:
        _libc.ptrace(SYSCALL if self.leaders[pid] else CONT, pid, None, deliver)

    def on_syscall(self, pid: int) -> None:
        info = (ctypes.c_uint64 * 11)()
        _libc.ptrace(GET_SYSCALL_INFO, pid, ctypes.sizeof(info), info)
        call = _call_name(info[3]) if info[0] & 0xff == SYSCALL_ENTRY else ""
        if call not in EFFECTS or (call == "openat" and not info[6] & os.O_CREAT):
            return
        self.counts[call] += 1
        self.trace.points.append(Point(call, self.counts[call]))
        if self.trace.points[-1] == self.at:
            os.kill(self.leaders[pid], signal.SIGKILL)
            self.trace.killed = True

    def on_stop(self, pid: int, number: int, event: int) -> None:
        if pid not in self.leaders:
            self.early.add(pid)
            return
        if number == SYSCALL_STOP:
            self.on_syscall(pid)
        elif event in FORK_EVENTS:
            child = ctypes.c_ulong()
            _libc.ptrace(GET_EVENT_MESSAGE, pid, None, ctypes.byref(child))
            self.leaders[child.value] = self.leaders[pid]
            if child.value in self.early:
                self.resume(child.value)
        elif event == EXEC_EVENT:
            with contextlib.suppress(OSError):
                self.leaders[pid] = pid if Path(f"/proc/{pid}/exe").readlink().name == self.victim else 0
        self.resume(pid, 0 if event or number == SYSCALL_STOP else number)

    def run(self) -> None:
        assert self.command.stdin
        try:
            self.seize(self.command.pid, 0)
            for pid in processes.running(self.victim):
                for task in Path(f"/proc/{pid}/task").glob("*"):
                    with contextlib.suppress(ProcessLookupError):
                        self.seize(int(task.name), pid)
        finally:
            os.write(self.command.stdin.fileno(), b"\n")
        while not self.trace.killed and self.command.returncode is None:
            pid, status = os.waitpid(-1, ALL_OF_THIS_THREAD)
            if os.WIFSTOPPED(status):
                self.on_stop(pid, os.WSTOPSIG(status), status >> 16)
            elif pid == self.command.pid:
                self.command.returncode = os.waitstatus_to_exitcode(status)


def trace(kitbox: Kitbox, args: list[Argument], victim: str, at: Point | None = None, patience: float = 600) -> Trace:
    """Runs kitbox, and kills the program `victim` if it comes to `at`, whether it ran before or starts meanwhile."""
    errors = os.memfd_create("stderr")  # not a pipe, whose end would make us wait for every orphan
    command = kitbox.spawn("sh", "-c", 'read -r _; exec "$@"', "sh", PROGRAM, *args, stdout=subprocess.DEVNULL,
                           stderr=errors)
    tracer = _Tracer(command, victim, at)
    thread = threading.Thread(target=tracer.run, daemon=True)
    thread.start()
    thread.join(patience)
    assert not thread.is_alive(), f"kitbox {args[0]} hangs"
    # `join` returns before the kernel's thread ends. Until then, a wait would take a tracee's stop for its end.
    wait_for(lambda: not Path(f"/proc/self/task/{thread.native_id}").exists(), "the tracer to end")
    command.communicate(timeout=patience)
    tracer.trace.status = command.returncode
    tracer.trace.err = os.pread(errors, 1 << 16, 0).decode(errors="replace")
    os.close(errors)
    return tracer.trace
