"""What root makes in a workspace is handed to the host user, without a stall, and also after a crash."""

import os
import signal
import socket
import subprocess

import pytest

from world import processes
from world.network import wait_for
from world.scarce import small_disk

pytestmark = pytest.mark.ns_only("a VM's file server gives each file its owner at once")
SERVER = ("import socket\nserver = socket.create_server(('', 80))\nprint('up', flush=True)\n"
          "while True: server.accept()[0].sendall(b'hello')")


def as_root(kitbox, script):
    """Runs until its input ends."""
    command = kitbox.start("exec", "-i", "-u", "root", "box", "sh", "-ec", f"{script}; echo done; cat")
    assert command.stdout.readline() == b"done\n"
    return command


@pytest.mark.accounts("root", "user")
def test_ports_and_other_commands_go_on_during_the_walk(kitbox):
    disk = small_disk(kitbox, 64, inodes=1000)
    kitbox("create", "--name", "box", *kitbox.options(), "-p", "8310:80", "host", disk)
    assert kitbox.start("exec", "box", "/usr/bin/python3", "-c", SERVER).stdout.readline() == b"up\n"
    command = as_root(kitbox, "touch made")
    supervisor = processes.the_only("kitbox-supervisor")

    # On a frozen disk the walk lasts for as long as the test wants.
    subprocess.run(["fsfreeze", "--freeze", disk.parent], check=True)
    try:
        command.stdin.close()
        wait_for(lambda: set(processes.running("kitbox-supervisor")) - {supervisor}, "the walk")
        with socket.create_connection(("127.0.0.1", 8310), timeout=10) as client:
            assert client.recv(5) == b"hello"
        assert kitbox("exec", "box", "echo", "meanwhile", timeout=10).out == "meanwhile\n"
        assert command.poll() is None
    finally:
        subprocess.run(["fsfreeze", "--unfreeze", disk.parent], check=True)
    assert command.wait(30) == 0
    assert (disk / "made").stat().st_uid == kitbox.uid


@pytest.mark.accounts("root", "user")
def test_what_nobody_makes_is_handed_over_and_a_strangers_files_are_not(kitbox):
    """To an ordinary user's sandbox, every id that it lacks looks like nobody's."""
    box = kitbox.create(name="box")
    os.chown(kitbox.write("theirs", ""), 4321, 5432)
    os.chown(kitbox.write("of-a-group", ""), kitbox.uid, 5432)
    script = "mkdir -m 700 cache; touch cache/file; chown -R 65534:65534 cache"
    kitbox("exec", "-u", "root", box.name, "sh", "-ec", script)
    owners = [((kitbox.workspace / name).stat().st_uid, (kitbox.workspace / name).stat().st_gid)
              for name in ("cache", "cache/file", "theirs", "of-a-group")]
    assert owners == [(kitbox.uid, kitbox.uid)] * 2 + [(4321, 5432), (kitbox.uid, 5432)]


def test_a_command_that_ends_first_does_not_use_up_the_walk(kitbox):
    box = kitbox.create(name="box")
    command = as_root(kitbox, "echo done; read -r _; touch late")
    box.exec("true")
    command.communicate(b"\n", timeout=30)
    assert (kitbox.workspace / "late").stat().st_uid == kitbox.uid


@pytest.mark.parametrize("account, next_command", [
    ("user", ["start", "box"]), ("root", ["start", "box"]), ("user", ["rm", "box"]), ("user", ["stop", "box"]),
    ("user", ["recreate", "--yes", "box"]), ("user", ["ls"])],
    ids=lambda value: value[0] if len(value[0]) > 1 else value)
def test_files_are_handed_over_after_a_crash(kitbox, next_command):
    if next_command == ["ls"]:
        kitbox("run", "--rm", "-d", "--name", "box", *kitbox.options(), "host", ".", "--", "sleep", "100")
    else:
        kitbox.create(name="box")
    command = as_root(kitbox, "mkdir -m 700 folder; touch folder/file")
    supervisor = processes.the_only("kitbox-supervisor")
    os.kill(supervisor, signal.SIGKILL)
    command.wait(30)
    wait_for(lambda: not processes.running("kitbox-supervisor"), "the supervisor to go")
    made = [kitbox.workspace / "folder", kitbox.workspace / "folder/file"]
    assert all(path.stat().st_uid != kitbox.uid for path in made)
    kitbox(*next_command)
    assert [(path.stat().st_uid, path.stat().st_gid) for path in made] == [(kitbox.uid, kitbox.uid)] * 2
