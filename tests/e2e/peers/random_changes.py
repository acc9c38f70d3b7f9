"""Makes seeded changes in the current folder: random_changes.py SEED COUNT SIDE.

A side touches only names that end in its letter, and only its own end of the files named "shared". So the changes of
two sides never conflict, and have the same result in either order.
"""

import os
import random
import shutil
import sys

NAMES = [b"a", b"b", b"c", b"two words", b"new\nline", b"\xff\xfe", b"-dash", b"\x1b[31m", "é".encode(), b"back\\slash",
         b".dot", b"*", b"x" * 200]
ACTIONS = ["new", "new", "new", "swap", "remove", "rename", "edit", "chmod", "shared"]
SHARED = [b"shared", b"common/shared", b"common/deeper/shared"]
COMMON = [b".", b"common", b"common/deeper"]

chance = random.Random(sys.argv[1])
side = sys.argv[3].encode()


def is_folder(path: bytes) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def own_paths() -> list[bytes]:
    found = []
    for folder, folders, files in os.walk(b"."):
        folders[:] = [name for name in folders if name != b".git"]
        found += [os.path.join(folder, name) for name in folders + files if name.endswith(b"_" + side)]
    return sorted(found)


def remove(path: bytes) -> None:
    if is_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def put(path: bytes) -> None:
    """Whatever is there is replaced, so this also swaps files, links and folders."""
    remove(path)
    kind = chance.choice(["text", "text", "binary", "empty", "link", "folder", "folder"])
    if kind == "link":
        os.symlink(chance.choice([b"..", b"/nowhere", b"shared", b"\xff"]), path)
    elif kind == "folder":
        os.mkdir(path)
    else:
        with open(path, "wb") as file:
            file.write({"text": b"%d\n" % chance.getrandbits(30), "binary": chance.randbytes(5000), "empty": b""}[kind])


def edit_shared() -> None:
    path = chance.choice(SHARED)
    with open(path, "rb") as file:
        lines = file.readlines()
    line = chance.randrange(10)
    lines[line if side == b"s" else -1 - line] = b"%s %d\n" % (side, chance.getrandbits(30))
    with open(path, "wb") as file:
        file.writelines(lines)


def change() -> None:
    paths = own_paths()
    old = chance.choice(paths) if paths else b""
    new = os.path.join(chance.choice(COMMON + [path for path in paths if is_folder(path) and len(path) < 1000]),
                       chance.choice(NAMES) + b"_" + side)
    action = chance.choice(ACTIONS) if old else "new"
    if action in ("new", "swap"):
        put(new if action == "new" else old)
    elif action == "remove":
        remove(old)
    elif action == "shared":
        edit_shared()
    elif action == "rename":
        if not os.path.lexists(new) and not new.startswith(old + b"/"):
            shutil.move(os.fsdecode(old), os.fsdecode(new))
    elif os.path.islink(old):
        pass
    elif action == "chmod":
        os.chmod(old, chance.choice([0o755, 0o700, 0o750] if is_folder(old) else [0o644, 0o755, 0o600]))
    elif not is_folder(old):
        with open(old, "ab") as file:
            file.write(b"more\n")


os.umask(0o022)
for _ in range(int(sys.argv[2])):
    change()
