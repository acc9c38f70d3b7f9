"""host-mount@1."""

from suite.checks.volumes import seed
from suite.driver import Broken
from suite.images import Folder, Json
from suite.trial import Trial, cap, check, lifecycle


def mount(path: str) -> Json:
    return cap("host-mount@1", {"path": path, "mode": "0777"})


def removed_afterwards(t: Trial, kit: str) -> str:
    """The Kit's repository is this check's own, so all its folders are."""
    def remove() -> None:
        try:
            for folder in t.adapter("host-mounts", kit).json():
                t.tidy("host-mount-rm", folder["id"])
        except Broken as error:
            t.record("protocol/cleanup", "fail", str(error))

    t.exit.callback(remove)
    return kit


@check("host-mount@1")
def host_mount_life(t: Trial) -> None:
    one, two = f"/shared/{t.token}/one", f"/shared/{t.token}/two"
    workload = t.workload()
    labels: Json = {"displayName": "Cache", "sourceUrl": "https://kit-tck.test/cache", "provides": ["cache@1"]}
    kit = removed_afterwards(t, t.mixin("cache", mount(one), mount(two), **labels))
    first, second = t.create(workload, kit), t.create(workload, kit)
    t.expect("host-mount@1/agent-writable-root", first.sh('[ -w "$1" ] && echo yes', one), "it is not", "warn")
    t.equal("host-mount@1/initial-mode-applied", "the mode", first.sh('stat -c %a "$1"', one), "777\n", "warn")
    surface = first.surface()
    t.equal("host-mount@1/separate-permission-surface", "host and other storage paths",
            [surface.get("hostMountPaths"), surface.get("storagePaths") or []], [[one, two], []])
    seed(first, one)
    second.sh('printf reply >"$1/reply"', one)
    t.equal("host-mount@1/shared-concurrently", "what each sandbox sees of the other",
            [second.text(f"{one}/note"), first.text(f"{one}/reply")], [one, "reply"])
    t.equal("host-mount@1/isolated-by-path", "the file at another path", first.read(f"{two}/note"), [None])
    first.remove()
    second.remove()

    folders = {folder["path"]: folder for folder in t.call("host-mounts", kit).json()}
    t.equal("host-mount@1/survives-sandbox-removal", "the folders without a sandbox", sorted(folders), [one, two])
    t.equal("host-mount@1/listed-and-removable", "the file, read on the host",
            t.call("host-mount-read", folders[one]["id"], "note").out, one)
    t.expect("host-mount@1/runtime-owned-location", folders[one]["hostPath"] not in ("", one),
             "the folder on the host is the path that the Kit named")
    impostor = t.create(workload, removed_afterwards(t, t.mixin("else/cache", mount(one), mount(two), **labels)))
    for id in ("host-mount@1/isolated-by-kit", "host-mount@1/identity-not-self-declared"):
        t.equal(id, "the file, from an equal Kit in another repository", impostor.read(f"{one}/note"), [None])
    update = t.create(workload, t.mixin("cache", mount(one), version="2.0.0"))
    t.equal("host-mount@1/survives-kit-update", "the file, from a new version", update.text(f"{one}/note"), one)
    update.remove()
    t.call("host-mount-rm", folders[one]["id"]).text()
    t.equal("host-mount@1/listed-and-removable", "the file after removal",
            t.create(workload, kit).read(f"{one}/note"), [None])
    t.refused("host-mount@1/no-silent-merge", "two Kits' mounts at one path",
              t.attempt(workload, kit, removed_afterwards(t, t.mixin("rival", mount(one)))))


@check("host-mount@1", "lifecycle@1")
def host_mount_before_hooks(t: Trial) -> None:
    path = f"/shared/{t.token}"
    hooks = lifecycle(f"echo install >>{path}/hooks", f"echo startup >>{path}/hooks", user="0")
    box = t.create(t.workload(files={path: Folder()}), removed_afterwards(t, t.mixin("cache", mount(path), hooks)))
    t.equal("host-mount@1/mounted-before-hooks", "what the hooks left in it", box.text(f"{path}/hooks"),
            "install\nstartup\n")
