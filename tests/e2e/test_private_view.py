"""--private: the sandbox writes to a view, and the host's folder stays as it is."""

import os
import signal
import socket
import subprocess

import pytest

from world import oci, processes
from world.kitbox import Sandbox
from world.network import wait_for
from world.scarce import leave_free, small_disk
from world.tracer import Point, trace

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
    supervisor = processes.the_only("kitbox-supervisor")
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


# Prints the outcome of renameat2(FROM, TO, FLAGS) for each three arguments.
RENAME = """
import ctypes, errno, sys
libc, words = ctypes.CDLL(None, use_errno=True), iter(sys.argv[1:])
for old, new, flags in zip(words, words, words):
    failed = libc.renameat2(-100, old.encode(), -100, new.encode(), int(flags))
    print(errno.errorcode[ctypes.get_errno()] if failed else "ok")
"""
NOREPLACE, EXCHANGE = 1, 2
LISTING = "find . -mindepth 1 -printf '%P %y %m %u %T@ %l\\n' | sort; grep -r '' . | sort"


def rename(box, *calls, before=()):
    words = [str(word) for call in calls for word in (*call, 0)[:3]]
    return box.exec(*before, "/usr/bin/python3", "-c", RENAME, *words).out.split()


def listing(box, folder):
    return box.sh(f"cd {folder}; stat -c '%a %U %y' .; {LISTING}").out


@EVERY_ACCOUNT
def test_a_folder_of_the_hosts_is_renamed_with_all_that_it_holds(kitbox):
    project_with_large_ignored_folder(kitbox)
    for path in ("tree/a/b/file", "tree/read-only/inner/file", f"tree/{'n' * 255}/file", "other/file"):
        kitbox.write(path, path)
    kitbox.host("sh", "-ec", "mkdir -m 2750 tree/empty; ln -s a tree/link; chmod -R a-w tree/read-only; "
                "git add -A; git -c user.name=a -c user.email=a@b.test commit -qm first")
    before = snapshot(kitbox.workspace)
    box = kitbox.create(options=["--private"])
    assert box.sh("git mv src lib; git status -s").out.count("R  src/") == 2

    box.sh("mkdir tree/new; echo new >tree/a/new; rm tree/a/b/file")
    tree, other = listing(box, "tree"), listing(box, "other")
    assert rename(box, ("tree/", kitbox.workspace / "lib/moved/"), ("lib/moved", "other", EXCHANGE),
                  ("node_modules/pad", "pad", NOREPLACE)) == ["ok"] * 3
    kitbox("stop", box.name)
    assert (listing(box, "other"), listing(box, "lib/moved")) == (tree, other)
    assert box.sh("echo * node_modules/*; cat pad/*").out == "kept lib node_modules other pad node_modules/large\npad\n"
    assert snapshot(kitbox.workspace) == before


@pytest.mark.ns_only("a VM's workspaces have no extended attributes")
def test_a_renamed_folder_keeps_its_extended_attributes(kitbox):
    kitbox.write("src/deep/file", "")
    box = kitbox.create(options=["--private"])
    script = ("import os; os.setxattr('src/deep', 'user.a', b'b'); os.rename('src', 'lib');"
              "print(os.getxattr('lib/deep', 'user.a'))")
    assert box.exec("/usr/bin/python3", "-c", script).out == "b'b'\n"


@pytest.mark.isolations("vm")
def test_a_vm_renames_a_folder_of_the_hosts(kitbox):
    for path in ("src/deep/file", "full/file"):
        kitbox.write(path, "old\n")
    box = kitbox.create(options=["--private"])
    script = ('ls -R >/dev/null; /usr/bin/python3 -c "$0" src full 0 src lib 0;'
              'echo new >lib/deep/new; grep -r "" * | sort')
    assert box.exec("sh", "-ec", script, RENAME).out.split() == [
        "ENOTEMPTY", "ok", "full/file:old", "lib/deep/file:old", "lib/deep/new:new"]


@EVERY_ACCOUNT
def test_a_rename_that_must_fail_changes_nothing(kitbox):
    for path in ("src/deep/file", "full/file", "file", "shut/inner/file", "above/fixed/file"):
        kitbox.write(path, "old\n")
    (kitbox.workspace / "shut").chmod(0o555)
    kitbox("create", "--name", "box", "--private", *kitbox.options(), "host", ".", "above/fixed:ro")
    box = Sandbox(kitbox, "box")
    look = "find . -printf '%p %i %m %T@\\n' | sort"
    before = box.sh(look).out
    failures = {("src", "full"): "ENOTEMPTY", ("src", "full", NOREPLACE): "EEXIST", ("src", "file"): "ENOTDIR",
                ("src", "src/deep/below"): "EINVAL", ("src", "/tmp/src"): "EXDEV", ("src", "missing/src"): "ENOENT",
                ("src/.", "lib"): "EBUSY", ("src", "shut/src"): "EACCES", ("shut/inner", "inner"): "EACCES"}
    assert rename(box, *failures) == list(failures.values())
    assert "ok" not in rename(box, ("above/fixed", "above/free"), ("above", "free"), ("src", "above/fixed/src"))
    assert box.sh(look).out == before
    assert not list(kitbox.state.glob("sandboxes/**/upper/src"))
    assert rename(box, ("src", "lib")) == ["ok"]
    assert list(kitbox.state.glob("sandboxes/**/upper/lib"))


@pytest.mark.ns_only("a guest's own kernel applies such rules")
def test_a_program_that_may_have_landlock_rules_is_not_taken_past_them(kitbox):
    kitbox.write("src/file", "")
    box = kitbox.create(options=["--private"])
    box.sh("mkdir new")
    assert rename(box, ("src", "lib"), ("new", "newer"), before=["setpriv", "--no-new-privs"]) == ["EXDEV", "ok"]
    assert rename(box, ("src", "lib")) == ["ok"]


def test_a_rename_takes_no_hidden_file_out_of_hiding(kitbox):
    for path in ("src/secret", "src/deep/file", "private/file", "other/file"):
        kitbox.write(path, "made-up" if path in ("src/secret", "private/file") else "open")
    box = kitbox.create(options=["--private", "--hide", "src/secret", "--hide", "private"])
    *hidden, other = rename(box, ("src", "lib"), ("private", "public"), ("other", "moved"))
    assert "ok" not in hidden
    assert other == "ok"
    assert box.sh("grep -rs . * | sort").out == "moved/file:open\nsrc/deep/file:open\n"


def test_a_folder_is_renamed_below_a_guard_unless_it_holds_a_hidden_name(kitbox):
    for path in ("src/a", "src/deep/a.key", "src/deep/b", "other/deep/c"):
        kitbox.write(path, "made-up" if path.endswith(".key") else "open")
    box = kitbox.create(options=["--private", "--hide", "*.key"])
    hidden, other = rename(box, ("src", "lib"), ("other", "moved"))
    assert (hidden != "ok", other) == (True, "ok")
    assert box.sh("grep -rs . * | sort").out == "moved/deep/c:open\nsrc/a:open\nsrc/deep/b:open\n"


def test_open_files_and_new_folders_stay_in_use_through_a_rename(kitbox):
    kitbox.write("src/deep/log", "old\n")
    box = kitbox.create(options=["--private"])
    script = ('exec 3>>src/deep/log; mkdir src/deep/new; cd src/deep/new;'
              '/usr/bin/python3 -c "$0" ../../../src ../../../lib 0;'
              "echo new >&3; touch made; cd -P $OLDPWD; cat lib/deep/log; ls lib/deep/new")
    assert box.exec("sh", "-ec", script, RENAME).out == "ok\nold\nnew\nmade\n"


@pytest.mark.ns_only("the supervisor is traced")
def test_a_rename_that_is_cut_short_loses_no_file(kitbox):
    for path in ("one", "two", "deep/one", "deep/two"):
        kitbox.write(f"src/{path}", path)
        kitbox.write(f"cut/{path}", path)
    box = kitbox.create(options=["--private"])
    before = listing(box, "src")
    kitbox("stop", box.name)
    # By then the first entry of src/deep has moved.
    run = trace(kitbox, ["exec", box.name, "/usr/bin/python3", "-c", RENAME, "src", "lib", "0"], "kitbox-supervisor",
                Point("renameat2", 2))
    assert run.killed
    wait_for(lambda: not processes.named("kitbox-renames"), "the worker to finish its folder")
    assert listing(box, "[sl]*") == before  # src, or lib if the worker was faster than its caller's end

    # This is what a power cut leaves.
    box.sh("mkdir cut.kitbox-moving cut/deep.kitbox-moving; mv cut/one cut.kitbox-moving; mv cut/deep/one cut/deep.*")
    assert rename(box, ("cut", "all")) == ["ok"]
    assert box.sh("echo $(find all cut* | sort)").out == "all all/deep all/deep/one all/deep/two all/one all/two\n"


@pytest.mark.parametrize("reserve", ["0", "20m"])
def test_a_rename_without_room_fails_and_moves_nothing(kitbox, reserve):
    disk = small_disk(kitbox, 96, inodes=4000)
    kitbox.use_empty_store(disk)
    kitbox.env["KITBOX_DISK_RESERVE"] = reserve
    kitbox.write("src/deep/file", "old")
    kitbox.write("src/large", os.urandom(8 << 20))
    box = kitbox.create(options=["--private"])
    look = "find . -printf '%p %m %T@\\n' | sort; cksum src/large src/deep/file"
    before = box.sh(look).out
    leave_free(disk, 4 if reserve == "0" else 24)
    assert rename(box, ("src", "lib")) == ["ENOSPC"]
    assert box.sh(look).out == before
    (disk.parent / "filler").unlink()
    subprocess.run(["sync", "-f", disk], check=True)
    assert rename(box, ("src", "lib")) == ["ok"]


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
