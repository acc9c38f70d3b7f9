"""What processes in the world use, from /proc."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import struct
import time
from pathlib import Path

from world import places
from world.network import wait_for

PROC = Path("/proc")
QEMU = "qemu-system-x86_64"
PR_SET_CHILD_SUBREAPER = 36


def running(program: str) -> list[int]:
    """The live processes whose executable has this file name, but not its forks that answer renames."""
    found = []
    for folder in PROC.glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "exe").readlink().name == program and (folder / "comm").read_bytes() != b"kitbox-renames\n":
                found.append(int(folder.name))
    return found


def the_only(program: str) -> int:
    """The one process of this program, once its short-lived forks have ended or become other programs."""
    def alone() -> int | None:
        found = running(program)
        return found[0] if len(found) == 1 else None

    return wait_for(alone, f"exactly one {program}")


def named(name: str) -> list[int]:
    """The live processes that have given themselves this name."""
    found = []
    for folder in PROC.glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "comm").read_bytes() == f"{name}\n".encode() and (folder / "exe").readlink():
                found.append(int(folder.name))
    return found


def _kilobytes(file: Path, field: str) -> int:
    return next(int(line.split()[1]) for line in file.read_text().splitlines() if line.startswith(field + ":"))


def peak_mebibytes(pid: int) -> float:
    """The most resident memory that it has ever held."""
    return _kilobytes(PROC / str(pid) / "status", "VmHWM") / 1024


def proportional_mebibytes(pid: int) -> float:
    """Resident memory now, with shared pages divided among those who share them."""
    return _kilobytes(PROC / str(pid) / "smaps_rollup", "Pss") / 1024


def private_mebibytes(pid: int) -> float:
    """Resident memory that no other process shares."""
    rollup = PROC / str(pid) / "smaps_rollup"
    return (_kilobytes(rollup, "Private_Clean") + _kilobytes(rollup, "Private_Dirty")) / 1024


def cpu_seconds(pid: int) -> float:
    """User and system time so far, of all its threads, to the nanosecond."""
    clock = ctypes.c_int()
    if failure := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(failure, "clock_getcpuclockid")
    return time.clock_gettime(clock.value)


def lock_holder(file: Path) -> int:
    """The process that holds a POSIX lock on this file."""
    with file.open() as opened:
        question = struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0)
        return int(struct.unpack("hhqqi", fcntl.fcntl(opened, fcntl.F_GETLK, question))[4])


def sharing_pid_namespace(pid: int) -> list[int]:
    namespace = (PROC / str(pid) / "ns/pid").readlink()
    found = []
    for folder in PROC.glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "ns/pid").readlink() == namespace:
                found.append(int(folder.name))
    return found


def running_inside(program: str) -> list[int]:
    """As `running`, for a program in a sandbox. On the host, all that runs in a guest is its QEMU."""
    return running(QEMU if places.ISOLATION == "vm" else program)


def network_namespace(name: str) -> Path:
    """The namespace that `readlink /proc/self/ns/net` calls by this name, through its oldest process."""
    for pid in sorted(int(folder.name) for folder in PROC.glob("[0-9]*")):
        with contextlib.suppress(OSError):
            if os.readlink(link := PROC / str(pid) / "ns/net") == name:
                return link
    raise LookupError(name)


def guest_memory(qemu: int) -> Path:
    return next(fd for fd in (PROC / str(qemu) / "fd").iterdir() if "memory-backend" in os.readlink(fd))


def holds(sparse_file: Path, text: bytes) -> bool:
    """Skips the holes, since a guest's disk is larger than the host's memory."""
    if sparse_file.stat().st_size == 0:
        return False
    with sparse_file.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        end = 0
        with contextlib.suppress(OSError):  # there is no more data
            while True:
                start = file.seek(end, os.SEEK_DATA)
                end = file.seek(start, os.SEEK_HOLE)
                if content.find(text, start, end) >= 0:
                    return True
    return False


def memory_holds(pid: int, needle: bytes) -> bool:
    """Searches all that the process can write, which includes its arguments and environment, or a QEMU's guest."""
    if pid in running(QEMU):
        return holds(guest_memory(pid), needle)
    ended = contextlib.suppress(FileNotFoundError, ProcessLookupError)
    with ended, (PROC / str(pid) / "mem").open("rb", buffering=0) as memory:
        for line in (PROC / str(pid) / "maps").read_text().splitlines():
            span, rights = line.split()[:2]
            start, end = (int(address, 16) for address in span.split("-"))
            if rights.startswith("rw") and needle in os.pread(memory.fileno(), end - start, start):
                return True
    return False


def descendants(pid: int) -> list[int]:
    children = [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return [each for child in children for each in (child, *descendants(child))]


def status_of(pid: int) -> dict[str, str]:
    return dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())


class Orphans:
    """In this context, processes that outlive their parents become ours, so that we learn how they end."""

    def __enter__(self) -> "Orphans":
        self._adopt(True)
        return self

    def __exit__(self, *_: object) -> None:
        self._adopt(False)

    @staticmethod
    def _adopt(wanted: bool) -> None:
        if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(wanted), 0, 0, 0) < 0:
            raise OSError(ctypes.get_errno(), "prctl")

    def statuses(self, program: str) -> list[int]:
        """Waits for each that runs this program. A negative status is the signal that killed it."""
        children = [int(pid) for file in PROC.glob("self/task/*/children") for pid in _read_if_there(file).split()]
        # A process that has ended has no executable any more, only a name that is cut to 15 bytes.
        named = [pid for pid in children if _read_if_there(PROC / str(pid) / "comm").strip() == program[:15]]
        return [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in named]


def _read_if_there(file: Path) -> str:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return file.read_text()
    return ""
