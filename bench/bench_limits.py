"""How fast input past a limit is refused, and how time and memory grow at ten times a usual size."""

import random
import statistics
from collections.abc import Callable, Iterator

from figures import Figure, alternate, milliseconds
from world import limits
from world.kitbox import Kitbox
from world.limits import CAPPED, LIMITS, Arguments, Limit

ROUNDS = 3
USUAL: list[tuple[str, Callable[[Kitbox, int], Arguments], int]] = [
    ("hosts in a descriptor", lambda kitbox, n: limits.allowing(kitbox, *(f"h{i}.test" for i in range(n))), 2000),
    ("rules in a policy", limits.rules, 5000),
    ("entries in a layer", lambda _, n: limits.pull({f"d{i // 100}/f{i}": "" for i in range(n)}), 3000),
    ("MB in a layer", lambda _, n: limits.pull({"file": random.Random(1).randbytes(n * 10**6)}), 5),
    ("layers", lambda _, n: limits.pull(*({"file": str(i)} for i in range(n))), 5),
    ("mounts", limits.mounts, 20),
]


def refusal(kitbox: Kitbox, limit: Limit) -> Figure:
    command = limit.command(kitbox, limit.most + 1)

    def refuse() -> None:
        result = kitbox.host(*CAPPED, *command, status=None)
        if limit.words not in result.err + result.out:
            raise RuntimeError(f"{limit.name}: {result}")

    # A million entries can be counted only by reading them.
    target = None if limit.name == "entries" else 1000
    [times] = alternate(ROUNDS, milliseconds(refuse))
    return Figure(f"Refuse past the limit: {limit.name}", "ms", times, at_most=target)


def cost(kitbox: Kitbox, command: Arguments) -> tuple[float, float]:
    """Milliseconds, and the peak MiB of the largest process that the command waits for."""
    times, peaks = [], []

    def run() -> None:
        peaks.append(int(kitbox.host("/usr/bin/time", "-f%M", *CAPPED, *command).err.split()[-1]) / 1024)

    for _ in range(ROUNDS):
        kitbox.use_empty_store()
        times.append(milliseconds(run)())
    return statistics.median(times), statistics.median(peaks)


def measure() -> Iterator[Figure]:
    for limit in LIMITS:
        with Kitbox("user") as kitbox:
            kitbox.use_empty_store()
            yield refusal(kitbox, limit)
    with Kitbox("user") as kitbox:
        for what, command, size in USUAL:
            small, large = (cost(kitbox, command(kitbox, each)) for each in (size, 10 * size))
            for unit, usual, tenfold in zip(("ms", "MiB"), small, large):
                yield Figure(f"{10 * size:,} {what}", unit, [tenfold], f"{size:,}:", [usual], at_most=12)
