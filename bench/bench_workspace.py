"""Checkpoints, `git status` in each kind of workspace, and `fork`, at two sizes ten times apart."""

import itertools
import os
from collections.abc import Callable, Iterator

from figures import Figure, alternate, milliseconds
from world.kitbox import Argument, Kitbox, Result, Sandbox
from world.scarce import small_disk

USUAL_SIZE = 50_000
SIZES = [int(size) for size in os.environ.get("KITBOX_BENCH_FILES", f"{USUAL_SIZE} {10 * USUAL_SIZE}").split()]
FILES_EACH = 100
ROUNDS = 9
SLOW_ROUNDS = 3
PATIENCE = 1200
# Timed by the shell on both sides, so that the cost of `kitbox exec` is left out.
TIMED = "TIMEFORMAT=%R; time git status --porcelain"
KINDS: list[tuple[str, list[str], float]] = [
    ("guarded", [], 1.25), ("private", ["--private"], 1.5), ("with --hide", ["--hide", ".env"], 2.5)]

Probe = Callable[[], float]


def timed_by_shell(run: Callable[[], Result]) -> Probe:
    def probe() -> float:
        result = run()
        assert result.out == ""
        return float(result.err.splitlines()[0]) * 1000

    return probe


def after(prepare: Callable[[], object], action: Callable[[], object]) -> Probe:
    """What was written before is on the disk when the clock starts, so that neither side waits for the other's."""
    def probe() -> float:
        prepare()
        os.sync()
        return milliseconds(action)()

    return probe


def make_repository(kitbox: Kitbox, count: int) -> None:
    """No two files are the same, so that a checkpoint has to store each."""
    for folder in range(count // FILES_EACH):
        for file in range(FILES_EACH):
            kitbox.write(f"part{folder // 50}/folder{folder}/file{file}", f"{folder} {file}\n" * 100)
    kitbox.write(".env", "made-up")
    # Git reads a file again while it is no older than the index. One pack is quicker to make than loose objects.
    kitbox.host("sh", "-ec", "git init -q; echo .env > .gitignore; sleep 2; git -c core.bigFileThreshold=1 add .; "
                "git -c gc.auto=0 -c user.name=Bench -c user.email=bench@example.test commit -qm files",
                timeout=PATIENCE)


def measure_checkpoints(kitbox: Kitbox, count: int) -> Iterator[Figure]:
    files, copy = f"{count:,} files", kitbox.workspace.parent / "copy"

    def host(*argv: Argument) -> Callable[[], Result]:
        return lambda: kitbox.host(*argv, timeout=PATIENCE)

    def checkpoint() -> Result:
        return kitbox("checkpoint", timeout=PATIENCE)

    def forget() -> None:
        kitbox("checkpoints", "--rm-all", status=None, timeout=PATIENCE)

    probes = after(forget, checkpoint), after(host("rm", "-rf", copy), host("cp", "-a", ".", copy))
    # At the larger size a round takes minutes, so it gets one.
    ours, theirs = alternate(SLOW_ROUNDS, *probes) if count <= USUAL_SIZE else ([probe()] for probe in probes)
    yield Figure(f"First checkpoint of {files}", "ms", ours, "cp -a", theirs, at_most=1.5)

    edits = itertools.count()

    def edit() -> None:
        kitbox.write("part0/folder0/file0", f"edit {next(edits)}\n")

    ours, theirs = alternate(ROUNDS, after(edit, checkpoint), after(edit, host("git", "status", "--porcelain")))
    yield Figure(f"Checkpoint after one edit in {files}", "ms", ours, "git status", theirs, at_most=1.5)
    kitbox.host("sh", "-ec", "git checkout -q .; sleep 2; git status -s", timeout=PATIENCE)


def measure_status(kitbox: Kitbox, count: int) -> Iterator[Figure]:
    for name, options, target in KINDS:
        box = kitbox.create(options=options, timeout=PATIENCE)
        ours, theirs = alternate(ROUNDS, timed_by_shell(lambda: box.sh(TIMED, timeout=PATIENCE)),
                                 timed_by_shell(lambda: kitbox.host("bash", "-c", TIMED, timeout=PATIENCE)))
        yield Figure(f"git status on {count:,} files, {name}", "ms", ours, "host", theirs, at_most=target)
        kitbox("rm", "-f", box.name, timeout=PATIENCE)


def measure_fork(kitbox: Kitbox, count: int) -> Iterator[Figure]:
    source = kitbox.create(options=["--private"], timeout=PATIENCE)
    source.sh("for place in . ~; do for n in $(seq 500); do head -c 1M /dev/urandom > $place/new$n; done; done",
              timeout=PATIENCE)
    kitbox("stop", source.name)
    names = (f"fork{number}" for number in itertools.count())
    start: list[Argument] = [
        "run", "--rm", *kitbox.options(), "host", kitbox.mkdir(kitbox.home / "empty"), "--", "true"]
    ours, theirs = alternate(ROUNDS, after(lambda: None, lambda: kitbox("fork", source.name, next(names))),
                             after(lambda: None, lambda: kitbox(*start)))
    assert Sandbox(kitbox, "fork0").sh("ls new* ~/new* | wc -l").out == "1000\n"
    yield Figure(f"Fork with 1 GB of changes, {count:,} files", "ms", ours, "plain start", theirs, at_most=3)
    kitbox("rm", "-f", *kitbox("ls", "-q").out.split(), timeout=PATIENCE)


def measure_size(count: int) -> Iterator[Figure]:
    with Kitbox("user") as kitbox:
        # The files and two copies of them take a block each.
        disk = small_disk(kitbox, 4096 + count * 16 // 1024, inodes=5 * count)
        kitbox.use_empty_store(disk)
        kitbox.workspace = kitbox.mkdir(disk / "project")
        make_repository(kitbox, count)
        for part in (measure_checkpoints, measure_status, measure_fork):
            yield from part(kitbox, count)


def measure() -> Iterator[Figure]:
    for count in SIZES:
        yield from measure_size(count)
