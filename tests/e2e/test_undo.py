"""`undo` on shared and private workspaces."""

import os

import pytest

from world.repositories import HELPERS, IDENTITY_OPTIONS, on_host
from world.snapshot import snapshot

EVERYONE = pytest.mark.accounts("root", "user", "nosubid")
PROJECT = """repo .; echo ignored > .gitignore; commit second; git branch side; git tag v1
echo stashed > first; git stash -q; echo staged > second; git add second; echo dirty > first
echo 1 > untracked; echo 2 > ignored; mkdir empty; ln -s first link; chmod 750 empty; chmod 600 untracked
"""


def run(kitbox, script, *options, **how):
    return kitbox.run("bash", "-uc", HELPERS + script, options=[*IDENTITY_OPTIONS, *options], **how)


def undone_by(result):
    """The arguments of the command that it says takes it back."""
    return result.err.split("to undo this: kitbox ")[1].splitlines()[0].split()


@EVERYONE
def test_one_command_brings_a_destroyed_project_back(kitbox):
    on_host(kitbox, PROJECT)
    before = snapshot(kitbox.workspace)
    said = run(kitbox, "rm -rf * .git .gitignore 2>/dev/null; chmod 0 .").err
    assert "deleted" in said and "kitbox undo" in said and not (kitbox.workspace / "first").exists()
    kitbox("undo", "-y", kitbox.workspace, cwd="/")
    assert snapshot(kitbox.workspace) == before
    assert on_host(kitbox, "git fsck --no-dangling; git stash list | wc -l; git tag") == "1\nv1\n"


@pytest.mark.isolations("vm")
def test_undo_after_a_vm_while_it_still_runs(kitbox):
    on_host(kitbox, PROJECT)
    before = snapshot(kitbox.workspace)
    box = kitbox.create()
    box.sh("rm -rf * .git 2>/dev/null || true; echo new > new")
    kitbox("undo", "-y", box.name)
    assert snapshot(kitbox.workspace) == before
    assert box.sh("cat first; git log --format=%s; test ! -e new").out == "dirty\nsecond\nfirst\n"


def test_an_undo_asks_and_can_be_undone_with_the_users_own_edits(kitbox):
    on_host(kitbox, PROJECT)
    before = snapshot(kitbox.workspace)
    run(kitbox, "commit third; git branch -D side; rm untracked")
    on_host(kitbox, "echo mine > mine; echo mine >> ignored")
    after = snapshot(kitbox.workspace)
    refused = kitbox("undo", status=2).err
    assert "added    mine" in refused and "--yes" in refused and snapshot(kitbox.workspace) == after

    terminal = kitbox.terminal("undo")
    terminal.expect(r"\[y/N\]")
    terminal.send("y\n")
    way_back = terminal.expect(r"to undo this: kitbox (.*)\r")[1].split()
    assert terminal.wait() == 0 and snapshot(kitbox.workspace) == before
    assert "nothing to take back" in kitbox("undo").err
    kitbox(*way_back, "-y")
    assert snapshot(kitbox.workspace) == after


def test_paths_are_brought_back_alone(kitbox):
    on_host(kitbox, "mkdir -p a/b c; for f in a/b/1 a/b/2 a/3 c/4 5; do echo old > $f; done")
    run(kitbox, "rm -r a; echo new > a; echo new > c/4; echo new > c/6; echo new > 5; echo new > 7")
    look = "grep -r . | sort | xargs"
    kitbox("undo", "-y", "--", "a/b/1", "7")
    assert on_host(kitbox, look) == "5:new a/b/1:old c/4:new c/6:new\n"
    kitbox("undo", "-y", "--", "../5", cwd=kitbox.workspace / "c")
    assert "only about c" in kitbox("undo", "-y", cwd=kitbox.workspace / "c").err
    assert on_host(kitbox, look) == "5:old a/b/1:old c/4:old\n"
    assert "no typo" in kitbox("undo", "-y", "--", "typo", status=1).err
    assert "does not lie in" in kitbox("undo", "-y", "--", "../elsewhere", status=1).err
    kitbox("undo", "-y", "--", ".")
    assert on_host(kitbox, look) == "5:old a/3:old a/b/1:old a/b/2:old c/4:old\n"


def test_no_link_leads_a_write_elsewhere(kitbox):
    outside = kitbox.write(kitbox.home / "outside/file", "outside").parent
    on_host(kitbox, "mkdir a b; echo 1 > a/file; echo 2 > c; echo 3 > b/file")
    before, untouched = snapshot(kitbox.workspace), snapshot(outside)
    run(kitbox, f"rm -r a c; ln -s {outside} a; ln -s {outside}/file c; ln -s {outside}/file .kitbox-unfinished; "
                f"ln -s {outside} d; mkdir e; mkfifo e/pipe; rm b/file; mkfifo b/file")
    kitbox("undo", "-y", "--", "a/file")
    kitbox("undo", "-y")
    assert snapshot(kitbox.workspace) == before and snapshot(outside) == untouched


def test_a_folder_that_was_replaced_by_a_link_is_refused(kitbox):
    outside = kitbox.write(kitbox.home / "outside/file", "outside").parent
    inner = kitbox.write("inner/own", "1").parent
    kitbox("run", "--rm", "--name", "first", "host", inner, "--", "true")
    run(kitbox, f"rm -r inner; ln -s {outside} inner")
    assert "symbolic link" in kitbox("undo", "-y", "first", status=1).err
    assert "symbolic link" in kitbox("undo", "-y", "./inner", status=2).err
    assert os.listdir(outside) == ["file"]


def test_checkpoints_outlast_their_sandbox_and_follow_the_folder(kitbox):
    other = kitbox.write(kitbox.home / "other/file", "other").parent
    kitbox.write("file", "first")
    kitbox("run", "--name", "dev", "host", ".", other, "--", "rm", "file", other / "file")
    kitbox("rm", "dev")
    assert [change["path"] for change in kitbox("diff", "dev", "--json", cwd="/").json()["changes"]] == [
        "file", f"{other}/file"]
    kitbox("undo", "-y", "dev", cwd="/")
    assert (other / "file").read_text() == "other"

    moved = other.rename(kitbox.home / "moved")
    (moved / "file").unlink()
    kitbox("undo", "-y", cwd=moved)
    before = snapshot(moved)
    kitbox.host("rm", "-r", moved)
    kitbox("undo", "-y", moved)
    assert snapshot(moved) == before and b"file" in before


@pytest.mark.accounts("root")
def test_root_gives_files_back_to_their_owners(kitbox):
    on_host(kitbox, "mkdir d; echo 1 > d/owners; echo 2 > d/others; chown -R 1234:1234 .; chown 4321 d/others")
    before = snapshot(kitbox.workspace)
    run(kitbox, "mv d e")
    kitbox("undo", "-y")
    assert snapshot(kitbox.workspace) == before
    kitbox.host("rm", "-r", kitbox.workspace)
    kitbox("undo", "-y", kitbox.workspace, cwd="/")
    assert snapshot(kitbox.workspace) == before


@pytest.mark.parametrize("new_place", ["renamed", "deeper/moved"])
def test_another_folder_at_the_old_path_does_not_take_a_moved_ones_checkpoints(kitbox, new_place):
    kitbox.write("file", "mine")
    kitbox("run", "--name", "dev", "host", ".", "--", "rm", "file")
    kitbox("rm", "dev")
    kitbox.mkdir(kitbox.home / "deeper")
    moved = kitbox.workspace.rename(kitbox.home / new_place)
    if new_place == "renamed":
        assert f"was moved to {moved}" in kitbox("undo", "-y", "dev", cwd=moved, status=1).err
    kitbox.mkdir(kitbox.workspace)
    kitbox("diff", status=None)
    kitbox("undo", "-y", cwd=moved)
    assert (moved / "file").read_text() == "mine" and os.listdir(kitbox.workspace) == []


def test_a_subfolder_goes_back_to_the_latest_run_that_had_it(kitbox):
    inner = kitbox.mkdir("inner")
    kitbox("run", "--rm", "host", inner, "--", "touch", "first")
    kitbox("run", "--rm", "--name", "dev", "host", ".", "--", "touch", "inner/second")
    assert "checkpoint 1 (start of dev, " in kitbox("undo", "-y", cwd=inner).err
    assert os.listdir(inner) == ["first"]


def test_submodules_and_lfs_come_back(kitbox):
    on_host(kitbox, """repo ../library; repo .; add ../library lib; git lfs install --local; git lfs track '*.bin'
                       seq 9999 > large.bin; commit second; echo dirty > lib/first""")
    before = snapshot(kitbox.workspace)
    run(kitbox, "commit more lib; rm -rf * .git 2>/dev/null; true")
    kitbox("undo", "-y")
    assert snapshot(kitbox.workspace) == before
    assert on_host(kitbox, "git lfs fsck >/dev/null; git -C lib status -s") == " M first\n"


@pytest.mark.parametrize("shared, other", [("linked", "project"), ("project", "linked")])
def test_a_work_tree_comes_back_and_the_repositorys_others_keep_their_work(kitbox, shared, other):
    on_host(kitbox, "repo .; git worktree add -q ../linked; git branch spare")
    folder = kitbox.home / shared
    script = HELPERS + "commit theirs; git branch -qD spare; rm first"
    kitbox("run", "--rm", *IDENTITY_OPTIONS, "host", folder, "--", "bash", "-euc", script)
    on_host(kitbox, f"cd ../{other}; commit mine; git tag mine; git branch new; echo 2 > mine; git stash -q; "
                    "echo 1 > staged; git add staged; git gc -q")
    way_back = undone_by(kitbox("undo", "-y", folder))
    look = "git fsck --no-dangling; "
    look += f"for d in {shared} {other}; do git -C ../$d log -1 --format=%s; git -C ../$d status -s; done"
    assert on_host(kitbox, look + "; git branch --list spare new; git tag; git stash list | wc -l") == (
        "first\nmine\nA  staged\n  new\n  spare\nmine\n1\n")
    kitbox(*way_back, "-y")
    assert on_host(kitbox, look) == "theirs\n D first\nmine\nA  staged\n"


def test_a_submodule_as_the_workspace_gets_its_git_folder_back(kitbox):
    on_host(kitbox, "repo ../library; repo .; add ../library lib; commit second")
    before = snapshot(kitbox.workspace)
    kitbox("run", "--rm", *IDENTITY_OPTIONS, "host", "lib", "--", "bash", "-euc", HELPERS + "commit more")
    kitbox("undo", "-y", "lib")
    assert snapshot(kitbox.workspace) == before


def test_an_undo_does_not_arm_what_a_sandbox_had_planted(kitbox):
    on_host(kitbox, "repo own; git -C own config alias.mine '!echo mine'")
    kitbox("checkpoint", ".")
    mark = kitbox.home / "ran"
    script = (f"git init -q new; git -C new config core.fsmonitor 'touch {mark}'; touch new/.git/hooks/pre-commit; "
              "echo; read -r _")
    command = kitbox.start("run", "--rm", "host", ".", "--", "sh", "-c", script)
    command.stdout.readline()
    kitbox("checkpoint", ".", "meanwhile")
    command.communicate(b"\n", 30)
    on_host(kitbox, "rm -rf own new")
    assert "new/.git/config" in kitbox("undo", "-y", "--to", "meanwhile").err
    assert on_host(kitbox, "git -C new status -s; git -C own mine") == "mine\n" and not mark.exists()
    assert not (kitbox.workspace / "new/.git/hooks/pre-commit").exists()
    on_host(kitbox, "cd new; mv .git/config.disarmed .git/config; git status")
    assert mark.exists()


@EVERYONE
@pytest.mark.parametrize("state", ["running", "stopped"])
def test_a_private_workspace_goes_back_to_what_the_host_has(kitbox, state):
    on_host(kitbox, "repo .; mkdir d; echo 1 > d/kept; echo 1 > d/lost")
    box = kitbox.create(options=["--private", *IDENTITY_OPTIONS])
    box.sh(HELPERS + "commit theirs; rm d/lost; echo 2 > d/kept")
    on_host(kitbox, "commit mine")
    on_the_host = snapshot(kitbox.workspace)

    def undo(*args):
        if state == "stopped":
            kitbox("stop", box.name)
        return kitbox("undo", "-y", *args)

    look = "git log -1 --format=%s; grep -r . --exclude-dir=.git | sort"
    undo(box.name, "--", "d/lost")
    theirs = box.sh(look).out
    assert theirs.split() == ["theirs", "d/kept:2", "d/lost:1", "first:first", "theirs:theirs"]
    way_back = undone_by(undo(box.name))
    assert box.sh(look).out == on_host(kitbox, look) and kitbox("diff", box.name).out == ""
    undo(*way_back[1:])
    assert box.sh(look).out == theirs and snapshot(kitbox.workspace) == on_the_host
    assert [change["path"] for change in kitbox("diff", box.name, "--json").json()["changes"]] == ["d/kept", "theirs"]
