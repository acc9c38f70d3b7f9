"""Jobs without a screen: ps, logs, wait, kill, --timeout, and what is stored."""

import json
import os
import signal

import pytest

from world import processes
from world.kitbox import PROGRAM
from world.network import wait_for

UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"


@pytest.fixture
def box(kitbox):
    return kitbox.create(name="box")


def jobs(kitbox):
    return {job["id"]: job for job in kitbox("ps", "box", "--json").json()["jobs"]}


def state(kitbox):
    [listed] = kitbox("ls", "--json").json()["sandboxes"]
    return listed.get("job", {}).get("state")


def stored(kitbox):
    return {path.name: path.read_bytes() for path in kitbox.state.glob("sandboxes/*/jobs-v1/*")}


@pytest.mark.accounts("root", "user", "nosubid")
def test_the_output_and_status_of_a_detached_run_outlast_a_stop(kitbox, box):
    assert state(kitbox) is None
    script = f"echo first; echo trouble >&2; {UNTIL_GO}; printf 'last\\0\\033]52;c;eA==\\a'; touch .envrc; exit 3"
    assert kitbox("run", "-d", "box", "--", "bash", "-c", script).out == "box\n"
    [job] = jobs(kitbox).values()
    assert (job["sandbox"], job["status"], job["exitCode"]) == ("box", "running", None)
    assert job["command"].startswith("bash -c 'echo first") and job["started"].endswith("Z")
    assert state(kitbox) == "working"

    follower, waiter = kitbox.start("logs", "-f", "box"), kitbox.start("wait", "box")
    assert follower.stdout.readline() == b"first\n"
    kitbox.write("go", "")
    assert follower.communicate(timeout=30)[0] == b"last\0\033]52;c;eA==\a"
    assert (waiter.communicate(timeout=30)[0], waiter.returncode) == (b"3\n", 3)

    kitbox("stop", "box")
    logs = kitbox("logs", "box", job["id"])
    assert logs.out == "first\nlast\0\033]52;c;eA==\a"
    assert logs.err.startswith("trouble\nkitbox: look at .envrc")
    assert kitbox("logs", "box", "--tail", "1").out == "last\0\033]52;c;eA==\a"
    assert "first\n" in kitbox("logs", "box", "--json").json()["job"]["output"]
    assert "look at .envrc" in kitbox("wait", "box", status=3).err
    assert kitbox("attach", "box", status=3).out == logs.out
    assert kitbox("ls").out.splitlines()[1].split()[2:5] == ["stopped", kitbox.isolation, "failed(3)"]
    assert "exited (3)" in kitbox("ps").out

    kitbox("run", "box", "--", "true")
    assert state(kitbox) == "finished" and int(max(jobs(kitbox), key=int)) > int(job["id"])
    kitbox("run", "-d", "box", "--", "no-such-program", status=127)
    assert state(kitbox) == "failed"


def test_a_plain_exec_or_a_pipe_is_a_job_but_stores_no_output(kitbox, box):
    command = kitbox.start("exec", "-i", "box", "cat")
    command.stdin.write(b"private words\n")
    command.stdin.flush()
    assert command.stdout.readline() == b"private words\n"
    [job] = jobs(kitbox).values()
    assert (job["command"], job["status"], job["attachable"]) == ("cat", "running", False)
    assert "only to the command that started it" in kitbox("attach", "box", job["id"], status=125).err
    kitbox("kill", "box", job["id"], "-s", "TERM")
    assert command.wait(20) == 143
    assert jobs(kitbox) == {} and stored(kitbox) == {}

    assert kitbox("run", "box", "--", "cat", input="private words").out == "private words"
    assert "only to the command that started it" in kitbox("logs", "box").err
    kitbox("exec", "-d", "box", "printf", "kept %s", "words")
    kitbox("wait", "box", max(jobs(kitbox), key=int))
    everything = b"".join(stored(kitbox).values())
    assert b"kept words" in everything and b"private words" not in everything


SCATTER = """setsid sleep 7001 >/dev/null 2>&1 & (setsid sleep 7002 >/dev/null 2>&1 &); echo up; sleep 7003"""


def test_kill_and_a_timeout_end_all_that_the_job_has_started_and_nothing_else(kitbox, box):
    kitbox("exec", "-d", "box", "sleep", "7000")

    def sleepers():
        return box.sh("pgrep -ax sleep | cut -d' ' -f3 | sort").out.split()

    kitbox("run", "-d", "box", "--", "bash", "-c", SCATTER)
    wait_for(lambda: sleepers() == ["7000", "7001", "7002", "7003"], "the job's processes")
    kitbox("kill", "box")
    kitbox("wait", "box", status=137)
    assert sleepers() == ["7000"]
    assert "already ended" in kitbox("kill", "box", status=1).err

    kitbox("run", "-d", "--timeout", "0.5s", "box", "--", "bash", "-c", SCATTER)
    assert "--timeout" in kitbox("wait", "box", status=124).err
    assert sleepers() == ["7000"]
    assert [job.get("timedOut") for job in jobs(kitbox).values()] == [None, False, True]
    kitbox("exec", "--timeout", "1h30m", "box", "sh", "-c", "exit 5", status=5)

    for wrong in ("", "0", "-1", "5x", "1h30", "1e3", "400d"):
        assert "--timeout" in kitbox("exec", f"--timeout={wrong}", "box", "touch", "ran", status=125).err
    assert not (kitbox.workspace / "ran").exists()
    assert "unknown signal" in kitbox("kill", "box", "-s", "NOPE", status=1).err
    assert "kitbox ps box" in kitbox("wait", "box", "99", status=125).err


@pytest.mark.all_faults
def test_a_timeout_holds_against_a_job_that_ignores_it_and_stops_its_server(kitbox, box):
    script = "trap '' TERM; kill -STOP $PPID && echo stopped; sleep 7000"
    assert kitbox("exec", "-u", "root", "--timeout", "1s", "box", "bash", "-c", script, status=124).out == "stopped\n"
    box.sh("! pgrep -x sleep")


@pytest.mark.all_faults
def test_a_sandbox_stops_itself_only_when_no_job_runs(kitbox, box):
    def running():
        return [each["name"] for each in kitbox("ls", "--json").json()["sandboxes"] if each["status"] == "running"]

    kitbox("exec", "-d", "box", "sleep", "1000")
    kitbox("run", "-d", "--auto-stop", "--name", "done", *kitbox.options(), "host", ".", "--", "sleep", "1")
    wait_for(lambda: "done" not in running(), "the idle sandbox to stop", 60)
    assert running() == ["box"]


def test_what_is_stored_stays_within_its_limits(kitbox, box):
    kitbox("run", "-d", "box", "--", "seq", "2000000")
    kitbox("wait", "box")
    logs = kitbox("logs", "box")
    assert "keeps only its last 8 MiB" in logs.err and 6 << 20 < len(logs.out) < 8 << 20
    numbers = logs.out.split()[1:]
    assert numbers == [str(n) for n in range(int(numbers[0]), 2000001)]

    for _ in range(18):
        kitbox("run", "-q", "box", "--", "true")
    assert list(jobs(kitbox)) == ["1", *map(str, range(4, 20))]
    assert kitbox("logs", "box", "1", "-n", "1").out == "2000000\n"

    [record] = kitbox.state.glob("sandboxes/*/jobs-v1/1.run")
    record.write_text(json.dumps({"format": 2}) + "\n")
    assert "newer kitbox" in kitbox("ps", "box", status=1).err


def test_a_stop_or_a_crash_ends_a_job_with_a_status_that_says_so(kitbox, box):
    script = "trap 'echo parting; exit 7' TERM; echo up; while :; do sleep 0.05; done 2>/dev/null"

    def start():
        kitbox("run", "-d", "box", "--", "bash", "-c", script)
        wait_for(lambda: kitbox("logs", "box").out == "up\n", "the job")

    start()
    waiter = kitbox.start("wait", "box")
    kitbox("stop", "box")
    assert waiter.wait(20) == 7 and kitbox("logs", "box").out == "up\nparting\n"

    start()
    [lock] = kitbox.state.glob("sandboxes/*/running")
    os.kill(processes.lock_holder(lock), signal.SIGKILL)
    assert "crashed" in kitbox("wait", "box", status=255).err
    assert state(kitbox) == "failed" and kitbox("logs", "box").out.startswith("up\n")
    wait_for(lambda: not processes.running("kitbox-job"), "the holder to end")


def test_wait_gives_the_status_of_a_job_whose_sandbox_is_then_removed(kitbox):
    kitbox("run", "-d", "--rm", "--name", "box", *kitbox.options(), "host", ".", "--", "sh", "-c",
           f"echo up; {UNTIL_GO}; echo down; exit 4")
    follower, waiter = kitbox.start("logs", "-f", "box"), kitbox.start("wait", "box")
    assert follower.stdout.readline() == b"up\n"
    wait_for(lambda: "unix" in open(f"/proc/{waiter.pid}/wchan").read(), "wait to ask")
    kitbox.write("go", "")
    assert waiter.wait(30) == 4 and follower.communicate(timeout=30)[0] == b"down\n"
    wait_for(lambda: kitbox("ls", "-q").out == "", "the removal")


def test_a_viewer_that_stalls_holds_up_nothing_and_then_gets_all_that_is_stored(kitbox, box):
    kitbox("run", "-d", "box", "--", "bash", "-c", f"echo up; {UNTIL_GO}; seq 600000")
    stalled, reading = kitbox.start("attach", "box"), kitbox.start("attach", "box")
    assert os.read(stalled.stdout.fileno(), 3) == os.read(reading.stdout.fileno(), 3) == b"up\n"
    kitbox.write("go", "")
    whole = "".join(f"{n}\n" for n in range(1, 600001)).encode()
    assert reading.communicate(timeout=60)[0] == whole
    kitbox("wait", "box")
    assert stalled.communicate(timeout=60)[0] == whole and stalled.returncode == 0


def test_logs_on_a_terminal_neither_reach_the_clipboard_nor_make_it_type(kitbox, box):
    kitbox("run", "-d", "box", "--", "printf", r"a\033]52;c;eA==\ab\033[6nc\033[31md")
    kitbox("wait", "box")
    terminal = kitbox.terminal("logs", "box")
    assert terminal.wait() == 0 and "abc\033[31md" in terminal.output
    assert kitbox.host("bash", "-c", '"$0" logs box | cat', PROGRAM).out == "a\033]52;c;eA==\ab\033[6nc\033[31md"


def test_a_job_cannot_conceal_its_closing_lines(kitbox, box):
    kitbox("run", "-d", "box", "--", "sh", "-c", r"touch .envrc; printf '\033[8m\033]10;#000\ahidden'")
    kitbox("wait", "box")
    for command in ("logs", "attach"):
        terminal = kitbox.terminal(command, "box")
        assert terminal.wait() == 0
        between = terminal.output.partition("hidden")[2].partition("look at .envrc")
        assert between[1] and "\033[0m" in between[0] and "\033]110" in between[0]


def test_a_command_that_cannot_become_a_job_does_not_run_on_unseen(kitbox, box):
    # By the time that the refusal comes, `env` has mostly had SIGHUP ignored.
    command = ["exec", "-d", "box", "env", "--ignore-signal=HUP", "sleep", "7000"]
    [folder] = kitbox.state.glob("sandboxes/*/running")
    obstacle = folder.with_name("jobs-v1")
    obstacle.touch()
    for _ in range(5):
        assert "was killed" in kitbox(*command, status=125).err
    assert box.exec("pgrep", "-cx", "sleep", status=1).out == "0\n"
    obstacle.unlink()
    kitbox(*command)
    wait_for(lambda: box.exec("pgrep", "-x", "sleep", status=None).out, "the job")


def test_a_command_that_ends_a_run_says_what_that_has_planted(kitbox, box):
    for command, planted in {"stop": ".envrc", "recreate": ".mcp.json", "rm": ".gdbinit"}.items():
        kitbox("run", "-d", "box", "--", "sh", "-c", f"touch {planted}; sleep 1000")
        wait_for((kitbox.workspace / planted).exists, "the file")
        assert f"look at {planted}," in kitbox(command, "box").err
        if command == "stop":
            assert "stopped during this run" in kitbox("wait", "box", status=143).err
            assert kitbox("stop", "box").err == ""


def test_what_a_run_with_rm_plants_unseen_becomes_a_warning(kitbox):
    def warnings():
        return kitbox("warnings").out

    assert "look at .gdbinit" in kitbox.run("touch", ".gdbinit").err
    kitbox.run("touch", "harmless", options=["-d"])
    wait_for(lambda: kitbox("ls", "-q").out == "", "the removal")
    assert "look at" not in warnings()

    kitbox.run("touch", ".envrc", options=["-d"])
    wait_for(lambda: "look at .envrc" in warnings(), "the warning")
    terminal = kitbox.terminal("run", "--rm", *kitbox.options(), "host", ".", "--", "sh", "-c",
                               "touch .mcp.json; echo started; sleep 1000")
    terminal.expect("started")
    terminal.hang_up()
    wait_for(lambda: "look at .mcp.json" in warnings(), "the warning")


def test_a_detached_run_ends_when_the_files_of_its_sudo_are_the_users(kitbox, debian):
    kitbox.create(debian, name="box")
    kitbox("run", "-d", "box", "--", "sudo", "sh", "-c", "umask 077; mkdir .vscode; touch .vscode/tasks.json")
    closing = kitbox("wait", "box").err
    assert "look at .vscode/tasks.json" in closing and "unreadable" not in closing
