"""A sandbox with something to lose, the five commands that change it, and what must hold after any fault."""

import contextlib
import re
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path

from world import credentials, oci, processes
from world.kitbox import Argument, Kitbox, Sandbox
from world.mock_registry import MockRegistry
from world.network import in_namespace, wait_for
from world.origins import Origins

OPERATIONS = ("pull", "create", "recreate", "save", "rm")
SHARED_SECRET, OWN_SECRET = "made-up-for-all", "made-up-for-box"
CARGO = {f"opt/cargo/{number}": f"file {number}\n" * 500 for number in range(8)}
PROGRAMS = re.compile(r"kitbox.*|qemu-system.*|virtiofsd")
ASK = r"""ask() (exec 3<>"/dev/tcp/$1/80"; printf 'GET /%s HTTP/1.0\r\nHost: %s\r\n\r\n' "$2" "$1" >&3; read -ru3)
"""
# Every file that may lie in the data folder once the next command has run.
KEPT = re.compile(r"""
    checkpoints(/v1(/[0-9a-f]{32}(/(cache|folders|folder\.json|objects|records|swept|views))?)?)? |
    state\.db(-wal|-shm)? | reserve | cgroups(/kitbox-\w+)? | temporaries-v1 | skills
  | notices-v1 | ssh-host-key-v1 | warnings | notes-v1(/\w{64})?
  | secrets(/(\.lock | [\w@]+\.(key|login)))?
  | templates(/\w+\.json)?
  | volumes(/\w{32}(/data)?)?
  | sandboxes(/\w{32}(/(?!.*\.tmp-)[^/]+(/(?!.*\.tmp-)[^/]+)?)?)?
  | images(/v1(/(tmp | refs(/\w{64})? | blobs(/sha256)? | layers(/[^/]+)?))?)?
""", re.VERBOSE)


def _declared(version: int) -> oci.Json:
    """The hooks try what their phase does not allow, so every start probes the rules."""
    def hook(script: str) -> list[oci.Json]:
        return [{"command": ["bash", "-c", ASK + script], "user": "agent"}]

    allowed = {"install": {"allow": ["install.test"]}, "runtime": {"allow": ["api.test", f"v{version}.test"]}}
    return oci.descriptor(
        oci.capability("network-policy@1", allowed),
        oci.capability("credential@1", {"phase": "runtime", **credentials.bearer_key()}),
        oci.capability("volume@1", {"path": "/data", "mode": "750"}),
        oci.capability("volume@1", {"path": f"/data{version}", "mode": "750"}),
        oci.capability("lifecycle@1", {
            "install": hook(f"ask denied.test; ask install.test install; echo {version} >>~/installed"),
            "startup": hook("ask denied.test; ask install.test runtime; true"),
        }))


def _alive() -> dict[int, str]:
    found = {}
    for folder in processes.PROC.glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if PROGRAMS.fullmatch(name := (folder / "exe").readlink().name):
                found[int(folder.name)] = name
    return found


def _mounts() -> list[str]:
    return Path("/proc/self/mountinfo").read_text().splitlines()


class Stage:
    """Versions 1 and 2 of a Kit are approved, and 3 is not. Each has its own host, vN.test."""

    def __init__(self, kitbox: Kitbox, origins: Origins):
        self.kitbox, self.box = kitbox, Sandbox(kitbox, "box")
        self.options = [word for word in kitbox.options() if word != "--yes"] + ["-m", "1g"] * (kitbox.uid == 0)
        self.hosts = {name: origins.http(f"{name}.test") for name in ("api", "denied", "install", "v1", "v2", "v3")}
        self.registry = MockRegistry(origins)
        self.kits = {n: self.registry.add_kit(_declared(n), [{"opt/version": str(n)}], str(n)) for n in (1, 2, 3)}
        self.cargo = self.registry.add_kit(oci.descriptor(), [CARGO], "cargo")
        self.archive = kitbox.mkdir(kitbox.home / "out") / "box.tar"
        self.mounts = _mounts()
        self.cgroups: set[Path] = set()

        kitbox.set_secret("github", SHARED_SECRET)
        kitbox(*self.command("create"), "--yes")
        self.box.sh("echo precious >/data/file; sync /data/file")
        kitbox(*self.command("recreate"))
        kitbox("rm", "box")
        self.approvals = self._approvals()
        self.version: int | None = None  # of the Kit in the sandbox, if there is one
        self.has_secret = False

    def _approvals(self) -> set[tuple[str, str]]:
        listed = self.kitbox("approval", "ls", "--json").json()["approvals"]
        return {(each["origin"], str(surface)) for each in listed for surface in each["surfaces"]}

    def command(self, operation: str) -> list[Argument]:
        commands: dict[str, list[Argument]] = {
            "pull": ["kit", "pull", self.cargo],
            "create": ["create", "--name", "box", *self.options, "--kit", self.kits[1], "host", "."],
            "recreate": ["recreate", "box", "--yes", "--kit", self.kits[2]],
            "save": ["save", "box", "saved", "-o", self.archive],
            "rm": ["rm", "box"],
        }
        return commands[operation]

    def prepare(self, operation: str) -> None:
        """Brings about the same state before every run of an operation."""
        if operation == "pull":
            shutil.rmtree(self.kitbox.state / "images", ignore_errors=True)
            return
        if self.version and (operation == "create" or self.version != 1):
            self.kitbox("rm", "box")
            self.version, self.has_secret = None, False
        if not self.has_secret:
            self.kitbox("secret", "set", "github", "--sandbox", "box", input=OWN_SECRET)
            self.has_secret = True
        if operation != "create" and not self.version:
            self.kitbox(*self.command("create"))
            self.version = 1
        self.note_cgroups()

    def note_cgroups(self) -> None:
        for note in self.kitbox.state.glob("cgroups/*"):
            with contextlib.suppress(FileNotFoundError):
                self.cgroups |= {Path(line) for line in note.read_text().splitlines()[1:]}

    def knock(self) -> None:
        """Tries a denied origin from what is left of the sandbox's network, before anything has been repaired."""
        for pid in processes.running("kitbox-init"):
            with contextlib.suppress(OSError):
                with in_namespace(processes.PROC / str(pid) / "ns/net"):
                    client = socket.socket()
                with client:
                    client.settimeout(0.05)
                    client.connect((self.hosts["denied"].address, 80))
                    client.sendall(b"GET / HTTP/1.0\r\nHost: denied.test\r\n\r\n")
                    client.recv(1)

    def _paths(self, folder: Path, depth: int) -> Iterator[str]:
        for path in folder.iterdir():
            yield (name := str(path.relative_to(self.kitbox.state)))
            if depth > 1 and path.is_dir() and not re.fullmatch(r".*/(data|sha256|layers/[^/]+)", name):
                yield from self._paths(path, depth - 1)

    def _use_sandbox(self) -> None:
        for host in self.hosts.values():
            host.requests[:] = [request for request in host.requests if request.path == "/runtime"]
        self.version = int(self.box.sh("cat /opt/version").out)
        seen = self.box.sh(ASK + f"""ask denied.test ''; ask install.test runtime; ask v1.test ''; ask v2.test ''
            ask v3.test ''; curl -sSf https://api.test/; cat /data/file ~/installed; stat -c %a /data{self.version}""")
        assert seen.out == f"ok\nprecious\n{self.version}\n750\n"
        assert [n for n in (1, 2, 3) if self.hosts[f"v{n}"].requests] == [self.version]
        assert [request.headers["Authorization"] for request in self.hosts["api"].requests] == [f"Bearer {OWN_SECRET}"]

    def _leftovers(self, count: int) -> list[str]:
        """The commands that follow a fault may come before its last orphan has gone."""
        self.note_cgroups()
        self.kitbox("ls")
        state, alive = self.kitbox.state, list(_alive().values())
        volumes = {each["id"] for each in self.kitbox("volume", "ls", "--json").json()["volumes"]}
        notes = {note.name for note in state.glob("cgroups/*")}
        left = [path for path in self._paths(state, 4) if not KEPT.fullmatch(path)]
        left += [f"volumes/{path.name}" for path in state.glob("volumes/*") if path.name not in volumes]
        left += [f"the process {name}" for name in set(alive) if alive.count(name) > count and name != "virtiofsd"]
        left += ["the process virtiofsd"] if "virtiofsd" in alive and not count else []
        for pattern in ("sandboxes/*", "sandboxes/*/root-*", "cgroups/*"):
            left += [str(path) for path in state.glob(pattern)][count:]
        left += [str(path) for path in self.cgroups if path.exists() and path.name not in notes]
        left += [str(path) for path in self.archive.parent.iterdir() if path != self.archive]
        return left + [str(path) for path in self.kitbox.workspace.iterdir()] + sorted({*_mounts()} - {*self.mounts})

    def check(self, operation: str) -> None:
        """The operation has happened wholly or not at all, and nothing else has."""
        kitbox = self.kitbox
        self.note_cgroups()
        self.knock()
        exists = operation != "pull" and "no sandbox" not in kitbox("inspect", "box", status=None).err
        assert exists or operation in ("pull", "create", "rm"), "the sandbox is lost"
        self.version = None
        if exists:
            self._use_sandbox()
        self.has_secret &= exists or operation != "rm"
        with contextlib.suppress(AssertionError, TimeoutError):
            wait_for(lambda: not self._leftovers(exists), "the leftovers to go", 10)
        assert self._leftovers(exists) == []

        owners = [owner for _, owner, _, _ in credentials.stored(kitbox)]
        assert sorted(owners, key=str) == [None] + ["box"] * self.has_secret
        assert self._approvals() == self.approvals
        assert [file.read_text() for file in kitbox.state.glob("volumes/*/data/file")] == ["precious\n"]
        assert self.hosts["denied"].connections == self.hosts["v3"].connections == 0
        assert "GET /runtime" not in self.hosts["install"].seen
        if exists:
            assert "v3.test" in kitbox("recreate", "box", "--kit", self.kits[3], status=2).err
        if operation == "pull":
            kitbox(*self.command("pull"))
            [files] = {path.parents[1] for path in kitbox.state.glob("images/v1/layers/*/*/fs/opt/cargo")}
            assert {name: (files / name).read_text() for name in CARGO} == CARGO
        if operation == "save":
            assert "damaged" not in kitbox("template", "ls").out
            if self.archive.exists():
                kitbox("template", "load", self.archive, "loaded")
