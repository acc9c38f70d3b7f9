"""What a check is written with: fixture Kits, sandboxes that are always removed, and verdicts on ids."""

import contextlib
import re
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from types import CodeType
from typing import Any

from suite.driver import REFUSED, Adapter, Answer, Broken, Interrupted
from suite.images import Files, Folder, Json, Registry
from suite.origins import DOMAIN, Origins

PREFIX = "com.docker.sandbox/"
ID = re.compile(r"(SPEC-v3 §[\d.]+|[a-z-]+@\d|protocol)/[a-z0-9-]+")
# From best to worst. "error" means that a step failed before the requirement could be judged.
STATUSES = ("pass", "skip", "warn", "error", "fail")
WORKDIR = "/home/agent/workspace"


class Skip(Exception):
    """The rest of a check does not apply to this runtime."""


@dataclass(frozen=True)
class Finding:
    id: str
    check: str
    status: str
    detail: str


@dataclass(frozen=True)
class Check:
    name: str
    needs: tuple[str, ...]
    ids: tuple[str, ...]
    run: Callable[["Trial"], None]


CHECKS: list[Check] = []


def literals(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (CodeType, tuple)):
        for inner in value.co_consts if isinstance(value, CodeType) else value:
            yield from literals(inner)


def check(*needs: str) -> Callable[[Callable[["Trial"], None]], None]:
    """Registers a check that needs these types. Its ids are the string literals in it that look like one."""
    def register(function: Callable[["Trial"], None]) -> None:
        ids = tuple(dict.fromkeys(filter(ID.fullmatch, literals(function.__code__))))
        CHECKS.append(Check(function.__name__.replace("_", "-"), needs, ids, function))
    return register


def cap(name: str, config: Json | None = None, **fields: object) -> Json:
    return {"type": name if "/" in name else PREFIX + name, **({"config": config} if config else {}), **fields}


def group(*members: Json, **fields: object) -> Json:
    return {"group": {"capabilities": list(members), **fields}}


def lifecycle(install: str = "", startup: str = "", files: Sequence[Json] = (), **hook: object) -> Json:
    """`hook` adds fields to both hooks. What a hook writes can be changed by any user."""
    scripts = {"install": install, "startup": startup}
    config: Json = {phase: [{"command": f"umask 0; {script}", **hook}] for phase, script in scripts.items() if script}
    return cap("lifecycle@1", config | ({"files": list(files)} if files else {}))


def variables(text: str) -> dict[str, str]:
    """Reads the output of `env`."""
    return dict(re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE))


def probe(name: str) -> str:
    return resources.files("suite").joinpath("probes").joinpath(name).read_text()


@dataclass(frozen=True)
class Bench:
    """What all checks of a run share."""

    adapter: Adapter
    registry: Registry
    origins: Origins
    scratch: Path
    claims: frozenset[str]


class Trial:
    """One run of one check."""

    def __init__(self, bench: Bench, subject: Check):
        self.adapter, self.registry, self.origins = bench.adapter, bench.registry, bench.origins
        self.token = secrets.token_hex(5)
        self.folder = bench.scratch / self.token
        self.env: dict[str, str] = {}  # added to the adapter's
        self.exit = contextlib.ExitStack()  # unwound after the sandboxes are removed
        self.boxes: list[Box] = []
        self._claims, self._check = bench.claims, subject
        self._names: set[str] = set()
        self._findings: dict[str, Finding] = {}

    def claims(self, name: str) -> bool:
        return PREFIX + name in self._claims

    def host(self, label: str) -> str:
        return f"{label}-{self.token}.{DOMAIN}"

    def mixin(self, name: str, *capabilities: Json, files: Files | None = None, config: Json | None = None,
              at_launch: str = "", indexed: bool = False, **fields: object) -> str:
        """`at_launch` is a script that the entrypoint runs; `Box.launched` returns what it prints."""
        descriptor: Json = {"schemaVersion": "3", "kind": "mixin", "version": "1.0.0", **fields}
        script = {f"/opt/probe/at-launch/{name}": at_launch} if at_launch else {}
        return self.registry.publish(f"kit-tck-{self.token}/{name}",
                                     descriptor | ({"capabilities": list(capabilities)} if capabilities else {}),
                                     {**(files or {}), **script}, config or {}, indexed)

    def workload(self, *capabilities: Json, name: str = "workload", files: Files | None = None,
                 env: Sequence[str] = (), user: str = "agent", **fields: Any) -> str:
        accounts = {"root": 0, "agent": 1000, "other": 1234}
        homes = {login: f"/home/{login}" if uid else "/root" for login, uid in accounts.items()}
        shipped: Files = {
            "/etc/passwd": "".join(f"{who}:x:{n}:{n}::{homes[who]}:/bin/bash\n" for who, n in accounts.items()),
            "/etc/group": "".join(f"{who}:x:{n}:\n" for who, n in accounts.items()),
            **{homes[who]: Folder(n) for who, n in accounts.items()}, WORKDIR: Folder(1000), "/probe": Folder(0, 0o777),
            "/opt/probe/bash-env": "export BASH_ENV_LOADED=yes\n",
            **{f"/opt/probe/{each}": probe(each) for each in ("entrypoint", "fetch", "agent-client")}}
        config = {"User": user, "WorkingDir": WORKDIR, "Entrypoint": ["/opt/probe/entrypoint", "first"],
                  "Cmd": ["second word"],
                  "Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                          "BASH_ENV=/opt/probe/bash-env", *env]}
        # A slow runtime would otherwise stop one sandbox as idle while it makes the next.
        platform = [cap(each) for each in ("sbx@1", "long-running@1") if self.claims(each)]
        return self.mixin(name, *capabilities, *platform, files={**shipped, **(files or {})}, config=config,
                          kind="workload", **fields)

    def call(self, *words: str) -> Answer:
        if self.adapter.stopping.is_set():
            raise Interrupted()
        return self.adapter(*words, env=self.env)

    def attempt(self, *words: str, name: str = "") -> Answer:
        """A `create`, with Kits and options in `words`. On success the sandbox is the last of `boxes`."""
        name = name or f"tck-{self.token}-{secrets.token_hex(3)}"
        self._names.add(name)
        answer = self.call("create", *words, *(["--name", name] * (self.claims("sbx@1") or self.claims("volume@1"))))
        if answer.status == 0:
            if len(answer.out.split()) != 1:
                raise Broken(f"`create` printed {answer.out[:200]!r}, not one id")
            self.boxes.append(Box(self, answer.out.strip(), name))
        return answer

    def create(self, *words: str, name: str = "", may_refuse: bool = False) -> "Box":
        answer = self.attempt(*words, name=name)
        if may_refuse and answer.status == REFUSED:
            raise Skip(f"the runtime refuses, as it may: {answer.err.strip()[-300:]}")
        answer.text()
        return self.boxes[-1]

    def record(self, id: str, status: str, detail: str = "") -> None:
        """An id keeps its worst verdict."""
        known = self._findings.get(id)
        if not known or STATUSES.index(status) > STATUSES.index(known.status):
            self._findings[id] = Finding(id, self._check.name, status, detail)

    def expect(self, id: str, holds: object, problem: str, otherwise: str = "fail") -> None:
        self.record(id, *(("pass", "") if holds else (otherwise, problem)))

    def equal(self, id: str, what: str, seen: object, wanted: object, otherwise: str = "fail") -> None:
        self.expect(id, seen == wanted, f"{what}: saw {seen!r}, expected {wanted!r}", otherwise)

    def refused(self, id: str, what: str, answer: Answer, naming: Sequence[str] = (), invalid: bool = False) -> None:
        """With `invalid` an error will do, since a runtime may take a bad descriptor for either."""
        self.expect(id, answer.status != 0, f"{what} was accepted")
        self.expect(id, invalid or answer.status == REFUSED, f"{what} failed, and was not refused: {answer}")
        for word in naming:
            self.expect(id, word in answer.err, f"the refusal of {what} does not name {word}: {answer}")

    def tidy(self, *words: str) -> None:
        try:
            self.adapter(*words, env=self.env).text()
        except (Broken, OSError) as error:
            self.record("protocol/cleanup", "fail", str(error))

    def _run_and_tidy(self) -> None:
        if unclaimed := [name for name in self._check.needs if not self.claims(name)]:
            raise Skip(f"the runtime does not claim {', '.join(unclaimed)}")
        self.folder.mkdir()
        with self.exit:
            try:
                self._check.run(self)
            finally:
                for box in self.boxes:
                    self.tidy("rm", box.id)
                for name in self._names if "volume@1" in self._check.needs else ():
                    self.tidy("volume-rm", name)

    def run(self) -> list[Finding]:
        unjudged, failure = ("error", "the check ended without judging this"), ""
        try:
            self._run_and_tidy()
        except Skip as reason:
            unjudged = ("skip", str(reason))
        except Interrupted:
            failure = "interrupted"
        except (Broken, OSError) as error:
            failure = str(error)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            failure = f"an answer does not have the form that the protocol gives it: {error!r}"
        for id in self._check.ids:
            if failure:  # also an id that has passed so far, since it may have had more to come
                self.record(id, "error", failure)
            elif id not in self._findings:
                self.record(id, *unjudged)
        return list(self._findings.values())


@dataclass(frozen=True)
class Box:
    trial: Trial
    id: str
    name: str

    def call(self, verb: str, *words: str) -> Answer:
        return self.trial.call(verb, self.id, *words)

    def sh(self, script: str, *args: str) -> str:
        """What a script prints, whatever its status. A mark shows that it did run."""
        mark = secrets.token_hex(4)
        answer = self.call("exec", "--", "/bin/sh", "-c", f"( {script}\n); echo {mark}", "sh", *args)
        if not answer.text().endswith(mark + "\n"):
            raise Broken(f"`exec` did not run its command: it printed {answer.out[-200:]!r}")
        return answer.out.removesuffix(mark + "\n")

    def read(self, *paths: str) -> list[str | None]:
        """The text of each file, or None where it cannot be read."""
        texts = self.sh(r'for f; do cat "$f" 2>/dev/null || printf "\001"; printf "\000"; done', *paths)
        return [None if text == "\1" else text for text in texts.split("\0")[:-1]]

    def text(self, path: str) -> str:
        return self.read(path)[0] or ""

    def launched(self, kit: str = "workload") -> str:
        """Waits for the entrypoint, and returns what this Kit's `at_launch` printed."""
        out = self.sh('for _ in $(seq 1200); do [ -e /probe/launched ] && echo ran && exec cat "/probe/at-launch.$1"; '
                      "sleep 0.05; done", kit)
        if not out.startswith("ran\n"):
            raise Broken("the workload's entrypoint did not run")
        return out.removeprefix("ran\n")

    def environment(self, *options: str) -> Mapping[str, str]:
        return variables(self.call("exec", *options, "--", "env").text())

    def restart(self) -> None:
        self.launched()
        self.sh("rm -f /probe/launched /probe/at-launch.*")
        self.call("stop").text()
        self.call("start").text()

    def recreate(self, *words: str) -> None:
        self.sh("touch /probe/old-layer")
        self.call("recreate", *words).text()
        if self.read("/probe/old-layer") != [None]:
            raise Broken("`recreate` kept the writable layer")

    def remove(self) -> None:
        self.call("rm").text()
        self.trial.boxes.remove(self)

    def surface(self) -> Json:
        return dict(self.call("selection").json()["surface"] or {})

    def records(self, kit: str, outcome: str) -> list[Json]:
        """The "selected" or "skipped" records of the Kit with this short name."""
        records = self.call("selection").json()["selection"].get(outcome) or []
        return [record for record in records if kit in record["source"]["kit"]]
