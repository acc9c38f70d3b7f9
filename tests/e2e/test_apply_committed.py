"""Where commits and files meet in an `apply`: held files in commits, and files that git has brought already."""

import re

import pytest

from world.private import Private

LOG = "git log --format=%s --topo-order; "
STATE = "git rev-parse HEAD; git status -sb; "


def test_a_held_file_that_is_only_in_a_commit_waits_with_it(kitbox):
    box = Private(kitbox)
    box.inside("commit a; commit .envrc; commit b; rm .envrc")
    said = box.apply()
    assert "main gets 1 commit" in said and re.search(r"wait, because.*: \.envrc\. .*--include-held", said)
    assert box.host(LOG + "git stash -q; git reset -q --hard; ls -A") == "a\nfirst\n.git\na\nb\nfirst\n"
    assert "not applied: main" in kitbox("diff", "dev").err
    assert "nothing to apply" in box.apply()
    said = box.apply("--include-held")
    assert "main gets 2 commits" in said and "\n  .envrc\n" in said
    assert box.host(STATE) == box.inside(STATE)
    box.rm()


@pytest.mark.parametrize("script, meanwhile, folder", [
    ("git checkout -qb topic; mkdir hooks; commit hooks/pre-commit", "", "."),
    ("git checkout -q --detach; commit .envrc", "", "."),
    ("mkdir -p x/objects x/refs; touch x/{HEAD,config,objects/a,refs/a}; commit a; rm -r x", "commit mine", "."),
    ("mkdir new; echo 1 > new/.envrc; repo new", "", "new"),
], ids=["new branch", "detached", "merge", "new repository"])
def test_no_head_of_the_users_gets_a_held_file_unasked(kitbox, script, meanwhile, folder):
    box = Private(kitbox, "repo .; git config --global core.hooksPath hooks")
    box.inside(script)
    box.host(meanwhile)
    held = f"cd {folder}; git ls-files .envrc hooks x; git log --branches --format= --name-only -- .envrc hooks x"
    assert "wait, because" in box.apply()
    assert box.host(held) == ""
    box.apply("--include-held")
    assert box.host(held) != ""
    branch = f"cd {folder}; git status -sb | head -1"
    assert box.host(branch) == box.inside(branch)
    box.rm()


def test_a_held_file_that_the_user_has_already_keeps_no_commit_waiting(kitbox):
    box = Private(kitbox, "repo .; echo mine > .envrc")
    box.inside("commit a")
    box.apply()
    assert box.host(STATE) == box.inside(STATE)


def test_diff_tells_of_commits_until_they_are_applied(kitbox):
    box = Private(kitbox)
    box.inside("git commit -q --allow-empty -m e")
    assert ".git has commits or refs that are not applied: main" in kitbox("diff", "dev").err
    assert kitbox("diff", "dev", "--json").json()["repositories"] == [".git"]
    box.apply()
    assert kitbox("diff", "dev", "--json").json()["repositories"] == []


def test_a_conflict_that_the_user_has_resolved_with_git_is_over(kitbox):
    box = Private(kitbox, "mkdir d; echo 1 > d/gone; repo .")
    box.inside("echo theirs > first; rm -r d; git commit -qam theirs; echo x > x")
    box.host("echo mine | tee first > d/gone; git commit -qam mine")
    assert "'kitbox undo dev -- PATH'" in box.apply(status=2)
    kitbox("fetch", "dev")
    box.host("! git merge sandbox-dev/main; echo both > first; git commit -qam merged")
    assert re.search(r"files in .*: x\n", box.rm(status=2).err)
    box.inside("echo later >> first")
    assert "first" in box.rm(status=2).err and "first: changed on both sides" in box.apply(status=2)
    box.inside("git checkout -q first")
    box.apply_is_the_remedy()
    assert box.host("git status -s; cat first d/gone") == "?? x\nboth\nmine\n"


def test_what_forks_have_committed_in_common_arrives_once(kitbox):
    box = Private(kitbox)
    box.inside("echo base > first; seq 30 > lines; mkdir d; commit d/gone")
    kitbox("fork", "dev", "a", "b")
    box.inside("echo A > first; rm -r d; sed -i s/^1$/A/ lines; git commit -qam A", "a")
    box.inside("sed -i s/^30$/B/ lines; commit b", "b")
    for name in "ab":
        kitbox("apply", name, "-y")
        kitbox("rm", name)
    assert box.host("git status -s; ls; cat first; grep '[AB]' lines") == "b\nfirst\nlines\nA\nA\nB\n"
    box.rm()


def test_a_user_who_has_left_the_branch_finds_the_commits_there(kitbox):
    box = Private(kitbox, "repo .; git branch other; commit second")
    box.inside("commit n; echo more >> n; echo 1 > loose")
    box.host("git switch -q other")
    assert re.search("n: .* which you have left; switch back", box.apply(status=2))
    box.inside("git commit -qm more n")
    assert "when you switch to main" in box.apply_is_the_remedy()
    assert box.host("git status -s; git switch -q main; git status -s; cat n") == "?? loose\n?? loose\nn\nmore\n"


def test_a_committed_file_in_a_folder_that_is_left_out_arrives(kitbox):
    box = Private(kitbox, "echo dist > .gitignore; repo .; mkdir dist; cd dist; seq 1100 | xargs touch")
    box.inside("echo built > dist/1; echo n > dist/n; git add -f dist/n; commit a")
    said = box.apply()
    assert box.host("git status -s; cat dist/1 dist/n") == "built\nn\n" and "left out" not in said
    for undo in re.findall("to take this back: kitbox (.*)", said):
        kitbox(*undo.split(), "-y")
    assert box.host(LOG + "git status -s; ls dist | wc -l") == "first\n1100\n"
    box.host("echo mine > dist/1")
    assert "dist/1" in box.apply(status=2)
    kitbox("undo", "dev", "-y", "--", "dist/1")
    box.apply_is_the_remedy()
    assert box.host("git status -s; cat dist/1 dist/n") == "mine\nn\n"


def test_files_past_the_size_limit_are_applied_like_others(kitbox):
    kitbox.env["KITBOX_CHECKPOINT_LIMIT"] = "16m"
    box = Private(kitbox, "head -c 2000000 /dev/urandom > model")
    sums = box.inside("head -c 2000000 /dev/urandom > out; echo x >> model; cksum model out")
    assert "left out" not in box.apply_is_the_remedy()
    assert box.host("cksum model out") == sums


def test_create_warns_of_objects_that_are_borrowed_from_outside(kitbox):
    box = Private(kitbox, "repo ../up; git clone -q --shared ../up .")
    said = kitbox("create", "--private", "--name", "a", *kitbox.options(), "host", ".").err
    [remedy] = re.findall(r"with the workspace (\S+:ro)", said)
    assert "borrows" not in kitbox("create", "--private", "--name", "b", *kitbox.options(), "host", ".", remedy).err
    assert box.inside(LOG, "b") == "first\n"
