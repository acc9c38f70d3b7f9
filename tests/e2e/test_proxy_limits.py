"""The proxy's stated limits, and its confinement."""

import contextlib
import os
import re
import resource
import select
import signal
import socket
import struct
from pathlib import Path

import pytest

from world import http2, processes
from world.network import wait_for
from world.wire import GATEWAY, dns_query, get, read_response

INITIAL_WINDOW_SIZE, REFUSED_STREAM = 4, 7


def descriptors(wire):
    return len(os.listdir(f"/proc/{wire.proxy}/fd"))


def test_head_size_and_header_count(wire, origins):
    origins.http("api.test")
    for lines, status in [([b"X: " + b"a" * 60_000], 200), ([b"X: " + b"a" * 66_000], 431),
                          ([b"X: a"] * 90, 200), ([b"X: a"] * 256, 431)]:
        connection = wire.tls("api.test")
        connection.sendall(b"\r\n".join([b"GET / HTTP/1.1", b"Host: api.test", *lines, b"", b""]))
        got, text = read_response(connection)
        assert got == status and (b"limit" in text) == (status == 431)

    peer = http2.Peer(wire.tls("api.test", alpn=["h2"]))
    for count, status in [(3, "431"), (2, "200")]:
        stream = peer.request("api.test", headers=[("x", "a" * 30_000)] * count)
        assert peer.response(stream).headers[":status"] == status


def test_hello_size(wire):
    connection = wire.connect("open.test", 443)
    with pytest.raises(ConnectionError):
        connection.sendall((b"\x16\x03\x01\x40\x00\x01\x01\x00\x00" + bytes(0x4000 - 4)) * 3)
        connection.recv(1)
    assert wire.logged("hello is over the limit")["decision"] == "deny"


def test_connections(wire, origins):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    origins.http("open.test")
    idle = descriptors(wire)
    held = [wire.connect(GATEWAY, 3128) for _ in range(2048)]
    with pytest.raises(ConnectionError):
        get(wire.connect("open.test", 80), "open.test")
    assert wire.logged("limit of 2048 open connections")["host"] == "open.test"
    assert get(held[-1], "open.test", "http://open.test/")[0] == 200

    for connection in held:
        connection.close()
    wait_for(lambda: descriptors(wire) <= idle + 2, "the proxy to let go of them")  # a link, and a watch on routes
    assert get(wire.connect("open.test", 80), "open.test")[0] == 200


def test_requests_and_streams(wire, origins):
    site = http2.Origin(origins, "api.test", lambda *_: None)
    peers = [http2.Peer(wire.tls("api.test", alpn=["h2"])) for _ in range(17)]
    for peer in peers[:16]:
        peer.read_until(lambda: peer.h2.remote_settings.max_concurrent_streams == 128)
        for _ in range(128):
            peer.request("api.test")
    wait_for(lambda: len(site.requests) == 2048, "all requests to reach the origin")
    answer = peers[16].response(peers[16].request("api.test"))
    assert answer.headers[":status"] == "503" and b"limit" in answer.body

    peers[0].h2.reset_stream(1)
    peers[0].request("api.test")
    wait_for(lambda: len(site.requests) == 2049, "a request in the freed place")


def test_refusals_that_nobody_reads_do_not_pile_up(wire):
    def stalled_peer():
        peer = http2.Peer(wire.tls("bounded.test", alpn=["h2"]))
        peer.h2.update_settings({INITIAL_WINDOW_SIZE: 0})
        return peer

    peers = [stalled_peer() for _ in range(33)]
    for peer in peers[:32]:
        last = [peer.request("bounded.test", "/no") for _ in range(128)][-1]
        peer.read_until(lambda: peer.received[last].headers)

    def ask():
        answer = peers[32].received[peers[32].request("bounded.test", "/no")]
        peers[32].read_until(lambda: answer.headers or answer.reset)
        return answer

    assert ask().reset == REFUSED_STREAM
    peers[0].socket.close()
    wait_for(lambda: ask().headers, "an answer in a freed place")


def test_resets_that_nobody_reads_do_not_pile_up(wire, origins):
    http2.Origin(origins, "open.test", lambda *_: None, port=80)
    connection = wire.connect("open.test", 80)
    http2.Peer(connection)
    block = b"\x82\x86\x84\x01\x09open.test"
    frames = (struct.pack("!I", len(block))[1:] + struct.pack("!BBI", 1, 5, stream) + block
              for stream in range(1, 2_000_000, 2))
    with contextlib.suppress(ConnectionError):
        connection.sendall(b"".join(frames))
    assert processes.peak_mebibytes(wire.proxy) < 40


def test_the_log_counts_what_comes_too_fast_to_keep(wire, kitbox):
    burst, sent = 5000, 8000
    with wire.connect(GATEWAY, 3128) as connection:
        for host, number in [*(("denied.test", number) for number in range(sent)), ("late.test", 0)]:
            connection.sendall(f"GET http://{host}/{number} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
            assert read_response(connection)[0] == 403
    wait_for(lambda: wire.sandbox.network_log()[-1]["host"] == "late.test", "the first entry for another host")
    kept = len(wire.sandbox.network_log()) - 1
    assert burst <= kept < sent
    wait_for(lambda: f" {sent - kept} entries came faster" in kitbox("network", "log", wire.sandbox.name).err)


def test_names(wire):
    known, connection = wire.resolve("open.test"), wire.connect(GATEWAY, 53)
    codes = []
    with connection.makefile("rb") as replies:
        for start in range(0, 65_000, 1000):
            queries = [dns_query(f"n{number}.test") for number in range(start, start + 1000)]
            connection.sendall(b"".join(struct.pack("!H", len(query)) + query for query in queries))
            codes += [replies.read(*struct.unpack("!H", replies.read(2)))[3] & 0xf for _ in queries]
    assert codes == [0] * 64_999 + [2]
    assert wire.logged("limit of 65000 names")["host"] == "n64999.test"
    assert wire.resolve("open.test") == known


def test_abandoned_connections_leave_nothing_behind(wire, origins):
    origins.tcp("open.test", 7000, lambda connection: connection.makefile("rb").read())
    idle = descriptors(wire)
    for host, port, data in [("open.test", 7000, b"\0raw"), ("open.test", 7000, b""), ("open.test", 7001, b"\0"),
                             ("api.test", 443, b"\x16\x03\x01"), ("denied.test", 80, b"GET / HT"),
                             ("bounded.test", 80, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), (GATEWAY, 53, b"\0")]:
        for linger in (0, 1):
            with contextlib.suppress(ConnectionError), wire.connect(host, port) as connection:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", linger, 0))
                connection.sendall(data)
    wire.resolve("last.test")
    spare_pipe = 2
    wait_for(lambda: descriptors(wire) <= idle + spare_pipe, "the proxy to close them", 4)


@pytest.mark.accounts("root", "user")
def test_the_running_proxy_is_confined(wire, kitbox):
    """What the filters refuse is in tests/unit/test_proxy_confine.c."""
    folder = Path(f"/proc/{wire.proxy}")
    status = dict(line.split(":\t", 1) for line in (folder / "status").read_text().splitlines() if ":\t" in line)
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"], 16)) == ("2", "1", 0)
    assert status["Uid"].split()[3] != "0"
    assert re.search(r"Max core file size +0 +0 ", (folder / "limits").read_text())
    if kitbox.uid != 0:
        assert "Permission denied" in kitbox.host("cat", folder / "environ", status=1).err


def test_nothing_leaves_while_the_proxy_is_dead(wire, origins):
    site, address = origins.http("open.test"), wire.resolve("open.test")
    supervisor = processes.the_only("kitbox-supervisor")
    os.kill(supervisor, signal.SIGSTOP)  # or it would start another at once
    try:
        os.kill(wire.proxy, signal.SIGKILL)
        wait_for(lambda: not processes.running("kitbox-proxy"))
        waiting = [wire.connect(to, 80) for to in (address, site.address)]
        for connection in waiting:
            connection.sendall(b"GET / HTTP/1.1\r\nHost: open.test\r\n\r\n")
        assert select.select(waiting, [], [], 0.3)[0] == [] and site.connections == 0
    finally:
        os.kill(supervisor, signal.SIGCONT)
    assert [read_response(connection)[0] for connection in waiting] == [200, 403]
    [wire.proxy] = processes.running("kitbox-proxy")


def test_the_proxy_holds_only_granted_secrets(wire, kitbox):
    kitbox.set_secret("gitlab", "made-up-for-another-service")
    kitbox.set_secret("github", "made-up-and-granted")
    wait_for(lambda: processes.memory_holds(wire.proxy, b"made-up-and-granted"))
    assert not processes.memory_holds(wire.proxy, b"made-up-for-another-service")
