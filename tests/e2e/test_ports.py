"""port@1, -p and `kitbox ports`."""

import contextlib
import os
import socket
import sqlite3
import threading
import time

import pytest

from world import oci, places
from world.network import wait_for

# Answers with the address that it listens on, and then with what it gets.
SERVER = """
import os, socket, sys, threading
def talk(client, name):
    client.sendall(name + b"\\n")
    while data := client.recv(65536):
        client.sendall(data)
    client.sendall(b"bye")
    client.close()
def serve(sock, name):
    while sock.type == socket.SOCK_DGRAM:
        data, peer = sock.recvfrom(65536)
        sock.sendto(name + b"\\n" + data, peer)
    while True:
        threading.Thread(target=talk, args=(sock.accept()[0], name)).start()
services = []
for word in sys.argv[1:]:
    kind, address, port = word.split(",")
    sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET,
                         socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM)
    if ":" in address:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    sock.bind((address, int(port)))
    if kind == "tcp":
        sock.listen(512)
    services.append((sock, address.encode()))
for service in services:
    threading.Thread(target=serve, args=service).start()
open("serving", "w").close()
"""


def serve(sandbox, *services):
    kitbox = sandbox.kitbox
    ready = kitbox.workspace / "serving"
    ready.unlink(missing_ok=True)
    kitbox("exec", "-d", sandbox.name, "/usr/bin/python3", "-c", SERVER, *services)
    wait_for(ready.exists, "the server")


def kit(kitbox, *configs):
    return kitbox.mixin(oci.descriptor(*(oci.capability("port@1", config) for config in configs)))


def listed(sandbox, *options):
    ports = sandbox.kitbox("ports", sandbox.name, "--json", *options).json()["ports"]
    return {f"{port['sandboxPort']}/{port['protocol']}": (port["hostIp"], port["hostPort"]) for port in ports}


def greeting(address):
    with socket.create_connection(address, 10) as client:
        return client.recv(100).decode().strip()


def ask(address, data):
    with socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.settimeout(10)
        client.connect(address)
        client.send(data)
        return client.recv(65536)


@pytest.mark.accounts("root", "user", "nosubid")
@pytest.mark.requirement("port@1/published-when-granted", "port@1/host-binding-default", "port@1/name-surfaced")
def test_a_kits_ports_are_published_on_loopback_at_every_start(kitbox):
    ports = kit(kitbox, {"container": 80, "name": "devserver"}, {"container": 53, "transport": "udp"})
    sandbox = kitbox.create(kits=[ports])
    for _ in range(2):
        serve(sandbox, "tcp,0.0.0.0,80", "udp,0.0.0.0,53")
        where = listed(sandbox)
        assert greeting(where["80/tcp"]) == "0.0.0.0"
        for data in (b"", b"hello", os.urandom(60000)):
            assert ask(where["53/udp"], data) == b"0.0.0.0\n" + data
        with pytest.raises(ConnectionRefusedError):
            greeting((places.HOST_V4, where["80/tcp"][1]))
        for command in ("ports", "inspect"):
            lines = kitbox(command, sandbox.name).out.splitlines()
            assert any(f"127.0.0.1:{where['80/tcp'][1]} " in line and "devserver" in line for line in lines)
        kitbox("stop", sandbox.name)
        with pytest.raises(ConnectionRefusedError):
            greeting(where["80/tcp"])


@pytest.mark.requirement("port@1/host-side-allocated-by-host")
def test_only_the_user_chooses_a_host_port(kitbox):
    ports = kit(kitbox, {"container": 3000, "name": "web"})
    first, second = (listed(kitbox.create(kits=[ports]))["3000/tcp"] for _ in range(2))
    assert len({first[1], second[1], 3000}) == 3
    assert "host" in kitbox.run("true", kits=[kit(kitbox, {"container": 3000, "host": 3000})], status=125).err
    pinned = kitbox.create(kits=[ports], options=["-p", "8300:3000"])
    assert [(port["hostPort"], port["name"]) for port in kitbox("ports", pinned.name, "--json").json()["ports"]] == [
        (8300, "web")]
    assert "127.0.0.1:8300: Address already in use" in kitbox.run("true", options=["-p", "8300:1"], status=125).err


@pytest.mark.requirement("port@1/family-honored")
def test_the_service_is_reached_over_the_declared_family_alone(kitbox):
    families = {1: None, 2: "ipv6", 3: "dual", 4: "dual", 5: None, 6: "ipv6"}
    configs = [{"container": port, "transport": transport, **({"family": family} if family else {})}
               for port, family in families.items() for transport in ("tcp", "udp")]
    sandbox = kitbox.create(kits=[kit(kitbox, *configs)], options=["-p", "[::1]:8301:1", "-p", "[::1]:8301:1/udp"])
    listeners = ["0.0.0.0,1", "::,1", "0.0.0.0,2", "::,2", "0.0.0.0,3", "::,4", "::,5", "0.0.0.0,6"]
    serve(sandbox, *(f"{transport},{listener}" for listener in listeners for transport in ("tcp", "udp")))
    where = listed(sandbox)
    assert where["1/tcp"] == ("::1", 8301)
    reached = ["0.0.0.0", "::", "0.0.0.0", "::"]
    assert [greeting(where[f"{port}/tcp"]) for port in families] == [*reached, "", ""]
    assert [ask(where[f"{port}/udp"], b"").decode().strip() for port in (1, 2, 3, 4)] == reached


def test_ports_change_while_the_sandbox_runs_and_stay_changed(kitbox):
    sandbox = kitbox.create(kits=[kit(kitbox, {"container": 3000})])
    serve(sandbox, "tcp,0.0.0.0,80", "tcp,127.0.0.1,81", "udp,0.0.0.0,82")
    before = listed(sandbox, "--publish", "0.0.0.0:8310-8311:80-81", "--publish", "0.0.0.0:8312:82/udp")
    assert greeting((places.HOST_V4, 8310)) == "0.0.0.0"
    assert ask(("127.0.0.9", 8312), b"x") == b"0.0.0.0\nx"
    assert greeting((places.HOST_V4, 8311)) == "", "a service on loopback is not for other machines"

    with socket.create_server(("127.0.0.1", 8313)):
        failed = kitbox("ports", sandbox.name, "--unpublish", "3000", "--publish", "8313:80", status=1)
    assert "already in use" in failed.err and listed(sandbox) == before

    with socket.create_connection(("127.0.0.1", 8310), 10) as client:
        assert client.recv(100)
        after = listed(sandbox, "--unpublish", "8310-8311:80-81", "--unpublish", "3000", "--publish", "8311:81")
        assert client.recv(100) == b""
    assert after == {"81/tcp": ("127.0.0.1", 8311), "82/udp": ("0.0.0.0", 8312)}
    with pytest.raises(ConnectionRefusedError):
        greeting(("127.0.0.1", 8310))
    assert "not published" in kitbox("ports", sandbox.name, "--unpublish", "80", status=1).err
    kitbox("stop", sandbox.name)
    serve(sandbox, "tcp,127.0.0.1,81")
    assert listed(sandbox) == after and greeting(after["81/tcp"]) == "127.0.0.1"


def test_a_change_of_ports_that_fails_leaves_the_record_and_the_host_as_they_were(kitbox):
    sandbox = kitbox.create(options=["-p", "8320:80"])
    serve(sandbox, "tcp,0.0.0.0,80")
    before = listed(sandbox)
    change = ("ports", sandbox.name, "--unpublish", "8320:80", "--publish", "8321:80")

    def sql(statement):
        with contextlib.closing(sqlite3.connect(kitbox.state / "state.db")) as state, state:
            return state.execute(statement).fetchall()

    def assert_unchanged():
        assert sql("SELECT * FROM sandboxes") == record
        assert listed(sandbox) == before and greeting(("127.0.0.1", 8320)) == "0.0.0.0"
        with pytest.raises(ConnectionRefusedError):
            greeting(("127.0.0.1", 8321))

    record = sql("SELECT * FROM sandboxes")
    with socket.create_server(("127.0.0.1", 8321)):
        assert "already in use" in kitbox(*change, status=1).err
    assert_unchanged()

    # The record takes no change at all, and then none that drops the old port.
    for condition in ("1", "NEW.settings NOT LIKE '%\"hostPort\":8320%'"):
        sql(f"CREATE TRIGGER no_room BEFORE UPDATE ON sandboxes WHEN {condition} "
            "BEGIN SELECT RAISE(FAIL, 'no room'); END")
        assert "no room" in kitbox(*change, status=1).err
        sql("DROP TRIGGER no_room")
        assert_unchanged()

    kitbox(*change)
    assert listed(sandbox) == {"80/tcp": ("127.0.0.1", 8321)} and greeting(("127.0.0.1", 8321)) == "0.0.0.0"


@pytest.mark.parametrize("old, new", [("8330:80", "8330:81"), ("1-130", "131-260")], ids=["same-port", "limit"])
def test_every_record_that_a_killed_change_of_ports_could_leave_starts(kitbox, old, new):
    sandbox = kitbox.create(options=["-p", old])

    def sql(statement, *values):
        with contextlib.closing(sqlite3.connect(kitbox.state / "state.db")) as state, state:
            return state.execute(statement, values).fetchall()

    sql("CREATE TABLE history (settings)")
    sql("CREATE TRIGGER note AFTER UPDATE ON sandboxes BEGIN INSERT INTO history VALUES (NEW.settings); END")
    changed = listed(sandbox, "--unpublish", old, "--publish", new)
    sql("DROP TRIGGER note")
    for (settings,) in sql("SELECT DISTINCT settings FROM history ORDER BY rowid"):
        kitbox("stop", sandbox.name)
        sql("UPDATE sandboxes SET settings = ?", settings)
        kitbox("start", sandbox.name)
    assert changed and listed(sandbox).keys() == changed.keys()


def test_a_port_that_made_room_for_a_change_that_fails_comes_back(kitbox):
    sandbox = kitbox.create(kits=[kit(kitbox, {"container": 80}, {"container": 3000})], options=["-p", "8340:80"])
    serve(sandbox, "tcp,0.0.0.0,80")
    before = listed(sandbox)
    with socket.create_server(("127.0.0.1", 8341)):
        change = ("--unpublish", "80", "--unpublish", "3000", "--publish", "8340-8341:81-82")
        assert "already in use" in kitbox("ports", sandbox.name, *change, status=1).err
    assert listed(sandbox) == before and greeting(("127.0.0.1", 8340)) == "0.0.0.0"


def test_bulk_half_closes_and_the_limit_on_connections(kitbox):
    sandbox = kitbox.create(options=["-p", "80", "-p", "80/udp"])
    serve(sandbox, "tcp,0.0.0.0,80", "udp,0.0.0.0,80")
    where, data = listed(sandbox), os.urandom(20 << 20)
    with socket.create_connection(where["80/tcp"], 20) as client:
        threading.Thread(target=lambda: (client.sendall(data), client.shutdown(socket.SHUT_WR))).start()
        assert sandbox.exec("echo", "alive").out == "alive\n", "a client that does not read holds up nothing else"
        assert client.makefile("rb").read() == b"0.0.0.0\n" + data + b"bye"
    for number in range(80):
        assert ask(where["80/udp"], b"%d" % number) == b"0.0.0.0\n%d" % number

    clients = []
    for _ in range(256):
        clients.append(socket.create_connection(where["80/tcp"], 10))
        assert clients[-1].recv(100)
    assert greeting(where["80/tcp"]) == ""
    clients.pop().close()
    wait_for(lambda: greeting(where["80/tcp"]) != "", "a free place")
    started = time.monotonic()
    kitbox("stop", sandbox.name)
    assert time.monotonic() - started < 3, "open connections do not use up the grace period"
    for client in clients:
        client.close()


def test_bad_ports_are_refused(kitbox):
    for spec in ("", "0", "65536", "a:80", "80/sctp", "1.2.3:80:80", "9-8", "80:"):
        assert "SANDBOX_PORT" in kitbox.run("true", options=["-p", spec], status=125).err
    for spec, cause in {"1-2:1-3": "differ", "2000-3000": "limit", "1021": "kitbox's own"}.items():
        assert cause in kitbox.run("true", options=["-p", spec], status=125).err
    assert "kitbox's own" in kitbox.run("true", kits=[kit(kitbox, {"container": 1021})], status=125).err
