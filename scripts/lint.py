#!/usr/bin/python3
"""Runs every linter, in parallel, on the files and folders named, or on the whole project. Use `make lint`."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
BUILD = CHECKOUT / "build/lint"

GCC_ANALYZER = [
    "-fanalyzer",
    "-O0",  # it runs after the optimizer, and reports on code that only the optimizer wrote
    "-U_FORTIFY_SOURCE",
]
# At its default of 225,000 states for each function, clang's analyzer alone would take most of CI's time.
CLANG_ANALYZER = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000"]

Command = list[str]


def project_files(wanted: list[str]) -> list[Path]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *wanted]
    names = subprocess.check_output(listing, text=True).split("\0")
    return [path for path in map(Path, names) if path.is_file()]


def is_shell(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".sh" or file.readline(40).strip() in (b"#!/bin/sh", b"#!/bin/bash")


def is_typed_python(path: Path) -> bool:
    return path.suffix == ".py" and not path.name.startswith("test_")


def compiler_flags(source: Path, database: list[dict[str, str]]) -> list[str]:
    """The flags that build `source`, or else the closest file in its language."""
    def closeness(entry: dict[str, str]) -> tuple[bool, int]:
        built = (BUILD / entry["file"]).resolve()
        return built.suffix == source.suffix, len(os.path.commonpath([built, CHECKOUT / source]))

    words = shlex.split(max(database, key=closeness)["command"])
    flags = [word for word in words[:words.index("-MD")] if word.startswith("-")]
    return [flag for flag in flags if flag != "-g" and not flag.startswith("-fdiagnostics-color")]


def analyses(sources: list[Path]) -> Iterator[Command]:
    database = json.loads((BUILD / "compile_commands.json").read_text())
    for source in sorted(sources, key=lambda path: -path.stat().st_size):
        flags, file = compiler_flags(source, database), str(CHECKOUT / source)
        in_build = ["env", f"--chdir={BUILD}"]
        is_analyzed = source.parts[0] != "tests"
        tidy = ["clang-tidy", "--quiet", *([] if is_analyzed else ["--checks=-clang-analyzer-*"])]
        yield [*in_build, *tidy, file, "--", *flags, *CLANG_ANALYZER, "-U_FORTIFY_SOURCE", "-w"]
        if is_analyzed and source.suffix == ".c":
            yield [*in_build, "gcc", *flags, *GCC_ANALYZER, "-S", "-o", os.devnull, file]


def commands(files: list[Path]) -> Iterator[Command]:
    by_tool = {
        "mypy": [path for path in files if is_typed_python(path)],
        "flake8": [path for path in files if path.suffix == ".py"],
        "shellcheck --external-sources": [path for path in files if is_shell(path)],
        "clang-format --dry-run --Werror": [path for path in files if path.suffix in (".c", ".h", ".cc")],
    }
    for tool, paths in by_tool.items():
        if paths:
            yield [*tool.split(), *map(str, paths)]
    yield ["scripts/requirements.py", "--check"]
    yield ["scripts/layers.py", str(BUILD)]
    yield from analyses([path for path in files if path.suffix in (".c", ".cc")])


def passes(command: Command) -> bool:
    # Debian's Python tools see Debian's Python libraries, which another Python on the path may not.
    environment = os.environ | {"PATH": "/usr/bin:" + os.environ["PATH"]}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment)
    if done.returncode != 0:
        print(done.stdout, end="", flush=True)
    return done.returncode == 0


def main(wanted: list[str]) -> int:
    os.chdir(CHECKOUT)
    files = project_files(wanted)
    if not files:
        sys.exit(f"lint: no file of the project matches {shlex.join(wanted)}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, commands(files)))
    print(f"lint: {results.count(True)} checks passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
