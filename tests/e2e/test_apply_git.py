"""`apply` brings commits over as commits, and the host's git runs nothing of the sandbox's meanwhile."""

import hashlib
import re

import pytest

from world.private import Private, contents

START = "seq 30 > lines; repo .; "
LOG = "git log --format=%s --topo-order; "
STATE = "git rev-parse HEAD; git status -sb; "


def test_the_users_staged_and_unstaged_work_stays_so(kitbox):
    box = Private(kitbox, START + "echo v1 > early; git add early")
    box.inside("echo v2 > early; sed -i s/^1$/one/ lines; git commit -qam one; echo later >> first")
    box.host("sed -i s/^15$/staged/ lines; echo s > s; git add lines s; sed -i s/^30$/unstaged/ lines; "
             "touch planned; git add -N planned")
    box.apply()
    assert box.host("git rev-parse HEAD") == box.inside("git rev-parse HEAD")
    assert box.host("git status -s") == " M first\nMM lines\n A planned\nA  s\n"
    changed = "git diff --cached lines | grep '^[+-][^+-]'; git diff lines | grep '^[+-][^+-]'"
    assert box.host(changed) == "-15\n+staged\n-30\n+unstaged\n"

    box.inside("git checkout -q first; sed -i s/^5$/five/ lines; git commit -qam five")
    box.host("sed -i s/^5$/mine/ lines; git add lines; sed -i s/^mine$/5/ lines")
    assert "lines: you have staged a change" in box.apply(status=2)


def test_commits_of_both_sides_are_merged_again_and_again(kitbox):
    box = Private(kitbox, START + "echo 1 > swap; commit second")
    for turn in (1, 2):
        box.inside(f"sed -i s/^{turn}$/theirs/ lines; rm -r swap; mkdir swap; commit {turn} swap")
        tip = box.inside("git rev-parse HEAD")
        box.host(f"sed -i s/^2{turn}$/ours/ lines; chmod +x lines; commit ours{turn}")
        assert "main gets 1 commit, up to" in box.apply()
        assert box.host("git rev-parse HEAD^2; git log -1 --format=%s HEAD^; git status -s") == f"{tip}ours{turn}\n"
    assert box.host("git show HEAD:lines | grep -c '[a-z]'; ls swap; git fsck --no-dangling") == "4\n2\n"
    box.rm()


@pytest.mark.parametrize("keep", ["git commit -qm mine", "true"], ids=["committed", "staged"])
def test_what_arrived_uncommitted_can_be_committed_on_both_sides(kitbox, keep):
    box = Private(kitbox, START + "sed -i s/^5$/draft/ lines")
    box.inside("echo 1 > new; echo 1 > swap; rm first")
    box.apply()
    box.host(f"sed -i s/^30$/mine/ lines; git add -A; {keep}")
    box.inside("sed -i s/^draft$/final/ lines; echo 2 > new; echo back > first; rm swap; mkdir swap; commit a swap")
    box.apply_is_the_remedy()
    staged = "git diff; git show :first :new :swap/a; git show :lines | grep '[a-z]'"
    assert box.host(staged) == "back\n2\na\nfinal\nmine\n"


def test_commits_in_conflict_are_refused_and_can_be_fetched(kitbox):
    box = Private(kitbox, START)
    box.inside("sed -i s/^5$/theirs/ lines; git commit -qam theirs")
    box.host("sed -i s/^5$/ours/ lines; git commit -qam ours")
    before = contents(kitbox.workspace)
    said = box.apply(status=2)
    assert "lines: both sides have committed" in said and "'kitbox fetch dev'" in said
    assert contents(kitbox.workspace) == before
    assert "main arrives as sandbox-dev/main" in kitbox("fetch", "dev").err
    box.host("git merge -q -X theirs sandbox-dev/main")
    box.apply()
    assert box.host("git status -s; grep -c theirs lines") == "1\n"
    box.rm()


def test_commits_that_the_user_has_rewritten_do_not_come_back(kitbox):
    box = Private(kitbox, START)
    box.inside("commit a")
    box.apply()
    box.host("git commit -q --amend -m reworded")
    box.inside("commit b; commit c")
    assert "repeated on top of yours" in box.apply_is_the_remedy()
    assert box.host(LOG + "git status -s") == "c\nb\nreworded\nfirst\n"


def test_the_sandbox_may_amend_its_own_commits_but_not_the_users(kitbox):
    box = Private(kitbox, START + "commit second")
    first_try = box.inside("commit a; git rev-parse HEAD").strip()
    box.apply()
    box.inside("echo better > a; git commit -qa --amend -m amended")
    box.apply()
    assert box.host(STATE + f"git show earlier/sandbox-dev/{first_try}:a") == box.inside(STATE) + "a\n"
    box.inside("git reset -q --hard HEAD~2; commit b")
    assert "rewritten its history" in box.apply_is_the_remedy()
    assert box.host(LOG + "git status -s") == "amended\nsecond\nfirst\n D a\n D second\n?? b\n"
    assert box.host("git reset -q sandbox-dev/main; git status -s; " + LOG) == "b\nfirst\n"


@pytest.mark.parametrize("script", [
    "git checkout -qb topic; commit a",
    "commit a; git checkout -qb topic; commit b; echo c > c",
    "git checkout -q old; commit a",
    "git checkout -q --detach; commit a",
    "git branch -m renamed; commit a",
    "commit a; git gc -q --prune=now",
    "git checkout -qb topic; commit a; git checkout -q main; commit b; git merge -q --no-edit topic",
])
def test_the_host_ends_where_the_sandbox_is(kitbox, script):
    box = Private(kitbox, START + "git branch old; commit second")
    expected = box.inside(script + "; " + STATE)
    box.apply_is_the_remedy()
    assert box.host(STATE + "git diff-files --name-only; git fsck --no-dangling") == expected


def test_a_user_who_has_moved_on_stays_on_their_branch(kitbox):
    box = Private(kitbox, START)
    box.inside("git checkout -qb topic; commit a")
    box.host("commit mine")
    assert "you stay on main, so the changes of topic arrive uncommitted" in box.apply_is_the_remedy()
    assert box.host("git status -sb; git log --format=%s topic") == "## main\n?? a\na\nfirst\n"


def test_every_kind_of_ref_arrives_and_none_displaces_the_users(kitbox):
    box = Private(kitbox, START + "git tag old; git branch gone; git worktree add -q ../other; "
                                  "git update-ref refs/remotes/origin/main HEAD; echo x > first; git stash -q")
    box.inside("""git checkout -q --detach; commit a; git tag -am note v1; git tag -f old; git tag main; git branch new
        git branch both; git branch deep/er; git branch origin/main; git update-ref refs/heads/other HEAD
        commit left; git checkout -q main; git branch -qD gone; git notes add -m noted
        for text in one two; do echo $text > first; git stash -q; done; git replace HEAD v1^{}""")
    box.host("git branch both; git branch deep")
    users = "git rev-parse main old both deep gone other origin/main; git stash list; git replace; git status -sb"
    before = box.host(users)
    said = box.apply_is_the_remedy()
    assert box.host(users) == before and "gone stays" in said
    aside = ["sandbox-dev/" + name for name in ("both", "deep/er", "origin/main", "other")]
    for ref in ["v1", "new", "sandboxes/dev/tags/old", "sandboxes/dev/tags/main", *aside]:
        assert box.host(f"git log -1 --format=%s {ref}") == "a\n"
    assert box.host("git ls-tree sandboxes/dev/notes/commits | wc -l") == "1\n"
    stashes = re.findall("a stash is kept as (.*)", said)
    assert {box.host(f"git show {ref}:first") for ref in stashes} == {"one\n", "two\n"}
    [left] = re.findall("no branch is kept as (.*)", said)
    assert box.host(f"git show {left}:left") == "left\n"


@pytest.mark.parametrize("script", ["git commit -q --allow-empty -m e", "git tag v1", "echo 2 > first; git stash -q",
                                    "git checkout -q --detach; commit a; git checkout -q main"])
def test_work_that_is_in_no_file_keeps_the_sandbox(kitbox, script):
    box = Private(kitbox)
    box.inside(script)
    assert "kitbox undo" in box.apply_is_the_remedy()


def test_an_unfinished_merge_of_the_users_is_not_disturbed(kitbox):
    box = Private(kitbox, START + "git checkout -qb side; commit s; git checkout -q main")
    box.inside("commit a")
    box.host("git merge -q --no-ff --no-commit side 2>&1")
    assert "has not finished" in box.apply(status=2)
    box.host("git commit -qm merged")
    box.apply_is_the_remedy()
    assert box.host("git status -s; git ls-files") == "a\nfirst\nlines\ns\n"


def test_new_repositories_arrive_with_history_and_nothing_else(kitbox):
    box = Private(kitbox, "echo 1 > mine")
    plant = "git config core.fsmonitor 'touch ~/ran'; printf '#!/bin/sh\\ntouch ~/ran' > .git/hooks/post-commit"
    look = f"for r in . 'x y/$(z)' shallow new; do (cd \"$r\"; {STATE} git tag; git rev-list --count HEAD); done"
    expected = box.inside(f"""repo .; repo /tmp/up; commit second /tmp/up; git clone -q --depth 1 file:///tmp/up shallow
        git init -q --object-format=sha256 'x y/$(z)'; commit b 'x y/$(z)'; add /tmp/up new; commit c new
        git -C shallow remote remove origin; git -C new remote remove origin; git -C new checkout -q --detach
        git commit -qam new; git tag v1; git init -qb trunk empty; {look}; {plant}; cd shallow; {plant}""")
    box.apply_is_the_remedy()
    assert box.host(look) == expected and box.host("git -C empty branch --show-current") == "trunk\n"
    for git_dir in kitbox.workspace.rglob(".git"):
        assert "fsmonitor" not in (git_dir / "config").read_text() and not (git_dir / "hooks/post-commit").exists()


SUBMODULES = """repo .; repo ../inner; repo ../lib; (cd ../lib; add ../inner deep; git commit -qm deep); add ../lib lib
add ../inner idle; git commit -qm lib; git -c protocol.file.allow=always submodule -q update --init --recursive; """


def test_submodules_follow(kitbox):
    box = Private(kitbox, SUBMODULES)
    look = STATE + f"git submodule -q foreach --recursive '{STATE}'"
    box.inside("commit a lib/deep; commit b lib; commit c")
    box.apply()
    assert box.host(look) == box.inside(look)
    kept = box.inside("commit d idle; git -C idle rev-parse HEAD; commit e; git submodule -q deinit idle; "
                      "repo /tmp/up; add /tmp/up new; commit f new; commit g; git submodule -q deinit new").strip()
    [spare] = re.findall("a new repository at (.*), without", box.apply_is_the_remedy())
    assert box.host(f"git -C idle show {kept}:d; git -C {spare} show main:f") == "d\nf\n"


@pytest.mark.parametrize("script, folder", [("repo .; git worktree add -q ../linked", "../linked"), (SUBMODULES, "lib"),
                                            ("repo .; git worktree add -q inner", ".")])
def test_a_workspace_whose_git_folder_lies_elsewhere(kitbox, script, folder):
    box = Private(kitbox, script, [folder])
    enter = "if [ -d inner ]; then cd inner; fi; "
    expected = box.inside(enter + "commit a; git checkout -qb topic; commit b; " + STATE)
    before = box.host("git rev-parse main")
    said = box.apply()
    assert box.host(f"cd {folder}; " + enter + STATE) == expected and box.host("git rev-parse main") == before
    for undo in re.findall("to take this back: kitbox (.*)", said):
        kitbox(*undo.split(), "-y")
    assert "b" not in box.host(f"cd {folder}; " + enter + LOG).split()
    box.apply_is_the_remedy()
    assert box.host(f"cd {folder}; " + enter + STATE) == expected


def test_lfs_content_arrives_and_is_checked(kitbox):
    box = Private(kitbox, "repo .; git lfs install >&2; git lfs track '*.bin' >&2; commit old.bin")
    digest = hashlib.sha256(b"a.bin\n").hexdigest()
    stored = f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}"
    box.inside("git lfs install --skip-repo; commit a.bin; git rm -q a.bin; commit b.bin")
    box.inside(f"rm {stored}; echo x > {stored}")
    assert "does not match its hash" in box.apply(status=1) and not (kitbox.workspace / "b.bin").exists()
    box.inside(f"echo a.bin > {stored}")
    box.apply_is_the_remedy()
    assert box.host("git status -s; cat b.bin; git cat-file --filters HEAD^:a.bin") == "b.bin\na.bin\n"


def test_no_hook_filter_or_driver_runs_on_the_host(kitbox):
    settings = ("git config core.hooksPath tools; git config filter.a=b.clean 'touch ~/ran-filter; cat'; "
                "git config merge.m.driver 'touch ~/ran-driver'; "
                "git config core.fsmonitor 'touch ~/ran-monitor; false'")
    box = Private(kitbox, START)
    box.inside("""mkdir tools; echo '* filter=a=b merge=m' > .gitattributes; sed -i s/^1$/one/ lines
        for hook in reference-transaction post-index-change; do
            printf '#!/bin/sh\\ntouch ~/ran-hook' > tools/$hook
        done
        chmod +x tools/*; commit a; """ + settings.replace("ran", "ran-its"))
    box.host("sed -i s/^30$/thirty/ lines; commit mine; " + settings)
    assert "merged with yours" in box.apply("--include-held")
    box.rm()
    assert not list(kitbox.home.glob("ran-*"))
    box.host("commit by-hand")
    assert {path.name for path in kitbox.home.glob("ran-*")} == {"ran-filter", "ran-hook", "ran-monitor"}


OBJECT = "object() { echo .git/objects/$(git rev-parse $1 | sed 's,..,&/,'); }; "


@pytest.mark.parametrize("damage", [
    "cp -f $(object HEAD:b) $(object HEAD:a)",
    "rm -f $(object HEAD:a)",
    "f=$(object HEAD:a); rm -f $f; ln -s /etc/passwd $f",
    "f=$(object HEAD:a); rm -f $f; mkfifo $f",
    "git rev-parse HEAD:a > .git/refs/heads/blob",
    "tree=$(printf '100644 blob %s\\t.git' $(git rev-parse :a) | git mktree); "
    "git reset -q --soft $(git commit-tree -p HEAD -m x $tree)",
    "mkdir .git/reftable; echo table > .git/reftable/tables.list",
], ids=["forged", "missing", "link", "pipe", "no commit", "dot git", "reftable"])
def test_a_damaged_repository_changes_nothing_and_is_kept(kitbox, damage):
    box = Private(kitbox)
    box.inside(OBJECT + "commit a; commit b; " + damage)
    assert "cannot bring the commits" in box.apply(status=1)
    assert box.host(LOG + "git status -s; git fsck") == "first\n"
    box.apply("--", ".")
    assert box.host("cat a b") == "a\nb\n" and "commits in" in box.rm(status=2).err


def test_commits_come_out_of_a_sandbox_that_has_no_git_any_more(kitbox, debian):
    box = Private(kitbox, workload=debian)
    box.inside("commit a; sudo rm /usr/bin/git")
    kitbox("stop", "dev")
    box.apply_is_the_remedy()
    assert box.host(LOG) == "a\nfirst\n"


def test_forks_are_applied_one_after_the_other(kitbox):
    box = Private(kitbox)
    box.inside("commit a")
    box.apply()
    box.host("git commit -q --amend -m reworded")
    kitbox("fork", "dev", "one", "two")
    box.rm()
    for name in ("one", "two"):
        box.inside(f"commit {name}", name)
        kitbox("apply", name, "-y")
        kitbox("rm", name)
    assert box.host(LOG + "git status -s") == "two\none\nreworded\nfirst\n"


def test_what_an_undo_gives_the_copy_is_not_its_work(kitbox):
    box = Private(kitbox)
    box.inside("commit dropped")
    box.host("commit mine")
    kitbox("undo", "dev", "-y")
    box.host("git commit -q --amend -m reworded")
    assert box.inside(LOG) == "mine\nfirst\n" and "nothing to apply" in box.apply()
    box.inside("commit a")
    box.apply_is_the_remedy()
    assert box.host(LOG + "git status -s") == "a\nreworded\nfirst\n"


def test_another_project_at_the_same_path_gets_nothing(kitbox):
    box = Private(kitbox)
    box.inside("commit a")
    kitbox("stop", "dev")
    box.host("cd; mv project away")
    for command in ("apply", "fetch"):
        assert "move it back" in kitbox(command, "dev", status=1, cwd="/").err
    assert "commits in" in kitbox("rm", "dev", status=2, cwd="/").err
    kitbox.mkdir(kitbox.workspace)
    box.host("git init -qb main; commit unrelated")
    assert "holds another project" in box.apply(status=2)
    assert box.host("git log --all --format=%s; ls") == "unrelated\nunrelated\n"
    box.host("cd; rm -rf project; git clone -q away project")
    box.apply_is_the_remedy()
    assert box.host(LOG + "git status -s") == "a\nfirst\n"
