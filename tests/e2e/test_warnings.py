"""Warnings that wait for the user: nothing loses or hides one but a dismissal, or the end of a condition."""

import os
import shlex
import signal

import pytest

from world import oci, processes
from world.kitbox import PROGRAM
from world.network import wait_for

# No guard covers a repository that the sandbox makes, so this one is disarmed, with a warning.
PLANT = "git init -q new && git -C new config core.fsmonitor ./planted"
PLANTED = "new/.git/config.disarmed, for core.fsmonitor"


@pytest.fixture
def box(kitbox):
    kitbox.host("git", "init", "-q")
    return kitbox.create(name="box")


def pending(kitbox):
    return kitbox("warnings", "--json").json()["warnings"]


def details(kitbox):
    return [line.removeprefix(f"{kitbox.workspace}/") for warning in pending(kitbox) for line in warning["details"]]


def kill_supervisor(kitbox):
    os.kill(processes.lock_holder(next(kitbox.state.glob("sandboxes/*/running"))), 9)
    wait_for(lambda: not processes.lock_holder(next(kitbox.state.glob("sandboxes/*/running"))), "its end")


def start_planting(kitbox):
    command = kitbox.start("exec", "box", "sh", "-c", PLANT + "; echo; sleep 60")
    command.stdout.readline()
    command.kill()
    command.wait()


def test_a_warning_stays_whoever_has_or_has_not_read_it(kitbox, box):
    kitbox.host("sh", "-c", f"{PROGRAM} exec box sh -c '{PLANT}' 2>&1 | head -0; {PROGRAM} ls 2>/dev/null")
    for _ in range(2):
        assert PLANTED in kitbox("ls").err and PLANTED in kitbox("inspect", "box").out
    [warning] = pending(kitbox)
    assert (warning["sandbox"], warning["kind"]) == ("box", "git")
    listing = kitbox("ls", "--json").json()
    assert listing["warnings"] == listing["sandboxes"][0]["warnings"] == [warning]
    assert kitbox("inspect", "box", "--json").json()["warnings"] == [warning]
    for step in ("stop", "start", "recreate", "rm"):
        kitbox(step, "box")
    kitbox("reset", "-f")
    assert PLANTED in kitbox("ls").err and PLANTED in kitbox("warnings", "box").out

    assert "no warning 'nonsense'" in kitbox("warnings", "dismiss", warning["id"], "nonsense", status=1).err
    kitbox("warnings", "dismiss", status=1)
    assert pending(kitbox) == [warning]
    kitbox("warnings", "dismiss", warning["id"])
    assert kitbox("ls").err == "" and pending(kitbox) == []


def test_completion_and_dev_null_do_not_count_as_showing_and_a_terminal_is_always_told(kitbox, box):
    start_planting(kitbox)
    kitbox.host("sh", "-c", f"{PROGRAM} stop box 2>/dev/null")
    assert kitbox("__complete", "--", "ex").err == ""
    assert PLANTED in kitbox("version").err
    assert kitbox("version").err == ""
    kitbox.terminal("version").expect(PLANTED)
    kitbox.terminal("version").expect("1 earlier warning still stands; see 'kitbox warnings'")


@pytest.mark.parametrize("creates_it", [False, True])
def test_a_command_tells_of_its_own_sandbox_although_another_has_printed_that(kitbox, creates_it):
    def start_reading(name, creating=False):
        if creating:
            command = kitbox.start("run", "--name", name, *kitbox.options(), "host", "--", "sh", "-c", "echo up; cat")
        else:
            kitbox.create(name=name)
            command = kitbox.start("exec", "-i", name, "sh", "-c", "echo up; cat")
        assert command.stdout.readline() == b"up\n"
        return command

    cause = "kitbox-monitor was killed"
    concerned = start_reading("box", creates_it)
    monitor = processes.the_only("kitbox-monitor")
    bystander = start_reading("other")
    concerned.send_signal(signal.SIGSTOP)
    os.kill(monitor, signal.SIGKILL)
    wait_for(lambda: cause in kitbox("version").err, "another command to print the warning")
    concerned.send_signal(signal.SIGCONT)
    # The stop's SIGTERM ends the command, and its status may or may not get out before the sandbox is gone.
    assert concerned.wait(timeout=60) in (125, 128 + signal.SIGTERM)
    assert concerned.stderr.read().decode().count(cause) == 1
    assert bystander.communicate(timeout=60) == (b"", b"")
    assert cause not in kitbox("start", "box").err


def test_a_closed_terminal_loses_nothing(kitbox, box):
    terminal = kitbox.terminal("exec", "-it", "box", "sh", "-c", PLANT + "; echo done; sleep 60")
    terminal.expect("done")
    os.dup2(os.open("/dev/null", os.O_RDONLY), terminal.fd)
    terminal.process.wait(30)
    assert PLANTED in kitbox("ls").err


@pytest.mark.isolations("ns", "vm")
def test_a_sandbox_that_is_removed_at_once_leaves_its_warning(kitbox):
    kitbox.host("git", "init", "-q")
    kitbox.host("sh", "-c", f"{PROGRAM} run --rm {shlex.join(kitbox.options())} host -- sh -c '{PLANT}' 2>/dev/null")
    assert kitbox("ls", "-q").out == "" and details(kitbox) == [PLANTED]


@pytest.mark.parametrize("next_command", [["ls"], ["inspect", "box"], ["start", "box"]], ids=lambda words: words[0])
def test_a_killed_supervisor_loses_nothing(kitbox, box, next_command):
    start_planting(kitbox)
    kill_supervisor(kitbox)
    result = kitbox(*next_command)
    assert PLANTED in result.out + result.err
    box.exec("true")
    assert details(kitbox) == [PLANTED]


def test_what_is_planted_in_a_folder_that_was_moved_meanwhile_is_found_there(kitbox):
    kitbox.host("sh", "-ec", "git init -q; git config core.pager mine")
    kitbox.create(name="box")
    command = kitbox.start("exec", "-i", "box", "sh", "-ec", f"echo; read -r _; {PLANT}")
    command.stdout.readline()
    kitbox.host("sh", "-ec", "mv project away; git init -q project", cwd=kitbox.home)
    command.communicate(b"\n", timeout=30)
    told = kitbox("stop", "box").err
    assert f"{kitbox.home}/away/{PLANTED}" in told and "core.pager" not in told


def test_a_sandbox_cannot_dismiss_a_warning_or_push_it_out(kitbox, box):
    box.sh(PLANT)
    box.sh(f"KITBOX_HOME={kitbox.state} {PROGRAM} warnings dismiss --all || true; rm new/.git/config.disarmed")
    assert details(kitbox) == [PLANTED]
    for number in range(22):
        assert f"for alias.a{number}" in box.sh(f"git -C new config alias.a{number} x").err
    flood = box.sh("seq -f '[alias] b%g = x' 3000 >> new/.git/config; touch new/.git/hooks/{1..3000}").err
    assert len(flood) < 3000
    found = details(kitbox)
    assert found[0] == PLANTED and {f"alias.a{number}" for number in range(22)} < {line.split()[-1] for line in found}
    assert len(pending(kitbox)) == 20 and pending(kitbox)[-1]["omitted"] > 2000
    kitbox("warnings", "dismiss", "--all")
    assert kitbox("stop", "box").err == "" and pending(kitbox) == []


def test_a_condition_of_a_start_stays_until_it_is_mended_or_dismissed(kitbox):
    kitbox.create(name="box", options=["--hide", ".env", "--hide", ".evn"])
    assert "--hide .evn matches nothing" in kitbox("ls").err
    kitbox("warnings", "dismiss", pending(kitbox)[1]["id"])
    kitbox.write(".env", "made-up")
    kitbox("stop", "box")
    assert kitbox("start", "box").err == "" and pending(kitbox) == []

    run = f"{PROGRAM} run --rm {shlex.join(kitbox.options())} --hide .typo host -- true"
    kitbox.host("sh", "-c", run + " 2>/dev/null")
    assert "--hide .typo matches nothing" in kitbox("ls").err
    assert pending(kitbox) == []


def test_damaged_stores_lose_nothing_else_and_a_newer_format_is_left_alone(kitbox):
    kitbox.write(kitbox.state / "notices-v1", b"warning: planted:\n  core.pager = x\0sandbox 'a' has stopped: \xff\0")
    kitbox("__complete", "--", "")
    for _ in range(2):
        messages = [warning["message"] for warning in pending(kitbox)]
        assert messages == ["planted:\n  core.pager = x", r"sandbox 'a' has stopped: \xff"]
    with open(kitbox.state / "warnings", "a") as journal:
        journal.write('\n{"format": 1, "id": "torn')
    kitbox("warnings", "dismiss", pending(kitbox)[0]["id"])
    assert len(pending(kitbox)) == 1
    with open(kitbox.state / "warnings", "a") as journal:
        journal.write('\n{"format": 2}')
    assert "newer kitbox" in kitbox("warnings", "dismiss", "--all", status=1).err


@pytest.mark.ns_only("one of the notes is about ns")
def test_a_note_is_said_once_and_inspect_keeps_it(kitbox):
    kit = kitbox.mixin(oci.descriptor({"type": "example.test/unknown@1", "optional": True}))
    create = [PROGRAM, "create", *kitbox.options([kit]), "host", "--name"]
    notes = ["shares this host's kernel", "skipped the optional example.test/unknown@1"]
    kitbox.host("sh", "-c", '"$@" 2>/dev/null', "sh", *create, "unheard")
    first, second = kitbox.host(*create, "first").err, kitbox.host(*create, "second").err
    assert all(note in first and note not in second for note in notes)
    assert notes[0] in kitbox("inspect", "second").out and "example.test/unknown@1" in kitbox("inspect", "second").out
    for name, is_told in [("third", True), ("fourth", False)]:
        terminal = kitbox.terminal(*create[1:], name)
        assert terminal.wait() == 0 and (notes[0] in terminal.output) == is_told


HIDING = {
    "conceal": r"\033[8m",
    "same colour": r"\033[30;40m",
    "open OSC": r"\033]0;",
    "open DCS": r"\033Pq\033",
    "line drawing": r"\033(0",
    "shifted out": r"\033)0\016",
    "alternate screen": r"\033[8m\033[?25;01049h",
    "margins": r"\033[2;3r\033[?6h",
    "no wrapping": r"\033[?7l\033[999C",
    "colours": r"\033]10;#123456\007\033]11;#123456\007",
}


def test_the_state_in_which_a_command_leaves_the_terminal_hides_no_closing_line(kitbox, box):
    """tmux is the terminal. It shows attributes as escapes, and line drawing between SO and SI."""
    def tmux(*words):
        return kitbox.host("tmux", "-S", kitbox.home / "tmux", *words, env={"SHELL": "/bin/sh"}).out

    kitbox.callback(tmux, "kill-server")
    for number, (name, escapes) in enumerate(HIDING.items()):
        script = shlex.quote(f"git init -q new; git -C new config alias.a{number} x; printf '{escapes}'")
        tmux("new-session", "-d", "-x100", "-y30", "-s", name, f"{PROGRAM} exec box sh -c {script}; sleep 60")
        wait_for(lambda: "warnings dismiss" in tmux("capture-pane", "-pJt", name), f"the warning after {name}", 20)
        screen = tmux("capture-pane", "-peJt", name)
        assert "warning: these appeared" in screen and f"for alias.a{number}" in screen, name
        assert "\033" not in screen and "\016" not in screen, name
        state = "#{alternate_on} #{origin_flag} #{scroll_region_upper} #{pane_fg}"
        assert tmux("display", "-pt", name, state) == "0 0 0 default\n", name


def test_output_is_never_changed_and_a_users_own_colours_survive_a_query(kitbox, box):
    assert box.exec("printf", r"\033[8m\033]0;").out == "\033[8m\033]0;"
    plain = kitbox.terminal("exec", "box", "printf", "plain")
    assert plain.wait() == 0 and plain.output == "plain"
    query = kitbox.terminal("exec", "box", "printf", r"\033]11;?\007\033[?1049h\033[?1049l")
    assert query.wait() == 0 and "\033]111" not in query.output and query.output.count("1049l") == 1
    piped = kitbox.terminal("-c", rf"{PROGRAM} exec box printf '\033[8m' | tee copy >/dev/null", program="sh")
    assert piped.wait() == 0 and "\033[0m" in piped.output and (kitbox.workspace / "copy").read_text() == "\033[8m"
