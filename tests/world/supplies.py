"""What the built-in Kits are built from: Node.js, Debian packages and the agents' npm packages.

They are fetched before the world is entered, through the host's own settings, and mirrors.py serves them inside.
"""

import fcntl
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

import yaml

from world import debian, oci, places

KITS = places.CHECKOUT / "kits"
FOLDER = debian.cache_folder() / "supplies"
NODE = "nodejs=24"
NPM_PLATFORM = "linux-" + {"amd64": "x64"}.get(oci.ARCHITECTURE, oci.ARCHITECTURE)


def default(kit: str, arg: str) -> str:
    return str(yaml.safe_load((KITS / f"{kit}.yaml").read_text())["args"][arg]["default"])


def _folder_for(name: str, *inputs: object) -> Path:
    return FOLDER / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"


def _wanted_debs() -> list[str]:
    listed = re.search(r"apt-get install .*\n([^\\]*)", (KITS / "workloads.dockerfile").read_text())
    assert listed, "the recipe lists its packages on the line after apt-get install"
    return listed[1].split()


def node() -> Path:
    return _folder_for("node", NODE)


def debs() -> Path:
    return _folder_for("debs", debian.archive().name, _wanted_debs())


def npm_packages(kit: str) -> Path:
    return _folder_for(kit, default(kit, "package"), default(kit, "version"))


def manifest_of(tarball: Path) -> oci.Json:
    with tarfile.open(tarball) as archive:
        member = next(each for each in archive if re.fullmatch(r"[^/]+/package.json", each.name))
        stream = archive.extractfile(member)
        assert stream
        return dict(json.load(stream))


def _fetch_node(into: Path) -> None:
    """As a layer that puts it in /opt/node."""
    prefix = into / "opt/node"
    subprocess.run(["micromamba", "create", "-y", "-q", "--prefix", prefix, "--override-channels", "--channel",
                    "conda-forge", NODE], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["tar", "-C", into, "--exclude=opt/node/include", "--exclude=*.a", "-cf", into / "layer.tar", "opt"],
                   check=True)
    shutil.rmtree(into / "opt")


def _fetch_debs(into: Path) -> None:
    """What the recipe adds to the tests' Debian image, as a flat repository."""
    subprocess.run(["tar", "-C", into, "--strip-components=4", "--occurrence", "-xzf", debian.archive(),
                    "./var/lib/dpkg/status"], check=True)
    (into / "partial").mkdir()
    subprocess.run(["apt-get", "-qq", "install", "--download-only", "--no-install-recommends", "--no-upgrade",
                    f"-oDir::State::status={into}/status", f"-oDir::Cache={into}", f"-oDir::Cache::archives={into}",
                    "-oAPT::Sandbox::User=root", "-oDebug::NoLocking=1", *_wanted_debs()], check=True)
    (into / "Packages").write_bytes(subprocess.check_output(["dpkg-scanpackages", "."], cwd=into,
                                                            stderr=subprocess.DEVNULL))


def _fetch_npm(spec: str, into: Path) -> None:
    """With its dependencies, and those optional ones that hold its program for this platform."""
    packed = subprocess.check_output(["npm", "pack", "--silent", f"--cache={into}/cache", spec], cwd=into, text=True)
    tarball = into / packed.split()[-1]
    manifest = manifest_of(tarball)
    tarball.with_suffix(".json").write_text(json.dumps(manifest))
    native = {name: version for name, version in manifest.get("optionalDependencies", {}).items()
              if name == f"{manifest['name']}-{NPM_PLATFORM}"}
    for name, version in (manifest.get("dependencies", {}) | native).items():
        _fetch_npm(version.removeprefix("npm:") if version.startswith("npm:") else f"{name}@{version}", into)
    shutil.rmtree(into / "cache", ignore_errors=True)


def _once(target: Path, make: Callable[[Path], None]) -> None:
    if target.exists():
        return
    print(f"Fetching {target}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        (into := Path(scratch) / "new").mkdir()
        make(into)
        into.rename(target)


def fetch(kits: list[str]) -> None:
    if not shutil.which("micromamba"):
        print("micromamba is not installed, so the tests that build the built-in Kits will skip.", file=sys.stderr)
        return
    debian.build()
    FOLDER.mkdir(exist_ok=True)
    with open(FOLDER / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _once(node(), _fetch_node)
        _once(debs(), _fetch_debs)
        for kit in kits:
            spec = f"{default(kit, 'package')}@{default(kit, 'version')}"
            _once(npm_packages(kit), lambda into: _fetch_npm(spec, into))


if __name__ == "__main__":
    fetch(sys.argv[1:])
