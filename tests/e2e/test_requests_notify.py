"""The user hears of a blocked request on the terminal that watches the sandbox, or else on the desktop."""

import re
import shutil

import pytest

from world.credentials import SESSION_BUS
from world.kitbox import PROGRAM
from world.network import wait_for

ST = "\x1b\\"


def news(sandbox, what):
    return f"Sandbox {sandbox.name} was refused {what}. To answer: kitbox requests"


def stand_in(kitbox, folder, log):
    """A notify-send that writes down its arguments, and then hangs."""
    kitbox.write(folder / "notify-send", f'#!/bin/sh\nprintf "%s\\n" "$@" >> {log}\nexec sleep 600\n', 0o755)
    kitbox.env["PATH"] = f"{folder}:{kitbox.env['PATH']}"


def lines_of(log):
    return log.read_text().splitlines() if log.exists() else []


def test_the_desktop_is_told_by_a_program_that_no_sandbox_wrote(kitbox):
    told, planted = kitbox.home / "told", kitbox.home / "planted"
    stand_in(kitbox, kitbox.home / "bin", told)
    stand_in(kitbox, kitbox.workspace / "bin", planted)
    quiet = kitbox.create(env={"KITBOX_NOTIFY": "off"})
    sandbox = kitbox.create()
    quiet.exec("curl", "-s", "http://quiet.test/")
    piped = sandbox.exec("curl", "-s", "-o/dev/null", "http://a.test/<b>read-me</b>", env={"TERM": "xterm-kitty"})
    assert (piped.out, piped.err) == ("", "")
    wait_for(lambda: len(lines_of(told)) >= 4)

    # The program hangs, and holds up nothing. What follows within the pause is not announced.
    sandbox.exec("curl", "-s", "http://flood[1-20].test/")
    assert len(kitbox("requests", sandbox.name, "--json").json()["requests"]) == 21
    kitbox("stop", sandbox.name, quiet.name)
    assert lines_of(told) == ["--app-name=kitbox", "--", "kitbox blocked a request", news(sandbox, "a.test:80")]
    assert not planted.exists()


@pytest.mark.parametrize("client", ["busctl", "gdbus"])
def test_the_desktop_is_told_over_the_session_bus(kitbox, client):
    if not shutil.which(client):
        pytest.skip(f"this host has no {client}")
    run = kitbox.mkdir(kitbox.home / "run")
    config = kitbox.write(run / "bus.conf", SESSION_BUS.format(socket=run / "bus"))
    kitbox.env["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={run}/bus"
    kitbox.spawn("dbus-daemon", "--nofork", f"--config-file={config}")
    wait_for((run / "bus").exists, "the session bus")
    with open(run / "calls", "wb") as calls:
        kitbox.spawn("dbus-monitor", "--session", stdout=calls.fileno())
    wait_for(lambda: "NameLost" in (run / "calls").read_text(), "the monitor")

    programs = kitbox.mkdir(kitbox.home / "bin")
    for name in (client, "newuidmap", "newgidmap"):
        (programs / name).symlink_to(shutil.which(name))
    sandbox = kitbox.create(env={"PATH": str(programs)})
    sandbox.exec("curl", "-s", "http://a.test/")
    call = wait_for(lambda: re.search(r"interface=org.freedesktop.Notifications; member=Notify\n(.*int32 -1)",
                                      (run / "calls").read_text(), re.S))
    assert " ".join(call[1].split()) == (f'string "kitbox" uint32 0 string "" string "kitbox blocked a request" '
                                         f'string "{news(sandbox, "a.test:80")}" array [ ] array [ ] int32 -1')


def watch(kitbox, variables, *words):
    terminal = kitbox.terminal(*variables.split(), PROGRAM, *words, program="env")
    terminal.expect("ready")
    return terminal


def test_each_terminal_gets_its_own_kind_between_whole_sequences(kitbox):
    told = kitbox.home / "told"
    stand_in(kitbox, kitbox.home / "bin", told)
    sandbox = kitbox.create()
    text = news(sandbox, "a.test:80")
    kinds = {
        "TERM=xterm-kitty": f"\x1b]99;;kitbox: {text}{ST}",
        "TERM=foot": f"\x1b]777;notify;kitbox blocked a request;{text}{ST}",
        "TERM_PROGRAM=iTerm.app": f"\x1b]9;kitbox: {text}{ST}",
        "TERM=xterm": f"\x1b]9;kitbox: {text}{ST}\a",
        "TERM=tmux-256color": f"\x1bPtmux;\x1b\x1b]9;kitbox: {text}\x1b{ST}{ST}\a",
        "TERM=linux": "\a",
        "KITBOX_NOTIFY=bell": "\a",
        "KITBOX_NOTIFY=off": "",
    }
    idle = ["exec", "-it", sandbox.name, "sh", "-c", "stty -echo; printf ready; read line; printf done"]
    terminals = {variables: watch(kitbox, variables, *idle) for variables in kinds}
    halfway = watch(kitbox, "KITBOX_NOTIFY=bell KITBOX_TERMINAL_FILTER=off", *idle[:-1],
                    r"stty -echo; printf 'ready\033]0;ti'; read line; printf 'tle\007'; read line")
    halfway.expect("ti")

    sandbox.exec("curl", "-gs", "http://a.test/%1b]52;c;x%07")
    for variables, sequences in kinds.items():
        terminal = terminals[variables]
        terminal.expect(re.escape(sequences))
        terminal.send("\n")
        assert terminal.wait() == 0 and f"ready{sequences}done" in terminal.output
    halfway.send("\n")
    halfway.expect("tle\a\a")
    assert not told.exists()


def test_an_attached_tmux_rings_and_its_screen_stays_as_it_is(kitbox):
    told = kitbox.home / "told"
    stand_in(kitbox, kitbox.home / "bin", told)
    sandbox = kitbox.create()
    started = watch(kitbox, "", "run", sandbox.name, "--", "sh", "-c", r"printf '\033[?1049h\033[5;5Hready'; read line")
    started.send("\x10\x11")
    assert started.wait() == 0

    def tmux(*words, **how):
        return kitbox.host("tmux", "-S", kitbox.home / "tmux", *words, **how).out

    kitbox.callback(tmux, "kill-server", status=None)
    tmux("new-session", "-d", PROGRAM, "attach", sandbox.name)
    wait_for(lambda: "ready" in tmux("capture-pane", "-p"))
    screen = tmux("capture-pane", "-pe")
    sandbox.exec("curl", "-s", "http://a.test/")
    wait_for(lambda: tmux("display-message", "-p", "#{window_bell_flag}") == "1\n")
    assert tmux("capture-pane", "-pe") == screen
    wait_for(lambda: news(sandbox, "a.test:80") in lines_of(told))
