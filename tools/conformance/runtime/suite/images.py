"""Fixture Kits as published images, served from memory by a read-only registry on loopback."""

import gzip
import hashlib
import io
import json
import platform
import re
import socket
import subprocess
import tarfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

MEDIA = "application/vnd.oci.image."
ANNOTATION = "vnd.docker.sandbox.kit."
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


@dataclass(frozen=True)
class Folder:
    owner: int = 0
    mode: int = 0o755


# Text that starts with "#!" is executable.
Files = Mapping[str, str | Folder]


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def archive(files: Files) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as tar:
        for path, value in files.items():
            member = tarfile.TarInfo(path.lstrip("/"))
            if isinstance(value, Folder):
                member.type, member.mode, member.uid, member.gid = tarfile.DIRTYPE, value.mode, value.owner, value.owner
                tar.addfile(member)
            else:
                member.size, member.mode = len(value.encode()), 0o755 if value.startswith("#!") else 0o644
                tar.addfile(member, io.BytesIO(value.encode()))
    return stream.getvalue()


class Base:
    """The image under every workload. One that is not in an OCI layout is first copied into one."""

    def __init__(self, reference: str, scratch: Path):
        if not reference.startswith("oci:"):
            copy = f"oci:{scratch}/base:base"
            subprocess.run(["skopeo", "copy", "--quiet", f"docker://{reference}", copy], check=True)
            reference = copy
        folder, _, tag = reference.removeprefix("oci:").partition(":")
        self.layout = Path(folder).resolve()
        entries = [entry for entry in json.loads((self.layout / "index.json").read_text())["manifests"]
                   if tag in ("", entry.get("annotations", {}).get("org.opencontainers.image.ref.name"))]
        manifest: Json = {"manifests": entries}
        while "manifests" in manifest:
            fitting = [entry for entry in manifest["manifests"]
                       if entry.get("platform", {}).get("architecture", ARCHITECTURE) == ARCHITECTURE]
            if not fitting:
                raise ValueError(f"it has no such image for {ARCHITECTURE}")
            manifest = json.loads(self.blob(fitting[0]).read_text())
        self.layers: list[Json] = manifest["layers"]
        self.diff_ids: list[str] = json.loads(self.blob(manifest["config"]).read_text())["rootfs"]["diff_ids"]

    def blob(self, entry: Json) -> Path:
        if not re.fullmatch("sha256:[0-9a-f]{64}", entry["digest"]):
            raise ValueError(f"{entry['digest']!r} is no digest")
        return self.layout / "blobs" / str(entry["digest"]).replace(":", "/")


class Registry(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, base: Base):
        super().__init__(("127.0.0.1", 0), Pull)
        self.base = base
        self.content: dict[str, tuple[str, bytes | Path]] = {
            layer["digest"]: (layer["mediaType"], base.blob(layer)) for layer in base.layers}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A client may hang up at any point."""

    def _add(self, kind: str, content: bytes | Json) -> Json:
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.content[digest(data)] = (MEDIA + kind, data)
        return {"mediaType": MEDIA + kind, "digest": digest(data), "size": len(data)}

    def publish(self, repository: str, descriptor: Json, files: Files, config: Json, indexed: bool = False) -> str:
        """Returns the reference. With `indexed`, that names an index which has no annotations of its own."""
        text = json.dumps(descriptor, separators=(",", ":"))
        layer = archive({**files, f"/usr/share/sandbox/kit/{repository.rpartition('/')[2]}/kit.yaml": text})
        below = descriptor["kind"] == "workload"
        target = {"architecture": ARCHITECTURE, "os": "linux"}
        rootfs = {"type": "layers", "diff_ids": [*self.base.diff_ids * below, digest(layer)]}
        entries = [member for entry in descriptor.get("capabilities", [])
                   for member in entry.get("group", {}).get("capabilities", [entry])]
        annotations = {"descriptor": text, "schema-version": "3",
                       "capabilities": ",".join(sorted({entry["type"] for entry in entries}))}
        top = self._add("manifest.v1+json", {
            "schemaVersion": 2,
            "mediaType": MEDIA + "manifest.v1+json",
            "config": self._add("config.v1+json", {**target, "config": config, "rootfs": rootfs}),
            "layers": [*self.base.layers * below, self._add("layer.v1.tar+gzip", gzip.compress(layer, mtime=0))],
            "annotations": {ANNOTATION + key: value for key, value in annotations.items() if value}})
        if indexed:
            top = self._add("index.v1+json", {"schemaVersion": 2, "mediaType": MEDIA + "index.v1+json",
                                              "manifests": [top | {"platform": target}]})
        name, manifest = f"{repository}:{descriptor['version']}", self.content[top["digest"]]
        known = self.content.setdefault(name, manifest)
        assert known == manifest, f"a runtime may remember a tag, so {name} cannot name two fixtures"
        return f"127.0.0.1:{self.server_port}/{name}"


class Pull(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Registry

    def log_message(self, format: str, *args: object) -> None:
        """Pulls are not worth a line."""

    def handle_one_request(self) -> None:
        # A client that tries TLS first must fail at once, and a hello need not hold a line's end.
        if self.connection.recv(1, socket.MSG_PEEK) == b"\x16":
            self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            self.close_connection = True
        else:
            super().handle_one_request()

    def do_GET(self) -> None:
        found: tuple[str, bytes | Path] | None = ("application/json", b"{}") if self.path == "/v2/" else None
        if match := re.fullmatch(r"/v2/(.+)/(?:manifests|blobs)/([^/?]+)(?:\?.*)?", self.path):
            found = self.server.content.get(match[2] if ":" in match[2] else f"{match[1]}:{match[2]}")
        kind, body = found or ("application/json", b'{"errors":[{"code":"NAME_UNKNOWN"}]}')
        self.send_response(200 if found else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(body.stat().st_size if isinstance(body, Path) else len(body)))
        self.send_header("Docker-Content-Digest", f"sha256:{body.name}" if isinstance(body, Path) else digest(body))
        self.end_headers()
        if self.command == "GET" and isinstance(body, Path):
            with body.open("rb") as file:
                self.connection.sendfile(file)
        elif self.command == "GET" and isinstance(body, bytes):
            self.wfile.write(body)

    do_HEAD = do_GET
