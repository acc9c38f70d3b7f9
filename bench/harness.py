"""Runs each bench_NAME.py, or those named, and prints its figures against their targets. Use `make bench`."""

import importlib
import os
import platform
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

import chart
from figures import Figure
from world import places

ROW = "{:<52} {:>14} {:>24} {:>6}  {}"


def median(samples: Sequence[float], unit: str) -> str:
    value = statistics.median(samples)
    return f"{value:,.{0 if value >= 100 else 1}f} {unit}"


def row(figure: Figure) -> str:
    unit = "" if figure.peer else f" {figure.unit}"
    bounds = {"at most": figure.at_most, "at least": figure.at_least}
    target = ", ".join(f"{words} {bound:g}{unit}" for words, bound in bounds.items() if bound is not None)
    verdict = target and f"{target}: {'met' if figure.met else 'MISSED'}"
    peer = figure.peer and f"{figure.peer} {median(figure.theirs, figure.unit)}"
    ratio = figure.peer and f"{figure.score:.2f}"
    return ROW.format(figure.what, median(figure.ours, figure.unit), peer, ratio, verdict).rstrip()


def main(wanted: list[str]) -> int:
    places.require_world()
    known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    if unknown := set(wanted) - set(known):
        sys.exit(f"No benchmark is called {', '.join(sorted(unknown))}. There are: {', '.join(known)}")

    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    print(f"Medians on Linux {platform.release()}, {platform.machine()}, {cores} cores, load {load:.1f}\n")
    print(ROW.format("", "kitbox", "peer", "ratio", "target"))
    figures = []
    for name in wanted or known:
        for figure in importlib.import_module(f"bench_{name}").measure():
            print(row(figure), flush=True)
            figures.append(figure)
    if starts := [figure for figure in figures if figure.what == "Start"]:
        (places.PROGRAMS / "start.svg").write_text(chart.bars("Start, run true, and tear down (median)", starts))
    return 0 if all(figure.met for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
