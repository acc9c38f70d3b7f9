"""The guard on git where the host changes things under it, and where git reads more than its own folder."""

import pytest

from test_guard import DISARMED, on_host, plant, ran_on_host, while_running
from test_guard import repository, without_fuse  # noqa: F401 (fixtures)

pytestmark = [pytest.mark.accounts("user"), pytest.mark.usefixtures("repository")]
NO_FUSE = pytest.mark.usefixtures("without_fuse")
SETUP = "git config --global protocol.file.allow always; git config --global user.name T; " \
        "git config --global user.email t@example.test; "
LIBRARY = "git init -q lib; git -C lib commit -q --allow-empty -m a; echo lib >> .git/info/exclude; "
REMOTES = "git init -q --bare ../origin.git; git init -q --bare ../other.git; " \
          "git remote add origin file://$HOME/origin.git; git push -qu origin main; "
HOOKS = "mkdir .githooks; echo '#!/bin/sh' > .githooks/pre-commit; chmod +x .githooks/*; git add .; git commit -qm h; "
LAPSED = "was no longer protected"


@pytest.mark.parametrize("setup", ["", "rm .git/info/exclude"])
def test_git_leaves_an_untracked_hidden_file_alone(kitbox, setup):
    on_host(kitbox, "mkdir -p a/keys; echo made-up | tee .env a/.env a/keys/k target; ln -s ../target a/link")
    on_host(kitbox, setup)
    box = kitbox.create(options=["--hide", ".env", "--hide", "a/keys/*", "--hide", "/a/link"])
    script = "git status -s; echo '*.o' >> .git/info/exclude; touch new x.o; git stash -qu; git stash pop >&2; " \
             "git add -A; git commit -qm work; git clean -qfd"
    assert box.exec("sh", "-ec", script).out == ""
    assert box.sh("git add -f .env", status=None).status != 0
    assert on_host(kitbox, "git reset -q --hard; git ls-files; cat .env a/.env") == "file\nnew\nmade-up\nmade-up\n"
    excludes = (kitbox.workspace / ".git/info/exclude").read_text()
    assert excludes.endswith("*.o\n") and "env" not in excludes


def test_a_hidden_file_stays_out_of_a_private_copy_and_of_a_new_repository(kitbox):
    on_host(kitbox, "mkdir new; echo made-up | tee .env new/.env; touch new/plain")
    hide = ["--hide", ".env"]
    assert kitbox.create(options=["--private", *hide]).sh("git add -A; git ls-files").out == "file\nnew/plain\n"
    script = "cd new; git init -q; git add -A; git ls-files; cp -a .git ../copy; cd ..; mkdir b; cp -a copy b/.git"
    assert kitbox.run("sh", "-ec", script, options=hide).out == "plain\n"


def test_a_common_folder_that_is_no_repository_is_not_obeyed(kitbox):
    script = plant("run") + r"""git init -q --bare g; R=g/modules/worktrees/x; mkdir -p $R g/modules/{objects,refs} sub
        echo 'ref: refs/heads/main' > $R/HEAD; echo ../.. > $R/commondir; echo "gitdir: ../$R" > sub/.git
        printf '[core]\nrepositoryformatversion=0\nfsmonitor=%s/run\n' $PWD > g/modules/config
        git -C sub status; test -s ~/ran; git init -q ok; git -C ok commit -q --allow-empty -m a
        git -C ok worktree add -q ../linked"""
    assert "x/commondir.disarmed" in kitbox.run("bash", "-ec", SETUP + script).err
    assert ran_on_host(kitbox, "git -C sub status") == set()
    assert on_host(kitbox, "git -C linked log --format=%s") == "a\n"


def test_a_submodule_whose_commits_would_stay_in_the_sandbox_is_refused(kitbox):
    on_host(kitbox, LIBRARY)
    script = """for name in hooks objects refs remotes branches; do
            if git submodule -q add ./lib a/$name; then exit 1; fi
        done
        git submodule -q add --name tools-hooks ./lib tools/hooks; git submodule -q add ./lib b/config
        git submodule -q foreach git commit -q --allow-empty -m work; git commit -qam modules"""
    kitbox.run("bash", "-ec", SETUP + script)
    assert on_host(kitbox, "git status -s; git submodule -q foreach git log -1 --format=%s") == "work\nwork\n"


def test_a_submodule_that_was_emptied_is_filled_again_by_force(kitbox):
    on_host(kitbox, LIBRARY + "cd lib; touch a; git add a; git commit -qm a; cd ..; git submodule -q add ./lib sub")
    kitbox.run("sh", "-ec", "git submodule deinit -f sub; rm -f sub/a; " + SETUP +
               "git submodule update --init --force; test -e sub/a; git rm -q --cached sub")


def test_a_new_repository_keeps_its_hooks_until_the_last_command_ends(kitbox):
    box = kitbox.create()
    script = "git init -q new; cd new; git config alias.c 'commit --allow-empty -qm c'; " + \
        plant(".git/hooks/pre-commit") + "echo ready; read; git c; test -s ~/ran"
    agent = kitbox.start("exec", "-i", box.name, "bash", "-ec", SETUP + script)
    assert agent.stdout.readline() == b"ready\n"
    told = box.sh("true").err
    assert "do not run git there" in told and "new/.git/hooks/pre-commit" in told
    assert DISARMED.encode() in agent.communicate(b"\n", 30)[1] and agent.returncode == 0
    assert "config.disarmed2" in box.sh("git -C new config core.pager x").err
    kitbox("stop", box.name)
    assert box.sh("cd new; git c; git config core.pager").out == "x\n"
    assert ran_on_host(kitbox, "git -C new commit --allow-empty -m host") == set()


def test_lfs_goes_on_working_in_a_new_repository(kitbox):
    box = kitbox.create()
    script = """git init -q new; git init -q --bare origin.git; cd new; git lfs install --local; git lfs track '*.bin'
        git remote add origin file://$PWD/../origin.git; echo large > a.bin; git add .; git commit -qm a"""
    assert DISARMED not in box.exec("sh", "-ec", SETUP + script).err
    box.sh("git -C new push -q origin HEAD")
    assert on_host(kitbox, "cat origin.git/lfs/objects/*/*/*") == "large\n"
    told = box.sh("cd new; sed -i 's/This/$(id)/' .git/hooks/pre-push; git config filter.lfs.clean ./x").err
    assert "pre-push.disarmed" in told and "for filter.lfs.clean\n" in told


@pytest.mark.parametrize("place", [".", "linked"])
def test_the_hosts_fetch_stays_out_of_a_new_submodule(kitbox, place):
    config = on_host(kitbox, REMOTES + "git worktree add -q linked; cat .git/config")
    script = f"cd {place}; " + SETUP + plant("run") + r"""git init -q sub; cd sub; git commit -q --allow-empty -m a
        git remote add origin $PWD; git config remote.origin.uploadpack $PWD/../run; cd ..; git add sub
        printf '[submodule "sub"]\npath = sub\nurl = ./sub\nfetchRecurseSubmodules = true\n' > .gitmodules"""
    box = kitbox.create()
    while_running(kitbox, box, script)
    assert ran_on_host(kitbox, f"cd {place}; git fetch; git pull") == set()
    assert ran_on_host(kitbox, f"git -C {place} fetch --recurse-submodules") == {"run"}
    kitbox("stop", box.name)
    assert on_host(kitbox, "cat .git/config") == config
    assert ran_on_host(kitbox, f"git -C {place} fetch") == set()


@pytest.mark.parametrize("before, change", [
    ("git config core.hooksPath .githooks", "git checkout -q HEAD~; git checkout -q main"),
    ("", "git config core.hooksPath .githooks"),
    ("", "git config --global core.hooksPath .githooks"),
    ("", "ln -s ../../.githooks/pre-commit .git/hooks"),
])
def test_the_sandbox_stops_when_the_host_uncovers_hooks(kitbox, before, change):
    on_host(kitbox, HOOKS + before)
    box = kitbox.create()
    command = while_running(kitbox, box, "true")
    on_host(kitbox, "git config core.editor own; git config --global core.pager less")
    assert box.sh("true") and command.poll() is None
    on_host(kitbox, change)
    assert command.wait(30) != 0
    box.sh(plant(".githooks/pre-commit"))
    assert LAPSED in kitbox("warnings").out
    assert on_host(kitbox, "git status -s") == "" and ran_on_host(kitbox) == set()


def test_a_command_right_after_such_a_change_finds_the_hooks_guarded(kitbox):
    on_host(kitbox, "mkdir -p .husky/_; echo true > .husky/pre-commit; "
            "echo 'sh .husky/pre-commit' > .husky/_/pre-commit; chmod +x .husky/_/*")
    box = kitbox.create()
    on_host(kitbox, "git config core.hooksPath .husky/_")
    told = box.sh(plant(".husky/pre-commit")).err
    assert "git restore" in told and DISARMED not in told and LAPSED not in told
    assert ran_on_host(kitbox) == set()


@NO_FUSE
@pytest.mark.ns_only("a VM stops")
def test_without_fuse_a_harmless_change_on_the_host_ends_no_work_and_the_config_stays_read_only(kitbox):
    on_host(kitbox, REMOTES)
    box = kitbox.create()
    command = while_running(kitbox, box, "true")
    on_host(kitbox, "git switch -qc topic; git push -qu origin topic; git config pull.ff only")
    assert box.sh("git config pull.ff; ! git remote set-url origin elsewhere; ! echo >> .git/config").out == "only\n"
    on_host(kitbox, "git switch -q main; git branch -qD topic; git switch -qc next; git push -qu origin next")
    box.sh("! git config core.pager planted")
    assert command.poll() is None
    kitbox("stop", box.name)
    assert kitbox("warnings").out == "" and on_host(kitbox, "git config branch.next.remote") == "origin\n"


@NO_FUSE
@pytest.mark.ns_only("a VM stops")
def test_without_fuse_a_config_that_is_open_for_writing_is_not_taken_for_safe(kitbox):
    box = kitbox.create()
    command = while_running(kitbox, box, "true")
    with kitbox.write(".git/next", (kitbox.workspace / ".git/config").read_text()).open("a"):
        (kitbox.workspace / ".git/next").rename(kitbox.workspace / ".git/config")
        assert command.wait(30) != 0


@NO_FUSE
def test_without_fuse_the_sandbox_stops_when_the_host_gives_the_config_more_than_that(kitbox):
    on_host(kitbox, REMOTES)
    box = kitbox.create()
    command = while_running(kitbox, box, "true")
    on_host(kitbox, plant(".git/hooks/post-commit"))
    assert DISARMED not in box.sh("true").err
    on_host(kitbox, "git config core.editor vi")
    assert command.wait(30) != 0
    assert box.sh("git remote set-url origin elsewhere", status=None).status != 0
    assert LAPSED in kitbox("warnings").out
    assert ran_on_host(kitbox) == {"post-commit"}


def test_a_push_goes_where_it_went_from_a_repository_that_the_host_has_replaced(kitbox):
    on_host(kitbox, REMOTES + "git clone -q ../origin.git dep")
    url = on_host(kitbox, "git -C dep remote get-url origin")
    box = kitbox.create()
    on_host(kitbox, "rm -rf dep; git clone -q ../origin.git dep")
    assert DISARMED not in box.sh("true").err
    told = box.sh("cd dep; git remote set-url origin a; git remote add b b; git config branch.main.remote b").err
    assert "for remote.origin.url, branch.main.remote\n" in told
    assert on_host(kitbox, "cd dep; git remote get-url origin; git config branch.main.remote") == url + "origin\n"


def test_the_hosts_lfs_content_goes_where_it_went(kitbox):
    on_host(kitbox, REMOTES + "git lfs install; git lfs track '*.bin'; git add .; git commit -qm l")
    box = kitbox.create()
    assert DISARMED not in box.sh("git config -f .lfsconfig lfs.fetchexclude x").err
    told = box.sh("git init -q --bare other.git; git config -f .lfsconfig lfs.url file://$PWD/other.git; "
                  "git add .lfsconfig").err
    assert ".lfsconfig.disarmed, for lfs.url\n" in told
    push = "echo large > a.bin; git add a.bin; git commit -qm a; git push -q; cat ../origin.git/lfs/objects/*/*/*"
    assert on_host(kitbox, push).endswith("large\n")


def test_a_branchs_remote_an_identity_and_a_bad_value_stay_in_the_sandbox(kitbox):
    on_host(kitbox, REMOTES + "git remote add other ../other.git; git config --local --unset user.name")
    script = """git config branch.main.remote other; git config --unset branch.main.remote
        git config branch.main.remote other; git config branch.new.remote other; git config user.email agent@bot.test
        git config user.name Agent; git config author.name Agent; git config core.autocrlf maybe
        printf '[core]\\neol = lf\\n' >> .git/config"""
    kitbox.run("sh", "-ec", script)
    look = "git status -s; git config --local --get-regexp 'remote$|user|author|crlf|eol' | sort"
    assert on_host(kitbox, look) == \
        "author.name Agent\nbranch.new.remote other\ncore.eol lf\nuser.email tester@example.test\n"


@pytest.mark.parametrize("setting", [
    "filter.x.clean tools/run", "diff.x.textconv 'sh \"tools/run\"'", "core.fsmonitor 'tools/run --quiet'",
    "filter.x.clean '$(git rev-parse --show-toplevel)/tools/run'",
])
def test_a_script_that_a_setting_names_stays_in_the_sandbox(kitbox, setting):
    on_host(kitbox, "mkdir tools; echo '#!/bin/sh' > tools/run; chmod +x tools/run; "
            f"echo 'file filter=x diff=x' > .gitattributes; git config {setting}")
    assert "stays in the sandbox" in kitbox.run("sh", "-ec", plant("tools/run") + "echo 2 > file; touch tools/a").err
    assert ran_on_host(kitbox, "git status; git diff") == set() and (kitbox.workspace / "tools/a").exists()
    on_host(kitbox, plant("tools/run"))
    assert ran_on_host(kitbox, "git status; git diff") == {"run"}


@pytest.mark.accounts("root", "user", "nosubid")
def test_a_fork_has_the_sandboxs_own_hooks_and_settings_and_add_ons_are_named(kitbox):
    on_host(kitbox, plant(".git/hooks/post-commit"))
    box = kitbox.create()
    told = box.sh("git config core.pager x; rm .git/hooks/post-commit; mkdir -p .git/annex .git/rr-cache").err
    assert ".git/annex\n" in told and "rr-cache" not in told
    kitbox("fork", box.name, "second")
    look = "git config core.pager; test ! -e .git/hooks/post-commit; git config core.pager y"
    assert kitbox("exec", "second", "sh", "-ec", look).out == "x\n"
    assert box.sh("git config core.pager").out == "x\n"


def test_a_read_only_folder_that_the_host_replaces_does_not_keep_commands_out(kitbox):
    on_host(kitbox, "mkdir vendor")
    kitbox("create", "--name", "dev", *kitbox.options(), "host", ".", "vendor:ro")
    agent = kitbox.start("exec", "dev", "sh", "-c", "echo ready; sleep 600")
    agent.stdout.readline()
    on_host(kitbox, "mv vendor old; mkdir vendor; echo 2 > vendor/file")
    assert kitbox("exec", "dev", "sh", "-c", "cat vendor/file; ! touch vendor/new").out == "2\n"
    assert agent.poll() is None


@pytest.mark.ns_only("it does what a VM's file server does")
@pytest.mark.parametrize("path", ["plain", ".git/index.lock"])
def test_a_new_file_never_has_the_inode_of_a_deleted_one_that_is_still_held(kitbox, path):
    script = f"""import os
numbers = set()
for _ in range(20):
    os.close(os.open("{path}", os.O_CREAT | os.O_EXCL | os.O_WRONLY))
    numbers.add(os.fstat(os.open("{path}", os.O_PATH)).st_ino)
    os.unlink("{path}")
open("a", "w").close()
os.link("a", "b")
print(len(numbers), os.path.samefile("a", "b"))"""
    assert kitbox.run("python3", "-c", script, options=["--hide", ".env"]).out == "20 True\n"
