"""A registry that serves OCI layouts, and that a test can make misbehave."""

import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from world import oci
from world.origins import Origins
from world.web import Handler, Request, Response


class MockRegistry:
    def __init__(self, origins: Origins, name: str = "registry.test"):
        self.name = name
        self.layout = Path(tempfile.mkdtemp(prefix="mock-registry-"))
        self.tags: dict[str, str] = {}
        self.handler: Handler = self.answer  # replace it, and call `answer` for what is to go well
        self.origin = origins.http(name, lambda request: self.handler(request))

    def add(self, layers: Sequence[oci.Layer | oci.Files], tag: str = "1") -> str:
        """Publishes an image in every repository, and returns a reference to it."""
        oci.write_image(self.layout, layers)
        return self._tag_newest(tag)

    def add_kit(self, declared: oci.Descriptor, layers: Sequence[oci.Layer | oci.Files], tag: str = "1") -> str:
        oci.write_kit(self.layout, "image", declared, layers)
        return self._tag_newest(tag)

    def _tag_newest(self, tag: str) -> str:
        self.tags[tag] = json.loads((self.layout / "index.json").read_text())["manifests"][0]["digest"]
        return f"{self.name}/image:{tag}"

    def blob(self, digest: str) -> Path:
        return self.layout / "blobs" / digest.replace(":", "/")

    def answer(self, request: Request) -> Response:
        if not (match := re.fullmatch(r"/v2/.+/(?:manifests|blobs)/([^/]+)", request.path)):
            return Response.json({})
        digest = self.tags.get(match[1], match[1])
        if not self.blob(digest).is_file():
            return Response.json({"errors": [{"code": "UNKNOWN", "message": "no such thing"}]}, 404)
        content = self.blob(digest).read_bytes()
        if wanted := re.fullmatch(r"bytes=(\d+)-", request.headers.get("Range", "")):
            extent = f"bytes {wanted[1]}-{len(content) - 1}/{len(content)}"
            return Response(content[int(wanted[1]):], 206, {"Content-Range": extent})
        return Response(content, headers={"Docker-Content-Digest": digest})
