"""Pulls and unpacks the Debian workload from a registry on loopback into an empty store, beside podman."""

import random
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from figures import Figure, alternate, milliseconds
from world import oci, places
from world.kitbox import Kitbox
from world.origins import Origins
from world.registry import Registry

IMAGE_BYTES = 150_000_000
ROUNDS = 5


def filler(size: int) -> oci.Layer:
    """A layer of programs, as it were, that compresses to about half and to about `size` bytes."""
    noise = random.Random(1)
    return oci.layer({f"opt/tool{n}": noise.randbytes(size // 64).hex() for n in range(56)})


def from_empty(store: Path, pull: Callable[[], object]) -> Callable[[], float]:
    """Neither side waits for the other's writes. Only kitbox waits for its own."""
    def probe() -> float:
        shutil.rmtree(store, ignore_errors=True)
        subprocess.run(["sync", "--file-system", places.SCRATCH], check=True)
        return milliseconds(pull)()

    return probe


def measure() -> Iterator[Figure]:
    with Origins() as origins, Kitbox("root") as kitbox:
        extra = filler(max(IMAGE_BYTES - len(oci.debian_layer().blob), 0))
        reference = Registry(origins).push_workload("pull:1", oci.descriptor(kind="workload"), [extra])
        store = places.SCRATCH / "podman"
        podman = ["podman", "--root", f"{store}/root", "--runroot", f"{store}/run", "--tmpdir", f"{store}/tmp",
                  "--storage-driver", "overlay", "--storage-opt", "overlay.skip_mount_home=true",
                  "--events-backend", "none", "--cgroup-manager", "cgroupfs"]
        ours, theirs = alternate(
            ROUNDS,
            from_empty(kitbox.state / "images", lambda: kitbox("kit", "pull", "-q", reference)),
            from_empty(store, lambda: kitbox.host(*podman, "pull", "-q", "--tls-verify=false", reference)))
        megabytes = (len(oci.debian_layer().blob) + len(extra.blob)) / 1e6
        yield Figure(f"Pull and unpack a {megabytes:.0f} MB image", "ms", ours, "podman", theirs, at_most=0.7)
