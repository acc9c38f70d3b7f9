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
# They write to standard error for a helper program, which has no ui, and when memory has run out.
DEFAULT_OUTPUT = {"base/alloc.c", "base/error.c", "base/ui.c"}
BUILD_TOOLS = {"filter_compiler.c"}  # programs that run only while kitbox is built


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


def code_of(path: Path) -> str:
    """The file without its comments and strings."""
    return re.sub(r"""/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])+'""", " ", path.read_text(), flags=re.DOTALL)


def hidden_environment(source: Path) -> Iterator[str]:
    """A library reads only the environment that its program has handed over. init has none from the host."""
    libraries, _ = folders_in_order()
    direct = re.compile(r"\b(environ|(?:secure_)?getenv|(?:un)?setenv|putenv|clearenv"
                        r"|posix_spawnp|exec(?:[lv]p?|vpe))\b")
    for path in sorted(source.rglob("*.[ch]")):
        parts = path.relative_to(source).parts
        code = code_of(path)
        has_main = re.search(r"^int main\(", code, re.MULTILINE)
        if has_main and parts[0] != "init" and path.name not in BUILD_TOOLS and "env_use(" not in code:
            yield f"{path}: main() must hand its environment over with env_use()"
        if parts[0] in libraries and "helper" not in parts and not has_main:
            for name in sorted(set(direct.findall(code))):
                yield f"{path}: a library may not use {name}; use base/env.h"


def direct_output(source: Path) -> Iterator[str]:
    """A library reaches its user through base/ui.h, and a command's streams are those that its caller passes."""
    libraries, _ = folders_in_order()
    direct = re.compile(r"\b(stdin|stdout|stderr)\b|\b(v?printf|puts|putchar|perror|getchar)\(")
    standard_fd = re.compile(r"\bSTD(?:IN|OUT|ERR)_FILENO\b")
    for path in sorted(source.rglob("*.[ch]")):
        name = path.relative_to(source)
        code = code_of(path)
        is_program = "helper" in name.parts or re.search(r"^int main\(", code, re.MULTILINE)
        if name.parts[0] not in libraries or is_program or str(name) in DEFAULT_OUTPUT:
            continue
        for word in sorted({stream or call for stream, call in direct.findall(code)}):
            yield f"{path}: a library may not use {word}; use base/ui.h"
        if name.parts[0] == "sandbox":
            for word in sorted(set(standard_fd.findall(code))):
                yield f"{path}: an operation may not use {word}; take a struct streams from the caller"


def stray_sql(source: Path) -> Iterator[str]:
    for path in sorted(source.rglob("*.[ch]")):
        if path.relative_to(source).parts[0] == "store":
            continue
        if '"store/sql.h"' in path.read_text() or re.search(r"\bstate_query", code_of(path)):
            yield f"{path}: only store/ may query the state; add a function to the table's file there"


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
    problems = [*wrong_includes(source), *crowded_folders(source), *hidden_environment(source),
                *direct_output(source), *stray_sql(source), *borrowed_sources(build)]
    for problem in problems:
        print(problem.replace(f"{CHECKOUT}/", ""))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
