"""Calls an adapter, in the environment that the protocol prescribes."""

import contextlib
import json
import os
import secrets
import select
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REFUSED = 2
VERB_LIMIT_S = 900
OUTPUT_LIMIT = 4 << 20
INSTANCE_VARIABLES = ("WORKSPACE_DIR", "SANDBOX_NAME", "SANDBOX_ID", "IS_SANDBOX")
# A signal lets these finish, or what they make or remove would be left behind.
UNINTERRUPTED = ("create", "recreate", "rm", "volume-rm", "host-mounts", "host-mount-rm")


class Broken(Exception):
    """A step failed on which the rest of a check depends."""


class Interrupted(Exception):
    pass


@dataclass(frozen=True)
class Answer:
    words: tuple[str, ...]
    status: int
    out: str
    err: str

    def __str__(self) -> str:
        return f"`{shlex.join(self.words)[:160]}` exited with {self.status}: {self.err.strip()[-600:] or 'no message'}"

    def text(self) -> str:
        if self.status != 0:
            raise Broken(str(self))
        return self.out

    def json(self) -> Any:
        try:
            return json.loads(self.text())
        except ValueError:
            raise Broken(f"`{self.words[0]}` printed no JSON: {self.out[:200]!r}") from None


class Adapter:
    def __init__(self, program: str, scratch: Path, environment: Mapping[str, str]):
        self.program = program
        self.stopping = threading.Event()
        self.sentinel, self.secret, self.skill = (f"{use}-{secrets.token_hex(8)}" for use in ("host", "key", "skill"))
        self.home = scratch / self.sentinel
        self.home.symlink_to(Path.home())
        decorated = ("TERM", "HOSTNAME", "OLDPWD", "SHLVL", "_", "KIT_TCK_HOST_SENTINEL", *INSTANCE_VARIABLES)
        self.environment = {
            **{name: value for name, value in os.environ.items() if name != "SSH_AUTH_SOCK"}, **environment,
            **{name: self.sentinel for name in decorated}, "HOME": str(self.home), "PWD": str(self.home),
            "PATH": f"{os.environ.get('PATH', os.defpath)}:/{self.sentinel}",
            "KIT_TCK_BOUND_SECRET": self.secret, "KIT_TCK_SKILL_NAME": self.skill}

    def __call__(self, *words: str, env: Mapping[str, str] | None = None) -> Answer:
        # Files, because a daemon that the adapter starts may keep a pipe open.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            process = subprocess.Popen([self.program, *words], stdin=subprocess.DEVNULL, stdout=out, stderr=err,
                                       env={**self.environment, **(env or {})}, cwd=self.home, start_new_session=True)
            self._wait(process, words[0])
            texts = [os.pread(file.fileno(), OUTPUT_LIMIT, 0).decode(errors="replace") for file in (out, err)]
        return Answer(words, process.returncode, *texts)

    def _wait(self, process: "subprocess.Popen[bytes]", verb: str) -> None:
        deadline = time.monotonic() + VERB_LIMIT_S
        with os.fdopen(os.pidfd_open(process.pid), "rb", 0) as ended, process:
            while not select.select([ended], [], [], 0.1)[0]:
                late = time.monotonic() > deadline
                if late or (self.stopping.is_set() and verb not in UNINTERRUPTED):
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    raise Broken(f"`{verb}` passed the limit of {VERB_LIMIT_S} s") if late else Interrupted()
