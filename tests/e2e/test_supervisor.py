"""The control protocol, spoken by hand: the supervisor boots alone, and checks its caller's version."""

import json
import os
import signal
import socket
import sqlite3
import struct
import subprocess
from contextlib import closing, contextmanager

import pytest

from world import oci, places, processes
from world.network import wait_for

pytestmark = [pytest.mark.accounts("root"), pytest.mark.ns_only("it does not depend on the back end")]


def send(connection, fds=(), **message):
    text = json.dumps(message).encode()
    socket.send_fds(connection, [struct.pack("!I", len(text)) + text], list(fds))


def receive(connection):
    length, = struct.unpack("!I", connection.recv(4, socket.MSG_WAITALL))
    return json.loads(connection.recv(length, socket.MSG_WAITALL))


@contextmanager
def supervisor_asked_to_start(kitbox, sandbox_id, version):
    ours, theirs = socket.socketpair()
    ours.settimeout(30)
    process = kitbox.spawn("sh", "-c", 'exec "$0" 3<&0 </dev/null', places.PROGRAMS / "kitbox-supervisor",
                           stdin=theirs.fileno(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    theirs.close()
    folder = os.open(kitbox.state / "sandboxes" / sandbox_id, os.O_RDONLY)
    send(ours, [folder], op="start", id=sandbox_id, version=version)
    os.close(folder)
    try:
        yield ours
    finally:
        ours.close()
        process.terminate()
        process.wait(30)


def test_the_supervisor_boots_with_no_command_to_lead_it(kitbox):
    hooks = oci.capability("lifecycle@1", {
        "install": [{"command": ["sh", "-c", "echo install >/tmp/order"], "user": "agent"}],
        "startup": [{"command": ["sh", "-c", "echo startup >>/tmp/order"]}],
    })
    box = kitbox.create(kits=[kitbox.mixin(oci.descriptor(hooks))])
    sandbox_id = kitbox("inspect", "--json", box.name).json()["id"]
    kitbox("stop", box.name)
    (kitbox.state / "sandboxes" / sandbox_id / "root-1/installed").unlink()

    with supervisor_asked_to_start(kitbox, sandbox_id, version=2) as connection:
        assert "different versions" in receive(connection)["error"]
    with supervisor_asked_to_start(kitbox, sandbox_id, version=1) as connection:
        assert receive(connection)["progress"].startswith("running hook")
        assert receive(connection) == {}
        assert box.exec("cat", "/tmp/order").out == "install\nstartup\n"

        send(connection, op="stay", version=2)
        assert "older kitbox" in receive(connection)["error"]
        send(connection, op="stay", version=1)
        assert "error" not in receive(connection)


@pytest.mark.parametrize("victim", ["the command", "kitbox-supervisor", "kitbox-boot", "nobody, but a stop"])
def test_a_boot_that_is_cut_off_in_a_hook_leaves_nothing_running_and_can_be_repeated(kitbox, victim):
    script = f"cd {kitbox.workspace}; if rm hold; then exec sleep 100; fi"
    hooks = oci.capability("lifecycle@1", {"startup": [{"command": script}]})
    box = kitbox.create(kits=[kitbox.mixin(oci.descriptor(hooks))])
    kitbox("stop", box.name)
    hold = kitbox.write("hold", "")
    command = kitbox.start("exec", box.name, "true")
    wait_for(lambda: not hold.exists(), "the hook")
    pids = {processes.status_of(pid)["Name"]: pid for pid in processes.running("kitbox-supervisor")}
    pids["the command"] = command.pid
    if victim == "nobody, but a stop":
        kitbox("stop", box.name)
    else:
        os.kill(pids[victim[:15]], signal.SIGKILL)  # the kernel cuts a name there
    assert command.wait(20) == (-signal.SIGKILL if victim == "the command" else 125)
    wait_for(lambda: not processes.running("kitbox-supervisor") + processes.running("kitbox-init"), "all to end")
    box.exec("true")


@pytest.mark.parametrize("change, cause", [("json_remove(settings, '$.offline')", "is damaged"),
                                           ("json_set(settings, '$.future', json('true'))", "newer kitbox")])
def test_a_record_that_cannot_be_understood_does_not_start(kitbox, change, cause):
    box = kitbox.create(options=["--offline"])
    kitbox("stop", box.name)
    box.exec("true")
    kitbox("stop", box.name)
    with closing(sqlite3.connect(kitbox.state / "state.db")) as state, state:
        state.execute(f"UPDATE sandboxes SET settings = {change}")
    assert cause in box.exec("true", status=125).err
    kitbox("rm", box.name)
    assert box.name not in kitbox("ls").out
