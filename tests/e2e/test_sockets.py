"""Unix sockets and named pipes in shared folders."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import ANY

import pytest

from world import oci, places
from world.kitbox import PROGRAM, Sandbox
from world.network import wait_for

PEERS = Path(__file__).parent / "peers"
KINDS = {"stream": socket.SOCK_STREAM, "seqpacket": socket.SOCK_SEQPACKET, "datagram": socket.SOCK_DGRAM}
KERNELS = pytest.mark.parametrize("kernel", ["this", "5.15"])
NS_ONLY = pytest.mark.ns_only("a VM has a kernel of its own, in which no socket of the host exists")


def create(kitbox, kernel, *operands):
    """The supervisor chooses how sockets are guarded, and inherits the filter that makes the kernel look old."""
    kitbox.write("peer.py", (PEERS / "sockets.py").read_text())
    command = ["create", "--name", "box", *kitbox.back_end(), "--offline", *operands]
    if kernel != "this":
        subprocess.run([sys.executable, PEERS / "old_kernel.py", kernel, str(kitbox.uid), PROGRAM, *command],
                       env=kitbox.env, cwd=kitbox.workspace, check=True, timeout=60 * places.SLOWNESS)
    else:
        kitbox(*command)
    return Sandbox(kitbox, "box")


def peer(box, *words, user=()):
    return box.kitbox("exec", *user, box.name, "--", "python3", "peer.py", *words).json()


def serve(kitbox, path, kind="stream"):
    server = kitbox.enter_context(socket.socket(socket.AF_UNIX, KINDS[kind]))
    path = kitbox.workspace / path
    path.unlink(missing_ok=True)
    server.bind(str(path))
    os.chown(path, kitbox.uid, kitbox.uid)
    path.chmod(0o777)
    if kind != "datagram":
        server.listen(64)
    server.setblocking(False)
    return server


def was_reached(server):
    try:
        server.recv(1) if server.type == socket.SOCK_DGRAM else server.accept()
    except BlockingIOError:
        return False
    return True


@KERNELS
@NS_ONLY
@pytest.mark.accounts("root", "user", "nosubid")
def test_the_hosts_sockets_in_a_workspace_are_out_of_reach(kitbox, kernel):
    docs = kitbox.mkdir(kitbox.home / "docs")
    paths = [f"{folder}{kind}-early" for folder in ("", "../docs/") for kind in KINDS]
    servers = [serve(kitbox, path, Path(path).name.split("-")[0]) for path in paths]
    box = create(kitbox, kernel, "host", ".", f"{docs}:ro")
    servers += [serve(kitbox, f"{kind}-late", kind) for kind in KINDS]
    box.sh("mkdir sub; ln -s stream-late stream-link; ln stream-late sub/stream-hard; mv seqpacket-late sub")
    paths += ["stream-link", "sub/stream-hard", "sub/seqpacket-late", "datagram-late"]

    for user in [[]] if kitbox.uid == places.ACCOUNTS["nosubid"].uid else [[], ["-u", "root"]]:
        assert set(peer(box, "reach", *paths, user=user).values()) == {"EACCES"}
        assert len(peer(box, "send_messages", "datagram-late", user=user)) == 5
    assert not any(map(was_reached, servers))

    assert set(kitbox.host("python3", "peer.py", "reach", *paths).json().values()) == {"ok"}
    assert was_reached(servers[0]) and was_reached(servers[-1])


@KERNELS
@NS_ONLY
def test_no_second_thread_wins_a_race_to_the_hosts_socket(kitbox, kernel):
    server = serve(kitbox, "host")
    server.listen(4096)
    assert peer(create(kitbox, kernel, "host", "."), "race", "host") > 0
    assert not was_reached(server)


@KERNELS
@NS_ONLY
def test_another_sandboxs_socket_is_out_of_reach(kitbox, kernel):
    box = create(kitbox, kernel, "host", ".")
    script = "import socket; s = socket.socket(socket.AF_UNIX); s.bind('stream-b'); s.listen(99); print(); input()"
    other = kitbox.create()
    server = kitbox.start("exec", "-i", other.name, "python3", "-uc", script)
    server.stdout.readline()
    assert set(peer(other, "reach", "stream-b").values()) == {"ok"}
    refused = box.exec("python3", "peer.py", "reach", "stream-b")
    assert set(refused.json().values()) == {"EACCES"}
    if kernel != "this":
        assert "--share-socket" in refused.err + kitbox("ls").err


@KERNELS
@NS_ONLY
def test_sockets_in_a_host_mount_and_in_the_hosts_programs_are_out_of_reach(kitbox, kernel):
    programs = Path("/usr/local/games")
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", programs], check=True)
    kitbox.callback(subprocess.run, ["umount", "--lazy", programs], check=True)
    kit = kitbox.mixin(oci.descriptor(oci.capability("host-mount@1", {"path": "/cache"})))
    box = create(kitbox, kernel, "--yes", "--kit", kit, "host", ".")
    [mount] = kitbox.state.glob("volumes/*/data")
    servers = [serve(kitbox, folder / f"{kind}-host", kind) for folder in (mount, programs) for kind in KINDS]
    found = peer(box, "reach", *(f"{folder}/{kind}-host" for folder in ("/cache", programs) for kind in KINDS))
    assert {outcome for call, outcome in found.items() if "/cwd/" not in call} == {"EACCES"}
    assert not any(map(was_reached, servers))
    assert kitbox.host("python3", "peer.py", "reach", programs / "stream-host").status == 0 and was_reached(servers[3])


@pytest.mark.parametrize("account, kernel", [("user", "this"), ("root", "5.15"), ("user", "6.12")])
@NS_ONLY
def test_the_sandboxs_own_sockets_work_in_a_workspace(kitbox, kernel):
    serve(kitbox, "stale").close()
    box = create(kitbox, kernel, "host", ".")
    for path in ("own", "/tmp/own"):
        assert peer(box, "own_peers", path, user=["-u", "root"]) == [*[[True, 5, 7]] * 3, "EACCES"]
    assert peer(box, "own_datagrams") == [0, 1, "ONE", "TWO", "three", "four"]
    assert peer(box, "own_waits") == ["EAGAIN", "ok", True, "EINTR", "ok", "ok", "ECONNREFUSED", "ECONNREFUSED",
                                      "ENOENT"]
    # Landlock refuses these unless it is told otherwise.
    box.sh("for d in . /tmp; do mkdir $d/a $d/b; touch $d/a/f; ln $d/a/f $d/b/f; done")


@pytest.mark.parametrize("kernel", ["this", "6.12"])
@NS_ONLY
def test_real_programs_find_their_own_sockets_in_a_workspace(kitbox, kernel):
    postgres = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    assert create(kitbox, kernel, "host", ".").sh(f"""
        tmux -S tmux new-session -d -s made sleep 600; tmux -S tmux ls -F '#S'

        bus=$(dbus-daemon --session --fork --print-address --address="unix:path=$PWD/bus")
        DBUS_SESSION_BUS_ADDRESS=$bus dbus-send --print-reply=literal --dest=org.freedesktop.DBus / \\
            org.freedesktop.DBus.GetConnectionUnixUser string::1.0 | xargs

        socat -u UNIX-RECVFROM:log - & until [ -S log ]; do sleep 0.05; done
        logger -d -u log --rfc3164 -t tag logged; wait; echo

        PATH={postgres}:$PATH; initdb --no-sync --auth=peer /tmp/data > /dev/null
        pg_ctl -s -D /tmp/data -l /tmp/log -o "-h '' -k $PWD -F" start; psql -h "$PWD" -Atc 'select user' postgres
    """, timeout=120).out.replace(": ", "\n").split("\n")[:5] == ["made", "uint32 1000", ANY, "logged", "agent"]


def echo(kitbox, path, name):
    """A server that answers each client with its own name and all that the client sent. Returns its `stop`."""
    server = serve(kitbox, path)
    server.setblocking(True)

    def answer():
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as client, contextlib.suppress(OSError):
                    client.sendall(name.encode() + b" " + client.makefile("rb").read())

    thread = threading.Thread(target=answer)
    thread.start()

    def stop():
        server.shutdown(socket.SHUT_RDWR)
        thread.join()

    kitbox.callback(stop)
    return stop


@pytest.mark.parametrize("account, isolation, kernel", [
    ("root", "ns", "this"), ("user", "ns", "this"), ("nosubid", "ns", "5.15"), ("root", "vm", "this")])
def test_a_socket_that_is_shared_by_name_is_reached_also_when_its_server_restarts(kitbox, kernel):
    real = kitbox.mkdir(kitbox.home / "run")
    (kitbox.home / "link").symlink_to("run")
    kitbox.mkdir("tmp")
    paths = [kitbox.workspace / "tmp/app.sock", kitbox.mkdir(kitbox.home / "docs") / "app.sock",
             kitbox.home / "link/app.sock"]
    stops = [echo(kitbox, path, f"first{number}") for number, path in enumerate(paths)]
    unshared = {f"{kind}-other": serve(kitbox, f"{kind}-other", kind) for kind in KINDS}
    options = [word for path in ("tmp/app.sock", *paths[1:]) for word in ("--share-socket", path)]
    log = serve(kitbox, "tmp/log", "datagram")
    options += ["--share-socket", "tmp/log"]
    box = create(kitbox, kernel, *options, "host", ".", "../docs:ro")

    assert peer(box, "ask", *paths, real / "app.sock") == [f"first{number} hello" for number in (0, 1, 2, 2)]
    assert set(peer(box, "reach", *unshared).values()) == {"ECONNREFUSED" if kitbox.isolation == "vm" else "EACCES"}
    assert not any(map(was_reached, unshared.values()))
    peer(box, "tell", "tmp/log", "40")
    log.settimeout(30 * places.SLOWNESS)
    assert [int(log.recv(9)) for _ in range(40)] == list(range(40))
    shared = [paths[1], paths[0], kitbox.workspace / "tmp/log", paths[2]]
    assert kitbox("inspect", "box", "--json").json()["sockets"] == list(map(str, shared))
    assert str(paths[0]) in kitbox("inspect", "box").out

    for stop in stops:
        stop()
    shutil.rmtree(kitbox.workspace / "tmp")
    kitbox.mkdir("tmp")
    log = serve(kitbox, "tmp/log", "datagram")
    for path in paths:
        echo(kitbox, path, "second")
    wait_for(lambda: peer(box, "ask", *paths) == ["second hello"] * 3, "the new servers")
    peer(box, "tell", "tmp/log", "1")
    log.settimeout(30 * places.SLOWNESS)
    assert log.recv(9) == b"0"
    assert kitbox("run", *options, "box", "--", "echo", "again").out == "again\n"


def test_recreate_adds_and_drops_a_shared_socket(kitbox):
    path = kitbox.home / "app.sock"
    box = create(kitbox, "this", "host", ".")
    assert "recreate" in kitbox("run", "--share-socket", path, "box", "--", "true", status=125).err
    assert "no socket" in kitbox("recreate", "box", "--share-socket", path).err
    echo(kitbox, path, "late")
    assert peer(box, "ask", path) == ["late hello"]
    kitbox("stop", "box")
    assert peer(box, "ask", path) == ["late hello"]
    kitbox("recreate", "box")
    assert peer(box, "ask", path) == ["late hello"]
    kitbox("recreate", "box", "--without-socket", path)
    assert peer(box, "ask", path) == ["ENOENT"]


@NS_ONLY
def test_a_sandbox_cannot_point_a_shared_name_at_another_socket(kitbox):
    kitbox.mkdir("a")
    kitbox.mkdir("b")
    echo(kitbox, "a/other.sock", "private")
    echo(kitbox, "b/app.sock", "private")
    box = create(kitbox, "this", "--share-socket", "a/app.sock", "host", ".")
    shared = kitbox.workspace / "a/app.sock"
    for trick in ("ln -s other.sock a/app.sock", "ln a/other.sock a/app.sock", "mv a c; mv b a; ln -s a b"):
        shared.unlink(missing_ok=True)
        box.sh(trick)
        assert "private" not in peer(box, "ask", "/dev/shared-socket-0", "a/app.sock")[0]
        assert "private" in kitbox.host("python3", "peer.py", "ask", "a/app.sock").out
    assert "symbolic link" in kitbox.run("true", options=["--share-socket", "b/app.sock"], status=125).err
    echo(kitbox, shared, "public")
    assert peer(box, "ask", "/dev/shared-socket-0") == ["public hello"]


def test_what_cannot_be_shared_as_a_socket_is_refused(kitbox):
    kitbox.create()
    [control] = kitbox.state.glob("sandboxes/*/control")
    serve(kitbox, "packets", "seqpacket")
    serve(kitbox, "app.sock")
    for options, cause in (([control], "own state"), (["packets"], "seqpacket"), (["."], "is none"),
                           (["@name"], "abstract"), (["app.sock", "--hide", "*.sock"], "hidden")):
        assert cause in kitbox.run("true", options=["--share-socket", *options], status=125).err


@pytest.mark.accounts("root", "user")
def test_the_hosts_named_pipes_lead_nowhere_and_the_sandboxs_own_work(kitbox):
    pipes = [kitbox.mkdir(kitbox.home / "docs/deep") / "pipe", kitbox.mkdir("tmp") / "pipe"]
    kitbox.host("mkfifo", *pipes)
    readers = [kitbox.enter_context(open(os.open(pipe, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0))
               for pipe in pipes]
    box = create(kitbox, "this", "host", ".", "../docs:ro")
    for pipe, reader in zip(pipes, readers):
        box.exec("sh", "-c", f"echo inside 1<> {pipe}", status=None)
        assert reader.read() is None
        kitbox.host("sh", "-c", f"echo outside > {pipe}")
        assert reader.read() == b"outside\n"
    box.sh("mkfifo own")
    kitbox("stop", "box")
    assert box.sh("echo through > own & cat own; rm own").out == "through\n"


@NS_ONLY
@KERNELS
@pytest.mark.accounts("root", "user")
def test_through_the_guard_only_the_sandboxs_own_sockets_answer(kitbox, kernel):
    program = """import socket
own = socket.socket(socket.AF_UNIX); own.bind("own.sock"); own.listen()
print([socket.socket(socket.AF_UNIX).connect_ex(name) == 0 for name in ("own.sock", "host.sock")])"""
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(kitbox.workspace / "host.sock"))
        (kitbox.workspace / "host.sock").chmod(0o777)
        server.listen()
        box = create(kitbox, kernel, "--hide", ".env", "host", ".")
        assert box.exec("python3", "-c", program).out == "[True, False]\n"
