"""When checkpoints are taken, what they cover, and how they are kept."""

import json
import os
import time

import pytest

from world import oci, processes
from world.network import wait_for
from world.repositories import on_host
from world.scarce import small_disk
from world.snapshot import snapshot

MANY = "many() { mkdir -p $1; (cd $1; seq 1100 | xargs touch); }; "
DAY = 24 * 3600


def listed(kitbox, *args):
    return kitbox("checkpoints", "--json", *args).json()["checkpoints"]


def kinds(kitbox, *args):
    return [checkpoint["kind"] for checkpoint in listed(kitbox, *args)]


def store(kitbox):
    [folder] = kitbox.state.glob("checkpoints/v1/*")
    return folder


def stored_bytes(kitbox):
    return sum(row["bytes"] for row in kitbox("df", "--json").json()["usage"] if row["kind"] == "checkpoints")


def test_one_is_taken_at_each_start_and_run_and_diff_goes_back_to_the_latest(kitbox):
    assert listed(kitbox) == [] and "has no checkpoints" in kitbox("undo", "-y", status=1).err
    box = kitbox.create()
    box.sh("touch first")
    kitbox("run", box.name, "--", "touch", "second")
    assert kitbox("diff", "--stat").out.startswith(" second |")
    kitbox("stop", box.name)
    box.sh("touch third")
    assert kinds(kitbox) == kinds(kitbox, box.name) == ["start", "run", "end", "start"]
    assert kitbox("diff", "--stat").out.startswith(" third |")
    assert "3 files changed" in kitbox("diff", "--stat", "--since", "1").out
    assert "no checkpoint '9'" in kitbox("diff", "--since", "9", status=1).err


def test_the_first_is_taken_before_a_kit_writes_to_the_workspace(kitbox):
    kitbox.write("file", "mine")
    hook = oci.capability("lifecycle@1", {"install": [{"command": f"rm {kitbox.workspace}/file"}]})
    kitbox.create(kits=[kitbox.mixin(oci.descriptor(hook))])
    assert os.listdir(kitbox.workspace) == []
    kitbox("undo", "-y")
    assert (kitbox.workspace / "file").read_text() == "mine"


@pytest.mark.parametrize("kind", [[], ["--private"]], ids=["shared", "private"])
def test_more_are_taken_while_a_command_runs_and_files_change(kitbox, kind):
    kitbox.env["KITBOX_CHECKPOINT_EVERY"] = "1"
    script = "echo work > file; echo; read -r _; rm file"
    command = kitbox.start("run", "--name", "dev", *kind, "host", ".", "--", "sh", "-c", script)
    command.stdout.readline()
    wait_for(lambda: not kitbox("diff", "dev", "--since", str(listed(kitbox, "dev")[-1]["id"])).out, "a checkpoint", 60)
    during = listed(kitbox, "dev")[-1]
    time.sleep(1.5)
    assert listed(kitbox, "dev")[-1] == during and during["kind"] == "during"
    command.communicate(b"\n", 30)
    kitbox("undo", "-y", "dev", "--to", str(during["id"]))
    assert kitbox("exec", "dev", "cat", "file").out == "work\n"


@pytest.mark.ns_only("a VM's disk would not fit")
def test_those_during_a_run_leave_the_disks_reserve(kitbox):
    kitbox.use_empty_store(small_disk(kitbox, 64))
    kitbox.env |= {"KITBOX_CHECKPOINT_EVERY": "1", "KITBOX_DISK_RESERVE": "30m"}
    box = kitbox.create()
    box.sh("head -c 100000 /dev/urandom > small; head -c 15M /dev/urandom > new; mv new large")
    wait_for(lambda: listed(kitbox)[-1]["uncovered"] == ["large"], "a checkpoint", 60)
    kitbox("stop", box.name)
    kitbox("checkpoint")
    assert listed(kitbox)[-1]["uncovered"] == []


def test_none_is_taken_on_request_or_of_what_is_read_only(kitbox):
    kitbox("run", "--rm", "host", ".:ro", "--", "true")
    box = kitbox.create(options=["--no-checkpoint"])
    assert kitbox("run", box.name, "--", "touch", "file").err == "" and listed(kitbox) == []
    assert "--no-checkpoint" in kitbox("undo", "-y", box.name, status=1).err
    assert kitbox("checkpoint", box.name).out == "1\n"


def test_large_ignored_folders_are_left_out_and_named_and_never_touched(kitbox):
    on_host(kitbox, MANY + "repo .; printf '\\xef\\xbb\\xbf/build/\\r\\n**/node_modules\\r\\nsmall\\r\\n' "
            "> .gitignore; many web/node_modules; many build; many src/build; mkdir small; echo 1 > small/file")
    said = kitbox.run("sh", "-c", "rm -r small src build/1; touch web/node_modules/new").err
    assert "leave out build/ (large and ignored), web/node_modules/ (large and ignored)" in said
    assert kitbox("diff", "--json").json()["uncovered"] == ["build/", "web/node_modules/"]
    assert "not touched: build/" in kitbox("undo", "-y").err
    look = "cat small/file; ls src/build | wc -l; ls build | wc -l; ls web/node_modules/new"
    assert on_host(kitbox, look).split() == ["1", "1100", "1099", "web/node_modules/new"]
    assert "cannot be brought back" in kitbox("undo", "-y", "--", "build/1", status=1).err


def test_a_folder_is_not_lost_by_being_ignored_or_by_growing(kitbox):
    on_host(kitbox, MANY + "many src; many node_modules; mkdir out; echo 1 > out/kept; echo out > .gitignore")
    before = snapshot(kitbox.workspace)
    kitbox.run("bash", "-c", MANY + "echo src >> .gitignore; many out")
    assert listed(kitbox)[-1]["uncovered"] == ["node_modules/", "out/"]
    grown = snapshot(kitbox.workspace)
    kitbox("undo", "-y")
    assert snapshot(kitbox.workspace) == before
    kitbox("undo", "-y", "--to", str(listed(kitbox)[-1]["id"]))
    assert snapshot(kitbox.workspace) == grown


def test_a_left_out_folder_that_comes_goes_or_moves_is_named_and_a_moved_one_is_kept(kitbox):
    on_host(kitbox, MANY + "printf 'data\\nmore\\n.vscode' > .gitignore; many data; many more")
    said = kitbox.run("bash", "-c", MANY + "mv data renamed; many .vscode; rm -r more").err
    assert "look at .vscode/," in said and "2 deleted" in said
    said = kitbox("undo", "-y").err
    assert "renamed stays, since it seems to be data" in said and "more has been changed or deleted" in said
    assert len(os.listdir(kitbox.workspace / "renamed")) == 1100


def test_a_tracked_folder_is_covered_although_it_is_ignored(kitbox):
    on_host(kitbox, MANY + "repo .; many vendor/a; many node_modules; git add vendor; "
            "printf 'vendor\\nnode_modules' > .gitignore")
    kitbox("checkpoint")
    assert listed(kitbox)[0]["uncovered"] == ["node_modules/"]


def test_past_the_size_limit_the_largest_files_are_left_out_and_named(kitbox):
    kitbox.env["KITBOX_CHECKPOINT_LIMIT"] = "1m"
    on_host(kitbox, "head -c 70000 /dev/urandom > large; echo 1 > grows; for n in $(seq 20); do "
            "head -c $((60000 + n)) /dev/urandom > part$n; done")
    said = kitbox.run("sh", "-c", "rm large part1; head -c 3000000 /dev/urandom > grows").err
    assert "large (past the size limit)" in said and "2 deleted" in said
    assert listed(kitbox)[0]["uncovered"] == ["large", "part18", "part19", "part20"]
    grown = (kitbox.workspace / "grows").read_bytes()
    said = kitbox("undo", "-y").err
    assert "large has been changed or deleted, and cannot be brought back" in said and "1 modified, 1 deleted" in said
    assert (kitbox.workspace / "grows").read_text() == "1\n" and (kitbox.workspace / "part1").exists()
    kitbox("undo", "-y", "--to", str(listed(kitbox)[-1]["id"]))
    assert (kitbox.workspace / "grows").read_bytes() == grown
    assert "must be a size" in kitbox("checkpoint", env={"KITBOX_CHECKPOINT_LIMIT": "lots"}, status=1).err


def test_a_folder_that_is_too_deep_is_named(kitbox):
    kitbox.run("sh", "-c", "echo 1 > file; for n in $(seq 250); do mkdir d; cd d; done")
    assert kitbox("diff", "--json").json()["uncovered"] == ["d/" * 200]
    kitbox("undo", "-y")
    assert os.listdir(kitbox.workspace) == ["d"]


def test_unchanged_content_is_shared_and_history_keeps_to_its_budget(kitbox):
    kitbox.env["KITBOX_CHECKPOINT_LIMIT"] = "4m"
    kitbox.write("constant", os.urandom(200000))
    kitbox.write("copy", (kitbox.workspace / "constant").read_bytes())
    kitbox("checkpoint", ".", "first")
    kitbox.write("mine", "from before the run")
    kitbox.run("true")
    assert 200000 < stored_bytes(kitbox) < 300000
    for _ in range(40):
        kitbox.write("changing", os.urandom(200000))
        kitbox("checkpoint")
    assert 3 << 20 < stored_bytes(kitbox) < 5 << 20
    remaining = listed(kitbox)
    assert [checkpoint["id"] for checkpoint in remaining[:2]] == [1, 2] and remaining[2]["id"] > 15
    for checkpoint in remaining:
        kitbox("undo", "-y", "--to", str(checkpoint["id"]))
    kitbox("undo", "-y", "--to", "first")
    assert sorted(os.listdir(kitbox.workspace)) == ["constant", "copy"]


def test_idle_runs_do_not_displace_the_checkpoint_from_before_the_damage(kitbox):
    kitbox.write("file", "precious")
    box = kitbox.create()
    box.sh("rm file")
    kitbox("run", box.name, "--", "true")
    kitbox("stop", box.name)
    box.sh("true")
    [*_, newest] = sorted(store(kitbox).glob("records/*"))
    for number in range(4, 220):
        kitbox.write(newest.with_name(f"{number:08}.json"), json.dumps(json.loads(newest.read_text()) | {"id": number}))
    kitbox("run", box.name, "--", "true")
    assert len(listed(kitbox)) == 150
    kitbox("undo", "-y", "--to", "1")
    assert (kitbox.workspace / "file").read_text() == "precious"


def test_old_checkpoints_are_pruned_and_named_ones_stay_until_they_are_removed(kitbox):
    for name in (["named"], [], []):
        kitbox.write("file", os.urandom(100000))
        kitbox("checkpoint", ".", *name)
    assert "already" in kitbox("checkpoint", ".", "named", status=1).err
    assert "neither a number" in kitbox("checkpoint", ".", "7", status=1).err
    for path in store(kitbox).glob("records/*"):
        record = json.loads(path.read_text())
        path.write_text(json.dumps(record | {"time": record["time"] - 31 * DAY * 1000}))
    before = stored_bytes(kitbox)
    assert kitbox("df", "--json").json()["reclaimable"] >= 100000
    kitbox("prune", "--dry-run")
    assert len(listed(kitbox)) == 3
    kitbox("prune")
    assert [checkpoint["id"] for checkpoint in listed(kitbox)] == [1, 3] and stored_bytes(kitbox) <= before - 100000

    def make_old():
        for path in (store(kitbox), *store(kitbox).iterdir()):
            os.utime(path, (time.time() - 31 * DAY,) * 2)

    make_old()
    kitbox("prune")
    kitbox("checkpoints", "--rm", "named")
    assert [checkpoint["id"] for checkpoint in listed(kitbox)] == [3]
    make_old()
    kitbox("prune")
    assert stored_bytes(kitbox) == 0


def test_all_are_removed_on_request_unless_a_private_sandbox_needs_them(kitbox):
    kitbox.write("file", "1")
    box = kitbox.create(options=["--private"])
    assert "private sandbox" in kitbox("checkpoints", "--rm-all", status=2).err
    kitbox("prune")
    box.sh("echo 2 > file")
    assert "-1\n" in kitbox("diff", box.name).out
    kitbox("rm", "-f", box.name)
    kitbox("checkpoints", "--rm-all")
    assert stored_bytes(kitbox) == 0


def test_a_newer_format_is_refused_and_damage_is_named_and_mended(kitbox):
    kitbox.write("file", "contents")
    kitbox("checkpoint")
    [record] = store(kitbox).glob("records/*")
    text = record.read_text()
    record.write_text(json.dumps(json.loads(text) | {"format": 2}))
    assert "newer kitbox" in kitbox("undo", "-y", status=1).err and "newer kitbox" in kitbox.run("true", status=125).err
    record.write_text(text)

    # As after a power cut: an object is empty, and the host has booted again.
    [stored] = [path for path in store(kitbox).glob("objects/*/*") if path.read_bytes() == b"contents"]
    stored.write_bytes(b"")
    boot = open("/proc/sys/kernel/random/boot_id", "rb").read().strip()
    cache = store(kitbox) / "cache"
    cache.write_bytes(cache.read_bytes().replace(boot, b"0" * len(boot)))
    kitbox("checkpoint")
    assert stored.read_bytes() == b"contents"

    stored.write_bytes(b"CONTENTS")
    kitbox.write("file", "newer")
    assert "stored copy of file is missing or damaged" in kitbox("undo", "-y", status=1).err
    assert os.listdir(kitbox.workspace) == ["file"] and (kitbox.workspace / "file").read_text() == "newer"


def test_no_sandbox_reaches_them_and_a_shared_home_leaves_kitboxs_state_out(kitbox):
    kitbox.use_empty_store(kitbox.home)
    kitbox.set_secret("example", "made-up-value")
    kitbox("run", "--rm", "--expose-home", "host", kitbox.home, "--", "sh", "-ec", f"test -z \"$(ls {kitbox.state})\"")
    assert f"{kitbox.state.name}/" in listed(kitbox, kitbox.home)[0]["uncovered"]
    assert not [path for path in store(kitbox).glob("objects/*/*") if b"made-up-value" in path.read_bytes()]


def test_the_helper_that_reads_a_sandboxs_files_is_confined(kitbox):
    kitbox.run("sh", "-c", "seq 200000 > file")
    diff = kitbox.start("diff")
    diff.stdout.read(1)
    helper = processes.the_only("kitbox-diff")
    status = open(f"/proc/{helper}/status").read()
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status
    assert diff.communicate(timeout=30)[0].endswith(b"+200000\n")
