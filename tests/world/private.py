"""A sandbox made with --private, and ways to compare folders."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from world.kitbox import Argument, Kitbox, Result
from world.repositories import HELPERS, IDENTITY_OPTIONS, on_host


class Private:
    """The sandbox `dev`, made after `script` has run in the workspace."""

    def __init__(self, kitbox: Kitbox, script: str = "repo .", workspaces: Sequence[Argument] = (".",),
                 workload: str = "host"):
        self.kitbox = kitbox
        self.host(script)
        kitbox("create", "--private", "--name", "dev", *kitbox.options(), *IDENTITY_OPTIONS, workload, *workspaces)

    def host(self, script: str) -> str:
        return on_host(self.kitbox, script)

    def inside(self, script: str, name: str = "dev") -> str:
        return self.kitbox("exec", name, "--", "bash", "-euc", HELPERS + script).out

    def apply(self, *args: Argument, status: int = 0) -> str:
        return self.kitbox("apply", "dev", "-y", *args, status=status).err

    def rm(self, status: int = 0) -> Result:
        return self.kitbox("rm", "dev", status=status)

    def apply_is_the_remedy(self) -> str:
        """Returns what the apply says."""
        assert "'kitbox apply dev'" in self.rm(status=2).err
        said = self.apply()
        assert "nothing to apply" in self.apply()
        self.rm()
        return said


def contents(top: Path, without: Sequence[bytes] = ()) -> dict[bytes, tuple[int, bytes]]:
    """{path: (kind and mode, content or target)}, following no link. `without` has names."""
    found = {}
    for folder, folders, files in os.walk(bytes(top)):
        folders[:] = [name for name in folders if name not in without]
        for name in set(folders + files) - set(without):
            path = os.path.join(folder, name)
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else b""
            if stat.S_ISREG(mode):
                content = Path(os.fsdecode(path)).read_bytes()
            found[os.path.relpath(path, bytes(top))] = (mode, content)
    return found
