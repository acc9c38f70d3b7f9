"""A verdict should cost the same however many host rules there are."""

import subprocess
from collections.abc import Iterator

from figures import Figure, alternate
from world import places


def nanoseconds(rules: int) -> float:
    return float(subprocess.check_output([places.PROGRAMS / "bench/bench-matcher", str(rules)]))


def measure() -> Iterator[Figure]:
    many, few = alternate(15, lambda: nanoseconds(10_000), lambda: nanoseconds(10))
    yield Figure("A verdict under 10,000 host rules", "ns", many, "10 rules", few, at_most=1.2)
