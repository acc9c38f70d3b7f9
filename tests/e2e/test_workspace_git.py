"""Git on both sides of a workspace: linked worktrees and --clone. test_guard.py has what a sandbox plants."""

import os

import pytest

from world.kitbox import PROGRAM
from world.network import wait_for

EVERYONE = pytest.mark.accounts("root", "user", "nosubid")
IDENTITY = "git config user.name Tester; git config user.email tester@example.test; "
WARNING = "can make git run programs on this host"


def on_host(kitbox, script, **how):
    return kitbox.host("bash", "-euc", script, **how).out


@pytest.fixture
def repository(kitbox):
    on_host(kitbox, "git init -qb main; " + IDENTITY + "echo 1 > file; git add .; git commit -qm first")
    return kitbox.workspace


@EVERYONE
def test_both_sides_agree_after_edits_renames_parallel_writers_and_a_rebase(kitbox, repository):
    box = kitbox.create()
    box.sh("git checkout -qb topic; echo x > run; chmod +x run; ln -s ../nowhere link; git add .; git commit -qm a")
    on_host(kitbox, "git checkout -q main; git mv file moved; git commit -qm b; git checkout -q topic")
    box.sh("git rebase -q main; chmod 751 run")
    append = "for n in $(seq 500); do echo $n >> log; done"
    writer = kitbox.start("exec", box.name, "sh", "-c", append)
    on_host(kitbox, append + "; echo 2 > new; mv new moved")
    assert writer.wait(30) == 0
    look = "stat -c '%N %a %s %y %i' *; git status --porcelain; git log --format=%s; cat moved; wc -l < log"
    seen = box.sh(look).out
    assert seen == on_host(kitbox, look) and seen.endswith(" M moved\n?? log\na\nb\nfirst\n2\n1000\n")
    assert "'run' 751" in seen and "'link' -> '../nowhere'" in seen


def test_git_inside_trusts_the_hosts_index(kitbox, repository):
    on_host(kitbox, "touch -d 2020-01-01 file; git status")
    box = kitbox.create()
    assert box.exec("git", "diff-files", "--name-only").out == ""
    assert box.exec("git", "-c", "core.checkStat=default", "diff-files", "--name-only").out == "file\n"


@EVERYONE
def test_a_linked_worktree_works(kitbox, repository):
    on_host(kitbox, "git worktree add -q ../linked; git worktree add -q ../other")
    created = kitbox("create", "--name", "dev", "host", "../linked")
    assert f"{repository}/.git is shared too" in created.err
    script = f"echo 2 > file; git status -s; git commit -qam second; git worktree prune; test ! -e {repository}/file"
    result = kitbox("exec", "dev", "sh", "-ec", script)
    assert result.out == " M file\n" and WARNING not in result.err
    assert on_host(kitbox, "git log -1 --format=%s linked; git -C ../other status -sb") == "second\n## other\n"
    assert kitbox("exec", "dev", "sh", "-c", "git config core.pager planted; git config core.pager").out == "planted\n"
    assert "planted" not in (repository / ".git/config").read_text()


def test_a_forged_worktree_shares_no_repository(kitbox, repository):
    on_host(kitbox, "git worktree add -q ../linked; mkdir ../forged; cp ../linked/.git ../forged/")
    kitbox("run", "--rm", "host", "../forged", "--", "test", "!", "-e", repository / ".git")
    kitbox("run", "--rm", "host", "../linked", "--", "test", "-e", repository / ".git")


def test_everyday_git_works_without_a_warning(kitbox):
    script = "git init -qb main; " + IDENTITY + "touch f; git add f; git commit -qm a; git init -q --bare remote.git; "
    script += "git remote add origin remote.git; git push -qu origin main; git remote add web https://git.test/a; "
    script += "git remote add ssh git@git.test:a/b; git update-index --index-version 4; git worktree add -q tree; "
    script += "git -c protocol.file.allow=always submodule -q add -b main $PWD/remote.git lib/sub"
    assert "warning:" not in kitbox.run("sh", "-ec", script).err
    script = "git init -q; git checkout -qb b; git commit -q --allow-empty -m b; git push -qu origin b; git gc -q"
    assert "warning:" not in kitbox.run("sh", "-ec", script).err
    assert on_host(kitbox, "git rev-parse --abbrev-ref @{u}") == "origin/b\n"


def test_the_users_own_hooks_run_inside_and_raise_no_warning(kitbox, repository):
    kitbox.write(".git/hooks/pre-commit", "#!/bin/sh\necho own >&2\n", 0o755)
    on_host(kitbox, "git config core.pager less")
    assert kitbox.create().sh("git commit -q --allow-empty -m a").err == "own\n"


def test_a_warning_outlives_a_killed_run_and_its_sandbox(kitbox, repository):
    script = "git init -q new; git -C new config core.pager x; echo; sleep 60"
    run = kitbox.start("run", "--rm", "host", ".", "--", "sh", "-c", script)
    run.stdout.readline()
    run.kill()
    wait_for(lambda: not list(kitbox.state.glob("sandboxes/*")), "the sandbox to go", 20)
    assert "for core.pager" in kitbox("ls").err


@EVERYONE
def test_a_clone_is_private_and_its_work_is_fetched_before_it_goes(kitbox, repository):
    kitbox.write("untracked", "made-up")
    box = kitbox.create(name="dev", options=["--clone"])
    assert box.sh("pwd; ls; find .git/objects -type f -links +1; echo 2 > file").out == f"{repository}\nfile\n"
    assert "uncommitted" in kitbox("rm", "dev", status=2).err
    box.sh(IDENTITY + "git commit -qam second; git checkout -q --detach; git commit -q --allow-empty -m third")
    mark = kitbox.home / "ran"
    box.sh(f"mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch {mark}\\nexit 1' > .git/x; chmod +x .git/x; "
           "for key in core.fsmonitor uploadpack.packObjectsHook core.alternateRefsCommand; do "
           "git config $key $PWD/.git/x; done; cp .git/x .git/hooks/post-index-change")
    kitbox("stop", "dev")
    assert "kitbox fetch dev" in kitbox("rm", "dev", status=2).err
    assert "sandbox-dev/main" in kitbox("fetch", "dev").err
    kitbox("rm", "dev")
    log = "git log --format=%s sandbox-dev/main; git log -1 --format=%s sandbox-dev/HEAD; cat file"
    assert on_host(kitbox, log) == "second\nfirst\nthird\n1\n"
    assert not mark.exists() and not list(kitbox.state.glob("sandboxes/*"))


def test_a_clone_outlasts_recreate_and_goes_when_untouched_or_forced(kitbox, repository):
    kitbox("rm", kitbox.create(options=["--clone"]).name)
    box = kitbox.create(options=["--clone", "--hide", "file"])
    box.sh("touch new; test ! -s file")
    kitbox("recreate", box.name)
    box.sh("test -e new")
    kitbox("rm", box.name, status=2)
    kitbox("rm", "-f", box.name)


def test_work_in_a_clones_other_worktrees_keeps_it_from_rm_and_prune(kitbox, repository):
    box = kitbox.create(options=["--clone"])
    box.sh(IDENTITY + "git worktree add -qb side '/tmp/a tree'; echo 2 > '/tmp/a tree/file'")
    assert "uncommitted" in kitbox("rm", box.name, status=2).err
    kitbox("stop", box.name)
    (kitbox.home / "sbx").symlink_to(PROGRAM)
    assert "uncommitted" in kitbox.host(kitbox.home / "sbx", "prune", "-f", status=2).err
    box.sh("git -C '/tmp/a tree' commit -qam second")
    kitbox("fetch", box.name)
    kitbox("rm", box.name)


def test_a_workspace_above_a_clone_is_no_way_to_its_original(kitbox):
    on_host(kitbox, "git init -q a/original; touch a/original/untracked")
    script = "touch ../new; ! mv ../../a ../../z && ls"
    assert kitbox("run", "--clone", "host", "a/original", ".", "--", "sh", "-ec", script).out == ""
    assert sorted(os.listdir(kitbox.workspace / "a")) == ["new", "original"]


def test_a_clone_that_cannot_work_is_refused(kitbox, repository):
    kitbox.write("broken/.git", "nonsense")
    for arguments, cause in [([kitbox.mkdir("sub")], "top folder"), ([".:ro"], "drop its :ro"), (["--rm"], "drop --rm"),
                             (["broken"], "git cannot clone")]:
        assert cause in kitbox("run", "--clone", "host", *arguments, "--", "true", status=125).err
    assert not list(kitbox.state.glob("sandboxes/*"))
    assert "without --clone" in kitbox("fetch", kitbox.create().name, status=1).err
