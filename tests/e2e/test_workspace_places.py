"""A workspace that is a submodule, or a subfolder of a repository."""

import re

import pytest

from world.repositories import IDENTITY_OPTIONS, on_host

SUBMODULE = "repo .; repo ../lib; add ../lib deps/lib; git commit -qm lib; "


def git_works_in_a_submodule(kitbox):
    on_host(kitbox, SUBMODULE)
    created = kitbox("create", "--name", "dev", *kitbox.options(), *IDENTITY_OPTIONS, "host", "deps/lib")
    assert f"is a submodule, so its repository {kitbox.workspace}/.git/modules/deps/lib is shared" in created.err
    script = "echo 2 > first; git status -s; git commit -qam second; test ! -e ../../first -a ! -e ../../.git/config"
    assert kitbox("run", "--name", "dev", "host", "deps/lib", "--", "sh", "-ec", script).out == " M first\n"
    assert on_host(kitbox, "git -C deps/lib log -1 --format=%s; git status -s") == "second\n M deps/lib\n"


@pytest.mark.accounts("root", "user", "nosubid")
def test_git_works_in_a_submodule(kitbox):
    git_works_in_a_submodule(kitbox)


@pytest.mark.isolations("vm")
def test_git_works_in_a_submodule_in_a_vm(kitbox):
    git_works_in_a_submodule(kitbox)


def test_a_forged_submodule_shares_nothing(kitbox):
    on_host(kitbox, SUBMODULE + """mkdir -p ../forged ../plain/work
        echo "gitdir: $PWD/.git/modules/deps/lib" > ../forged/.git
        cp -r .git/modules/deps/lib/. ../plain/; git config -f ../plain/config core.worktree work
        echo 'gitdir: ..' > ../plain/work/.git""")
    module = kitbox.workspace / ".git/modules/deps/lib/HEAD"
    for folder, head, status in [("../forged", module, 1), ("../plain/work", "../HEAD", 1), ("deps/lib", module, 0)]:
        said = kitbox("run", "--rm", "host", folder, "--", "test", "-e", head, status=status).err
        assert ("git will not work" in said) == bool(status)


def test_the_remedy_for_a_subfolder_works(kitbox):
    on_host(kitbox, "repo .; mkdir -p web/app; commit index web/app")
    said = kitbox("create", "--name", "part", *kitbox.options(), "host", "web/app").err
    [top] = re.findall("To use git, name (.*) as the workspace instead", said)
    script = "cd web/app; echo 2 > index; git commit -qam second"
    assert "git will not" not in kitbox("run", "--rm", *IDENTITY_OPTIONS, "host", top, "--", "sh", "-ec", script).err
    assert on_host(kitbox, "git log -1 --format=%s") == "second\n"
    both = kitbox("run", "--rm", "host", "web", ".", "--", "git", "log", "-1", "--format=%s")
    assert both.out == "second\n" and "git will not" not in both.err


def test_the_remedy_for_a_separate_git_folder_works(kitbox):
    on_host(kitbox, "git init -qb main --separate-git-dir ../apart; commit first")
    assert "use --clone" in kitbox("create", "--name", "part", *kitbox.options(), "host", ".").err
    assert kitbox.create(options=["--clone"]).exec("git", "log", "--format=%s").out == "first\n"
