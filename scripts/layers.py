#!/usr/bin/python3
"""Checks the shape of src/, which docs/architecture.md explains. `make lint` runs it."""

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
MAX_C_FILES = 40


def folders_in_order() -> tuple[list[str], list[str]]:
    """The libraries and the programs, as meson.build lists them."""
    libraries, programs = (CHECKOUT / "meson.build").read_text().split("# The programs, which nothing else uses.")
    pattern = re.compile(r"subdir\('src/(\w+)'\)")
    return pattern.findall(libraries), pattern.findall(programs)


def wrong_includes(source: Path) -> Iterator[str]:
    libraries, programs = folders_in_order()
    for path in sorted(source.rglob("*.[ch]")):
        own = path.relative_to(source).parts[0]
        if own not in libraries + programs:
            yield f"{path}: meson.build does not list the folder src/{own}"
            continue
        allowed = libraries[:libraries.index(own)] if own in libraries else libraries
        for header in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
            if ".." in header or header.split("/")[0] not in [*allowed, own]:
                yield f"{path}: {own}/ may use only the libraries before it in meson.build, and not {header}"


def crowded_folders(source: Path) -> Iterator[str]:
    for folder, count in Counter(path.parent for path in source.rglob("*.c")).items():
        if count > MAX_C_FILES:
            yield f"{folder}: {count} C files are more than the limit of {MAX_C_FILES}; split the folder"


def borrowed_sources(build: Path) -> Iterator[str]:
    """A target's sources lie in the folder of its meson.build, or in one below that has no meson.build of its own."""
    for target in json.loads(subprocess.check_output(["meson", "introspect", "--targets", build])):
        declared = Path(target["defined_in"]).resolve()
        sources = [Path(name).resolve() for group in target["target_sources"] for name in group.get("sources", [])]
        for path in sources:
            if path.suffix in (".c", ".cc") and build not in path.parents:
                owner = next(folder for folder in path.parents if (folder / "meson.build").exists())
                if owner != declared.parent:
                    yield f"{declared}: {target['name']} compiles {path}; link that folder's library instead"


def main(build: Path) -> int:
    source = CHECKOUT / "src"
    problems = [*wrong_includes(source), *crowded_folders(source), *borrowed_sources(build)]
    for problem in problems:
        print(problem.replace(f"{CHECKOUT}/", ""))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
