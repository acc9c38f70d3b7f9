"""Validation beside the start of an empty program, and how resolution grows with the number of Kits."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from figures import Figure, alternate, milliseconds
from world import oci
from world.kitbox import PROGRAM, Kitbox


def process(*argv: str | Path) -> Callable[[], float]:
    """Spawned directly, since the cost of `subprocess` would flatter a ratio."""
    def run() -> None:
        silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        _, status = os.waitpid(os.posix_spawn(argv[0], argv, {"LC_ALL": "C"}, file_actions=silence), 0)
        if status != 0:
            raise RuntimeError(f"{argv[:3]} failed")

    return milliseconds(run)


def tool(number: int, requires: Sequence[str] = (), **fields: object) -> oci.Json:
    host = f"api.tool{number}.test"
    allow = [f"tool{number}.test:443", {"hosts": [host], "methods": ["GET", "POST"], "paths": ["/v1/**"]}]
    key = {"name": f"KEY{number}", "proxyManaged": True, "inject": [{"domain": host, "header": "X-Key"}]}
    return oci.descriptor(
        oci.capability("network-policy@2", {"runtime": {"allow": allow}}),
        oci.capability("credential@1", {"service": f"tool{number}", "phase": "runtime", "apiKey": key}),
        oci.capability("volume@1", {"path": f"/var/tool{number}", "size": "1g"}),
        oci.capability("lifecycle@1", {"install": [{"command": f"tool{number} init"}]}),
        kind="mixin", provides=[f"tool{number}"], requires=list(requires), **fields)


def measure() -> Iterator[Figure]:
    with Kitbox("root") as kitbox:
        args = {"release": {"default": "1.2.3", "pattern": r"^[0-9]+\.[0-9]+\.[0-9]+$", "buildArg": "RELEASE"}}
        file = Path(kitbox.mixin(tool(0, args=args), "sample"), "sample.yaml")
        ours, empty = alternate(300, process(PROGRAM, "kit", "validate", file), process("/bin/true"))
        yield Figure("Validate a descriptor with an RE2 pattern", "ms", ours, "/bin/true", empty, at_most=3)

        kits = [f"--kit={kitbox.mixin(tool(n, [f'tool{n // 2} >= 1'] if n else []))}" for n in range(1000)]
        resolve = [str(PROGRAM), "kit", "resolve", "host"]
        many, few = alternate(9, process(*resolve, *kits), process(*resolve, *kits[:100]))
        yield Figure("Resolve 1,000 Kits", "ms", many, "100 Kits", few, at_most=15)
