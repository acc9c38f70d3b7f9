"""--private: the sandbox writes to a view, and the host's folder stays as it is."""

import os
import signal
import socket
import subprocess

import pytest

from world import oci, processes

EVERY_ACCOUNT = pytest.mark.accounts("root", "user", "nosubid")


def snapshot(folder):
    def describe(path):
        status = path.lstat()
        return status.st_mode, status.st_uid, status.st_gid, status.st_mtime_ns, status.st_size

    return {path: describe(path) for path in (folder, *folder.rglob("*"))}


def project_with_large_ignored_folder(kitbox):
    kitbox.host("git", "init", "-q")
    kitbox.write(".gitignore", "node_modules\n")
    kitbox.write("kept", "kept\n")
    kitbox.write("src/edited", "old\n")
    kitbox.write("src/deleted", "old\n")
    kitbox.write("node_modules/pad/index.js", "pad\n")
    with kitbox.write("node_modules/large", "").open("r+b") as large:
        large.truncate(2 << 30)


@EVERY_ACCOUNT
@pytest.mark.isolations("ns", "vm")
def test_changes_stay_in_the_view_and_outlast_a_recreate(kitbox):
    project_with_large_ignored_folder(kitbox)
    kitbox.workspace.chmod(0o750)
    before = snapshot(kitbox.workspace)
    box = kitbox.create(options=["--private"])
    assert box.sh("stat -c '%a %U' .; stat -c %U kept node_modules/pad").out == "750 agent\nagent\nagent\n"
    box.sh("echo new >> src/edited; rm src/deleted; mkdir made; echo new > made/file; "
           "echo new >> node_modules/pad/index.js; rm -rf .git/objects")
    look = "cat kept src/* made/file node_modules/pad/index.js; ls -A"
    expected = "kept\nold\nnew\nnew\npad\nnew\n.git\n.gitignore\nkept\nmade\nnode_modules\nsrc\n"
    assert box.sh(look).out == expected
    kitbox("recreate", box.name, "--yes")
    assert box.sh(look).out == expected
    assert kitbox("inspect", box.name, "--json").json()["private"]
    kitbox("rm", "-f", box.name)
    assert snapshot(kitbox.workspace) == before


@EVERY_ACCOUNT
def test_what_the_host_does_later_does_not_show(kitbox):
    project_with_large_ignored_folder(kitbox)
    box = kitbox.create(options=["--private"])
    kitbox("stop", box.name)
    kitbox.write("kept", "the host's\n")
    kitbox.write("later", "")
    kitbox.write("src/later", "")
    (kitbox.workspace / "src/deleted").unlink()
    assert box.sh("cat kept node_modules/pad/index.js; echo * src/*").out == (
        "kept\npad\nkept node_modules src src/deleted src/edited\n")
    kitbox.write("node_modules/pad/index.js", "live\n")
    assert box.sh("cat node_modules/pad/index.js").out == "live\n"


@pytest.mark.accounts("root", "user")
def test_a_second_place_and_a_kits_mount_point_leave_the_host_alone(kitbox, registry):
    declared = oci.descriptor(oci.capability("sbx@1"), oci.capability("volume@1", {"path": "/work/deep/cache"}),
                              kind="workload")
    workload = registry.push_workload("elsewhere:1", declared, config={"WorkingDir": "/work"})
    kitbox.write("file", "old\n")
    before = snapshot(kitbox.workspace)
    box = kitbox.create(workload, options=["--private"])
    box.sh("echo new >>/work/file; touch /work/deep/cache/file")
    assert box.exec("cat", kitbox.workspace / "file").out == "old\nnew\n"

    kitbox("exec", "-u", "root", box.name, "sh", "-ec", "mkdir -m 700 roots; touch roots/file")
    assert box.sh("stat -c %U:%G roots roots/file; rm -r roots").out == "agent:agent\n" * 2
    kitbox("stop", box.name)
    assert snapshot(kitbox.workspace) == before


@pytest.mark.accounts("root", "user")
def test_what_root_made_before_a_crash_is_the_users_afterwards(kitbox):
    box = kitbox.create(options=["--private"])
    command = kitbox.start("exec", "-i", "-u", "root", box.name, "sh", "-ec", "mkdir -m 700 roots; echo made; cat")
    assert command.stdout.readline() == b"made\n"
    [supervisor] = processes.running("kitbox-supervisor")
    os.kill(supervisor, signal.SIGKILL)
    command.communicate(timeout=30)
    assert box.sh("stat -c %U roots").out == "agent\n"


@EVERY_ACCOUNT
@pytest.mark.parametrize("state", ["running", "stopped"])
def test_the_host_reads_and_writes_the_view_of_a_fork(kitbox, state):
    kitbox.write("edited", "old\n")
    source = kitbox.create(options=["--private"])
    user = "agent" if kitbox.account.name == "nosubid" else "root"
    script = "echo new >>edited; mkdir -m 700 {0}; touch {0}/file"
    kitbox("exec", "-u", user, source.name, "sh", "-ec", script.format("frozen"))
    kitbox("fork", source.name, "fork")
    kitbox("exec", "-u", user, "fork", "sh", "-ec", script.format("own"))
    if state == "stopped":
        kitbox("stop", "fork")
    changes = kitbox("diff", "fork", "--json").json()["changes"]
    assert {"edited", "frozen/file", "own/file"} <= {change["path"] for change in changes}
    kitbox("undo", "fork", "-y")
    assert kitbox("inspect", "fork", "--json").json()["status"] == state
    assert kitbox("exec", "fork", "sh", "-c", "ls; cat edited").out == "edited\nold\n"
    assert source.sh("ls; cat edited").out == "edited\nfrozen\nold\nnew\n"


@pytest.mark.accounts("root", "user")
def test_the_repository_of_a_linked_worktree_is_private_too(kitbox):
    commit = "git -c user.name=a -c user.email=a@b.test commit -q --allow-empty -m"
    main = kitbox.mkdir(kitbox.home / "main")
    kitbox.host("sh", "-ec", f"git init -q; {commit} first; git worktree add -q ../project", cwd=main)
    before = snapshot(main)
    box = kitbox.create(options=["--private"])
    assert box.sh(f"{commit} second; git log --format=%s").out == "second\nfirst\n"
    assert snapshot(main) == before


def test_the_work_stays_in_reach_when_the_folder_is_gone(kitbox):
    project_with_large_ignored_folder(kitbox)
    box = kitbox.create(options=["--private"])
    box.sh("echo new >>src/edited")
    kitbox("stop", box.name)
    kitbox.workspace.rename(kitbox.home / "moved")
    assert box.sh("cat src/edited kept", cwd="/").out == "old\nnew\nkept\n"


def test_a_folder_of_the_hosts_is_moved_as_the_manual_says(kitbox):
    project_with_large_ignored_folder(kitbox)
    kitbox.host("sh", "-ec", "git add -A; git -c user.name=a -c user.email=a@b.test commit -qm first")
    box = kitbox.create(options=["--private"])
    assert box.sh("mv src lib && git add -A src lib; git status -s").out.count("R  src/") == 2


def mount_below(kitbox, path):
    place = kitbox.mkdir(path)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"uid={kitbox.uid},gid={kitbox.uid},mode=755", "none", place],
                   check=True)
    kitbox.callback(subprocess.run, ["umount", "--lazy", place], check=False, capture_output=True)
    return place


@EVERY_ACCOUNT
def test_mounts_below_the_folder_are_copied(kitbox):
    project_with_large_ignored_folder(kitbox)
    for path in ("data", "node_modules/mounted"):
        kitbox.write(mount_below(kitbox, path) / "file", "old\n")
    before = snapshot(kitbox.workspace)
    box = kitbox.create(options=["--private"])
    script = "for file in data/file node_modules/{mounted/file,pad/index.js}; do echo new >>$file; cat $file; done"
    assert box.sh(script).out == "old\nnew\nold\nnew\npad\nnew\n"
    assert snapshot(kitbox.workspace) == before


def test_a_mount_that_comes_later_is_named(kitbox):
    project_with_large_ignored_folder(kitbox)
    box = kitbox.create(options=["--private"])
    kitbox("stop", box.name)
    place = mount_below(kitbox, "src")
    assert f"{place} was mounted after the copy was made" in kitbox("start", box.name, status=1).err
    subprocess.run(["umount", place], check=True)
    assert box.sh("cat src/edited").out == "old\n"


def test_a_folder_that_holds_kitboxs_state_is_copied_without_that(kitbox):
    project_with_large_ignored_folder(kitbox)
    kitbox.use_empty_store(kitbox.home)
    kitbox("create", "--name", "box", "--private", "--expose-home", *kitbox.options(), "host", kitbox.home)
    script = f"cat {kitbox.workspace}/node_modules/pad/index.js; ls -A {kitbox.state} 2>/dev/null; true"
    assert kitbox("exec", "box", "sh", "-c", script).out == "pad\n"


def test_a_socket_in_the_folder_is_reached_only_when_it_is_shared(kitbox):
    project_with_large_ignored_folder(kitbox)
    for name in ("shared", "other"):
        server = kitbox.enter_context(socket.socket(socket.AF_UNIX))
        server.bind(str(kitbox.workspace / name))
        server.listen()
        os.chown(kitbox.workspace / name, kitbox.uid, kitbox.uid)
    box = kitbox.create(options=["--private", "--share-socket", "shared"])
    script = "import socket; print([socket.socket(socket.AF_UNIX).connect_ex(n) == 0 for n in ('shared', 'other')])"
    assert box.exec("/usr/bin/python3", "-c", script).out == "[True, False]\n"


@pytest.mark.accounts("root")
def test_what_is_closed_to_the_folders_owner_is_closed_in_the_copy(kitbox):
    for name, mode in (("open", 0o644), ("closed", 0o600), ("shut/file", 0o644)):
        os.chown(kitbox.write(name, "made-up", mode), 4321, 4321)
    os.chown(kitbox.workspace / "shut", 4321, 4321)
    (kitbox.workspace / "shut").chmod(0o700)
    box = kitbox.create(options=["--private"])
    assert box.sh("cat open; ! cat closed; ! cat shut/file").out == "made-up"
    assert kitbox("diff", box.name, "--json").json()["changes"] == []
    kitbox("rm", box.name)
