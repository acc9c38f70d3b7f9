"""--clone loses nothing: `fetch` brings it or names it, and `rm` refuses until then."""

import hashlib
import re

import pytest

from world.kitbox import PROGRAM
from world.repositories import HELPERS, IDENTITY, IDENTITY_OPTIONS, on_host


def make_clone(kitbox, script="", start="test -e .git || repo ."):
    on_host(kitbox, f"{start}; {script}")
    options = [f"--env={name}={value}" for name, value in {**IDENTITY, "PATH": "/tmp/bin:/usr/bin:/bin"}.items()]
    box = kitbox.create(name="dev", options=["--clone", *options])
    return lambda script: box.sh(HELPERS + script).out


def fetch_is_the_remedy(kitbox):
    assert "kitbox fetch dev" in kitbox("rm", "dev", status=2).err
    said = kitbox("fetch", "dev").err
    kitbox("rm", "dev")
    return said


LFS = "git lfs install >&2; git lfs track '*.bin' >&2; commit old.bin; "
SUBMODULES = """repo ../inner; repo ../lib; (cd ../lib; add ../inner deep; git commit -qm deep); add ../lib lib
add ../inner absent; git commit -qm lib; git -c protocol.file.allow=always submodule -q update --init --recursive
git submodule -q deinit absent; """


def test_lfs_content_goes_in_and_comes_out(kitbox):
    inside = make_clone(kitbox, LFS + "echo made-up > staged.bin; git add staged.bin; git reset -q; rm staged.bin")
    assert inside("cat old.bin; git status -s; find .git/lfs/objects -type f -links 1 | wc -l") == "old.bin\n1\n"
    digest = inside("head -c 300000 /dev/urandom > big.bin; commit new.bin; sha256sum big.bin")
    assert "fetched 2 LFS objects" in fetch_is_the_remedy(kitbox)
    assert on_host(kitbox, "git merge -q sandbox-dev/main; cat new.bin; sha256sum big.bin") == "new.bin\n" + digest


def test_lfs_content_is_checked_against_its_hash(kitbox):
    inside = make_clone(kitbox, LFS)
    bad = hashlib.sha256(b"bad.bin\n").hexdigest()
    stored = f".git/lfs/objects/{bad[:2]}/{bad[2:4]}/{bad}"
    inside(f"commit bad.bin; commit good.bin; rm {stored}; echo forged > {stored}")
    said = kitbox("fetch", "dev", status=1).err
    assert "does not match its hash" in said and bad in said and not (kitbox.workspace / stored).exists()
    assert on_host(kitbox, "git cat-file --filters sandbox-dev/main:good.bin") == "good.bin\n"
    inside(f"rm {stored}; git lfs clean < bad.bin")
    fetch_is_the_remedy(kitbox)
    assert (kitbox.workspace / stored).read_text() == "bad.bin\n"


def test_an_image_without_git_lfs_is_told_of(kitbox, debian):
    on_host(kitbox, "repo .; " + LFS)
    created = kitbox("create", "--clone", "--name", "dev", *kitbox.options(), debian, ".")
    assert "still pointers" in created.err
    assert kitbox("exec", "dev", "git", "status", "-s").out == ""
    kitbox("rm", "dev")


def test_submodules_go_in_and_their_commits_come_out(kitbox):
    on_host(kitbox, "repo .; " + SUBMODULES + "(cd lib; " + LFS + "); git commit -qam lfs")
    created = kitbox("create", "--clone", "--name", "untouched", *kitbox.options(), "host", ".")
    assert "absent is not checked out" in created.err
    kitbox("rm", "untouched")
    inside = make_clone(kitbox)
    assert inside("cat lib/old.bin lib/deep/first; git status -s") == "old.bin\nfirst\n"
    inside("commit a lib/deep; commit b.bin lib; commit c")
    fetch_is_the_remedy(kitbox)
    merged = "git merge -q sandbox-dev/main; git submodule -q update --no-fetch --recursive; cat lib/deep/a lib/b.bin"
    assert on_host(kitbox, merged) == "a\nb.bin\n"


def test_a_submodule_that_was_moved_on_or_deinitialised_keeps_its_commits(kitbox):
    inside = make_clone(kitbox, SUBMODULES)
    deep, lib = inside("commit a lib/deep; commit b lib; git -C lib/deep rev-parse HEAD; git -C lib rev-parse HEAD; "
                       "commit c; git revert -n HEAD; git commit -qm back; git submodule -q update --recursive; "
                       "git submodule -q deinit -f lib").split()
    fetch_is_the_remedy(kitbox)
    assert on_host(kitbox, f"git -C lib/deep show {deep}:a; git -C lib show {lib}:b") == "a\nb\n"


def test_repositories_that_the_host_lacks_are_kept_for_it(kitbox):
    inside = make_clone(kitbox, "echo build > .gitignore; commit second")
    inside("repo /tmp/up; git clone -q /tmp/up build/download; git clone -q --depth 1 file:///tmp/up build/worked; "
           "commit a build/worked; git init -q --object-format=sha256 'x y/$(z)'; commit b 'x y/$(z)'; "
           "add /tmp/up new; commit c new; git commit -qam new")
    said = fetch_is_the_remedy(kitbox)
    assert "build/download" not in said and "ignored files (build/)" in said
    kept = dict(re.findall("kitbox: (.*) is no submodule .* kept as the repository (.*)", said))
    for label, file in {"build/worked": "a", "x y/$(z)": "b", "new": "c"}.items():
        assert kept[label].startswith(f"{kitbox.workspace}/.git/modules/sandbox-dev/")
        assert on_host(kitbox, f"git clone -q '{kept[label]}' ../{file}; cat ../{file}/{file}") == f"{file}\n"


def test_every_kind_of_ref_comes_out_and_none_takes_effect_on_the_host(kitbox):
    inside = make_clone(kitbox, "git tag old")
    for script, ref, subject in [
        ("git tag light", "tags/light", "first"),
        ("git checkout -q --detach; commit a; git tag -am note v1; git checkout -q main", "tags/v1", "a"),
        ("git notes add -m noted", "notes/commits", "Notes added by 'git notes add'"),
        ("git replace HEAD v1^{}; git config core.useReplaceRefs false", "replace/*", "a"),
        ("git checkout -q --detach; commit b; git checkout -q main", "detached/*", "b"),
        ("git worktree add -q --detach /tmp/tree; commit c /tmp/tree; rm -r /tmp/tree", "detached/*", "c"),
    ]:
        inside(script)
        assert "kitbox fetch dev" in kitbox("rm", "dev", status=2).err, script
        kitbox("fetch", "dev")
        listing = f"git log --no-walk --format=%s $(git for-each-ref --format='%(refname)' 'refs/sandboxes/dev/{ref}')"
        assert subject in on_host(kitbox, listing).splitlines()
    kitbox("rm", "dev")
    assert on_host(kitbox, "git tag; git replace; git notes") == "old\n"


@pytest.mark.accounts("root", "user", "nosubid")
def test_a_repository_with_no_commit_yet(kitbox):
    inside = make_clone(kitbox, start="git init -qb main")
    kitbox("fetch", "dev")
    inside("git checkout -qB main; commit a; repo nested; mkdir -p .git/info; echo nested > .git/info/exclude")
    fetch_is_the_remedy(kitbox)
    assert on_host(kitbox, "git show sandbox-dev/main:a") == "a\n"
    assert on_host(kitbox, "git -C .git/modules/sandbox-dev/nested-* show HEAD:first") == "first\n"


def test_the_hosts_git_runs_nothing_that_the_sandbox_planted(kitbox):
    inside = make_clone(kitbox, SUBMODULES + LFS)
    mark, trap = kitbox.home / "ran", kitbox.mkdir(kitbox.home / "shared") / "trap"
    kitbox.write(trap, f"#!/bin/sh\ntouch {mark}\n", 0o755)
    inside(f"""repo nested; commit a.bin lib; echo nested > .gitignore; commit b
        for top in . lib nested; do
          for key in core.fsmonitor core.sshCommand core.alternateRefsCommand uploadpack.packObjectsHook; do
            git -C $top config $key {trap}
          done
          hooks=$(git -C $top rev-parse --absolute-git-dir)/own-hooks; mkdir $hooks
          git -C $top config core.hooksPath $hooks
          for hook in reference-transaction post-checkout post-index-change; do ln -s {trap} $hooks/$hook; done
        done""")
    fetch_is_the_remedy(kitbox)
    on_host(kitbox, "git merge -q sandbox-dev/main; git submodule -q update --no-fetch lib; git status; "
                    "git clone -q .git/modules/sandbox-dev/nested-* ../copy; cat lib/a.bin ../copy/first")
    assert not mark.exists()
    on_host(kitbox, f"git -c core.fsmonitor={trap} status")
    assert mark.exists()


def test_a_forced_update_keeps_what_an_earlier_fetch_brought(kitbox):
    inside = make_clone(kitbox)
    inside("commit a; git checkout -qb topic; commit b; git checkout -q main")
    kitbox("fetch", "dev")
    inside("commit c")
    assert "rewritten" not in kitbox("fetch", "dev").err
    inside("git reset -q --hard HEAD~2; git branch -qD topic; git checkout -qb topic/next; commit d")
    assert "sandbox-dev/topic was rewritten" in fetch_is_the_remedy(kitbox)
    subjects = on_host(kitbox, "git reflog expire --expire=now --all; git gc -q --prune=now; git log --all --format=%s")
    assert sorted(subjects.split()) == ["a", "b", "c", "d", "first"]


def test_uncommitted_work_is_named_by_fetch_and_keeps_the_sandbox(kitbox):
    inside = make_clone(kitbox, SUBMODULES)
    for script, named, undo in [
        ("git config status.showUntrackedFiles no; touch new", "changes (new)", "rm new"),
        ("echo 2 > first; git stash -q", "stash@{0}", "git stash drop"),
        ("git update-index --assume-unchanged first; echo 2 > first", "(first)", "echo first > first"),
        ("git update-index --skip-worktree first; echo 2 > first", "(first)", "rm first"),
        ("git config submodule.lib.ignore all; touch lib/deep/new", "(lib/deep/new)", "rm lib/deep/new"),
        ("mkdir shut; touch shut/new; chmod 0 shut", "read (shut/)", "chmod 700 shut; rm -r shut"),
        ("mkdir -p .git/annex/objects; touch .git/annex/objects/key", ".git/annex)", "rm -r .git/annex"),
        ("touch absent/new", "(absent/)", "rm absent/new"),
        ("git init -q nested; touch nested/new", "(nested/new)", "rm -r nested"),
        ("git worktree add -q --detach /tmp/t; touch /tmp/t/new", "(/tmp/t/new)", "rm /tmp/t/new"),
    ]:
        inside(script)
        assert named in kitbox("rm", "dev", status=2).err, script
        if "stash" in script or "deep" in script:
            assert named in kitbox("fetch", "dev").err
        inside(undo)
    kitbox("rm", "dev")


@pytest.mark.parametrize("damage, repair", [
    ("echo junk > .git/index", "rm .git/index; git reset -q"),
    ("git config filter.x.clean false; git config filter.x.required true; touch -d yesterday a",
     "git config --remove-section filter.x"),
], ids=["index", "filter"])
def test_commits_come_out_of_a_work_tree_in_which_git_status_fails(kitbox, damage, repair):
    inside = make_clone(kitbox)
    inside(f"echo 'a filter=x' > .gitattributes; commit a; {damage}")
    assert "'git status' fails (./: fatal: " in kitbox("fetch", "dev").err
    assert on_host(kitbox, "git show sandbox-dev/main:a") == "a\n"
    assert "'git status' fails" in kitbox("rm", "dev", status=2).err
    inside(repair)
    kitbox("rm", "dev")


def test_a_nested_repository_that_git_cannot_read_holds_back_no_other(kitbox):
    inside = make_clone(kitbox)
    inside("commit a; repo /tmp/up; git clone -q --shared /tmp/up borrower; rm -rf /tmp/up; repo newer; "
           "git -C newer config core.repositoryformatversion 99")
    assert "damaged (borrower, newer)" in kitbox("fetch", "dev").err
    assert on_host(kitbox, "git show sandbox-dev/main:a") == "a\n"
    assert "damaged (borrower, newer)" in kitbox("rm", "dev", status=2).err
    inside("rm -rf borrower newer")
    kitbox("rm", "dev")


def test_another_project_at_the_same_path_gets_nothing_and_a_new_checkout_does(kitbox):
    inside = make_clone(kitbox)
    inside("commit a")
    on_host(kitbox, "cd; mv project away; git init -qb main project; commit unrelated project")
    assert "holds another project" in kitbox("fetch", "dev", status=2).err
    assert on_host(kitbox, "git log --all --format=%s") == "unrelated\n"
    on_host(kitbox, "cd; rm -rf project; git init -q project")
    assert "fetched sandbox-dev/main" in kitbox("fetch", "dev").err
    on_host(kitbox, "cd; rm -rf project; git clone -q away project")
    fetch_is_the_remedy(kitbox)
    assert on_host(kitbox, "git show sandbox-dev/main:a") == "a\n"


def test_a_clone_without_its_git_folder_is_kept_from_every_removal(kitbox):
    inside = make_clone(kitbox)
    inside("rm -rf .git")
    assert "kitbox cp" in kitbox("fetch", "dev", status=1).err and "kitbox cp" in kitbox("rm", "dev", status=2).err
    kitbox("reset", input="y\n", status=2)
    kitbox("stop", "dev")
    (kitbox.home / "sbx").symlink_to(PROGRAM)
    kitbox.host(kitbox.home / "sbx", "prune", "-f", status=2)
    kitbox("cp", f"dev:{kitbox.workspace}/first", "saved")
    inside("rm first")
    kitbox("rm", "dev")


def test_recreate_keeps_work_in_a_worktree_in_the_sandboxs_root(kitbox):
    inside = make_clone(kitbox)
    inside("touch safe; git worktree add -q --detach ~/tree; touch ~/tree/new")
    said = kitbox("recreate", "dev", status=2).err
    assert "tree/new" in said and "safe" not in said
    inside("commit a ~/tree")
    kitbox("recreate", "dev")
    inside("rm safe")
    fetch_is_the_remedy(kitbox)
    assert on_host(kitbox, "git log --all -1 --format=%s -- new") == "a\n"


def test_recreate_discards_such_work_when_forced(kitbox):
    inside = make_clone(kitbox)
    inside("git worktree add -q --detach /tmp/tree; touch /tmp/tree/new")
    kitbox("recreate", "dev", status=2)
    kitbox("recreate", "-f", "dev")
    inside("test ! -e /tmp/tree")


def test_a_sandboxs_false_answer_changes_nothing_on_the_host(kitbox):
    inside = make_clone(kitbox)
    head = inside("mkdir /tmp/bin; commit a; git rev-parse HEAD").strip()
    before = on_host(kitbox, "git for-each-ref")
    for lie in (f"ref {head} refs/heads/a:refs/heads/main", f"ref {head} refs/heads/../../heads/main",
                "head --upload-pack=x", "lfs ../../../config", "\033[8m"):
        inside(f"""printf '%s\\n' '#!/bin/sh' 'case "$*" in *for-each-ref*) echo "{lie}";; esac' \\
                   'exec /usr/bin/git "$@"' > /tmp/bin/git; chmod +x /tmp/bin/git""")
        said = kitbox("fetch", "dev", status=1).err
        assert "gave the answer" in said and "\033" not in said
    assert "cannot tell" in kitbox("rm", "dev", status=1).err and on_host(kitbox, "git for-each-ref") == before


@pytest.mark.parametrize("move, place, is_found", [
    ("mv project renamed", "renamed", True),
    ("mkdir far; mv project far/", "far/project", False),
    ("mkdir far; cp -a project far/; rm -rf project", "far/project", False),
    ("mv project renamed; git init -qb main project; commit unrelated project", "renamed", False),
])
def test_fetch_and_rm_follow_a_folder_that_was_moved(kitbox, move, place, is_found):
    inside = make_clone(kitbox, "git init -q ../lib; commit own ../lib; add ../lib lib; git commit -qm lib")
    inside("commit b lib; commit a")
    kitbox("stop", "dev")
    on_host(kitbox, f"cd; {move}")
    moved = kitbox.home / place
    assert "kitbox fetch dev" in kitbox("rm", "dev", status=2, cwd="/").err
    if not is_found:
        assert "run 'kitbox fetch dev' in that folder" in kitbox("fetch", "dev", status=2, cwd="/").err
    assert f"is now at {moved}" in kitbox("fetch", "dev", cwd="/" if is_found else moved / "lib").err
    show = "git show sandbox-dev/main:a; git -C lib show sandbox-dev/HEAD:b"
    assert kitbox.host("sh", "-ec", show, cwd=moved).out == "a\nb\n"
    kitbox("rm", "dev", cwd="/")


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "stopped"])
def test_other_workspaces_that_were_moved_along_keep_no_commits_in(kitbox, is_running):
    on_host(kitbox, "repo all/app; mkdir all/docs")
    kitbox("create", "--clone", "--name", "dev", *kitbox.options(), *IDENTITY_OPTIONS, "host", "all/app", "all/docs")
    kitbox("exec", "dev", "bash", "-ec", HELPERS + "commit a")
    if not is_running:
        kitbox("stop", "dev")
    on_host(kitbox, "mv all moved")
    kitbox("fetch", "dev", cwd=kitbox.workspace / "moved/app")
    assert on_host(kitbox, "git -C moved/app show sandbox-dev/main:a") == "a\n"
    kitbox("exec", "dev", "true", status=125)
    kitbox("rm", "dev")
