"""`apply` on files, and the refusals that keep unapplied work. test_apply_git.py has the commits."""

import os
import re

import pytest

from world.kitbox import PROGRAM
from world.private import Private, contents

LINES = "seq 30 > lines; "


@pytest.mark.accounts("root", "user", "nosubid")
def test_work_is_applied_taken_back_and_applied_again(kitbox):
    box = Private(kitbox, LINES + "repo .; echo mine > untracked; echo dirty >> first")
    box.inside("sed -i s/^1$/one/ lines; git commit -qm one lines; mkdir d; echo new > d/new; echo 'x' > .envrc")
    box.host("sed -i s/^30$/thirty/ lines")
    before = contents(kitbox.workspace, [b".git"])
    said = box.apply()
    assert "main gets 1 commit" in said and "d/new" in said and re.search("held back.*: .envrc", said)
    assert box.host("git rev-parse HEAD") == box.inside("git rev-parse HEAD")
    assert box.host("git status -s; sed -n '1p;$p' lines") == " M first\n M lines\n?? d/\n?? untracked\none\nthirty\n"
    assert {path.lstat().st_uid for path in kitbox.workspace.rglob("*")} == {kitbox.uid}

    [undo] = re.findall("to take this back: kitbox (.*)", said)
    kitbox(*undo.split(), "-y")
    assert contents(kitbox.workspace, [b".git"]) == before and box.host("git log --format=%s") == "first\n"
    kitbox("stop", "dev")
    assert "commits in" in box.rm(status=2).err
    box.apply()
    assert box.host("git log --format=%s; cat d/new") == "one\nfirst\nnew\n"
    assert re.search("need --include-held.*: .envrc", box.rm(status=2).err)
    box.apply("--include-held")
    assert (kitbox.workspace / ".envrc").read_text() == "x\n"
    assert kitbox("ls", "--json").json()["sandboxes"][0]["status"] == "stopped"
    box.rm()


@pytest.mark.accounts("root")
def test_root_leaves_nothing_of_its_own_in_another_users_repository(kitbox):
    os.chmod(kitbox.home, 0o755)
    box = Private(kitbox, "repo .; chown -R 1500:1500 .")
    box.inside("commit a; repo nested")
    box.apply_is_the_remedy()
    assert {path.lstat().st_uid for path in kitbox.workspace.rglob("*")} == {1500}
    assert box.host("git -c safe.directory='*' log --format=%s") == "a\nfirst\n"


def test_a_folder_without_git_needs_none_on_either_side(kitbox):
    box = Private(kitbox, "echo 1 > a; echo 2 > b")
    box.inside("mv a c; echo 3 > b")
    no_git = {"PATH": str(kitbox.mkdir(kitbox.home / "empty")) + ":" + str(kitbox.mkdir(kitbox.home / "bin"))}
    for tool in ("newuidmap", "newgidmap"):
        (kitbox.home / "bin" / tool).symlink_to(f"/usr/bin/{tool}")
    kitbox("apply", "dev", "-y", env=no_git)
    kitbox("rm", "dev", env=no_git)
    assert box.host("ls; cat b c") == "b\nc\n3\n1\n"


def test_it_asks_on_a_terminal_and_applies_only_what_was_shown(kitbox):
    box = Private(kitbox)
    box.inside("echo 1 > a")
    assert "add --yes" in kitbox("apply", "dev", status=2).err
    for meanwhile, answer, status in [("", "n", 2), ("echo 2 > a", "y", 2), ("git tag v1", "y", 2), ("", "y", 0)]:
        assert not (kitbox.workspace / "a").exists()
        terminal = kitbox.terminal("apply", "dev")
        terminal.expect("added +a")
        terminal.expect("Approve")
        box.inside(meanwhile)
        terminal.send(answer + "\n")
        assert terminal.wait() == status
    assert box.host("cat a; git tag") == "2\nv1\n"


@pytest.mark.parametrize("theirs, ours", [
    ("sed -i s/^5$/a/ lines", "sed -i s/^5$/b/ lines"),
    ("rm lines", "echo more >> lines"),
    ("echo more >> lines", "rm lines"),
    ("rm lines; mkdir lines; echo 1 > lines/x", "echo more >> lines"),
    ("printf '\\0a' > lines", "printf '\\0b' > lines"),
], ids=["one line", "deleted there", "deleted here", "folder", "binary"])
def test_a_conflict_changes_nothing_in_any_workspace(kitbox, theirs, ours):
    box = Private(kitbox, "repo .; mkdir ../second; cd ../second; " + LINES, [".", "../second"])
    box.inside(f"commit a; cd ../second; {theirs}")
    box.host(f"cd ../second; {ours}")
    before = contents(kitbox.home)
    assert re.search(r"nothing was applied\nFiles in .*/second:\n  lines", box.apply(status=2))
    assert contents(kitbox.home) == before
    box.rm(status=2)
    box.host("cd ../second; " + LINES)
    box.apply_is_the_remedy()
    assert box.host("git log --format=%s") == "a\nfirst\n"


def test_an_ignored_binary_that_both_sides_changed_is_named_and_blocks_nothing(kitbox):
    box = Private(kitbox, "echo cache > .gitignore; repo .; echo 1 > cache")
    box.inside("printf '\\0' > cache; commit a")
    box.host("echo ours > cache")
    assert "stay as you have them: cache" in box.apply()
    assert box.host("cat cache a") == "ours\na\n" and "cache" in box.rm(status=2).err
    kitbox("undo", "dev", "-y", "--", "cache")
    box.rm()


def test_paths_move_only_those_files(kitbox):
    box = Private(kitbox, "repo .; mkdir src ../second", [".", "../second"])
    box.inside("commit a src; commit b; echo c > ../second/c; echo d > src/d")
    kitbox("apply", "dev", "-y", "--", "a", "../../second/c", cwd=kitbox.workspace / "src")
    assert box.host("git log --format=%s; git status -s -uall; cat ../second/c") == "first\n?? src/a\nc\n"
    assert "no change to first" in box.apply("--", "first")
    assert "no private workspace" in box.apply("--", "/tmp", status=1)
    assert "typo" in box.apply("--", "typo", status=1)
    box.apply_is_the_remedy()
    assert box.host("git log --format=%s; git status -s") == "b\na\nfirst\n?? src/d\n"


def test_no_link_leads_a_write_elsewhere(kitbox):
    outside = kitbox.write(kitbox.home / "outside/file", "precious").parent
    links = f"ln -s {outside} out; ln -s {outside}/file f"
    box = Private(kitbox, "repo .; mkdir d e; echo 1 > d/file; echo 1 > e/file; " + links)
    before = contents(outside)
    box.inside(f"rm -r d; ln -s {outside} d; ln -s {outside} later; rm out f; repo out; echo x > out/file; echo x > f")
    box.apply()
    box.inside("rm later d; repo later/sub; mkdir d; echo y > d/file")
    box.apply()
    assert box.host("cat out/file f d/file; git -C later/sub log --format=%s") == "x\nx\ny\nfirst\n"
    box.inside("echo 2 > e/file; git init -q e")
    box.host(f"rm -r e; ln -s {outside} e")
    box.apply(status=2)
    box.inside("echo 1 > e/file")
    box.apply(status=1)
    assert contents(outside) == before


def test_every_removal_refuses_until_nothing_would_be_lost(kitbox):
    box = Private(kitbox)
    box.inside("echo 1 > a")
    kitbox("stop", "dev")
    (kitbox.home / "sbx").symlink_to(PROGRAM)
    prune = [kitbox.home / "sbx", "prune", "-f"]
    reset = kitbox.terminal("reset")
    reset.expect(r"\[y/N\]")
    reset.send("y\n")
    reset.expect("not applied")
    assert reset.wait() == 2
    for said in (box.rm(status=2).err, kitbox.host(*prune, status=2).err):
        assert all(f"'kitbox {remedy} dev'" in said for remedy in ("diff", "apply", "rm -f"))
    box.inside("rm a; touch first; git status; git checkout -qb idle; git gc -q")
    box.host("git commit -q --amend -m reworded; echo 2 > first")
    kitbox("stop", "dev")
    box.inside("git checkout -q main; git branch -qd idle")
    kitbox("stop", "dev")
    assert kitbox.host(*prune).out == "dev\n"

    Private(kitbox, "").inside("commit b")
    kitbox("rm", "-f", "dev")
    assert not (kitbox.workspace / "b").exists()


def test_what_is_left_out_is_named_if_the_sandbox_has_changed_it(kitbox):
    many = "mkdir -p {0}; (cd {0}; seq 1100 | xargs touch); "
    box = Private(kitbox, "printf 'old\\nbuild\\n' > .gitignore; repo .; " + many.format("old"))
    box.inside(many.format("build") + "repo build/download; mkdir -p " + "d/" * 210)
    [names] = re.findall("left out[^:]*: (.*?)\\. To bring", box.apply())
    assert names.startswith("build/, d/d/") and not (kitbox.workspace / "build/download").exists()
    refusal = box.rm(status=2).err
    assert "d/d/d" in refusal and "build" not in refusal
    box.inside("rm -r d")
    box.apply()
    assert "build/" in box.rm().err


def test_work_in_a_worktree_in_the_root_is_kept_from_rm_and_recreate(kitbox):
    box = Private(kitbox)
    box.inside("git worktree add -q --detach ~/tree; touch ~/tree/new")
    assert "tree/new" in box.rm(status=2).err and "tree/new" in kitbox("recreate", "dev", status=2).err
    box.inside("commit a ~/tree")
    kitbox("recreate", "dev")
    [ref] = re.findall("kept as (.*)", box.apply_is_the_remedy())
    assert box.host(f"git show {ref}:a") == "a\n"


def test_other_sandboxes_are_told_what_to_do_instead(kitbox):
    Private(kitbox).rm()
    assert "without --private" in kitbox("apply", kitbox.create().name, status=1).err
    assert "kitbox fetch" in kitbox("apply", kitbox.create(options=["--clone"]).name, status=1).err
