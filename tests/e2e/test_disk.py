"""df, prune and reset."""

import sqlite3

import pytest

from world import oci


def stored(kitbox):
    store = kitbox.state / "images/v1"
    return {path for pattern in ["blobs/*/*", "layers/*/*", "refs/*", "tmp/*"] for path in store.glob(pattern)}


def tool(registry, name, size=1000):
    files = {f"opt/{name}": oci.folder(0o700, owner=5), f"opt/{name}/data": bytes(size), f"opt/{name}.txt": name}
    return registry.push_kit(f"{name}:1.0.0", oci.descriptor(), [files])


@pytest.mark.accounts("root", "user")
def test_prune_frees_only_what_nothing_uses(kitbox, registry):
    kitbox.use_empty_store()
    used = tool(registry, "used")
    running, stopped = kitbox.create(kits=[used]), kitbox.create(kits=[tool(registry, "idle")])
    running.sh("mkdir -m 700 ~/d; head -c 3000000 /dev/zero > ~/d/f; sync ~/d/f")
    kitbox("save", stopped.name, "kept")
    kitbox("stop", stopped.name)
    needed = stored(kitbox)
    kitbox.run("true", kits=[tool(registry, "spare", 5_000_000)])

    report = kitbox("df", "--json").json()
    sizes = {row.get("name", row["kind"]): row["bytes"] for row in report["usage"]}
    assert 5_000_000 < report["reclaimable"] < sizes["images"]
    assert sizes[stopped.name] < 3_000_000 < sizes[running.name]
    assert running.name in kitbox("df").out
    assert kitbox("prune", "--dry-run").out.startswith("Would free 5.") and stored(kitbox) > needed
    assert kitbox("prune").out.startswith("Freed 5.") and stored(kitbox) == needed

    assert running.exec("cat", "/opt/used.txt").out == "used"
    assert stopped.exec("cat", "/opt/idle.txt").out == "idle"
    kitbox.run("true", kits=[used], options=["--pull", "never", "-t", "kept"])


def test_prune_waits_for_a_sandbox_that_is_being_made(kitbox, registry):
    kitbox.use_empty_store()
    asking = oci.descriptor(oci.capability("network-policy@1", {"runtime": {"allow": ["a.test"]}}))
    kit = registry.push_kit("asks:1.0.0", asking, [{"opt/file": "here"}])
    run = kitbox.terminal("run", "--name", "box", "--kit", kit, "host", "--", "cat")
    run.expect(r"Approve\?")
    prune = kitbox.start("prune")
    assert b"waiting" in prune.stderr.readline()
    run.send("y\n")
    assert prune.wait(30) == 0 and run.process.poll() is None
    assert kitbox("exec", "box", "cat", "/opt/file").out == "here"


def test_reset_asks_and_leaves_workspaces_and_secrets(kitbox, registry):
    kitbox.use_empty_store()
    work = kitbox.write("work.txt", "mine")
    asking = kitbox.mixin(oci.descriptor(oci.capability("network-policy@1", {"runtime": {"allow": ["a.test"]}})))
    box = kitbox.create(kits=[tool(registry, "used"), asking])
    kitbox("save", box.name)
    kitbox.set_secret("service", "made-up-secret")
    for answer in ["", "n\n"]:
        assert "-f" in kitbox("reset", input=answer, status=2).err
    box.exec("true")

    assert kitbox("reset", "-f").out == f"{box.name}\n"
    assert stored(kitbox) == set() and not list((kitbox.state / "sandboxes").iterdir())
    assert kitbox("ls", "-q").out == kitbox("template", "ls", "-q").out == ""
    assert asking not in kitbox("approval", "ls").out
    assert work.read_text() == "mine" and "service" in kitbox("secret", "ls").out
    kitbox("reset", "-f", "--secrets")
    assert "service" not in kitbox("secret", "ls").out


def test_a_damaged_record_can_be_removed(kitbox):
    kitbox.create(name="good")
    kitbox.create(name="bad")
    with sqlite3.connect(kitbox.state / "state.db") as state:
        state.execute("UPDATE sandboxes SET plan = '{', settings = '' WHERE name = 'bad'")
    state.close()
    listing = kitbox("ls", "-q", status=1)
    assert listing.out == "good\n" and "kitbox rm bad" in listing.err
    assert "damaged" in kitbox("prune", status=1).err
    kitbox("rm", "bad")
    assert len(list((kitbox.state / "sandboxes").iterdir())) == 1


def test_a_volume_is_counted_and_kept_from_templates_and_prune_but_not_from_reset(kitbox):
    kitbox.use_empty_store()
    kits = [kitbox.mixin(oci.descriptor(oci.capability("volume@1", {"path": "/data"})))]
    kitbox.create(name="box", kits=kits).sh("yes volume-data | head -c 2000000 > /data/file || true; sync /data/file")
    kitbox("save", "box", "-o", "box.tar")
    assert b"volume-data" not in (kitbox.workspace / "box.tar").read_bytes()
    kitbox("rm", "box")
    kitbox("prune")
    [volume] = [row for row in kitbox("df", "--json").json()["usage"] if row["kind"] == "volume"]
    assert volume["name"] == "box:/data" and volume["bytes"] > 2_000_000
    kitbox("reset", "-f")
    assert not list((kitbox.state / "volumes").iterdir())
    assert kitbox.create(name="box", kits=kits).exec("ls", "/data").out == ""


def test_reset_keeps_unfetched_work_unless_forced(kitbox):
    kitbox.use_empty_store()
    commit = "git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m work"
    kitbox.host("sh", "-c", f"git init -q && {commit}")
    kitbox.create(name="a-plain")
    kitbox.create(name="clone", options=["--clone"]).sh(commit)
    assert "fetch" in kitbox("reset", input="y\n", status=2).err
    assert kitbox("ls", "-q").out == "a-plain\nclone\n"
    assert kitbox("reset", "-f").out == "a-plain\nclone\n"
    assert (kitbox.workspace / ".git/HEAD").exists()
