"""What the SSH agent and the Kit registry share as services. tests/unit/test_services.c has the runner alone."""

import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from world import oci, processes
from world.network import wait_for

AGENT = oci.capability("ssh-agent@1", {"phase": "runtime"})
REGISTRY = oci.capability("kit-registry@1")
NETWORK = oci.capability("network-policy@2", {"runtime": {"allow": ["a.test"]}})
# For each line of its input, it says whether its one connection to the service is answered.
CLIENT = """
import os, socket, sys
if sys.argv[1] == "kitbox-ssh-agent":
    service, request = socket.socket(socket.AF_UNIX), bytes([0, 0, 0, 1, 11])
    service.connect(os.environ["SSH_AUTH_SOCK"])
else:
    service = socket.create_connection(os.environ["KIT_REGISTRY"].split(":"))
    request = b"HEAD /v2/ HTTP/1.1\\r\\nHost: registry\\r\\n\\r\\n"
for _ in sys.stdin:
    try:
        service.sendall(request)
        answer = service.recv(4096)
    except ConnectionError:
        answer = b""
    print(answer[4:5] == bytes([12]) or b" 200 " in answer, flush=True)
"""
HELPERS = ["kitbox-ssh-agent", "kitbox-registry"]


class Connection:
    def __init__(self, box, helper):
        self.process = box.kitbox.start("exec", "-i", box.name, "/usr/bin/python3", "-c", CLIENT, helper)

    def is_answered(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        return {b"True\n": True, b"False\n": False}[self.process.stdout.readline()]


def start_agent(kitbox, name):
    socket = kitbox.home / name
    kitbox.spawn("ssh-agent", "-D", "-a", socket)
    wait_for(socket.exists, "the agent")
    return socket


def kit(kitbox, *capabilities):
    return kitbox.mixin(oci.descriptor(*capabilities), "tool")


@pytest.fixture
def box(kitbox):
    env = {"SSH_AUTH_SOCK": str(start_agent(kitbox, "agent")), "SOME_TOKEN": "made-up-token"}
    return kitbox.create(kits=[kit(kitbox, AGENT, REGISTRY, NETWORK)], env=env)


def test_a_killed_helper_comes_back_and_each_is_confined(box):
    supervisor = processes.the_only("kitbox-supervisor")
    assert processes.memory_holds(supervisor, b"made-up-token")
    for helper in HELPERS:
        first = processes.the_only(helper)
        old = Connection(box, helper)
        assert old.is_answered()
        os.kill(first, signal.SIGKILL)
        wait_for(lambda: not Path(f"/proc/{first}").exists(), "the helper to go")
        assert not old.is_answered() and Connection(box, helper).is_answered()

        server, client = sorted(processes.running(helper), key=lambda pid: not processes.descendants(pid))
        for pid in (server, client):
            status = processes.status_of(pid)
            assert (status["NoNewPrivs"], status["Seccomp"], int(status["CapPrm"], 16)) == ("1", "2", 0)
            assert not Path(f"/proc/{pid}/root/etc").exists() and not processes.memory_holds(pid, b"made-up-token")
        filters = [int(processes.status_of(pid)["Seccomp_filters"]) for pid in (supervisor, server, client)]
        assert filters == [filters[0] + more for more in range(3)]
    assert Path(f"/proc/{supervisor}/root/etc").exists()


def test_only_a_changed_or_removed_grant_cuts_its_connections(kitbox, box):
    agent, registry = (Connection(box, helper) for helper in HELPERS)
    assert agent.is_answered() and registry.is_answered()
    gone = {"SSH_AUTH_SOCK": str(kitbox.home / "gone")}
    kit(kitbox, AGENT, REGISTRY)
    assert "signing will fail" not in box.exec("true", env=gone).err
    assert agent.is_answered() and Connection(box, HELPERS[0]).is_answered()

    # A changed grant gets the agent of the command that applies it, and that command gets the warning.
    kit(kitbox, oci.capability("ssh-agent@1", {"phase": "runtime", "unrestricted": False, "sign": ["git"]}), REGISTRY)
    assert f"signing will fail: no SSH agent answers on {gone['SSH_AUTH_SOCK']}" in box.exec("true", env=gone).err
    assert not agent.is_answered()
    agent = Connection(box, HELPERS[0])
    assert not agent.is_answered()
    (kitbox.home / "gone").symlink_to(start_agent(kitbox, "later"))
    assert agent.is_answered()

    kit(kitbox, REGISTRY)
    box.exec("true")
    assert not processes.running(HELPERS[0])
    assert not agent.is_answered() and registry.is_answered()


def test_a_live_change_starts_a_new_registry_and_its_loss_stops_the_sandbox(kitbox):
    box = kitbox.create(kits=[kit(kitbox, NETWORK)])
    kitbox("exec", "-d", box.name, "sleep", "100")
    supervisor = processes.the_only("kitbox-supervisor")
    kit(kitbox, REGISTRY)
    kitbox("exec", "--yes", box.name, "sh", "-c", "curl -fsS --retry 5 --retry-connrefused http://$KIT_REGISTRY/v2/")
    registry = Connection(box, "kitbox-registry")
    assert registry.is_answered() and processes.the_only("kitbox-supervisor") == supervisor

    kit(kitbox)
    assert "cannot give up" in box.exec("true").err
    assert registry.process.wait(20) != 0 and not processes.running("kitbox-registry")


@pytest.mark.parametrize("grant, helper", zip([AGENT, REGISTRY], HELPERS), ids=HELPERS)
def test_a_grant_can_be_taken_back_after_the_command_that_gave_it_was_killed(kitbox, grant, helper):
    env = {"SSH_AUTH_SOCK": str(start_agent(kitbox, "agent"))}
    box = kitbox.create(kits=[kit(kitbox, NETWORK)], env=env)
    kitbox("exec", "-d", box.name, "sleep", "100")
    supervisor = processes.the_only("kitbox-supervisor")

    def awaits_the_supervisor():
        with closing(sqlite3.connect(f"file:{kitbox.state}/state.db?mode=ro", uri=True)) as state:
            [plan] = state.execute("SELECT plan FROM sandboxes").fetchone()
        return grant["type"] in plan and processes.status_of(command.pid)["State"].startswith("S")

    kit(kitbox, grant)
    os.kill(supervisor, signal.SIGSTOP)
    try:
        command = kitbox.start("exec", "--yes", box.name, "true", env=env)
        wait_for(awaits_the_supervisor, "the command to send the change")
        command.kill()
        command.wait(20)
    finally:
        os.kill(supervisor, signal.SIGCONT)
    wait_for(lambda: processes.running(helper), "the helper")

    kit(kitbox, NETWORK)
    kitbox("exec", "--yes", box.name, "true", env=env)
    assert not processes.running(helper)


def test_an_open_question_holds_up_nothing_and_goes_with_its_grant(kitbox):
    env = {"SSH_AUTH_SOCK": str(start_agent(kitbox, "agent"))}
    kitbox.host("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", kitbox.home / "key")
    kitbox.host("ssh-add", kitbox.home / "key", env=env)
    kitbox.write("key.pub", (kitbox.home / "key.pub").read_text())
    asking = kitbox.home / "asking"
    askpass = f'#!/bin/sh\necho $$ $SSH_ASKPASS_PROMPT >{asking}.new; mv {asking}.new {asking}; exec sleep 60\n'
    env["SSH_ASKPASS"] = str(kitbox.write(kitbox.home / "askpass", askpass, 0o755))
    box = kitbox.create(kits=[kit(kitbox, AGENT)], options=["--ssh-confirm"], env=env)
    signer = kitbox.start("exec", box.name, "sh", "-c", "echo text | ssh-keygen -Y sign -n git -f key.pub")
    wait_for(asking.exists, "the question")
    pid, prompt = asking.read_text().split()
    box.exec("ssh-add", "-l")
    assert prompt == "confirm" and Path(f"/proc/{pid}").exists()

    kit(kitbox)
    box.exec("true")
    assert not Path(f"/proc/{pid}").exists() and signer.wait(20) != 0
