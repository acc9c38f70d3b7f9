"""The host's network changes under a running sandbox, or forgets its connections as a NAT does during a suspend."""

import contextlib
import os
import signal
import socket
import struct
import subprocess
import threading
import time

import pytest

from world import http2, places
from world.credentials import Provider, credential_kit, stored
from world.network import among_origins, wait_for
from world.web import Response
from world.wire import Wire, get, read_response, read_to_end

NEW_ADDRESS = "198.51.100.9"
COMPANY_PROXY = "proxy.corp.test"
CALL_API = ["curl", "-sS", "--oauth2-bearer", "access-sentinel", "https://api.test/"]


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)


def readdress(old, new):
    """The routes go with the address, as they do when a laptop joins another network."""
    ip(f"address delete {old} dev uplink", f"address add {new} dev uplink",
       *[f"route replace {to} via {places.ROUTER_V4} dev uplink onlink"
         for to in (places.PUBLIC_V4, places.PRIVATE_V4)])


@pytest.fixture
def move_host(origins):
    def move():
        with among_origins():
            ip(f"route add {NEW_ADDRESS} dev downlink")
        readdress(f"{places.HOST_V4}/30", f"{NEW_ADDRESS}/32")
        origins.callback(move_back)

    def move_back():
        readdress(f"{NEW_ADDRESS}/32", f"{places.HOST_V4}/30")
        with among_origins():
            ip(f"route delete {NEW_ADDRESS} dev downlink")

    return move


@pytest.fixture
def forget_connections(origins):
    """From then on, no packet comes back on the connections that the host has open. Nothing on the host changes."""
    def forget():
        listing = subprocess.run(["ss", "-Htn", "state", "established", "src", places.HOST_V4],
                                 capture_output=True, text=True, check=True).stdout
        ports = [line.split()[2].rpartition(":")[2] for line in listing.splitlines()]
        assert ports
        rules = [f"to {places.HOST_V4} ipproto tcp dport {port} blackhole" for port in ports]
        with among_origins():
            ip(*[f"rule add {rule}" for rule in rules])
        origins.callback(remember, rules)

    def remember(rules):
        with among_origins():
            ip(*[f"rule delete {rule}" for rule in rules])

    return forget


@contextlib.contextmanager
def suspended(wire):
    os.kill(wire.proxy, signal.SIGSTOP)
    try:
        yield
        time.sleep(1.2)
    finally:
        os.kill(wire.proxy, signal.SIGCONT)


class Sites:
    """An HTTP/2 and an HTTP/1.1 origin, to which the proxy keeps connections. A socket of `wire` waits for 10 s."""

    def __init__(self, wire, origins):
        self.wire = wire
        self.new, self.old = http2.Origin(origins, "api.test"), origins.http("bounded.test")

    def ask(self, method):
        clients = {name: self.wire.tls(name) for name in ("api.test", "bounded.test")}
        for name, client in clients.items():
            client.sendall(f"{method} /ok/a HTTP/1.1\r\nHost: {name}\r\nContent-Length: 0\r\n\r\n".encode())
        assert [read_response(client) for client in clients.values()] == [(200, b"ok\n")] * 2

    @property
    def methods(self):
        return [[each.headers[":method"] for each in self.new.requests], [each.method for each in self.old.requests]]


def test_a_new_request_follows_the_hosts_new_address(wire, origins, move_host):
    sites = Sites(wire, origins)
    sites.ask("GET")
    move_host()
    sites.ask("POST")
    assert sites.methods == [["GET", "POST"]] * 2
    assert sites.old.requests[-1].peer == NEW_ADDRESS


@pytest.mark.ns_only("Wire makes its sockets in a network namespace, which a guest does not have on the host")
def test_a_new_address_behind_a_company_proxy(kitbox, origins, tmp_path, move_host):
    settings = tmp_path / "tinyproxy.conf"
    settings.write_text(f"Listen {origins.host(COMPANY_PROXY, places.PRIVATE_V4)}\nPort 8888\nTimeout 60\n")
    origins.process(COMPANY_PROXY, 8888, ["tinyproxy", "-d", "-c", settings])
    kitbox.env["https_proxy"] = f"http://{COMPANY_PROXY}:8888"
    with Wire(kitbox) as wire:
        sites = Sites(wire, origins)
        sites.ask("GET")
        move_host()
        sites.ask("POST")
    assert sites.methods == [["GET", "POST"]] * 2
    assert sites.old.requests[-1].peer != NEW_ADDRESS


def test_after_a_suspend_no_request_is_put_on_a_forgotten_connection(wire, origins, forget_connections):
    sites = Sites(wire, origins)
    sites.ask("GET")
    with suspended(wire):
        pass
    sites.ask("POST")
    assert (sites.new.server.connections, sites.old.connections) == (1, 1)

    with suspended(wire):
        forget_connections()
    sites.ask("POST")
    assert sites.methods == [["GET", "POST", "POST"]] * 2


def test_a_get_that_is_not_acknowledged_moves_to_a_new_connection(wire, origins, forget_connections):
    sites = Sites(wire, origins)
    sites.ask("GET")
    forget_connections()
    sites.ask("GET")
    assert (sites.new.server.connections, sites.old.connections) == (2, 2)


def test_a_connection_that_was_begun_at_the_old_address_is_begun_again(wire, origins, move_host):
    site = origins.http("open.test")
    with among_origins():
        ip(f"rule add to {places.HOST_V4} ipproto tcp sport 80 blackhole")
    try:
        client = wire.connect("open.test", 80)
        client.sendall(b"POST / HTTP/1.1\r\nHost: open.test\r\nContent-Length: 0\r\n\r\n")
        wait_for(lambda: subprocess.check_output(["ss", "-Htn", "state", "syn-sent"]), "the first attempt")
        move_host()
        assert read_response(client) == (200, b"ok\n")
    finally:
        with among_origins():
            ip(f"rule delete to {places.HOST_V4} ipproto tcp sport 80 blackhole")
    assert [request.peer for request in site.requests] == [NEW_ADDRESS]


@pytest.fixture
def expired_login(kitbox, origins):
    provider = Provider(origins)
    oauth = {"tokenEndpoint": {"host": "auth.test", "path": "/token"}, "resourceHosts": ["api.test"],
             "sentinels": {"accessToken": "access-sentinel", "refreshToken": "refresh-sentinel"}}
    kit = credential_kit(kitbox, ["auth.test", "api.test"], {"service": "ai", "oauth": oauth}, optional=True)
    sandbox = kitbox.create(kits=[kit])
    provider.lifetime = 1
    sandbox.sh("curl -sSf -d 'grant_type=authorization_code&client_id=cli' https://auth.test/token")
    wait_for(lambda: stored(kitbox), "the login")
    provider.lifetime = 3600
    time.sleep(1)
    return provider, sandbox


def test_a_request_whose_login_cannot_be_refreshed_is_logged_as_failed(expired_login):
    provider, sandbox = expired_login
    provider.is_down = True
    assert "temporarily_unavailable" in sandbox.exec(*CALL_API).out
    provider.is_down = False
    assert sandbox.exec(*CALL_API).out == "token 2"
    assert [entry["reason"] for entry in sandbox.network_log() if entry["host"] == "api.test"] == [
        "it was not sent, since the host could not supply its secret", ""]


def test_a_refresh_that_the_change_cuts_holds_up_no_request(kitbox, origins, expired_login, move_host):
    provider, sandbox = expired_login
    arrived, ended, serve = threading.Event(), threading.Event(), provider.auth.handler
    origins.callback(ended.set)

    def swallow_one(request):
        provider.auth.handler = serve
        arrived.set()
        ended.wait()
        return Response("too late", 503)

    provider.auth.handler = swallow_one
    call = kitbox.start("exec", sandbox.name, *CALL_API)
    assert arrived.wait(60)
    move_host()
    assert call.communicate(timeout=60)[0] == b"token 2"
    assert provider.auth.requests[-1].peer == NEW_ADDRESS


class InFlight:
    """A POST that awaits its answer, an event stream and a tunnel. Their origins stay silent until `resume` is set."""

    def __init__(self, wire, origins, name):
        self.resume = threading.Event()
        origins.callback(self.resume.set)
        arrived = threading.Event()

        def events():
            yield b"first"
            self.resume.wait()
            yield b"last"

        def answer(request):
            if request.method == "GET":
                return Response(events())
            arrived.set()
            self.resume.wait()
            return Response("late")

        def talk(connection):
            connection.sendall(b"first")
            self.resume.wait()
            connection.sendall(b"last")

        self.site = origins.http(name, answer)
        origins.tcp(name, 5432, talk)
        self.post, self.stream, self.tunnel = [wire.connect(name, port) for port in (80, 80, 5432)]
        self.post.sendall(f"POST / HTTP/1.1\r\nHost: {name}\r\nContent-Length: 0\r\n\r\n".encode())
        self.stream.sendall(f"GET / HTTP/1.1\r\nHost: {name}\r\n\r\n".encode())
        for client in (self.stream, self.tunnel):
            while b"first" not in client.recv(1000):
                pass
        assert arrived.wait(10)

    def check_failed(self, wire, reason):
        for client in (self.post, self.stream, self.tunnel):
            client.settimeout(45)
        status, text = read_response(self.post)
        assert status == 502 and reason in text.decode()
        for client in (self.stream, self.tunnel):
            with pytest.raises(ConnectionResetError):
                client.recv(1000)
        assert sorted(self.site.seen) == ["GET /", "POST /"]
        wait_for(lambda: {(entry["method"], entry["port"]) for entry in wire.sandbox.network_log()
                          if reason in entry["reason"]} == {("POST", 80), ("GET", 80), ("", 5432)}, "three log entries")


def test_what_is_in_flight_fails_when_the_address_goes(wire, origins, move_host):
    in_flight = InFlight(wire, origins, "open.test")
    move_host()
    in_flight.check_failed(wire, "the host's address changed")


def test_a_request_that_its_client_gives_up_is_logged_as_failed(wire, origins):
    in_flight = InFlight(wire, origins, "open.test")
    in_flight.post.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    in_flight.post.close()
    assert wire.logged("the client gave up")["method"] == "POST"


def test_a_vanished_peer_is_given_up_and_a_slow_one_is_not(wire, origins, forget_connections):
    lost = InFlight(wire, origins, "open.test")
    forget_connections()

    slow, size = InFlight(wire, origins, "other.test"), 32 << 20
    origins.tcp("other.test", 9000, lambda peer: (slow.resume.wait(), peer.sendall(b"%d" % len(read_to_end(peer)))))
    origins.tcp("other.test", 9001, lambda peer: peer.sendall(bytes(size)))
    unread_by_origin, unread_by_client = wire.connect("other.test", 9000), wire.connect("other.test", 9001)
    unread_by_origin.settimeout(60)
    upload = threading.Thread(target=unread_by_origin.sendall, args=[bytes(size)])
    upload.start()
    # Any change of the host's routes has every connection probed at once.
    ip("route add prohibit 192.0.2.0/24", "route delete prohibit 192.0.2.0/24")

    lost.check_failed(wire, "nothing sent on it was acknowledged")
    time.sleep(2)
    slow.resume.set()
    assert read_response(slow.post) == (200, b"late")
    assert b"last" in slow.stream.recv(1000) and slow.tunnel.recv(1000) == b"last"
    upload.join()
    unread_by_origin.shutdown(socket.SHUT_WR)
    assert read_to_end(unread_by_origin) == b"%d" % size
    assert len(read_to_end(unread_by_client)) == size


def test_an_address_that_the_host_gains_is_refused_as_its_own(wire, origins):
    site = origins.http("open.test")
    assert get(wire.connect("open.test", 80), "open.test")[0] == 200
    ip(f"address add {site.address}/32 dev uplink")
    origins.callback(ip, f"address delete {site.address}/32 dev uplink")
    status, text = get(wire.connect("open.test", 80), "open.test")
    assert status == 403 and b"the host's own address" in text
