"""volume@1."""

from suite.driver import Broken
from suite.images import Folder, Json
from suite.trial import Box, Skip, Trial, cap, check, lifecycle


def volume(path: str, **config: object) -> Json:
    return cap("volume@1", {"path": path, "size": "64m", "mode": "0777", **config})


def seed(box: Box, *folders: str) -> None:
    """Puts a file `note` in each. That the agent can is only a SHOULD."""
    denied = box.sh('for d; do [ -d "$d" ] && [ ! -w "$d" ] && echo "$d" || printf "$d" >"$d/note"; done', *folders)
    if denied:
        raise Skip(f"the agent may not write to {denied.strip()}")
    if box.read(*(f"{folder}/note" for folder in folders)) != list(folders):
        raise Broken(f"a file could not be put in each of {', '.join(folders)}")


@check("volume@1")
def volume_life(t: Trial) -> None:
    workload = t.workload(files={"/data": Folder(1000), "/data/from-image": "text"})
    kit = t.mixin("disk", volume("/data"), volume("/more"), volume("/memory", tmpfs=True))
    box = t.create(workload, kit)
    t.equal("volume@1/initially-empty", "a new volume's files", box.sh("ls -A /data | grep -vx lost+found"), "")
    t.equal("volume@1/tmpfs-ram-backed", "the file system", box.sh("stat -fc %T /memory"), "tmpfs\n")
    t.expect("volume@1/agent-writable-root", box.sh("[ -w /data ] && echo yes"), "the agent may not write", "warn")
    seed(box, "/data", "/more", "/memory")
    box.restart()
    t.equal("volume@1/persists-across-restart", "a file after a restart", box.text("/data/note"), "/data")
    t.equal("volume@1/tmpfs-cleared", "a file after a restart", box.read("/memory/note"), [None])
    seed(box, "/memory")
    box.sh("chmod 640 /data/note; chmod 751 /data")
    state = "stat -c '%u %a' /data /data/note"
    before = box.sh(state)
    box.recreate()
    t.equal("volume@1/persists-across-recreate", "a file after a recreate", box.text("/data/note"), "/data")
    t.equal("volume@1/tmpfs-cleared", "a file after a recreate", box.read("/memory/note"), [None])
    t.equal("volume@1/reattach-preserves-state", "owners and modes after a recreate", box.sh(state), before)

    box.remove()
    t.equal("volume@1/delete-retains-storage", "the storage of a removed sandbox",
            sorted(box.call("volume-paths").json()), ["/data", "/more"])
    t.equal("volume@1/retained-storage-listed", "the storage of its name",
            sorted(t.call("volume-storage", box.name).json()), ["/data", "/more"])
    t.equal("volume@1/no-cross-name-reattachment", "a file under another name",
            t.create(workload, kit).read("/data/note"), [None])
    t.call("volume-rm", box.name, "/more").text()
    again = t.create(workload, t.mixin("stranger", volume("/data/"), volume("/more", size="128m")), name=box.name)
    for id in ("volume@1/name-and-path-identity", "volume@1/persists-across-recreate"):
        t.equal(id, "a file under the same name and path, from another Kit", again.text("/data/note"), "/data")
    t.equal("volume@1/explicit-removal-deletes-storage", "a file of a removed path", again.read("/more/note"), [None])
    again.remove()
    t.call("volume-rm", box.name).text()
    t.equal("volume@1/explicit-removal-deletes-storage", "the storage of a removed name",
            t.call("volume-storage", box.name).json(), [])


@check("volume@1")
def volume_changes(t: Trial) -> None:
    workload, kit = t.workload(), t.mixin("disk", volume("/data"))
    box = t.create(workload, kit, t.mixin("equal", volume("/data", size="65536k", mode="777")))
    t.equal("volume@1/matching-requests-merge", "the storage", box.call("volume-paths").json(), ["/data"])
    seed(box, "/data")
    box.sh("touch /probe/untouched")
    changes: Json = {"size": "128m", "mode": "0700", "tmpfs": True}
    changed = {key: t.mixin(f"changed{n}", volume("/data", **{key: changes[key]})) for n, key in enumerate(changes)}
    id = "volume@1/recreate-config-compatible"
    for key in changes:
        t.refused(id, f"another {key}", box.call("recreate", workload, changed[key]), ["/data", key])
    t.equal(id, "files after the refusals", box.read("/data/note", "/probe/untouched"), ["/data", ""])
    t.refused("volume@1/no-silent-merge", "two sizes for a path", t.attempt(workload, kit, changed["size"]))

    box.recreate(workload)
    t.equal("volume@1/undeclared-retained", "the storage and the file of a path that is no longer declared",
            [box.call("volume-paths").json(), box.read("/data/note")], [["/data"], [None]])
    box.recreate(t.workload(volume("/data"), name="successor"))
    for id in ("volume@1/composition-independent", "volume@1/undeclared-retained"):
        t.equal(id, "the file once another workload declares the path", box.text("/data/note"), "/data")


@check("volume@1", "lifecycle@1")
def volume_before_hooks(t: Trial) -> None:
    hooks = lifecycle("echo install >>/data/hooks", "echo startup >>/data/hooks", user="0")
    box = t.create(t.workload(files={"/data": Folder()}), t.mixin("disk", volume("/data"), hooks))
    t.equal("volume@1/mounted-before-hooks", "what the hooks left in it", box.text("/data/hooks"), "install\nstartup\n")
