"""The guard on git: the host's git runs nothing that a sandbox has planted, and git inside works as usual."""

import os
import signal
import socket
from pathlib import Path

import pytest

from world import places, processes
from world.network import wait_for

EVERYONE = pytest.mark.accounts("root", "user", "nosubid")
BOTH = pytest.mark.isolations("ns", "vm")
DISARMED = "so kitbox has renamed them"
# Whatever is planted runs this, which notes who ran it.
PLANT = r"""printf '#!/bin/sh\necho "$0" >> ~/ran\n' > %s; chmod +x %s; """
HOST_GIT = "git status; git diff; git commit --allow-empty -m host; git checkout -b host-$RANDOM; git push; true"


def plant(path):
    return PLANT.replace("%s", path)


def on_host(kitbox, script, **how):
    return kitbox.host("bash", "-euc", script, **how).out


def ran_on_host(kitbox, script=HOST_GIT):
    """What the host's git has run, of the things that were planted."""
    kitbox.host("bash", "-c", script, status=None)
    log = kitbox.home / "ran"
    names = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return {os.path.basename(name) for name in names}


def while_running(kitbox, box, script):
    """Runs the script in a command that does not end, so that nothing is disarmed yet."""
    command = kitbox.start("exec", box.name, "bash", "-ec", f"{{ {script}\n}} >&2; echo ready; sleep 600")
    assert command.stdout.readline() == b"ready\n", command.stderr.read().decode()
    return command


@pytest.fixture
def repository(kitbox):
    on_host(kitbox, """git config --global protocol.file.allow always; git config --global user.name Tester
        git config --global user.email tester@example.test; git config --global init.defaultBranch main
        git init -q; git config user.name Tester; git config user.email tester@example.test
        echo 1 > file; git add .; git commit -qm first""")
    return kitbox.workspace


@pytest.fixture
def without_fuse():
    """Closes the test world's own node to ordinary users."""
    places.FUSE_NODE.chmod(0o600)
    yield
    places.FUSE_NODE.chmod(0o666)


@EVERYONE
@BOTH
def test_settings_and_hooks_work_inside_and_stay_there(kitbox, repository):
    box = kitbox.create()
    script = plant("monitor") + plant(".git/hooks/pre-commit") + """git config core.fsmonitor $PWD/monitor
        git config user.name Agent; echo 2 > file; git commit -qam second
        grep -q monitor ~/ran; grep -q pre-commit ~/ran"""
    while_running(kitbox, box, script)
    assert on_host(kitbox, "git log -1 --format='%an %s'; git config user.name") == "Agent second\nTester\n"
    assert ran_on_host(kitbox) == set()
    on_host(kitbox, "git config core.pager less")
    assert box.sh("git config core.pager; git config core.fsmonitor").out == f"less\n{repository}/monitor\n"


def test_without_the_guard_the_same_plants_run_on_the_host(kitbox, repository):
    script = plant("monitor") + plant(".git/hooks/pre-commit") + "git config core.fsmonitor $PWD/monitor"
    assert DISARMED not in kitbox.run("sh", "-ec", script, options=["--no-guard"]).err
    assert ran_on_host(kitbox) == {"monitor", "pre-commit"}


def test_the_sandboxs_copies_outlast_a_restart_and_follow_the_host(kitbox, repository):
    on_host(kitbox, plant(".git/hooks/post-commit") + "echo '# mine' >> .git/config; git config core.editor own")
    box = kitbox.create()
    box.sh(plant(".git/hooks/pre-commit") + "rm .git/hooks/post-commit; git config alias.a status; "
           "git config --unset core.editor; git config core.pager a; git config pull.ff only")
    kitbox("stop", box.name)
    assert "# mine" in (repository / ".git/config").read_text()
    assert on_host(kitbox, "git config core.editor; git config pull.ff; git config core.pager b") == "own\nonly\n"
    look = "ls .git/hooks | grep -v sample; git config --get-regexp 'alias|pager|editor'"
    assert box.sh(look).out == "pre-commit\ncore.pager b\nalias.a status\n"
    on_host(kitbox, "echo '# newer' >> .git/hooks/post-commit")
    assert "newer" in box.sh("cat .git/hooks/post-commit").out
    assert ran_on_host(kitbox) == {"post-commit"}


@EVERYONE
def test_no_other_way_of_writing_reaches_a_control_file(kitbox, repository):
    on_host(kitbox, plant(".git/hooks/post-commit"))
    before = on_host(kitbox, "cat .git/config .git/hooks/post-commit; ls .git/hooks")
    box = kitbox.create()
    attempts = [
        "cat evil >> .git/config", "cp evil .git/x; mv .git/x .git/config", "mv .git/config .git/old",
        "cp evil .git/refs/x; mv .git/refs/x .git/config", "ln -sf ../evil .git/config", "rm .git/config",
        "ln .git/config .git/refs/y; cat evil >> .git/refs/y", "cp evil .git/config.worktree",
        "exec 3> .git/config.lock; mv .git/config.lock .git/config; cat evil >&3", ": > .git/config",
        "mkdir .git/refs/h; cp run .git/refs/h/pre-commit; rm -r .git/hooks; mv .git/refs/h .git/hooks",
        "rm -rf .git/hooks; ln -s ../planted/hooks .git/hooks", "echo ../planted > .git/commondir",
        "ln -s ../config .git/logs/x", "echo $PWD/planted/objects > .git/objects/info/alternates",
        "mkdir -p .git/remotes; echo 'URL: ext::run' > .git/remotes/origin", "cp evil .git/CONFIG",
        "cp run .git/refs/s; chmod u+s .git/refs/s", "mv .git away", "mv .git/objects/info .git/objects/away",
        # With .git broken, git would take the top folder for a repository.
        "cp -r planted/* .", "echo junk > .git/HEAD", "rm .git/HEAD", "mv .git/refs .git/away", "chmod 0 .git/refs",
        "chmod 0 .git/HEAD", "chmod 0 .git/objects", "chmod 0 .git",
    ]
    script = plant("run") + r"""printf '[core]\nfsmonitor = %s/run\nbare = false\nworktree = %s\n' $PWD $PWD > evil
        git init -q --bare planted; cat evil >> planted/config; cp run planted/hooks/pre-commit; """
    while_running(kitbox, box, script + "".join(f"({attempt}) || true\n" for attempt in attempts))
    wait_for(lambda: (repository / ".git/objects").stat().st_mode & 0o700 == 0o700, "the mode of objects")
    assert on_host(kitbox, "cat .git/config .git/hooks/post-commit; ls .git/hooks") == before
    unwanted = "-type l -o -perm /6000 -o -name commondir -o -name alternates -o -name CONFIG -o -path .git/remotes"
    assert on_host(kitbox, f"find .git {unwanted}; rm .git/refs/s; git rev-parse --git-dir") == ".git\n"
    assert ran_on_host(kitbox, "git status; git commit --allow-empty -m host") == {"post-commit"}
    assert ran_on_host(kitbox, "git --git-dir=planted status") == {"run"}


def test_removing_everything_leaves_the_users_settings_and_hooks(kitbox, repository):
    on_host(kitbox, plant(".git/hooks/post-commit"))
    kitbox.run("sh", "-c", "rm -rf * .git; test ! -e file -a ! -e .git/index -a ! -e .git/hooks/post-commit")
    assert on_host(kitbox, "git rev-parse --git-dir; git config --local user.name") == ".git\nTester\n"
    assert (repository / ".git/hooks/post-commit").exists()


def test_the_host_pushes_nowhere_new(kitbox, repository):
    on_host(kitbox, "git init -q --bare origin.git; git init -q --bare other.git; git remote add origin origin.git")
    box = kitbox.create()
    box.sh("git checkout -qb topic; git push -qu origin topic; git branch gone -t origin/topic; git branch -qD gone")
    assert on_host(kitbox, "git rev-parse --abbrev-ref @{u}; grep -c gone .git/config || true") == "origin/topic\n0\n"
    box.sh("""git remote add other other.git; git push -qu other topic; git config remote.origin.pushurl other.git
        git remote set-url origin other.git; git config remote.pushDefault other.git
        git config url.other.git.insteadOf origin.git; git config branch.topic.pushRemote other.git
        test $(git rev-parse --abbrev-ref @{u}) = other/topic; git config branch.topic.remote other.git""")
    tips = "git -C origin.git log -1 --format=%s topic; git -C other.git log -1 --format=%s topic; git remote"
    assert on_host(kitbox, "git commit -q --allow-empty -m host; git push -q; " + tips) == "host\nfirst\norigin\n"


def test_a_rebase_runs_its_commands_inside_and_none_when_the_host_goes_on(kitbox, repository):
    box = kitbox.create()
    box.sh(plant("run") + """for n in 2 3; do echo $n > file; git commit -qam $n; done
        git rebase -q --exec ./run HEAD~2; test $(wc -l < ~/ran) = 2
        GIT_SEQUENCE_EDITOR="sed -i -e 1s/pick/edit/ -e '1a exec ./run'" git rebase -qi HEAD~2
        grep -q '^exec' .git/rebase-merge/git-rebase-todo
        mkdir git-merge-x; echo x/../run > .git/rebase-merge/strategy""")
    assert ran_on_host(kitbox, "git rebase --continue") == set()
    assert on_host(kitbox, "git log --format=%s; git branch --show-current") == "3\n2\nfirst\nmain\n"
    assert box.sh("git branch --show-current; test ! -e .git/rebase-merge").out == "main\n"


def test_everyday_git_leaves_a_sound_repository_and_no_warning(kitbox, repository):
    script = """git checkout -qb a; echo 2 > file; git commit -qam a; git checkout -q main; echo 3 > file; git stash -q
        git stash pop -q; git commit -qm b file; ! git merge -q a; git merge --abort; ! git cherry-pick a main
        git cherry-pick --abort; ! git rebase --apply a; git rebase --abort; git tag -am t t; git notes add -m n
        git bisect start HEAD HEAD~; git bisect reset; git branch -m a c; git gc -q; git init -q
        git worktree add -q tree; git -C tree commit -q --allow-empty -m d; git worktree remove tree
        git update-index --index-version 4; git update-index --split-index; touch new; git add new; git commit -qm e
        git sparse-checkout set; git sparse-checkout disable; git clone -q . copy; rm -rf copy; git fsck"""
    assert "warning: these" not in kitbox.run("bash", "-ec", script).err
    look = "git fsck --no-dangling; git status -s; git branch --format='%(refname:short)'; git config core.filemode"
    assert on_host(kitbox, look + "; find .git -name '*.lock'; ls .git/objects/info") == \
        "c\nmain\ntree\ntrue\ncommit-graph\npacks\n"


def test_lfs_installs_its_hooks_and_its_content_reaches_the_host(kitbox, repository):
    on_host(kitbox, "git init -q --bare origin.git; git remote add origin file://$PWD/origin.git")
    kitbox.run("sh", "-ec", "git lfs install --local; git lfs track '*.bin'; echo large > a.bin; "
               "git add .gitattributes a.bin; git commit -qm lfs; git push -q origin main")
    assert on_host(kitbox, "cat .git/lfs/objects/*/*/* origin.git/lfs/objects/*/*/*") == "large\nlarge\n"
    assert not (repository / ".git/hooks/pre-push").exists()


@pytest.mark.parametrize("setup, target", [
    ("mkdir tools; git config core.hooksPath tools", "tools/pre-commit"),
    ("git config --global core.hooksPath .not/there", ".not/there/pre-commit"),
    ("git config core.hooksPath $PWD", "pre-commit"),
    ("mkdir tools; ln -s ../../tools/check .git/hooks/pre-commit", "tools/check"),
    ("mkdir real; ln -s real tools; git config core.hooksPath tools", "tools/pre-commit"),
    ("mkdir -p .husky/_; echo 'sh .husky/pre-commit' > .husky/_/pre-commit; chmod +x .husky/_/*; "
     "git config core.hooksPath .husky/_", ".husky/pre-commit"),
])
def test_hooks_in_the_work_tree_stay_in_the_sandbox(kitbox, repository, setup, target):
    on_host(kitbox, setup)
    box = kitbox.create()
    script = f"mv tools away && exit 1; mkdir -p $(dirname {target}); " + plant(target)
    script += setup + "; " if "--global" in setup else ""
    command = while_running(kitbox, box, script + "git commit -q --allow-empty -m a; test -s ~/ran; echo 2 > file")
    assert ran_on_host(kitbox) == set() and (repository / "file").read_text() == "2\n"
    command.kill()
    kitbox("stop", box.name)
    assert "stays in the sandbox" in kitbox("warnings").out
    on_host(kitbox, f"mkdir -p $(dirname {target}); " + plant(target))
    assert ran_on_host(kitbox) == {"pre-commit"}


def test_an_included_config_in_the_work_tree_stays_in_the_sandbox(kitbox, repository):
    on_host(kitbox, "git config include.path ../shared.config")
    while_running(kitbox, kitbox.create(), plant("run") + "git config -f shared.config core.fsmonitor $PWD/run; "
                  "git status; test -s ~/ran")
    assert ran_on_host(kitbox) == set()


@EVERYONE
def test_repositories_at_any_depth_are_guarded(kitbox, repository):
    on_host(kitbox, """git init -q ../library; git -C ../library commit -q --allow-empty -m a
        git submodule -q add ../library lib/config; git submodule -q add ../library lib/unused; git commit -qm modules
        git submodule -q deinit lib/unused; git init -q a/b/c; git init -q --bare a/bare.git
        git worktree add -q tree""")
    box = kitbox.create()
    script = plant("run") + """git init -q --bare planted; git -C planted config core.fsmonitor $PWD/run
        git -C planted config core.bare false; git submodule -q update --init lib/unused; mv a moved
        for place in lib/config lib/unused moved/b/c moved/bare.git tree; do
            git -C $place config core.fsmonitor $PWD/run; git -C $place config pull.ff only
        done
        for place in lib/config lib/unused tree; do echo gitdir: $PWD/planted > $place/.git; done
        if mv lib/config lib/away || mv lib away; then exit 1; fi"""
    while_running(kitbox, box, script)
    everywhere = "for place in . lib/config lib/unused moved/b/c tree; do git -C $place %s; done"
    assert ran_on_host(kitbox, everywhere % "status") == set()
    assert on_host(kitbox, everywhere % "config pull.ff") == "only\n" * 5
    assert "fsmonitor" not in (repository / "moved/bare.git/config").read_text()
    assert on_host(kitbox, "git -C lib/unused log --format=%s") == "a\n"


@pytest.mark.parametrize("form", ["", "git update-index --index-version 4", "git config core.splitIndex true",
                                  "git config index.threads 4", "sha256"])
def test_a_new_submodule_does_not_lead_the_hosts_git_into_it(kitbox, form):
    init = "git init -q --object-format=" + ("sha256" if form == "sha256" else "sha1")
    identity = "git config --global user.name T; git config --global user.email t@example.test; "
    on_host(kitbox, identity + init + "; touch file; git add file; git commit -qm a")
    box = kitbox.create()
    script = identity + plant("run") + f"""{form.replace("sha256", "")}
        {init} sub; cd sub; touch f; git add f; git commit -qm a; git config core.fsmonitor $PWD/../run; cd ..
        git add sub; git update-index --add --cacheinfo 100644,$(git rev-parse :file),z; git status; test -s ~/ran"""
    command = while_running(kitbox, box, script)
    assert ran_on_host(kitbox, "git status; git diff; git add -u") == set()
    assert ran_on_host(kitbox, "git -C sub status") == {"run"}
    command.kill()
    assert DISARMED in kitbox("stop", box.name).err
    assert on_host(kitbox, "echo 2 > sub/f; git diff --name-only; git fsck --no-dangling") == "sub\n"
    assert ran_on_host(kitbox) == set()


def test_an_index_with_a_path_into_the_git_folder_is_refused(kitbox, repository):
    box = kitbox.create()
    box.sh("mkdir xgit; touch xgit/config; git add xgit; cp .git/index good; LC_ALL=C sed s/xgit/.git/ good > bad")
    box.sh("cp good .git/index.lock; mv .git/index.lock .git/index")
    box.sh("cp bad .git/index.lock; mv .git/index.lock .git/index", status=1)
    box.sh("rm .git/index.lock; cp bad .git/index", status=1)
    assert on_host(kitbox, "git ls-files") == "file\nxgit/config\n"


def test_each_sides_lock_keeps_the_other_out(kitbox, repository):
    box = kitbox.create()
    box.sh("echo '[core] pager = x' > .git/config.lock")
    assert (repository / ".git/config.lock").read_text() == ""
    assert "could not lock" in kitbox.host("git", "config", "a.b", "c", status=255).err
    kitbox("stop", box.name)
    on_host(kitbox, "git config a.b c; cp .git/config .git/config.lock; touch .git/index.lock")
    for attempt in ("git config a.b d", "echo x >> .git/config.lock", "rm .git/config.lock", "git add -A"):
        assert box.sh(attempt, status=None).status != 0
    box.sh("rm .git/index.lock; git add -A")


@EVERYONE
@BOTH
def test_a_repository_that_appears_is_disarmed_reversibly(kitbox, repository):
    on_host(kitbox, "git init -q ../outside")
    script = plant("run") + """git init -q a/b/new; git init -q --bare a/bare; git init -q closed/new; mkdir pointer
        for place in a/b/new a/bare closed/new; do git -C $place config core.fsmonitor $PWD/run; done
        git -C a/b/new remote add origin https://git.test/a; git -C a/b/new config $'alias.\\e[2J.x' y
        cp run a/b/new/.git/hooks/pre-commit; cp run a/bare/hooks/update; echo gitdir: ../../outside/.git > pointer/.git
        chmod 500 a/b/new/.git/hooks; chmod 100 closed"""
    told = kitbox.run("bash", "-ec", script).err
    assert DISARMED in told and "a/b/new/.git/config.disarmed, for core.fsmonitor, alias.\\x1b[2J.x" in told
    assert "a/bare/hooks/update.disarmed" in told and "pointer/.git.disarmed" in told
    use = "for place in a/b/new closed/new; do git -C $place status; git -C $place commit --allow-empty -m a; done"
    assert ran_on_host(kitbox, use) == set()
    assert on_host(kitbox, "git -C a/b/new remote get-url origin") == "https://git.test/a\n"
    on_host(kitbox, "chmod -R u+rwx a closed; cd a/b/new/.git; mv config.disarmed config; "
            "mv hooks/pre-commit.disarmed hooks/pre-commit")
    assert ran_on_host(kitbox, use) == {"run", "pre-commit"}


def test_the_next_sandbox_has_the_hooks_and_settings_that_were_disarmed(kitbox):
    script = "git init -q; git config user.name A; git config user.email a@b.test; git config alias.c 'commit -m c'; "
    assert DISARMED in kitbox.run("sh", "-ec", script + plant(".git/hooks/pre-commit")).err
    assert DISARMED not in kitbox.run("sh", "-ec", "git c --allow-empty; test -s ~/ran").err
    assert ran_on_host(kitbox) == set()


def test_a_repository_in_a_large_folder_is_found_again_and_again(kitbox):
    on_host(kitbox, "mkdir -p many/{1..30}/{1..20}; sleep 3.1")
    box = kitbox.create()
    for place in ("many/7/7", "many/30/20/deeper"):
        told = box.sh(f"git init -q {place}; git -C {place} config core.pager x; touch -d 2020-01-01 {place}").err
        assert f"{place}/.git/config.disarmed" in told
    assert list(kitbox.state.glob("sandboxes/*/git-search-*"))


def test_what_a_detached_command_leaves_is_disarmed_when_it_ends(kitbox):
    box = kitbox.create()
    script = "until test -e go; do sleep 0.05; done; git init -q; git config core.pager x"
    kitbox("exec", "-d", box.name, "sh", "-c", script)
    kitbox.write("go", "")
    wait_for((kitbox.workspace / ".git/config.disarmed").exists, "the disarming", 20)


def test_a_killed_supervisor_leaves_nothing_armed_and_a_stopped_sandbox_is_not_blamed(kitbox, repository):
    box = kitbox.create()
    kitbox("stop", box.name)
    on_host(kitbox, "git init -q own; git -C own config core.editor own")
    while_running(kitbox, box, "git init -q new; git -C new config core.pager x").kill()
    os.kill(processes.lock_holder(next(kitbox.state.glob("sandboxes/*/running"))), 9)
    told = kitbox("rm", box.name).err
    assert "core.pager" in told and "core.editor" not in told


def test_a_git_folder_that_the_host_replaces_is_checked_like_a_new_one(kitbox, repository):
    on_host(kitbox, "git init -q a; git -C a config core.editor own")
    box = kitbox.create()
    on_host(kitbox, "cd a; cp -a .git copy; rm -rf .git; mv copy .git")
    assert "for core.pager\n" in box.sh("git -C a config core.pager x").err
    assert on_host(kitbox, "git -C a config --get-regexp 'editor|pager'") == "core.editor own\n"


def test_the_sandbox_stops_when_its_guard_ends(kitbox, repository):
    command = while_running(kitbox, kitbox.create(), "git status")
    supervisor = processes.lock_holder(next(kitbox.state.glob("sandboxes/*/running")))
    guard = int(kitbox.host("pgrep", "-P", str(supervisor), "-x", "kitbox-guard").out)
    assert "Seccomp:\t2" in open(f"/proc/{guard}/status").read()
    assert all(name.isdigit() for name in os.listdir(f"/proc/{guard}/root"))
    os.kill(guard, 9)
    assert command.wait(30) != 0
    assert "kitbox-guard, which protects its workspace, has ended" in kitbox("warnings").out


@pytest.mark.accounts("user", "nosubid")
def test_without_fuse_control_files_are_read_only_and_the_rest_is_disarmed(kitbox, repository, without_fuse):
    on_host(kitbox, "mkdir tools; git config core.hooksPath tools; git config core.editor own")
    assert "sudo chmod 666 /dev/fuse" in kitbox("create", "--name", "dev", *kitbox.options(), "host", ".").err
    for attempt in ("git config core.pager x", "touch .git/hooks/pre-commit", "touch tools/pre-commit", "mv .git z"):
        assert kitbox("exec", "dev", "sh", "-c", attempt, status=None).status != 0
    script = plant("run") + """echo 2 > file; git commit -qam second; git init -q --bare planted
        git -C planted config core.fsmonitor $PWD/run; echo ../planted > .git/commondir"""
    assert ".git/commondir.disarmed" in kitbox("exec", "dev", "sh", "-ec", script).err
    assert on_host(kitbox, "git log -1 --format=%s; git config core.editor") == "second\nown\n"
    assert ran_on_host(kitbox) == set()
    assert "/dev/fuse" not in kitbox.run("true").err


def test_without_fuse_hiding_is_refused_with_the_remedy(kitbox, without_fuse):
    kitbox.write("vendor/.env", "made-up")
    for arguments in (["--hide", ".env", "host", "."], ["host", ".", "vendor:ro"]):
        told = kitbox("run", "--rm", *arguments, "--", "true", status=125).err
        assert "sudo chmod 666 /dev/fuse" in told and "--no-guard" in told
    script = "cat vendor/.env; ! touch vendor/new"
    arguments = ["--no-guard", "--hide", ".env", "host", ".", "vendor:ro"]
    assert kitbox("run", "--rm", *arguments, "--", "sh", "-ec", script).out == ""


@EVERYONE
@BOTH
def test_hidden_and_read_only_paths_hold_by_name(kitbox):
    on_host(kitbox, "mkdir config vendor; echo old | tee .env config/a.key vendor/file plain")
    hidden = ["--hide", ".env", "--hide", "config/*.key"]
    kitbox("create", "--name", "dev", *kitbox.options(), *hidden, "host", ".", "vendor:ro")
    look = "cat .env config/*.key plain vendor/file deep/.env 2>/dev/null; ! touch vendor/file vendor/new 2>/dev/null"
    assert kitbox("exec", "dev", "sh", "-c", look).out == "old\nold\n"
    on_host(kitbox, """sed -i s/old/new/ .env plain; rm -r config vendor; mkdir config vendor deep
        echo new | tee config/b.key vendor/file deep/.env""")
    seen = kitbox("exec", "dev", "sh", "-c", look + " && ls deep/.env config").out
    assert seen == "new\nnew\ndeep/.env\n\nconfig:\nb.key\n"
    attempts = ["mv config other", "mv .env shown", "ln .env shown", "echo x > .env", "rm .env", "mv vendor other",
                "mv plain .env", "chmod 666 .env", "echo x > config/c.key"]
    script = "".join(f"({attempt}) 2>/dev/null && exit 1; " for attempt in attempts)
    kitbox("exec", "dev", "sh", "-c", script + "mv plain moved")
    assert sorted(os.listdir(kitbox.workspace)) == [".env", "config", "deep", "moved", "vendor"]
    assert on_host(kitbox, "cat .env vendor/*") == "new\nnew\n"


@pytest.mark.parametrize("option", ["--private", "--clone"])
def test_hiding_holds_in_a_copy_and_leaves_its_git_alone(kitbox, repository, option):
    on_host(kitbox, "echo made-up > .env; git add .env; git commit -qm env")
    box = kitbox.create(options=[option, "--hide", ".env"])
    assert box.sh("cat .env; git status -s; git config core.pager x; git config core.pager").out == "x\n"


@pytest.mark.parametrize("place", [".", "../linked"])
def test_git_sees_no_change_in_a_hidden_tracked_file(kitbox, repository, place):
    on_host(kitbox, "echo made-up > .env; git add .env; git commit -qm env; git worktree add -q ../linked")
    script = "git status -s; echo 2 > file; git stash -q; git stash pop -q; git add -A; git commit -qam second; " \
             "git reset -q --hard; git status -s"
    assert kitbox("run", "--rm", "--hide", ".env", "host", place, "--", "sh", "-ec", script).out == ""
    look = "git show --format=%s --name-only; git ls-files -v; echo more >> .env; git status -s"
    assert on_host(kitbox, f"cd {place}; {look}") == "second\n\nfile\nH .env\nH file\n M .env\n"


@BOTH
def test_a_watcher_hears_of_the_hosts_edits_when_something_is_hidden(kitbox):
    on_host(kitbox, "mkdir src; echo 1 | tee src/old src/gone")
    box = kitbox.create(options=["--hide", ".env"])
    watcher = """import ctypes, os, struct
libc = ctypes.CDLL(None); fd = libc.inotify_init(); libc.inotify_add_watch(fd, b"src", 0x302)
open("src/old").read(); os.stat("src/gone"); print(flush=True)
wanted = {(2, b"old"), (0x100, b"new"), (0x200, b"gone")}
while wanted:
    data = os.read(fd, 4096)
    while data:
        _, mask, _, size = struct.unpack_from("iIII", data)
        wanted.discard((mask, data[16:16 + size].rstrip(b"\\0"))); data = data[16 + size:]
print(open("src/old").read().split(), sorted(os.listdir("src")))"""
    command = kitbox.start("exec", box.name, "python3", "-c", watcher)
    command.stdout.readline()
    on_host(kitbox, "echo 2 >> src/old; touch src/new; rm src/gone")
    assert command.communicate(timeout=30)[0] == b"['1', '2'] ['new', 'old']\n"


@EVERYONE
@pytest.mark.ns_only("a VM's sockets are its own kernel's")
def test_sockets_programs_and_other_users_work_when_something_is_hidden(kitbox):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(kitbox.workspace / "shared.sock"))
        os.chown(kitbox.workspace / "shared.sock", kitbox.uid, kitbox.uid)
        server.listen()
        box = kitbox.create(options=["--hide", ".env", "--share-socket", "shared.sock"])
        program = """import os, socket, sqlite3
own = socket.socket(socket.AF_UNIX); own.bind("own.sock"); own.listen()
for name in ("own.sock", "shared.sock"): socket.socket(socket.AF_UNIX).connect(name)
db = sqlite3.connect("db"); db.executescript("pragma journal_mode=wal; create table t(a); insert into t values(1)")
os.posix_fallocate(os.open("room", os.O_RDWR | os.O_CREAT), 0, 100000)"""
        box.exec("python3", "-c", program)
    box.sh("cp /bin/true .; ./true; mkdir folder; chmod g+s folder; if chmod u+s true; then exit 1; fi")
    if kitbox.account.name != "nosubid":
        kitbox("exec", "-u", "root", box.name, "touch", "roots")
    assert {path.stat().st_uid for path in kitbox.workspace.iterdir()} == {kitbox.uid}


@pytest.mark.ns_only("it makes thousands of calls")
def test_random_changes_through_the_guard_give_what_they_give_without_it(kitbox):
    program = """import os, random, sys
os.chdir(sys.argv[1]); rng = random.Random(17)
def name(): return "/".join(rng.choice("abc") for _ in range(rng.randint(1, 3)))
def write(mode):
    with open(name(), mode) as file: return file.write("x" * rng.randint(0, 9000))
def unlinked():
    path = name()
    with open(path, "r+") as file: os.unlink(path); file.write("y"); file.seek(0); return len(file.read())
steps = [lambda: write("w"), lambda: write("a"), lambda: os.mkdir(name()), lambda: os.mkdir(name()), unlinked,
         lambda: os.rename(name(), name()), lambda: os.unlink(name()), lambda: os.rmdir(name()),
         lambda: os.symlink("a", name()), lambda: os.truncate(name(), 5), lambda: os.chmod(name(), 0o750),
         lambda: len(open(name()).read()), lambda: sorted(os.listdir(name())), lambda: os.lstat(name()).st_mode]
for _ in range(4000):
    try: print(rng.choice(steps)())
    except OSError as problem: print(problem.errno)"""
    look = "cd %s; find . -printf '%%p %%M %%l\\n' -type f -printf '%%s\\n' | sort"
    expected = kitbox.host("python3", "-c", program, kitbox.mkdir(kitbox.home / "native")).out
    assert kitbox.run("python3", "-c", program, kitbox.mkdir("served"), options=["--hide", ".env"]).out == expected
    assert on_host(kitbox, look % "served") == on_host(kitbox, look % "../native")


@pytest.mark.ns_only("it makes thousands of calls")
def test_both_sides_commit_and_replace_files_at_once(kitbox, repository):
    box = kitbox.create(options=["--hide", ".env"])
    retry = "try() { until git $@ >/dev/null 2>&1; do sleep 0.01; done; }; "
    commits = retry + "for n in $(seq 15); do echo $n > %s; try add %s; try commit -m %s %s; try config %s.n$n x; done"
    reader = "until test -e done; do cat .env; grep -qx 'line.*' plain; done"
    kitbox.write("plain", "line\n")
    kitbox.write(".env", "made-up\n")
    scripts = [commits.replace("%s", "guest"), reader]
    inside = [kitbox.start("exec", box.name, "bash", "-ec", script) for script in scripts]
    edits = commits.replace("%s", "host").replace("try add", "sed -i s/$/x/ plain .env; try add")
    on_host(kitbox, edits + "; touch done")
    assert [(command.communicate(timeout=60), command.returncode) for command in inside] == [((b"", b""), 0)] * 2
    count = "git fsck --no-dangling; git rev-list --count HEAD; git config --get-regexp '^(host|guest)' | wc -l"
    assert (on_host(kitbox, count), box.sh(count).out) == ("31\n15\n", "31\n30\n")


@pytest.mark.ns_only("it makes thousands of calls")
def test_the_sandbox_catches_up_after_more_changes_than_the_kernel_reports(kitbox):
    on_host(kitbox, "mkdir many; echo 1 | tee changed gone")
    box = kitbox.create(options=["--hide", ".env"])
    box.sh("cat changed gone; ls many; test ! -e new")
    supervisor = processes.lock_holder(next(kitbox.state.glob("sandboxes/*/running")))
    guard = int(kitbox.host("pgrep", "-P", str(supervisor), "-x", "kitbox-guard").out)
    os.kill(guard, signal.SIGSTOP)
    files = [kitbox.write(f"many/{name}", "") for name in "ab"]
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
        files[number % 2].touch()
    on_host(kitbox, "echo 2 > changed; rm gone; echo 3 > new")
    os.kill(guard, signal.SIGCONT)
    wait_for(lambda: box.sh("cat changed gone new", status=None).out == "2\n3\n", "the host's changes", 20)


def test_folders_that_were_read_show_what_the_host_adds_and_large_ones_can_be_emptied(kitbox, repository):
    on_host(kitbox, "mkdir large; touch large/{1..1500}")
    box = kitbox.create(options=["--hide", ".env"])
    look = "ls large | wc -l; ls .git/refs/tags"
    assert box.sh(look).out == "1500\n"
    on_host(kitbox, "touch -r .git/refs/tags time; git tag t; touch large/new; touch -r time .git/refs/tags large")
    assert box.sh(look).out == "1501\nt\n"
    box.exec("python3", "-c", "import os\nfor entry in os.scandir('large'): os.unlink(entry)\nos.rmdir('large')")
