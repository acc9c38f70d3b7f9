"""`diff`, and the line with which a run ends."""

import pytest

from world.repositories import HELPERS, IDENTITY_OPTIONS, on_host
from world.snapshot import snapshot

START = """seq 30 > edited; echo 1 > deleted; seq 5 > moved; echo 1 > mode; echo 1 > linked
printf 'a\\r\\nb' > 'two words'; mkdir gone; echo 1 > gone/in"""
CHANGES = """sed -i 's/^15$/fifteen/' edited; rm -r deleted gone; mv moved renamed; chmod +x mode; ln -sf edited linked
printf 'a\\r\\nc\\r\\n' > 'two words'; echo odd > $'odd\\n\\xff"'; : > empty"""


def changes(kitbox, *args):
    return {change["path"]: change["change"] for change in kitbox("diff", "--json", *args).json()["changes"]}


@pytest.mark.parametrize("kind", [[], ["--private"]], ids=["shared", "private"])
def test_the_patch_is_one_that_git_applies(kitbox, kind):
    on_host(kitbox, f"{START}; cp -a . ../patched; cp -a . ../direct; cd ../direct; {CHANGES}")
    box = kitbox.create(options=kind)
    box.sh(CHANGES)
    patch = kitbox("diff", box.name).out
    assert "@@ -12,7 +12,7 @@\n 12\n 13\n 14\n-15\n+fifteen\n" in patch and "rename from moved\n" in patch
    kitbox.host("git", "apply", input=patch, cwd=kitbox.home / "patched")
    assert snapshot(kitbox.home / "patched") == snapshot(kitbox.home / "direct")
    assert changes(kitbox) == {
        "deleted": "deleted", "edited": "modified", "empty": "added", "gone/in": "deleted", "linked": "modified",
        "mode": "modified", "odd\\x0a\\xff\"": "added", "renamed": "renamed", "two words": "modified",
    }
    assert changes(kitbox, box.name, "--", "gone", "edited") == {"edited": "modified", "gone/in": "deleted"}
    assert kitbox("diff", "--stat", "--", "edited").out == (
        " edited |     2 +-\n 1 file changed, 1 insertion(+), 1 deletion(-)\n")


def test_a_private_diff_has_none_of_the_hosts_own_changes(kitbox):
    on_host(kitbox, "echo 1 > theirs; echo 1 > mine")
    box = kitbox.create(options=["--private"])
    said = kitbox("run", box.name, "--", "sh", "-c", "echo 2 > theirs").err
    assert f"1 modified. 'kitbox diff {box.name}' shows it, and 'kitbox apply {box.name}'" in said
    on_host(kitbox, "echo 2 > mine; echo 2 > new")
    assert changes(kitbox, box.name) == {"theirs": "modified"}
    second = kitbox.create(options=["--private"])
    assert f"{box.name}, {second.name}" in kitbox("diff", status=1).err


def test_on_a_terminal_it_is_coloured_and_paged_and_cannot_steer(kitbox):
    kitbox.run("sh", "-c", r"printf 'a\033]0;title\007\n' > file; printf 'x\0' > binary")
    assert "\x1b]0;title" in kitbox("diff").out and "Binary files /dev/null and b/binary differ" in kitbox("diff").out
    kitbox.env["PAGER"] = "sed 's/^/paged:/'"
    terminal = kitbox.terminal("diff")
    assert terminal.wait() == 0
    assert "paged:\x1b[32m+a\\x1b]0;title\\x07\x1b[m" in terminal.output
    kitbox.env["PAGER"] = "no-such-pager"
    assert kitbox.terminal("diff").wait() == 1


def test_it_runs_nothing_that_the_sandbox_wrote(kitbox):
    mark = kitbox.home / "ran"
    script = "repo .; echo 2 > first; echo '* filter=x' > .gitattributes; "
    script += f"git config filter.x.clean 'touch {mark}; cat'"
    kitbox.run("bash", "-euc", HELPERS + script, options=["--no-guard", *IDENTITY_OPTIONS])
    assert "+2\n" in kitbox("diff").out and not mark.exists()


def test_a_run_ends_with_one_line_that_names_first_what_the_host_would_run(kitbox):
    on_host(kitbox, "repo .; mkdir scripts; echo 1 > scripts/env; mkdir web; ln -s ../scripts/env web/.envrc")
    kitbox.run("true")
    assert kitbox.run("git", "status").err == ""
    [line] = kitbox.run("bash", "-euc", HELPERS + "commit second", options=IDENTITY_OPTIONS).err.splitlines()
    assert "changed during this run: 1 added, git's refs moved. 'kitbox diff host-" in line
    assert kitbox.run("rm", "second", options=["-q"]).err == ""

    script = "touch a .envrc; mkdir .vscode .claude; touch .vscode/tasks.json .claude/settings.json .claude/notes; "
    [line] = kitbox.run("sh", "-ec", script + "echo 2 > scripts/env", options=["-q"], status=0).err.splitlines()
    held = [".claude/settings.json", ".envrc", ".vscode/tasks.json", "scripts/env"]
    assert line.startswith(f"kitbox: look at {', '.join(held)}, which") and "5 added, 1 modified" in line
    listed = kitbox("diff", "--json").json()["changes"]
    assert [(change["path"], change["held"]) for change in listed] == [
        *((path, True) for path in held), (".claude/notes", False), ("a", False)]
    assert "1 deleted" in kitbox.run("sh", "-c", "rm a; exit 3", status=3).err
