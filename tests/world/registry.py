"""A real docker-registry, filled with skopeo."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from world import oci
from world.origins import Origins


class Registry:
    def __init__(self, origins: Origins, name: str = "localhost", port: int = 5000,
                 http: oci.Json | None = None, auth: oci.Json | None = None):
        """`http` and `auth` extend those sections of the registry's configuration."""
        address = origins.host("127.0.0.1" if name == "localhost" else name)
        self.authority = f"{name}:{port}"
        self.folder = Path(origins.enter_context(tempfile.TemporaryDirectory(prefix="registry-")))
        settings = {
            "version": 0.1,
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": str(self.folder / "data")}},
            "http": {"addr": f"{address}:{port}", "secret": "test", **(http or {})},
            **({"auth": auth} if auth else {}),
        }
        (self.folder / "config.yml").write_text(yaml.safe_dump(settings))
        # It logs every blob that a push does not find as an error.
        serve = 'exec docker-registry serve "$0"/config.yml 2>"$0"/log'
        origins.process(address, port, ["sh", "-c", serve, self.folder])

    def push(self, source: str, name: str, *options: str) -> str:
        """Copies an `oci:` reference to `name`, such as "gh:1.0.0", and returns the new reference."""
        reference = f"{self.authority}/{name}"
        copy = ["skopeo", "--insecure-policy", "copy", "--quiet", "--dest-tls-verify=false", *options]
        subprocess.run([*copy, source, f"docker://{reference}"], check=True, timeout=120)
        return reference

    def push_kit(self, name: str, declared: oci.Descriptor, layers: Sequence[oci.Layer | oci.Files] = (),
                 config: oci.Json | None = None) -> str:
        stem = name.rpartition("/")[2].partition(":")[0]
        with tempfile.TemporaryDirectory() as layout:
            return self.push(oci.write_kit(Path(layout), stem, declared, layers, config), name)

    def push_workload(self, name: str, declared: oci.Descriptor, layers: Sequence[oci.Layer | oci.Files] = (),
                      config: oci.Json | None = None) -> str:
        """A Kit on top of the Debian root filesystem. `config` overrides fields of its image config."""
        return self.push_kit(name, declared, [oci.debian_layer(), *layers], oci.DEBIAN_CONFIG | (config or {}))
