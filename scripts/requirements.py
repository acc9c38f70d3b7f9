#!/usr/bin/python3
"""Writes docs/conformance.md from the ids that tests name. With --check, only says what is wrong with the account."""

import ast
import csv
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PAGE = CHECKOUT / "docs/conformance.md"
ID = re.compile(r"(?:SPEC-v3 §[\d.]+|[a-z-]+@\d+)/[a-z0-9-]+")

Row = dict[str, str]
Claim = tuple[str, str]  # an id, and the test or check that names it

INTRODUCTION = """\
# Conformance

This page shows how each requirement of the [Kit](glossary.md) specification is tested. Look up its id below, and run
the test beside it. For `volume@1/advisory-size-disclosed`, that is:

    scripts/e2e tests/e2e/test_storage.py::test_size_is_advisory_as_the_manual_says

The specification, with the capability types that kitbox implements, has {total} requirements with an id. A test or a
check of the [runtime suite](conformance-suites.md) covers {covered}, and the other {excused} say why none can.
`make conformance-page` writes this page.

A `kit` requirement binds an author or a publisher, a `resolve` one whatever composes Kits, and a `runtime` one
whatever runs them. Tests are in `tests/e2e` and `tests/unit`, and `runtime suite: NAME` is what `kitbox conformance
runtime --only NAME` runs. "Kit suite" marks a rule that `kitbox conformance kit` reports under its id.

A test names its ids with `@pytest.mark.requirement("ID")`, or with `/* requirement: ID */` above a C function.
`tests/requirements.tsv` has the ids and the reasons. `make lint` fails when this page credits a test that is gone,
when an id has neither test nor reason, and when a test names an unknown id. The page need not list a newly added
test.

kitbox departs from one of them on purpose. A hook whose phase may reach a host also gets the variables that
[name the sandbox's CA](trust.md#variables), which `lifecycle@1/hook-env-restricted` does not allow. The tests of that
requirement use hooks with no network.

## The commits that kitbox follows

| Document | Repository | Commit |
|---|---|---|
"""


def read_table(name: str) -> list[Row]:
    with (CHECKOUT / "tests" / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", restval=""))


def functions(path: Path) -> Iterator[ast.FunctionDef]:
    return (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.FunctionDef))


def decorators(function: ast.FunctionDef, name: str) -> list[ast.Call]:
    calls = [each for each in function.decorator_list if isinstance(each, ast.Call)]
    return [call for call in calls if ast.unparse(call.func).rpartition(".")[2] == name]


def claims() -> Iterator[Claim]:
    for path in sorted(CHECKOUT.glob("tests/e2e/test_*.py")):
        for function in functions(path):
            for call in decorators(function, "requirement") if function.name.startswith("test_") else []:
                for argument in call.args:
                    name = argument.value if isinstance(argument, ast.Constant) else ast.unparse(argument)
                    yield name, f"{path.name}::{function.name}"
    for path in sorted(CHECKOUT.glob("tests/unit/test_*.c")):
        for names, test in re.findall(r"\* requirement:(.*?)\*/\s*[^(]*?(\w+)\(", path.read_text("utf-8"), re.DOTALL):
            for name in names.split(","):
                yield name.strip(" \n*"), f"{path.name}::{test}"
    for path in sorted(CHECKOUT.glob("tools/conformance/runtime/suite/checks/*.py")):
        for function in functions(path):
            for node in ast.walk(function) if decorators(function, "check") else []:
                if isinstance(node, ast.Constant) and ID.fullmatch(str(node.value)):
                    yield node.value, f"runtime suite: {function.name.replace('_', '-')}"


def render(rows: list[Row], tests: dict[str, list[str]]) -> str:
    judged = {name for path in CHECKOUT.glob("src/judge/*.c") for name in ID.findall(path.read_text("utf-8"))}
    covered = sum(row["id"] in tests for row in rows)
    page = INTRODUCTION.format(total=len(rows), covered=covered, excused=len(rows) - covered)
    for pin in read_table("specification.tsv"):
        page += f"| {pin['document']} | `{pin['repository']}` | `{pin['commit']}` |\n"
    for document, members in itertools.groupby(rows, lambda row: re.split("[ /]", row["id"])[0]):
        page += f"\n## {document}\n\n| Id | Level | Side | Covered by |\n|---|---|---|---|\n"
        for row in members:
            cells = [f"`{test}`" for test in tests.get(row["id"], [])] or ["No test."]
            cells += [row["reason"]] * bool(row["reason"])
            cells += ["Kit suite"] * (row["id"] in judged)
            page += f"| `{row['id']}` | {row['level']} | {row['side']} | {'<br>'.join(cells)} |\n"
    return page


def gaps(rows: list[Row], tests: dict[str, list[str]]) -> Iterator[str]:
    for name in sorted(tests.keys() - {row["id"] for row in rows}):
        yield f"{tests[name][0]} names {name!r}, which is not in tests/requirements.tsv"
    for row in rows:
        if row["id"] not in tests and not row["reason"]:
            yield f"{row['id']} has no test, and no reason in tests/requirements.tsv"


def staleness(rows: list[Row], tests: dict[str, list[str]]) -> Iterator[str]:
    listed = dict(re.findall(r"^\| `([^`]+)` \|.*\| (.*) \|$", PAGE.read_text("utf-8"), re.MULTILINE))
    for name in sorted(listed.keys() ^ {row["id"] for row in rows}):
        yield f"docs/conformance.md and tests/requirements.tsv disagree on {name}"
    for name, cell in listed.items():
        for test in re.findall(r"(?:^|<br>)`([^`]+)`", cell):
            if test not in tests.get(name, []):
                yield f"docs/conformance.md credits {name} to {test}, which is gone or no longer names it"


def main(arguments: list[str]) -> int:
    if arguments not in ([], ["--check"]):
        sys.exit("usage: scripts/requirements.py [--check]")
    rows = read_table("requirements.tsv")
    tests: dict[str, list[str]] = {}
    for name, test in dict.fromkeys(claims()):
        tests.setdefault(name, []).append(test)
    if not arguments:
        PAGE.write_text(render(rows, tests), "utf-8")
    problems = [*gaps(rows, tests), *(f"{each}; run 'make conformance-page'" for each in staleness(rows, tests))]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
