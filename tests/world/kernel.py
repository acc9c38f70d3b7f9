"""The kernel of the tests' VMs. Fetching it needs the package mirror, so that happens before the world is entered."""

import os
import subprocess
from pathlib import Path

from world import debian, places

IN_WORLD = places.SCRATCH / "kernels"


def folder() -> Path:
    return debian.cache_folder() / "kitbox/kernels-v1"


def fetch() -> None:
    if not (folder() / "current").exists():
        program = Path(os.environ.get("KITBOX_BUILD") or places.CHECKOUT / "build") / "kitbox"
        subprocess.run([program, "kernel", "fetch"], env=os.environ | {"XDG_CACHE_HOME": str(debian.cache_folder())},
                       stdout=subprocess.DEVNULL, check=True)
    folder().chmod(0o755)  # every account of the world boots it


if __name__ == "__main__":
    fetch()
