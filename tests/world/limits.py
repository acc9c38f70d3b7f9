"""Inputs of any size for the limits of docs/limits.md that one command can meet."""

import gzip
import hashlib
import json
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from world import oci
from world.kitbox import PROGRAM, Argument, Kitbox

CAPPED: list[Argument] = ["prlimit", "--as=500000000", PROGRAM]
HEADER = "# syntax=docker/sandbox-kit:3\nschemaVersion: '3'\nkind: mixin\n"
Arguments = list[Argument]


@dataclass(frozen=True)
class Limit:
    name: str
    command: Callable[[Kitbox, int], Arguments]  # writes an input of this size
    most: int  # the largest that passes
    words: str  # in the refusal of one more


def _folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="limit-"))
    folder.chmod(0o755)
    return folder


def validate(kitbox: Kitbox, text: str) -> Arguments:
    return ["kit", "validate", kitbox.write("input.yaml", text)]


def declaring(kitbox: Kitbox, *capabilities: oci.Json, **fields: object) -> Arguments:
    declared = oci.descriptor(*capabilities) | fields
    return validate(kitbox, "# syntax=docker/sandbox-kit:3\n" + json.dumps(declared))


def descriptor_bytes(kitbox: Kitbox, size: int) -> Arguments:
    return validate(kitbox, HEADER.ljust(size - 1, "#") + "\n")


def _unknown(kitbox: Kitbox, config: str) -> Arguments:
    return validate(kitbox, HEADER + f"capabilities:\n- {{type: test.example/any@1, optional: true, config: {config}}}")


def nesting(kitbox: Kitbox, levels: int) -> Arguments:
    return _unknown(kitbox, "{a: " + "[" * (levels - 4) + "]" * (levels - 4) + "}")


def alias_doublings(kitbox: Kitbox, count: int) -> Arguments:
    doublings = "".join(f", k{n + 1}: &k{n + 1} [*k{n}, *k{n}]" for n in range(count))
    return _unknown(kitbox, f"{{k0: &k0 {'x' * 3000}{doublings}}}")


def allowing(kitbox: Kitbox, *entries: object) -> Arguments:
    return declaring(kitbox, oci.capability("network-policy@2", {"runtime": {"allow": list(entries)}}))


def rules(kitbox: Kitbox, count: int) -> Arguments:
    grid = {"hosts": [f"h{n}.test" for n in range(count // 100)], "methods": ["GET"],
            "paths": [f"/{n}" for n in range(100)]}
    return allowing(kitbox, grid, *(f"more{n}.test" for n in range(count % 100)))


def pull(*layers: oci.Layer | oci.Files, annotations: dict[str, str] | None = None) -> Arguments:
    return ["kit", "pull", "-q", oci.write_image(_folder(), layers, annotations=annotations)]


def manifest_bytes(_: Kitbox, size: int) -> Arguments:
    layout = Path(str(pull({"a": ""}, annotations={"a": ""})[-1]).split(":")[1])
    empty = json.loads((layout / "index.json").read_text())["manifests"][0]["size"]
    return pull({"a": ""}, annotations={"a": "x" * (size - empty)})


def manifest_values(_: Kitbox, count: int) -> Arguments:
    """In the form that takes the most memory. Each empty object counts twice."""
    command = pull({"a": ""})
    layout = Path(str(command[-1]).split(":")[1])
    top = json.loads((layout / "index.json").read_text())
    [entry] = top["manifests"]
    text = (layout / "blobs" / entry["digest"].replace(":", "/")).read_text()
    left = count - 2 - sum(map(text.count, ",[{"))
    entry |= oci.write_blob(layout, entry["mediaType"], json.loads(text) | {"x": [{}] * (left // 2) + [0] * (left % 2)})
    (layout / "index.json").write_text(json.dumps(top))
    return command


def nested_indexes(_: Kitbox, count: int) -> Arguments:
    command = pull({"a": ""})
    layout = Path(str(command[-1]).split(":")[1])
    top = json.loads((layout / "index.json").read_text())
    [entry] = top["manifests"]
    named = {"annotations": entry.pop("annotations")}
    for _level in range(count):
        entry |= {"platform": {"os": "linux", "architecture": oci.ARCHITECTURE}}
        kind = oci.MEDIA + "index.v1+json"
        entry = oci.write_blob(layout, kind, {"schemaVersion": 2, "mediaType": kind, "manifests": [entry]})
    (layout / "index.json").write_text(json.dumps(top | {"manifests": [entry | named]}))
    return command


def tag_directives(kitbox: Kitbox, count: int) -> Arguments:
    syntax, rest = HEADER.split("\n", 1)
    return validate(kitbox, "\n".join([syntax, *(f"%TAG !t{n}! tag:a.test,{n}:" for n in range(count)), "---", rest]))


def link_chain(_: Kitbox, count: int) -> Arguments:
    links = {f"link{n + 1}": oci.symlink(f"link{n}") for n in range(count)}
    return pull({"link0": oci.folder(), **links, f"link{count}/file": oci.Entry()})


def hole_mebibytes(_: Kitbox, size: int) -> Arguments:
    member = tarfile.TarInfo("hole")
    member.pax_headers = {"GNU.sparse.size": str(size << 20), "GNU.sparse.numblocks": "1",
                          "GNU.sparse.map": f"{size << 20},0"}
    archive = member.tobuf(tarfile.PAX_FORMAT) + bytes(1024)
    return pull(oci.Layer(archive, oci.digest(archive), oci.MEDIA + "layer.v1.tar"))


def archive_files(kitbox: Kitbox, count: int) -> Arguments:
    """An OCI archive, filled up with links."""
    layout = Path(str(pull({"a": ""})[-1]).split(":")[1])
    with tarfile.open(kitbox.write("image.tar", ""), "w") as archive:
        archive.add(layout, ".")
        for n in range(count - len(archive.getmembers())):
            link = tarfile.TarInfo(f"link{n}")
            link.type, link.linkname = tarfile.SYMTYPE, "index.json"
            archive.addfile(link)
    return ["template", "load", "image.tar", "loaded"]


def run(kitbox: Kitbox, *options: Argument) -> Arguments:
    return ["run", "--rm", *kitbox.options(), *options, "host", ".", "--", "true"]


def mounts(kitbox: Kitbox, count: int) -> Arguments:
    volumes = (oci.capability("volume@1", {"path": f"/v{n}", "tmpfs": True}) for n in range(count - 1))
    return run(kitbox, "--kit", kitbox.mixin(oci.descriptor(*volumes)))


def reaching(kitbox: Kitbox, host: str) -> Arguments:
    """The specification allows any length, so `validate` only warns."""
    policy = oci.capability("network-policy@1", {"runtime": {"allow": [host]}})
    return run(kitbox, "--kit", kitbox.mixin(oci.descriptor(policy)))


def kits(kitbox: Kitbox, count: int) -> Arguments:
    folder = _folder()
    for n in range(count - 1):
        (folder / f"k{n}.yaml").write_text(HEADER)
    return ["kit", "resolve", "host", *(f"--kit={file}" for file in folder.iterdir())]


def hidden_paths(kitbox: Kitbox, count: int) -> Arguments:
    for n in range(count):
        (kitbox.workspace / f"{n}.key").touch()
    (kitbox.workspace / f"{count}.key").unlink(missing_ok=True)
    return run(kitbox, "--no-guard", "--hide", "*.key")


def hide_depth(kitbox: Kitbox, levels: int) -> Arguments:
    shutil.rmtree(kitbox.workspace / "d", ignore_errors=True)
    kitbox.mkdir("d/" * levels)
    return run(kitbox, "--hide", "*.pem")


def entries(_: Kitbox, count: int) -> Arguments:
    """The root folder over and over, which costs the disk nothing."""
    root = tarfile.TarInfo(".")
    root.type, root.mode = tarfile.DIRTYPE, 0o755
    thousand, rest = root.tobuf() * 1000, root.tobuf() * (count % 1000) + bytes(1024)
    whole = hashlib.sha256()
    for part in [thousand] * (count // 1000) + [rest]:
        whole.update(part)
    blob = gzip.compress(thousand) * (count // 1000) + gzip.compress(rest)
    return pull(oci.Layer(blob, "sha256:" + whole.hexdigest()))


def lock_bytes(kitbox: Kitbox, size: int) -> Arguments:
    lock = kitbox.home / "kits.lock"
    kitbox("kit", "lock", "host", "-o", lock)
    return run(kitbox, "--locked", kitbox.write(lock, lock.read_text().ljust(size)))


def secret_bytes(kitbox: Kitbox, size: int) -> Arguments:
    return ["secret", "set", "github", "--command", f"cat {kitbox.write('secret', 'x' * size)}"]


def _host_name(size: int) -> str:
    return ("a" * 49 + ".") * 4 + "a" * (size - 205) + ".test"


LIMITS = [
    Limit("descriptor size", descriptor_bytes, 512 << 10, "limit of 512 KiB"),
    Limit("nesting", nesting, 64, "limit of 64 levels"),
    Limit("tag directives", tag_directives, 64, "limit of 64"),
    Limit("alias growth", alias_doublings, 6, "limit of 512 KiB"),
    Limit("args", lambda kitbox, n: declaring(kitbox, args={f"a{i}": {"default": ""} for i in range(n)}), 128,
          "limit of 128"),
    Limit("rules", rules, 50_000, "limit of 50000"),
    Limit("path glob", lambda kitbox, n: allowing(kitbox, {
        "hosts": ["a.test"], "methods": ["GET"], "paths": ["/".ljust(n, "a")]}), 1024, "limit of 1024 bytes"),
    Limit("host name", lambda kitbox, n: reaching(kitbox, _host_name(n)), 253, "limit of 253"),
    Limit("host label", lambda kitbox, n: reaching(kitbox, "a" * n + ".test"), 63, "limit of 63"),
    Limit("Kits", kits, 4096, "limit of 4096"),
    Limit("lock file", lock_bytes, 16 << 20, "limit of 16 MiB"),
    Limit("manifest size", manifest_bytes, 8 << 20, "limit of 8 MiB"),
    Limit("manifest values", manifest_values, 1_000_000, "limit of 1000000 values"),
    Limit("nested indexes", nested_indexes, 4, "limit of 4"),
    Limit("layers", lambda _, n: pull(*[{"a": ""}] * n), 256, "limit of 256 layers"),
    Limit("entries", entries, 1_000_000, "limit of 1000000 entries"),
    Limit("path depth", lambda _, n: pull({"d/" * (n - 1) + "f": ""}), 256, "limit of 256 levels"),
    Limit("path length", lambda _, n: pull({(("d" * 199 + "/") * 20).ljust(n - 1, "f"): ""}), 4095, "4095 bytes"),
    Limit("links in a path", link_chain, 40, "limit of 40 symbolic links"),
    Limit("layer expansion", hole_mebibytes, 2048, "expands past the limit"),
    Limit("archive files", archive_files, 10_000, "limit of 10000 files"),
    Limit("sandbox name", lambda kitbox, n: run(kitbox, "--name", "a" * n), 128, "limit of 128"),
    Limit("mounts", mounts, 256, "limit of 256"),
    Limit("hide glob", lambda kitbox, n: run(kitbox, "--hide", "a" * n), 1024, "limit of 1024 bytes"),
    Limit("hide depth", hide_depth, 256, "limit of 256 folders"),
    Limit("hidden paths", hidden_paths, 2000, "limit of 2000"),
    Limit("ports", lambda kitbox, n: run(kitbox, "-p", f"20001-{20000 + n}"), 256, "limit of 256 published ports"),
    Limit("env file", lambda kitbox, n: run(kitbox, "--env-file", kitbox.write(kitbox.home / "env", "#" * n)), 1 << 20,
          "limit of 1048576 bytes"),
    Limit("secret", secret_bytes, 16 << 10, "limit of 16384 bytes"),
    Limit("service name", lambda _, n: ["secret", "set", "a" * n, "--command", "echo made-up"], 100, "limit of 100"),
]
