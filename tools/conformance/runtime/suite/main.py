"""The command line of `kitbox conformance runtime`, and its report."""

import argparse
import dataclasses
import fnmatch
import ipaddress
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn

from suite import checks
from suite.driver import Adapter, Broken, Interrupted
from suite.images import Base, Registry
from suite.origins import Origins
from suite.trial import STATUSES, Bench, Check, Finding, Trial

DEFAULT_BASE = "docker.io/library/python:3-bookworm"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        sys.exit(f"kitbox: {message}")


def parse() -> argparse.Namespace:
    parser = Parser(prog="kitbox conformance runtime")
    parser.add_argument("--adapter", default="")
    parser.add_argument("--base", default=DEFAULT_BASE)
    parser.add_argument("--only", action="append", default=[])
    parser.add_argument("--jobs", type=int, default=1, choices=range(1, 33))
    parser.add_argument("--mock-address", type=ipaddress.IPv4Address, default="127.0.0.1")
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--json", action="store_true")
    return parser.parse_args()


def choose(globs: list[str]) -> list[Check]:
    found = {glob: [check for check in checks.ALL if fnmatch.filter([check.name, *check.ids], glob)] for glob in globs}
    for glob in (glob for glob in globs if not found[glob]):
        sys.exit(f"kitbox: no check matches '{glob}'; --list shows them")
    return [check for check in checks.ALL if not globs or any(check in some for some in found.values())]


def show_list(chosen: list[Check], as_json: bool) -> None:
    if as_json:
        print(json.dumps({"checks": [{"name": each.name, "needs": each.needs, "ids": each.ids} for each in chosen]}))
    else:
        print("\n".join(f"{check.name:28}{id}" for check in chosen for id in check.ids))


def show(finding: Finding) -> None:
    detail = "".join(c if c.isprintable() else repr(c)[1:-1] for c in finding.detail)
    print(f"{finding.status.upper():6}{finding.id} [{finding.check}]{': ' * bool(detail)}{detail}", flush=True)


def set_up(options: argparse.Namespace, scratch: Path) -> tuple[Adapter, Registry, Origins]:
    if not (program := shutil.which(options.adapter)):
        sys.exit(f"kitbox: the adapter '{options.adapter}' is not an executable file")
    try:
        registry = Registry(Base(options.base, scratch))
    except (OSError, ValueError, LookupError, subprocess.CalledProcessError) as error:
        sys.exit(f"kitbox: cannot use the base image {options.base}: {error}; give --base oci:DIR[:TAG], or a "
                 "reference that skopeo can copy")
    try:
        origins = Origins(str(options.mock_address), scratch)
    except OSError as error:
        sys.exit(f"kitbox: cannot listen at {options.mock_address}: {error.strerror}; give an address of this host")
    return Adapter(os.path.abspath(program), scratch, origins.environment), registry, origins


def run(bench: Bench, chosen: list[Check], jobs: int) -> Iterator[Finding]:
    with ThreadPoolExecutor(jobs) as pool:
        try:
            for findings in pool.map(lambda check: Trial(bench, check).run(), chosen):
                yield from findings
        finally:
            bench.adapter.stopping.set()


def main() -> NoReturn:
    options = parse()
    chosen = choose(options.only)
    if options.list:
        show_list(chosen, options.json)
        sys.exit(0)
    findings: list[Finding] = []
    signals: list[int] = []
    with tempfile.TemporaryDirectory(prefix="kitbox-suite-") as scratch:
        ending = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        for number in ending:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
        adapter, registry, origins = set_up(options, Path(scratch))

        def stop(received: int, _: object) -> None:
            signals.append(received)
            adapter.stopping.set()

        for number in ending:
            signal.signal(number, stop)
        try:
            claims = frozenset(adapter("capabilities").text().split())
        except (Broken, Interrupted, OSError) as error:
            claims = frozenset()
            results = iter([Finding("protocol/capabilities", "capabilities", "fail", str(error) or "interrupted")])
        else:
            results = run(Bench(adapter, registry, origins, Path(scratch), claims), chosen, options.jobs)
        for finding in results:
            findings.append(finding)
            if not options.json and finding.detail != "interrupted":
                show(finding)

    counts = {status: sum(finding.status == status for finding in findings) for status in STATUSES}
    conforms = not (counts["fail"] or counts["error"] or signals)
    if options.json:
        print(json.dumps({"conforms": conforms, "claims": sorted(claims), "counts": counts,
                          "findings": [dataclasses.asdict(finding) for finding in findings]}, indent=2))
    else:
        print(", ".join(f"{count} {status}" for status, count in counts.items()) + "; interrupted" * bool(signals))
    sys.exit(128 + signals[0] if signals else 0 if conforms else 1)
