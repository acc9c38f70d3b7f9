"""What a benchmark yields, and how it takes its samples."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    what: str
    unit: str
    ours: Sequence[float]
    peer: str = ""
    theirs: Sequence[float] = ()
    # The target: a bound on ours divided by theirs, or without a peer, on ours itself.
    at_most: float | None = None
    at_least: float | None = None

    @property
    def score(self) -> float:
        return statistics.median(self.ours) / (statistics.median(self.theirs) if self.peer else 1)

    @property
    def met(self) -> bool:
        return (self.at_most is None or self.score <= self.at_most) and self.score >= (self.at_least or 0)


def alternate(rounds: int, *probes: Callable[[], float]) -> list[list[float]]:
    """Samples of each probe, after a round to warm up. Taking turns spreads the machine's noise over all."""
    table = [[probe() for probe in probes] for _ in range(1 + rounds)]
    return [list(samples) for samples in zip(*table[1:])]


def milliseconds(action: Callable[[], object]) -> Callable[[], float]:
    """A probe that times `action`."""
    def probe() -> float:
        start = time.perf_counter()
        action()
        return (time.perf_counter() - start) * 1000

    return probe
