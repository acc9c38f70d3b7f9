"""Images and Kits in OCI layouts, written without kitbox's help."""

import gzip
import hashlib
import io
import json
import platform
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from world import debian

Json = dict[str, Any]
Descriptor = Json | str  # a value, or YAML text

MEDIA = "application/vnd.oci.image."
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
DEBIAN_CONFIG = {
    "User": "agent",
    "Cmd": ["bash"],
    "Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
}


@dataclass(frozen=True)
class Entry:
    """A member of a layer. Plain text or bytes stand for a file with these defaults."""

    content: bytes | str = b""
    mode: int = 0o644
    owner: int = 0
    type: bytes = tarfile.REGTYPE
    target: str = ""  # of a link


def program(script: str) -> Entry:
    return Entry(script, mode=0o755)


def folder(mode: int = 0o755, owner: int = 0) -> Entry:
    return Entry(mode=mode, owner=owner, type=tarfile.DIRTYPE)


def symlink(target: str) -> Entry:
    return Entry(mode=0o777, type=tarfile.SYMTYPE, target=target)


Files = Mapping[str, Entry | bytes | str]


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class Layer:
    blob: bytes
    diff_id: str
    media_type: str = MEDIA + "layer.v1.tar+gzip"


def layer(files: Files) -> Layer:
    """Exactly these members, in this order: no parent folder is added."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, value in files.items():
            entry = value if isinstance(value, Entry) else Entry(value)
            content = entry.content.encode() if isinstance(entry.content, str) else entry.content
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.type, member.linkname = len(content), entry.mode, entry.type, entry.target
            member.uid = member.gid = entry.owner
            archive.addfile(member, io.BytesIO(content))
    return Layer(gzip.compress(stream.getvalue(), 1, mtime=0), digest(stream.getvalue()))


def debian_layer() -> Layer:
    return Layer(debian.archive().read_bytes(), debian.diff_id_file().read_text())


def write_blob(layout: Path, media_type: str, content: bytes | Json) -> Json:
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    name = digest(data)
    path = layout / "blobs" / name.replace(":", "/")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return {"mediaType": media_type, "digest": name, "size": len(data)}


def write_image(layout: Path, layers: Sequence[Layer | Files], config: Json | None = None,
                annotations: Mapping[str, str] | None = None, tag: str = "latest") -> str:
    """Writes a layout that holds one image, and returns its reference."""
    made = [each if isinstance(each, Layer) else layer(each) for each in layers]
    image_config = {
        "architecture": ARCHITECTURE,
        "os": "linux",
        "config": config or {},
        "rootfs": {"type": "layers", "diff_ids": [each.diff_id for each in made]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": MEDIA + "manifest.v1+json",
        "config": write_blob(layout, MEDIA + "config.v1+json", image_config),
        "layers": [write_blob(layout, each.media_type, each.blob) for each in made],
        "annotations": dict(annotations or {}),
    }
    entry = write_blob(layout, MEDIA + "manifest.v1+json", manifest)
    entry["annotations"] = {"org.opencontainers.image.ref.name": tag}
    (layout / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [entry]}))
    (layout / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return f"oci:{layout}:{tag}"


def capability(name: str, config: Json | None = None, **fields: object) -> Json:
    """An entry of `capabilities`, from a short name such as "network-policy@2"."""
    return {"type": f"com.docker.sandbox/{name}", **({"config": config} if config else {}), **fields}


def descriptor(*capabilities: Json, kind: str = "mixin", **fields: object) -> Json:
    listed = {"capabilities": list(capabilities)} if capabilities else {}
    return {"schemaVersion": "3", "kind": kind, "version": "1.0.0", **listed, **fields}


def write_kit(layout: Path, stem: str, declared: Descriptor, layers: Sequence[Layer | Files] = (),
              config: Json | None = None, tag: str = "latest") -> str:
    """Writes a published Kit as SPEC-v3 §10 lays it out, and returns its reference."""
    value = yaml.safe_load(declared) if isinstance(declared, str) else declared
    compact = json.dumps(value, separators=(",", ":"))
    types = sorted({entry["type"] for entry in value.get("capabilities", []) if "type" in entry})
    annotations = {"vnd.docker.sandbox.kit.descriptor": compact, "vnd.docker.sandbox.kit.schema-version": "3"}
    if types:
        annotations["vnd.docker.sandbox.kit.capabilities"] = ",".join(types)
    sources = {f"usr/share/sandbox/kit/{stem}/kit.yaml": compact}
    return write_image(layout, [*layers, sources], config, annotations, tag)
