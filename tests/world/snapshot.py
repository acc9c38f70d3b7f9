"""What a folder holds, in a form that can be compared."""

import hashlib
import os
import stat
from pathlib import Path


def snapshot(top: Path) -> dict[bytes, tuple[int, int, bytes]]:
    """{path: (kind and mode, owner, digest or target)}, following no link. The top itself is "."."""
    paths = [os.path.join(folder, name) for folder, folders, files in os.walk(bytes(top)) for name in folders + files]
    found = {}
    for path in [bytes(top), *paths]:
        status = os.lstat(path)
        content = os.readlink(path) if stat.S_ISLNK(status.st_mode) else b""
        if stat.S_ISREG(status.st_mode):
            content = hashlib.sha256(Path(os.fsdecode(path)).read_bytes()).digest()
        found[os.path.relpath(path, bytes(top))] = (status.st_mode, status.st_uid, content)
    return found
