"""Runs `git status` on 50,000 files in a sandbox, beside the same command on the host."""

from collections.abc import Callable, Iterator

from figures import Figure, alternate
from world.kitbox import Kitbox, Result

FOLDERS = 500
FILES_EACH = 100
ROUNDS = 15
# Timed by the shell on both sides, so that the cost of `kitbox exec` is left out.
TIMED = "TIMEFORMAT=%R; time git status --porcelain"


def timed(run: Callable[[], Result]) -> Callable[[], float]:
    def probe() -> float:
        result = run()
        assert result.out == ""
        return float(result.err) * 1000

    return probe


def measure() -> Iterator[Figure]:
    with Kitbox("user") as kitbox:
        for folder in range(FOLDERS):
            for file in range(FILES_EACH):
                kitbox.write(f"folder{folder}/file{file}", f"{file}\n" * 200)
        # Git reads a file again while it is no older than the index.
        kitbox.host("sh", "-ec", "git init -q; sleep 2; git add .; "
                    "git -c user.name=Bench -c user.email=bench@example.test commit -qm files", timeout=300)
        box = kitbox.create()
        ours, theirs = alternate(ROUNDS, timed(lambda: box.sh(TIMED)), timed(lambda: kitbox.host("bash", "-c", TIMED)))
        yield Figure(f"git status on {FOLDERS * FILES_EACH:,} files", "ms", ours, "host", theirs, at_most=1.1)
