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
