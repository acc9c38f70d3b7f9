"""
`apply` and what lies outside a private workspace's frozen copy or its work: the host's new files, hooks and
builds.
"""

import os

import pytest

from world.private import Private

LARGE = "echo data > .gitignore; mkdir data; (cd data; seq 1100 | xargs touch); echo 1 > file; "


@pytest.mark.parametrize("first", ["apply", "undo"])
def test_a_file_of_the_users_that_showed_inside_is_not_taken_for_deleted(kitbox, first):
    box = Private(kitbox, LARGE)
    box.inside("echo 2 > file")
    box.host("echo mine > notes; mkdir new; echo mine > new/mine")
    kitbox(first, "dev", "-y")
    kitbox("stop", "dev")
    box.inside("test ! -e notes; echo 3 > file")
    box.apply()
    assert box.host("cat file notes new/mine") == "3\nmine\nmine\n"
    box.rm()


def test_a_left_out_file_comes_by_name_unless_the_user_has_changed_it(kitbox):
    box = Private(kitbox, LARGE)
    box.inside("echo theirs | tee data/1 data/2")
    box.host("sleep 0.02; echo mine > data/1")
    assert "data/1" in box.apply("--", "data/1", status=2)
    box.apply("--", "data/2")
    assert "data/1" in box.apply("--", "data", status=2)
    assert box.host("cat data/1 data/2") == "mine\ntheirs\n"


@pytest.mark.parametrize("setup, workspace, hook", [
    ("repo .; git config core.hooksPath ./tools; git worktree add -q ../linked", "../linked", "tools/pre-commit"),
    ("repo inner; git -C inner config core.hooksPath tools", ".", "inner/tools/pre-commit"),
    ("repo .; git config --global core.hooksPath tools", ".", "tools/pre-commit"),
    ("mkdir tools; ln -s $PWD/step .envrc; ln -s tools/env step", ".", "tools/env"),
], ids=["worktree", "nested", "global", "links"])
def test_what_a_setting_or_a_link_makes_a_hook_is_held(kitbox, setup, workspace, hook):
    box = Private(kitbox, setup, [workspace])
    box.inside(f"mkdir -p {os.path.dirname(hook)}; echo planted > {hook}; touch plain")
    folder = kitbox.workspace / workspace
    assert hook in box.apply()
    assert (folder / "plain").exists() and not (folder / hook).exists()
    box.apply("--include-held")
    assert (folder / hook).exists()


def test_what_both_sides_have_built_does_not_keep_the_work_back(kitbox):
    box = Private(kitbox, "printf '__pycache__\\n*.db' > .gitignore; repo .")
    build = "mkdir __pycache__; printf '%s\\0' | tee __pycache__/a.pyc dev.db; "
    box.inside(build % "theirs" + "echo 2 > first")
    box.host(build % "mine")
    box.apply()
    assert box.host("cat first dev.db") == "2\nmine\0"
    assert [change["path"] for change in kitbox("diff", "dev", "--json").json()["changes"]] == ["dev.db"]
    box.rm(status=2)


def test_an_apply_to_two_workspaces_is_undone_and_redone_whole(kitbox):
    box = Private(kitbox, "mkdir ../other", [".", "../other"])
    box.inside("echo 1 | tee file ../other/file")
    box.apply()
    assert "nothing to apply" in box.apply()
    way_back = kitbox("undo", "-y").err.split("to undo this: kitbox ")[1].split()
    assert box.host("find . ../other -type f") == ""
    box.rm(status=2)
    kitbox(*way_back, "-y")
    box.inside("echo 2 | tee file ../other/file")
    box.apply()
    assert box.host("cat file ../other/file") == "2\n2\n"
