"""host-port@1. The host here is the test world, whose loopback nothing else shares."""

import json
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest

from world import oci
from world.kitbox import Sandbox
from world.network import wait_for

requirement = pytest.mark.requirement

# Prints what each of its arguments, KIND,ADDRESS,PORT, answers: the host's address and port, or "nothing".
ASK = """
import socket, sys
for word in sys.argv[1:]:
    kind, address, port = word.split(",")
    sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET,
                         socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM)
    sock.settimeout(2 if kind == "udp" else 20)
    try:
        sock.connect((address, int(port)))
        sock.send(b"?")
        answer = sock.recv(100).decode()
    except OSError:
        answer = ""
    print(answer.removesuffix(" ?") if answer.endswith(" ?") else "nothing")
"""


def mapping(optional=False, **config):
    return oci.capability("host-port@1", config) | {"optional": optional}


def kit(kitbox, *capabilities, name=None):
    return kitbox.mixin(oci.descriptor(*capabilities), name)


def ask(box, *targets):
    return box.exec("/usr/bin/python3", "-c", ASK, *targets).out.splitlines()


@contextmanager
def host_service(kind, address, port=0):
    """Answers each datagram, or each piece of a connection, with its own address and port, and then what it got."""
    server = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET,
                           socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM)
    server.bind((address, port))
    name = f"{address} {server.getsockname()[1]} ".encode()

    def talk(client):
        with client, suppress(OSError):
            while data := client.recv(65536):
                client.sendall(name + data)

    def serve():
        with suppress(OSError):
            while kind == "tcp":
                threading.Thread(target=talk, args=(server.accept()[0],), daemon=True).start()
            while (received := server.recvfrom(65536))[1]:
                server.sendto(name + received[0], received[1])

    if kind == "tcp":
        server.listen()
    threading.Thread(target=serve, daemon=True).start()
    with server:
        yield server.getsockname()[1]
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)


@pytest.mark.isolations("ns", "vm")
@requirement("host-port@1/forwarded", "host-port@1/family-honored", "host-port@1/loopback-only",
             "host-port@1/composition", "host-port@1/no-egress-widening")
def test_each_mapping_reaches_its_service_and_nothing_else(kitbox):
    with ExitStack() as stack:
        both = stack.enter_context(host_service("tcp", "127.0.0.1"))
        stack.enter_context(host_service("tcp", "::1", both))
        only_v6 = stack.enter_context(host_service("tcp", "::1"))
        other = stack.enter_context(host_service("tcp", "127.0.0.1"))
        datagrams = stack.enter_context(host_service("udp", "127.0.0.1"))
        datagrams_v6 = stack.enter_context(host_service("udp", "::1"))
        first = kit(kitbox, mapping(host=both), mapping(host=both, container=80, family="ipv6"),
                    mapping(host=only_v6, container=81, family="dual"), mapping(host=only_v6, container=82),
                    mapping(host=datagrams, container=80, transport="udp"),
                    mapping(host=datagrams_v6, container=53, transport="udp", family="dual"))
        again = kit(kitbox, mapping(host=both, container=0, transport="tcp", family="ipv4"))
        box = kitbox.create(kits=[first, again], timeout=300)
        expected = {
            f"tcp,127.0.0.1,{both}": f"127.0.0.1 {both}",
            "tcp,127.0.0.1,80": f"::1 {both}",
            "tcp,127.0.0.1,81": f"::1 {only_v6}",
            "tcp,127.0.0.1,82": "nothing",
            "udp,127.0.0.1,80": f"127.0.0.1 {datagrams}",
            "udp,127.0.0.1,53": f"::1 {datagrams_v6}",
            f"tcp,127.0.0.1,{other}": "nothing",
            f"tcp,127.0.0.2,{both}": "nothing",
            f"tcp,::1,{both}": "nothing",
            f"tcp,198.18.0.2,{both}": "nothing",
            f"tcp,host.docker.internal,{both}": "nothing",
        }
        assert dict(zip(expected, ask(box, *expected))) == expected


DATAGRAMS = """
import socket
clients = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(3)]
for size in (0, 1, 1400, 60000):
    for number, client in enumerate(clients):
        client.settimeout(20)
        client.sendto(bytes([65 + number]) * size, ("127.0.0.1", 7))
    for number, client in enumerate(clients):
        answer, sender = client.recvfrom(65536)
        assert answer.split(b" ", 2)[2] == bytes([65 + number]) * size and sender == ("127.0.0.1", 7)
print("whole")
"""


@pytest.mark.accounts("root", "user", "nosubid")
@requirement("host-port@1/forwarded")
def test_datagrams_keep_their_bounds_and_return_to_their_socket(kitbox):
    with host_service("udp", "127.0.0.1") as port:
        relay = kit(kitbox, mapping(host=port, container=7, transport="udp"))
        assert kitbox.run("/usr/bin/python3", "-c", DATAGRAMS, kits=[relay]).out == "whole\n"


@requirement("host-port@1/before-hooks")
def test_hooks_reach_the_service(kitbox):
    def hook(name):
        return [{"command": ["sh", "-c", f'/usr/bin/python3 -c "$0" tcp,127.0.0.1,80 >/tmp/{name}', ASK]}]

    with host_service("tcp", "127.0.0.1") as port:
        hooks = oci.capability("lifecycle@1", {"install": hook("install"), "startup": hook("startup")})
        relay = kit(kitbox, mapping(host=port, container=80), hooks)
        ran = kitbox.run("cat", "/tmp/install", "/tmp/startup", kits=[relay])
    assert ran.out == f"127.0.0.1 {port}\n" * 2


@requirement("host-port@1/on-demand", "host-port@1/no-extra-access")
def test_a_service_may_start_later_and_needs_a_grant(kitbox):
    with host_service("tcp", "127.0.0.1") as port:
        pass
    targets = f"tcp,127.0.0.1,{port}", f"udp,127.0.0.1,{port}"
    box = kitbox.create(kits=[kit(kitbox, mapping(host=port), mapping(host=port, transport="udp"))])
    plain = kitbox.create()
    assert ask(box, *targets) == ["nothing"] * 2
    with host_service("tcp", "127.0.0.1", port), host_service("udp", "127.0.0.1", port):
        assert ask(box, *targets) == [f"127.0.0.1 {port}"] * 2
        assert ask(plain, *targets) == ["nothing"] * 2


@requirement("host-port@1/withdrawn")
@pytest.mark.parametrize("how", ["stop", "drop the request", "revoke the approval"])
def test_open_connections_end_with_the_grant(kitbox, how):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        folder = kit(kitbox, mapping(host=server.getsockname()[1], container=80), name="relay")
        box = kitbox.create(kits=[folder])
        client = "exec 3<>/dev/tcp/127.0.0.1/80; echo hello >&3; touch open; sleep 100"
        kitbox("exec", "-d", box.name, "bash", "-c", client)
        with server.accept()[0] as connection:
            connection.settimeout(30)
            assert connection.recv(100) == b"hello\n"
            wait_for((kitbox.workspace / "open").exists, "the client")
            if how == "stop":
                kitbox("stop", box.name)
            elif how == "drop the request":
                kit(kitbox, name="relay")
                assert ask(box, "tcp,127.0.0.1,80") == ["nothing"]
            else:
                kitbox("approval", "revoke", folder)
            assert connection.recv(100) == b""


@requirement("host-port@1/conflict", "host-port@1/published-port-conflict", "host-port@1/config-valid")
def test_bad_configs_and_rival_claims_are_rejected(kitbox):
    def validate(*capabilities):
        return kitbox("kit", "validate", kit(kitbox, *capabilities), status=None)

    def resolve(*capabilities):
        kits = [word for each in capabilities for word in ("--kit", kit(kitbox, each))]
        return kitbox("kit", "resolve", *kits, "host", status=None)

    ours = mapping(host=5432)
    for config in ({}, {"host": 0}, {"host": 65536}, {"host": 1, "container": -1}, {"host": 1, "transport": "sctp"},
                   {"host": 1, "family": "any"}, {"host": 1, "address": "10.0.0.1"}, {"host": "1-2"}):
        assert validate(mapping(**config)).status != 0, config
    assert validate(ours, mapping(host=5432, container=5432)).status != 0
    rivals = [mapping(host=1, container=5432), mapping(host=5432, family="dual"),
              oci.capability("port@1", {"container": 5432, "family": "ipv6"})]
    for rival in rivals:
        assert validate(ours, rival).status != 0
        assert "port 5432/tcp" in resolve(ours, rival).err and "port 5432/tcp" in resolve(rival, ours).err
    for friend in (mapping(host=5432, transport="udp"), mapping(host=5432, container=1),
                   oci.capability("port@1", {"container": 5432, "transport": "udp"})):
        assert validate(ours, friend).status == 0 and resolve(ours, friend).status == 0


@requirement("host-port@1/runtime-listener-conflict")
def test_kitboxs_own_ports_and_offline_are_refused(kitbox):
    registry = oci.capability("kit-registry@1")
    assert "1021" in kitbox.run("true", kits=[kit(kitbox, mapping(host=1021))], status=125).err
    assert "1022" in kitbox.run("true", kits=[kit(kitbox, mapping(host=1022), registry)], status=125).err
    offline = kitbox.run("true", kits=[kit(kitbox, mapping(host=1022))], options=["--offline"], status=125)
    assert "--offline" in offline.err
    kitbox.run("true", kits=[kit(kitbox, mapping(host=1022), mapping(host=1021, optional=True))])


@requirement("host-port@1/permission-surface")
def test_any_change_of_a_mapping_needs_approval(kitbox):
    folder = kit(kitbox, mapping(host=5432, container=15432), name="relay")
    box = kitbox.create(kits=[folder])
    assert "host-port 5432->15432/tcp/ipv4" in kitbox("inspect", "--json", box.name).json()["surface"]
    kit(kitbox, mapping(host=5432, container=15432, transport="tcp", family="ipv4"), name="relay")
    box.exec("true")
    for change in ({"host": 5433}, {"container": 15433}, {"transport": "udp"}, {"family": "dual"}):
        kit(kitbox, mapping(**{"host": 5432, "container": 15432} | change), name="relay")
        assert "reach the host's port" in box.exec("true", status=125).err, json.dumps(change)


def test_a_relayed_port_cannot_be_published(kitbox):
    relay = kit(kitbox, mapping(host=7000))
    assert "cannot be published" in kitbox.run("true", kits=[relay], options=["-p", "7000:7000"], status=125).err
    box = kitbox.create(kits=[relay], options=["-p", "7000/udp"])
    assert "cannot be published" in kitbox("ports", box.name, "-p", "7000:7000", status=2).err
    assert len(kitbox("ports", box.name, "-p", "7001", "--json").json()["ports"]) == 2


def test_a_relayed_port_cannot_be_published_while_its_grant_is_withheld(kitbox):
    relay = kit(kitbox, mapping(host=7000))
    box = kitbox.create(kits=[relay])
    kitbox("approval", "revoke", relay)
    assert "cannot be published" in kitbox("ports", box.name, "-p", "7000:7000", status=2).err
    assert len(kitbox("ports", box.name, "-p", "7001", "--json").json()["ports"]) == 1


OCCUPANT = """
import os, socket, time
with socket.create_server(("127.0.0.1", 7300)):
    open("taken", "w").close()
    while not os.path.exists("release"):
        time.sleep(0.05)
open("released", "w").close()
time.sleep(300)
"""


@pytest.mark.parametrize("stays_granted", [True, False])
def test_a_new_relay_waits_for_its_port_and_ends_no_work(kitbox, stays_granted):
    with host_service("tcp", "127.0.0.1") as port:
        old, new = mapping(host=port, container=80), mapping(host=port, container=7300)
        folder = kit(kitbox, old, name="relay")
        kitbox("run", "-d", "--rm", "--name", "busy", *kitbox.options([folder]), "host", ".", "--",
               "/usr/bin/python3", "-c", OCCUPANT, timeout=240)
        box = Sandbox(kitbox, "busy")
        wait_for((kitbox.workspace / "taken").exists, "the occupant")
        box.sh("echo kept >~/work")

        kit(kitbox, new, name="relay")
        assert kitbox("exec", "--yes", "busy", "true").err.count("port 7300 is in use") == 1
        assert "port 7300 is in use" in box.exec("true").err
        assert ask(box, "tcp,127.0.0.1,80") == ["nothing"]

        if not stays_granted:
            kit(kitbox, old, name="relay")
            assert "in use" not in kitbox("exec", "--yes", "busy", "true").err
        (kitbox.workspace / "release").touch()
        wait_for((kitbox.workspace / "released").exists, "the port to be free")
        if stays_granted:
            wait_for(lambda: ask(box, "tcp,127.0.0.1,7300") == [f"127.0.0.1 {port}"], "the relay", timeout=60)
        else:
            assert ask(box, "tcp,127.0.0.1,80", "tcp,127.0.0.1,7300") == [f"127.0.0.1 {port}", "nothing"]
        after = box.sh("cat ~/work")
        assert after.out == "kept\n" and "in use" not in after.err


def test_an_arg_that_is_empty_gives_the_default(kitbox):
    relay = oci.descriptor(mapping(host=7000, transport="${{ kit.args.t }}"), args={"t": {"default": ""}})
    folder = kitbox.mixin(relay)
    for options, line in (([], "7000->7000/tcp/ipv4"), (["--kit-arg", "t=udp"], "7000->7000/udp/ipv4")):
        assert line in kitbox("kit", "resolve", "--json", "--kit", folder, *options, "host").out
