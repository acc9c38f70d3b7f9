"""Makes seeded changes of every kind to anything in the current folder: careless_changes.py SEED COUNT OUTSIDE.

Some links lead to the folder OUTSIDE. Some edits keep a file's size and time, and some modes shut its owner out.
"""

import contextlib
import os
import random
import shutil
import sys

NAMES = [b"a", b"b", b"A", b"a b", b"line\nbreak", b"\xc3\x28", b"-rf", b"\x1b[2J", b"%41", b"\\", b"?", b"n" * 255,
         b".gitignore", b"node_modules"]

chance = random.Random(sys.argv[1])


def is_folder(path: bytes) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def clear(path: bytes) -> None:
    if is_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def write(path: bytes) -> None:
    with open(path, "wb") as file:
        file.write(chance.choice([b"", b"a\n", chance.randbytes(9), chance.randbytes(chance.choice([99, 200000]))]))


def overwrite_unseen(path: bytes) -> None:
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.write(chance.randbytes(min(before.st_size, 4)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def make(path: bytes, files: list[bytes]) -> None:
    clear(path)
    kind = chance.randrange(10)
    if kind < 4:
        write(path)
    elif kind < 7:
        os.mkdir(path)
    elif kind < 9:
        os.symlink(chance.choice([b".", b"..", b"a", b"\xff", os.fsencode(sys.argv[3])]), path)
    elif files:
        os.link(chance.choice(files), path)


def change() -> None:
    paths = sorted(os.path.join(top, name) for top, folders, others in os.walk(b".") for name in folders + others)
    paths = [path for path in paths if not path.startswith(b"./.git/") and path != b"./.git"]
    files = [path for path in paths if os.path.isfile(path) and not os.path.islink(path)]
    folders = [b".", *(path for path in paths if is_folder(path) and len(path) < 1500)]
    new = os.path.join(chance.choice(folders), chance.choice(NAMES))
    action = chance.randrange(12) if files else 0
    if action < 5:
        make(new, files)
    elif action == 5:
        make(chance.choice(paths), files)
    elif action == 6:
        clear(chance.choice(paths))
    elif action == 7:
        os.rename(chance.choice(paths), new)
    elif action == 8:
        write(chance.choice(files))
    elif action == 9:
        overwrite_unseen(chance.choice(files))
    elif action == 10:
        os.chmod(chance.choice(files), chance.choice([0, 0o400, 0o600, 0o644, 0o755, 0o777]))
    elif folders[1:]:
        os.chmod(chance.choice(folders[1:]), chance.choice([0, 0o555, 0o700, 0o755, 0o1777]))


for _ in range(int(sys.argv[2])):
    # Some of what is drawn cannot be done, such as moving a folder into itself.
    with contextlib.suppress(OSError):
        change()
