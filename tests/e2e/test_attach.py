"""Leaving a job that has a terminal, and coming back to it."""

import os
import re
import signal

import pytest

from world import processes
from world.kitbox import PROGRAM
from world.network import wait_for
from world.tmux import Window

# Prints 100 lines, and then draws a full screen for each size and key. "q" ends it.
FULL_SCREEN = r"""
import os, signal, sys, tty
keys = ""
def draw(*_):
    columns, rows = os.get_terminal_size()
    os.write(1, f"\033[H\033[2J\033[1;31mtop\033[0m {columns}x{rows} keys:{keys!r}\033[{rows}H{'=' * columns}".encode())
print("\n".join(f"line {n}" for n in range(1, 101)))
tty.setraw(0)
os.write(1, b"\033[?1049h\033[?1000h\033[?25l")
signal.signal(signal.SIGWINCH, draw)
draw()
while (key := os.read(0, 1).decode()) != "q":
    keys += key
    draw()
os.write(1, b"\033[?1049lthe end\r\n")
sys.exit(6)
"""
UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"
MODES = "#{alternate_on}#{mouse_standard_flag}#{cursor_flag}"


@pytest.fixture
def box(kitbox):
    kitbox.write("screen.py", FULL_SCREEN)
    return kitbox.create(name="box")


def statuses(kitbox):
    return [job["exitCode"] for job in kitbox("ps", "--json").json()["jobs"]]


def test_a_run_survives_its_terminal_and_attach_restores_it_for_several_viewers(kitbox, box):
    first = Window(kitbox)
    first.enter("kitbox run box -- python3 screen.py")
    first.wait("top 80x24")
    first.press("a")
    first.wait("keys:'a'")
    first.close()
    wait_for(lambda: not processes.running("kitbox"), "the terminal's command to end")
    assert statuses(kitbox) == [None]

    wide, narrow = Window(kitbox, 30, 100), Window(kitbox, 10, 40)
    wide.enter("kitbox attach box")
    wide.wait(r"(?s)\Atop 100x30 keys:'a'.*^={100}\s*\Z")
    assert wide.state(MODES) == "110" and "\033[31mtop" in wide.screen(with_styles=True)

    narrow.enter("kitbox attach box --detach-keys ctrl-a,d")
    narrow.wait("top 40x10")
    narrow.press("C-p", "C-a", "x")
    wide.wait(re.escape(r"top 40x10 keys:'a\x10\x01x'"))
    wide.press("b")
    wide.wait("top 100x30.*xb'")
    wide.resize(20, 90)
    wide.wait("top 90x20")

    narrow.press("C-a", "d")
    narrow.wait("detached; the job goes on")
    narrow.enter("echo status $?")
    narrow.wait("status 0")
    assert narrow.state(MODES) == "001"
    assert re.findall(r"^line (\d+)", narrow.history(), re.M) == [str(n) for n in range(1, 101)]

    kitbox("kill", "box", "-s", "STOP")
    wide.wait("Stopped")
    assert wide.state(MODES) == "001"
    wide.enter("fg")
    wait_for(lambda: wide.state(MODES) == "110", "the program's modes")

    wide.press("q")
    wide.wait_for_prompt()
    wide.enter("echo status $?")
    wide.wait("status 6")
    assert wide.state(MODES) == "001"
    assert re.findall(r"^line (\d+)", wide.history(), re.M) == [str(n) for n in range(1, 101)]

    kitbox("stop", "box")
    later = kitbox.terminal("attach", "box")
    assert later.wait() == 6
    assert re.search(r"(?s)line 1\b.*line 100.*the end.*has ended, with status 6", later.output)


def test_exec_and_rm_end_with_their_terminal(kitbox, box):
    script = "trap 'touch hung-up-$0; exit' HUP; echo up; while :; do sleep 0.05; done"
    for name, words in {"exec": ["exec", "-it", "box"], "plain": ["exec", "box"],
                        "rm": ["run", "--rm", *kitbox.options(), "host", ".", "--"]}.items():
        terminal = kitbox.terminal(*words, "sh", "-c", script, name)
        terminal.expect("up")
        terminal.hang_up()
        terminal.process.wait(30)
        assert (kitbox.workspace / f"hung-up-{name}").exists()
    assert kitbox("ls", "-q").out == "box\n" and statuses(kitbox) == []

    terminal = kitbox.terminal("run", "--rm", *kitbox.options(), "host", ".", "--", "sh", "-c", script, "killed")
    terminal.expect("up")
    terminal.process.kill()
    wait_for(lambda: kitbox("ls", "-q").out == "box\n", "the removal")


def test_a_headless_run_survives_its_terminal_with_all_of_its_input(kitbox, box):
    kitbox.write("input", "x" * 3_000_000)
    terminal = kitbox.terminal("-c", f"""exec "$0" run box -- sh -c 'echo up; {UNTIL_GO}; wc -c' <input""",
                               PROGRAM, program="bash")
    terminal.expect("up")
    terminal.hang_up()
    kitbox.write("go", "")
    kitbox("wait", "box")
    assert kitbox("logs", "box").out == "up\n3000000\n"


def test_a_viewer_that_stalls_holds_up_neither_the_job_nor_another_viewer(kitbox, box):
    script = f"echo up; {UNTIL_GO}; seq 200000; echo printed; read -r word; echo \"got $word\""
    kitbox("run", "-d", "--tty", "box", "--", "bash", "-c", script)
    other = kitbox.terminal("attach", "box")
    other.expect("up")
    stalled = kitbox.terminal("attach", "box")
    stalled.expect("up")
    kitbox.write("go", "")
    other.expect("printed")

    stalled.expect("printed")
    stalled.send("word\r")
    other.expect("got word")
    assert stalled.wait() == other.wait() == 0


def test_a_terminal_that_keeps_up_gets_every_byte(kitbox, box):
    terminal = kitbox.terminal("run", "box", "--", "seq", "100000")
    assert terminal.wait() == 0
    assert terminal.output == "".join(f"{n}\r\n" for n in range(1, 100001))


def test_a_job_gets_one_answer_to_its_question_with_no_viewer_and_with_two(kitbox, box):
    ask = r"""printf '\033[6n'; read -rsd R answer; read -rst 0.3 -d R more; echo "answer:${answer:2}${more:2}." """
    kitbox("exec", "-dit", "box", "bash", "-c", f"{ask}; {UNTIL_GO}; {ask}; sleep 100")
    wait_for(lambda: "answer:1;1." in kitbox("logs", "box").out, "the answer")
    assert "needs one too" in kitbox("attach", "box", status=125).err
    windows = [Window(kitbox), Window(kitbox)]
    for window in windows:
        window.enter("kitbox attach box")
        window.wait("answer:1;1")
    kitbox.write("go", "")
    for window in windows:
        window.wait(r"answer:2;1\.")


def test_the_detach_keys_work_in_every_form_and_while_the_job_reads_nothing(kitbox, box):
    kitbox("run", "-d", "--tty", "box", "--", "sh", "-c", "stty raw -echo; echo up; sleep 1000")
    for keys in ("\x10\x11", "\033[112;5u\033[112;5:3u\033[113;69u", "\033[27;5;112~\033[27;5;113~",
                 "x" * 400_000 + "\x10\x11"):
        terminal = kitbox.terminal("attach", "box")
        terminal.expect("up")
        terminal.send(keys)
        assert terminal.wait() == 0
    assert "--detach-keys" in kitbox("attach", "box", "--detach-keys", "ctrl-1", status=125).err
    terminal = kitbox.terminal("attach", "box")
    terminal.expect("up")
    terminal.process.terminate()
    assert terminal.wait() == 143 and statuses(kitbox) == [None]


def test_a_job_that_was_suspended_goes_on_when_its_terminal_is_closed(kitbox, box):
    window = Window(kitbox)
    window.enter(f"kitbox run box -- sh -c 'echo u\"\"p; {UNTIL_GO}; exit 9'")
    window.wait("^up")
    window.press("C-z")
    window.wait("Stopped")
    kitbox.write("go", "")
    window.close()
    kitbox("wait", "box", status=9)


def test_the_screen_is_kept_by_a_confined_process_whose_crash_spares_the_job(kitbox, box):
    kitbox("run", "-d", "--tty", "box", "--", "python3", "screen.py")
    wait_for(lambda: "top" in kitbox("logs", "box").out, "the program")
    [screen] = processes.named("kitbox-screen")
    wait_for(lambda: processes.status_of(screen)["Seccomp"] == "2", "the confinement")
    assert not os.path.exists(f"/proc/{screen}/root/etc") and int(processes.status_of(screen)["CapEff"], 16) == 0
    os.kill(screen, signal.SIGKILL)

    terminal = kitbox.terminal("attach", "box")
    terminal.expect("80x24")
    terminal.send("q")
    assert terminal.wait() == 6


def test_the_closing_lines_do_not_go_only_to_a_forgotten_terminal(kitbox, box):
    forgotten = kitbox.terminal("run", "box", "--", "sh", "-c", "echo up; read word; touch .envrc")
    forgotten.expect("up")
    present = kitbox.terminal("attach", "box")
    present.expect("up")
    present.send("\r")
    for terminal in (present, forgotten):
        assert terminal.wait() == 0 and terminal.output.count("look at .envrc") == 1

    alone = kitbox.terminal("run", "box", "--", "sh", "-c", "echo up; read word; sleep 3.1; touch .mcp.json")
    alone.expect("up")
    alone.send("\r")
    assert alone.wait() == 0 and alone.output.count("look at .mcp.json") == 1
    assert "look at .mcp.json" in kitbox("wait", "box").err


def test_another_run_points_to_the_one_that_was_left(kitbox, box):
    def words_of_a_run():
        terminal = kitbox.terminal("run", "box", "--", "true")
        assert terminal.wait() == 0
        return terminal.output

    kitbox("run", "-d", "--tty", "box", "--", "sleep", "1000")
    assert "kitbox attach box 1" in words_of_a_run()
    kitbox("kill", "box", "1")
    kitbox("wait", "box", "1", status=137)
    assert "attach" not in words_of_a_run()
