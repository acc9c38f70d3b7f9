"""`kitbox top`, driven in tmux."""

import contextlib
import fcntl
import os
import re
import signal
import sqlite3

import pytest

from world import oci, places, processes
from world.kitbox import PROGRAM
from world.network import wait_for
from world.tmux import Window

LONG_HOST = ".".join(["api.allowed.test", "a" * 60, "b" * 60, "c" * 60, "elsewhere.test"])
HOSTILE = "\033]0;owned\a\033[2J\u202e日本語"


def start_job(kitbox, name, script, *options, kits=()):
    kitbox("run", "-d", "--name", name, *kitbox.options(kits), *options, "host", kitbox.workspace, "--",
           "sh", "-c", script)


def folder_of(kitbox, name):
    return kitbox.state / "sandboxes" / kitbox("inspect", name, "--json").json()["id"]


def supervisor_of(kitbox, name):
    return processes.lock_holder(folder_of(kitbox, name) / "running")


def dashboard_pid(window):
    shell = int(window.state("#{pane_pid}"))
    return min(set(processes.running("kitbox-top")) & set(processes.descendants(shell)))


def test_jobs_changes_and_warnings_show_and_the_keys_act_on_them(kitbox):
    window = Window(kitbox)
    window.start_top()
    window.wait("There is none yet")
    agent = kitbox.terminal("run", "--name", "agent", *kitbox.options(), "host", ".", "--",
                            "sh", "-c", "echo written >note; echo agent-at-work; sleep 600")
    agent.expect("agent-at-work")
    agent.send("\x10\x11")
    assert agent.wait() == 0
    window.wait("^> agent")
    start_job(kitbox, "broken", "echo last-words; exit 3", "--no-checkpoint")
    window.wait(r"^> agent +host +running +1 working .* 1\n +run +\S+ +working +sh -c .*agent-at-work")
    window.wait(r"^  broken +host +running +failed 3 .* -$")

    window.press("Enter")
    window.wait("^agent-at-work")
    window.press("C-p", "C-q")
    window.wait(r"^> agent .* 1 working")

    window.press("s")
    window.wait(r"a shell in agent --\n.*[$#]$")
    window.enter("echo more >other; git init -q new; git -C new config core.pager x; exit")
    window.wait(r"1 warning \(w\)[\s\S]*^> agent .* [2-9] +1$")
    window.press("w")
    window.wait(r"core\.pager[\s\S]*Press any key")
    window.press("Space")
    window.wait("^> agent")
    window.press("d")
    window.wait(r"^\+written[\s\S]*Press any key")
    window.press("z")  # a key that ends a pause does nothing else
    window.wait("^> agent")
    assert "Stop agent" not in window.screen()

    # A long patch is paged, and Ctrl-Z stops the pager and the dashboard as one job.
    kitbox.write("long", "line\n" * 100)
    window.press("d")
    window.wait(r"^\+line\n:$")
    window.press("C-z")
    window.wait("Stopped")  # the pager may erase the prompt that follows, as it stops
    wait_for(lambda: processes.status_of(processes.the_only("less"))["State"].startswith("T"), "the pager to stop")
    window.enter("fg")
    window.wait(r"^\+line\n:\s*\Z")
    window.press("q")
    window.wait(r"Press any key.*\s*\Z")
    window.press("Space")
    window.wait("^> agent")

    window.press("Down", "Down", "d")
    window.wait(r"made with --no-checkpoint[\s\S]*Press any key")
    window.press("Space")
    window.wait("^> broken")
    window.press("Enter")
    window.wait(r"^last-words[\s\S]*Press any key")
    window.press("Space")
    window.wait("^> broken")
    window.press("z")
    window.wait(r"^> broken +host +stopped")

    window.press("Home", "z")
    window.wait("Stop agent\\? That ends 1 working job")
    window.press("n")
    window.wait_until_gone("Stop agent")
    assert [job["status"] for job in kitbox("ps", "agent", "--json").json()["jobs"]] == ["running"]
    window.press("z", "y", "q")
    window.wait_for_prompt()
    assert {each["status"] for each in kitbox("ls", "--json").json()["sandboxes"]} == {"stopped"}
    assert "see 'kitbox warnings'" in window.screen()


def test_only_the_request_that_is_selected_and_shown_whole_is_allowed(kitbox, origins):
    hosts = ["first.test", "second.test", "third.test", LONG_HOST]
    sites = {host: origins.http(host, tls_port=None) for host in ["allowed.test", *hosts]}
    policy = oci.capability("network-policy@1", {"runtime": {"allow": ["allowed.test"]}})
    box = kitbox.create(kits=[kitbox.mixin(oci.descriptor(policy))], name="box")
    window = Window(kitbox)
    window.start_top()

    def fetch(*wanted):
        box.exec("curl", "-s", *(f"http://{host}/page" for host in wanted))

    def waiting():
        return {request["host"]: request["id"] for request in kitbox("requests", "--json").json()["requests"]}

    fetch("allowed.test", "first.test", "second.test", "third.test")
    window.wait(r"3 requests[\s\S]*NETWORK[\s\S]*deny .*first\.test:80.*\n.*allow +GET +allowed\.test:80/page")

    # The selection stays with its request when the rows move, and passes to no other when that goes.
    window.press("Tab", "Down")
    window.wait(r"^> box .*second\.test")
    kitbox("requests", "dismiss", waiting()["first.test"])
    window.wait(r"2 requests[\s\S]*^> box .*second\.test")
    kitbox("requests", "dismiss", waiting()["second.test"])
    window.wait(r"1 request\b")
    window.press("a")
    window.wait("Select a request first")
    window.press("Down", "a")
    window.wait(r"reach this host\?\n +third\.test:80$")
    fetch(LONG_HOST)
    window.wait(r"2 requests")
    window.press("y")
    window.wait(r"Allowed the request of box for third\.test")

    window.wait(r"REQUESTS\n +box .* …c+\.elsewhere\.test:80$")
    window.press("Down", "a")
    window.wait("y allows it")
    assert LONG_HOST + ":80" in re.sub(r"\s", "", window.screen())
    window.resize(4, 40)
    window.wait("Too small")
    window.press("y")
    window.wait("Not allowed")
    window.resize(24, 80)
    assert list(waiting()) == [LONG_HOST]
    window.press("x")
    window.wait("Dismissed the request")
    assert waiting() == {}
    fetch(*hosts)
    assert [host for host in hosts if sites[host].seen] == ["third.test"]

    # What needs an approval at the command line is allowed once its caution has been shown.
    private = origins.host("private.test", places.PRIVATE_V4)
    origins.http("private.test", tls_port=None)
    fetch(private)
    window.wait(rf"once +! +{private}:80$")
    window.press("Tab", "a")
    window.wait("Take care: it ")
    window.press("y")
    window.wait(r"Allowed the request[\s\S]*--remove")
    assert box.exec("curl", "-s", f"http://{private}/").out == "ok\n"

    # A path is shown to its end. What the terminal replies or the user pastes presses no key.
    path = "/docs" + "/page" * 190 + "/end"
    box.exec("curl", "-s", f"http://fourth.test{path}")
    window.wait(r"1 request\b")
    for reply in ["\033P>|WezTerm\033\\", "\033]11;z\a", "\033[1z", "\033z"]:
        window.press("-l", reply)
    window.tmux("set-buffer", "z\tay", ";", "paste-buffer", "-p")
    window.press("Tab", "a")
    window.wait("A allows all")
    assert path in re.sub(r"\s", "", window.screen())
    window.press("Escape")
    window.wait_until_gone("A allows all")
    window.press("a", "A")
    window.wait(r"^> box +host +running[\s\S]*Allowed every request of box for fourth\.test")
    kitbox("network", "check", "box", "http://fourth.test/other")


# Five processes share 100 MB, and 40 MB lie in /dev/shm. Only children that live for a moment use the processor.
LOAD = """
import os, time
open("/dev/shm/file", "wb").write(b"x" * 40_000_000)
shared = b"x" * 100_000_000
for _ in range(4):
    if os.fork() == 0:
        time.sleep(600)
open("loaded", "w")
while not os.path.exists("enough"):
    os.system("i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done")
time.sleep(600)
"""


@pytest.mark.accounts("root", "user")
def test_cpu_counts_short_lived_processes_and_memory_counts_shared_pages_once(kitbox):
    def figures():
        found = window.wait(r"^> box .* (\d+)% +([\d.]+) ([kMG])B")
        return int(found[1]), float(found[2]) * {"k": 0.001, "M": 1, "G": 1000}[found[3]]

    kitbox.write("load.py", LOAD)
    box = kitbox.create(name="box")
    window = Window(kitbox)
    window.start_top()
    _, before = figures()
    kitbox("exec", "-d", box.name, "python3", "load.py")
    wait_for((kitbox.workspace / "loaded").exists, "the load", 60)
    wait_for(lambda: (now := figures())[0] >= 10 and now[1] > before + 135, "the load to show", 30)
    kitbox.write("enough", "")
    wait_for(lambda: figures()[0] < 10, "the load to end", 30)
    assert figures()[1] < before + 300


def copy_record(kitbox, name, count):
    """Stopped sandboxes, without the time that it takes to make them."""
    with contextlib.closing(sqlite3.connect(kitbox.state / "state.db")) as state, state:
        columns = [row[1] for row in state.execute("PRAGMA table_info(sandboxes)") if row[1] not in ("id", "name")]
        rest = ", ".join(columns)
        state.executemany(f"INSERT INTO sandboxes (id, name, {rest}) SELECT ?, ?, {rest} FROM sandboxes WHERE name = ?",
                          [(f"{number:032x}", f"copy{number:03}", name) for number in range(count)])

    def remove():
        with contextlib.closing(sqlite3.connect(kitbox.state / "state.db")) as state, state:
            state.execute("DELETE FROM sandboxes WHERE name LIKE 'copy%'")
    kitbox.callback(remove)


def test_it_scrolls_follows_a_resize_and_keeps_a_sandboxs_text_as_text(kitbox):
    start_job(kitbox, "box", f"sleep 600 #{HOSTILE}" + "語" * 60)
    copy_record(kitbox, "box", 99)
    window = Window(kitbox)
    window.start_top()
    line = window.wait(r"^.*\\x1b\]0;owned\\x07\\x1b\[2J\\u202e日本語+…$")[0]
    assert len(line) + len(re.findall("[日本語]", line)) in (78, 79)
    assert window.state("#{pane_title}") != "owned" and "\033[36m" in window.screen(with_styles=True)
    window.wait(r"100 sandboxes, 1 running[\s\S]* v\n[\s\S]*NETWORK")
    window.press("End")
    window.wait(r" \^$[\s\S]*^> copy098")

    window.resize(40, 120)
    window.wait(r"WORKSPACE[\s\S]*copy080[\s\S]*^> copy098 .*/project$")
    for rows, columns in [(1, 1), (3, 7), (5, 30)]:
        window.resize(rows, columns)
    window.wait(r"^  SANDBOX +STATUS$[\s\S]*^> copy098 +stopped$")
    window.resize(24, 80)
    window.press("?")
    window.wait("Open a shell[\\s\\S]*Any key goes back")
    window.press("q", "q")
    window.wait_for_prompt()

    window.start_top("LC_ALL=C NO_COLOR=1 TERM=unheard-of kitbox top")
    window.wait(r"\\u202e\\u65.*\.\.\.$[\s\S]*no description of the terminal")
    assert window.screen().isascii() and not re.search(r"\033\[[\d;]*3[0-7]m", window.screen(with_styles=True))


def test_a_stuck_supervisor_and_a_count_that_hangs_do_not_freeze_it(kitbox):
    kitbox.create(name="calm")
    kitbox.create(name="stuck", options=["--private"])
    supervisor = supervisor_of(kitbox, "stuck")
    lock = os.open(folder_of(kitbox, "stuck"), os.O_RDONLY)
    kitbox.callback(os.close, lock)
    fcntl.flock(lock, fcntl.LOCK_EX)
    os.kill(supervisor, signal.SIGSTOP)
    window = Window(kitbox)
    window.start_top()
    window.wait(r"^> calm .* 0\n  stuck +host +running .*B$")

    window.press("Down", "z")
    window.wait(r"^> stuck +host +stopping")
    kitbox.write("new", "")
    window.press("Up")
    window.wait(r"^> calm .* 1\n  stuck +host +stopping")
    with contextlib.suppress(ProcessLookupError):
        os.kill(supervisor, signal.SIGCONT)
    fcntl.flock(lock, fcntl.LOCK_UN)
    window.wait(r"^  stuck +host +stopped .* 0$")

    # A fork refuses a sandbox that something keeps from stopping itself.
    kitbox("start", "stuck")
    window.wait(r"^  stuck +host +running .*%")
    kitbox("fork", "stuck", "twin")


@pytest.mark.no_sandbox
def test_the_terminal_is_left_as_it_was_found(kitbox):
    def check_sane(status):
        window.wait_for_prompt()
        window.enter('echo "status $? $(stty -g | cmp - modes && echo same)"')
        window.wait(rf"^status {status} same\n\S+\s*\Z")
        assert window.state("#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}") == "0 1 0"

    (kitbox.home / "sbx").symlink_to(PROGRAM)
    window = Window(kitbox)
    window.enter("stty -g >modes")
    window.start_top("~/sbx top")
    window.press("C-z")
    check_sane(148)
    window.start_top("fg")
    window.press("q")
    check_sane(0)
    window.start_top()
    window.press("C-c")
    check_sane(130)
    window.start_top()
    os.kill(dashboard_pid(window), signal.SIGTERM)
    check_sane(143)
    window.start_top()
    window.press("w")
    window.wait("Press any key")
    os.kill(dashboard_pid(window), signal.SIGTERM)
    check_sane(143)
    window.enter("TERM=dumb kitbox top")
    window.wait("can place its cursor")
    check_sane(1)

    # In a session of its own it gets no SIGHUP.
    window.start_top("setsid --wait kitbox top")
    ours = set(processes.descendants(int(window.state("#{pane_pid}"))))
    assert ours & set(processes.running("kitbox-top"))
    window.close()
    wait_for(lambda: not ours & set(processes.running("kitbox-top")), "the dashboard to end")

    refusal = kitbox("top", status=1).err
    assert all(word in refusal for word in ("needs a terminal", "kitbox ls", "kitbox ps", "kitbox requests", "--json"))
