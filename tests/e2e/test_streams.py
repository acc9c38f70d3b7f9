"""A command's streams and signals behave as a local program's."""

import os
import signal
import socket
import struct
import termios

import pytest

from world import processes
from world.kitbox import PROGRAM
from world.network import wait_for

PROMPT = r"ready\$ "


@pytest.fixture
def box(kitbox):
    return kitbox.create(name="box")


def shell(kitbox):
    terminal = kitbox.terminal(f"PS1={PROMPT.replace(chr(92), '')}", f"K={PROGRAM}", "bash", "--norc", program="env")
    terminal.expect(PROMPT)
    return terminal


def is_cooked(terminal):
    return bool(termios.tcgetattr(terminal.fd)[3] & termios.ICANON)


def test_output_that_passes_through_another_process_arrives_whole(box):
    ran = box.sh('exec > >(while read -r l; do [ $((l % 100)) != 0 ] || sleep 0.15; echo "line $l"; done); seq 500')
    assert (ran.out, ran.err) == ("".join(f"line {n}\n" for n in range(1, 501)), "")


def test_output_of_a_process_that_stays_behind_is_cut_with_a_word(box):
    ran = box.sh("(while :; do echo more; sleep 0.02; done; ) & echo $! >/tmp/left; echo first")
    assert "first" in ran.out and "is dropped" in ran.err
    assert box.sh("kill $(cat /tmp/left); sleep 100 >/dev/null 2>&1 &").err == ""


def test_a_writer_whose_reader_has_gone_gets_epipe_and_no_other_process_is_hit(kitbox, box):
    script = """sleep 100 >/dev/null 2>&1 &
        python3 -c 'while 1: print(1)' 2>/tmp/error; kill -0 $! && grep -o BrokenPipeError /tmp/error | head -1 >&2"""
    ran = kitbox.host("bash", "-c", '"$0" exec box bash -c "$1" | head -1', PROGRAM, script)
    assert (ran.out, ran.err) == ("1\n", "BrokenPipeError\n")
    ran = kitbox.host("bash", "-c", '"$0" exec box yes | head -1; echo "${PIPESTATUS[0]}"', PROGRAM)
    assert (ran.out, ran.err) == ("y\n141\n", "")


@pytest.mark.parametrize("options, status", [([], 143), (["--timeout", "1s"], 124)], ids=["sigterm", "timeout"])
def test_a_stalled_reader_holds_up_neither_a_signal_nor_a_timeout(kitbox, box, options, status):
    command = kitbox.start("exec", *options, "box", "yes")
    assert command.stdout.read(2) == b"y\n"
    if not options:
        sleeps = "grep -qs 'S (sleeping)' /proc/$(pgrep -x yes)/status"
        wait_for(lambda: box.sh(sleeps, status=None).status == 0, "a stall")
        command.terminate()
    assert command.wait(20) == status
    assert box.exec("pgrep", "-x", "yes", status=None).status == 1


def test_input_that_cannot_be_read_is_not_taken_for_its_end(kitbox, box):
    def run(redirection, *command):
        return kitbox.host("bash", "-c", f'"$0" exec -i box "$@" {redirection}', PROGRAM, *command, status=None)

    assert "Is a directory" in run("</", "cat").err
    assert "Bad file descriptor" in run("0>/dev/null", "cat").err
    assert run("</", "echo", "unread").out == "unread\n"
    assert run("</dev/null", "cat").status == 0

    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as source:
        command = kitbox.start("exec", "-i", "box", "sh", "-c", "cat && touch /tmp/whole", stdin=source.fileno())
        with server.accept()[0] as sender:
            sender.sendall(b"part\n")
            assert command.stdout.readline() == b"part\n"
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        assert command.wait(20) == 125
    assert b"Connection reset" in command.stderr.read()
    box.sh("! pgrep -x cat && [ ! -e /tmp/whole ]")


@pytest.mark.parametrize("how", ["exec box", "exec -it box", "run -q box --", "run -q --headless box --"])
def test_job_control_and_ctrl_c_work_in_a_script(kitbox, box, how):
    kitbox.write("work", 'echo "began $1"; until [ -e go ]; do sleep 0.05; done; echo "went on"; exec sleep 100')
    kitbox.write("loop", f'for n in 1 2; do "$K" {how} bash work $n; done; echo "the loop went on"')
    terminal = shell(kitbox)
    terminal.send("bash loop\n")
    terminal.expect("began 1")

    terminal.send("\x1a")
    terminal.expect(f"(?s)Stopped.*{PROMPT}")
    wait_for(lambda: box.sh("ps -o stat= -p $(pgrep -of 'bash work')").out.startswith("T"), "the command to stop")
    terminal.send("touch go; fg\n")
    terminal.expect("went on")

    terminal.send("\x03")
    terminal.expect(PROMPT)
    terminal.send("echo status $?; exec cat\n")
    terminal.expect("status 130")
    assert "began 2" not in terminal.output and "the loop went on" not in terminal.output
    wait_for(lambda: is_cooked(terminal), "the usual modes")


def test_a_command_in_the_background_leaves_the_keyboard_to_the_shell(kitbox, box):
    terminal = shell(kitbox)
    terminal.send("$K exec -it box bash -c 'echo be\"\"gan; read -r l; echo \"got $l\"' &\n")
    terminal.expect("began")
    terminal.send("jobs\n")
    terminal.expect("Running")
    terminal.send("fg\n")
    terminal.expect("read -r l")
    terminal.press_until("word\r", "got word")


def test_a_command_that_stops_itself_does_not_stop_a_script_that_nobody_attends(kitbox, box):
    command = kitbox.start("exec", "box", "sh", "-c", "echo before; kill -STOP $$; echo after")
    assert command.stdout.readline() == b"before\n"
    wait_for(lambda: "T" in box.sh("ps -o stat= -C sh").out, "the command to stop")
    assert processes.status_of(command.pid)["State"][0] != "T"
    kitbox("kill", "box", "-s", "cont")
    assert command.communicate(timeout=20)[0] == b"after\n"


def test_kitbox_dies_of_sigint_only_if_the_command_has(kitbox, box):
    for script, status in [("echo up; exec sleep 100", -signal.SIGINT),
                           ("trap 'exit 3' INT; echo up; while :; do sleep 0.05; done", 3)]:
        command = kitbox.start("exec", "box", "sh", "-c", script)
        assert command.stdout.readline() == b"up\n"
        os.kill(command.pid, signal.SIGINT)
        assert command.wait(20) == status
    box.sh("kill -INT $$", status=130)


def test_output_and_errors_that_go_to_one_place_keep_their_order(kitbox, box):
    script = "for n in $(seq 50); do echo out $n; echo error $n >&2; done"
    together = kitbox.host("sh", "-c", '"$0" exec "$1" sh -c "$2" 2>&1', PROGRAM, box.name, script)
    assert together.out == "".join(f"out {n}\nerror {n}\n" for n in range(1, 51))
    apart = box.sh(script)
    assert "error" not in apart.out and apart.err.count("error") == 50
