"""HTTP/2 on either side of the proxy, and both."""

import contextlib
import os
import socket

import pytest

from world import http2
from world.http2 import Peer
from world.network import wait_for
from world.web import Response
from world.wire import SECRET, get, read_response, read_to_end

BODY = os.urandom(3 << 20)
PROTOCOL_ERROR, INTERNAL_ERROR, REFUSED_STREAM, CANCEL = 1, 2, 7, 8


def client(wire, host="api.test"):
    connection = wire.tls(host, alpn=["h2", "http/1.1"])
    assert connection.selected_alpn_protocol() == "h2"
    return Peer(connection)


def test_http2_to_http2(wire, origins):
    site, peer = http2.Origin(origins, "api.test"), client(wire)
    authorization = [("authorization", f"Bearer {wire.sentinel}"), ("te", "trailers")]
    stream = peer.request("api.test", "/a%2fb?c", "POST", authorization, body=BODY, trailers=[("sum", "1")])
    answer = peer.response(stream)
    assert (answer.headers[":status"], answer.body, answer.trailers) == ("200", BODY, {"sum": "1"})
    assert site.requests[0].headers == {":method": "POST", ":scheme": "https", ":authority": "api.test",
                                        ":path": "/a%2fb?c", "te": "trailers", "authorization": f"Bearer {SECRET}"}


def test_http2_to_http1(wire, origins):
    site = origins.http("api.test", lambda request: Response(request.body, headers={"Keep-Alive": "timeout=5"}))
    peer = client(wire)
    headers = [("cookie", "a=1"), ("cookie", "b=2"), ("expect", "100-continue")]
    stream = peer.request("api.test", "/", "PUT", headers, end=False)
    peer.read_until(lambda: peer.received[stream].interim == ["100"])
    peer.send(stream, [], BODY)
    assert peer.response(stream).body == BODY and "keep-alive" not in peer.received[stream].headers
    assert site.requests[0].headers.get_all("Cookie") == ["a=1; b=2"]
    assert peer.response(peer.request("api.test", method="POST")).headers[":status"] == "200"
    assert site.requests[1].headers["Content-Length"] == "0"


def test_http1_to_http2(wire, origins):
    site, connection = http2.Origin(origins, "api.test"), wire.tls("api.test")
    connection.sendall(b"PUT / HTTP/1.1\r\nHost: api.test\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY))
    assert read_response(connection) == (200, BODY)
    connection.sendall(b"PUT / HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
                       b"1\r\na\r\n0\r\nSum: 1\r\n\r\n")
    assert read_to_end(connection).endswith(b"\r\n\r\n1\r\na\r\n0\r\nsum: 1\r\n\r\n")
    assert site.server.connections == 1


def test_http2_without_tls_is_judged_too(wire, origins):
    site, peer = http2.Origin(origins, "bounded.test", port=50051), Peer(wire.connect("bounded.test", 50051))
    statuses = [peer.response(peer.request("bounded.test", path)).headers[":status"] for path in ("/no", "/ok/a")]
    assert statuses == ["403", "200"] and len(site.requests) == 1


def test_many_streams_share_one_connection_and_are_judged_apart(wire, origins):
    site, peer = http2.Origin(origins, "bounded.test"), client(wire, "bounded.test")
    streams = [peer.request("bounded.test", f"/ok/{number}" if number % 2 else "/no") for number in range(100)]
    assert [peer.response(stream).headers[":status"] for stream in streams] == ["403", "200"] * 50
    assert len(site.requests) == 50 and site.server.connections == 1


def test_a_stalled_stream_holds_up_no_other(wire, origins):
    origins.http("api.test", lambda _: Response(BODY))
    peer = client(wire)
    peer.stalled.add(stalled := peer.request("api.test"))
    assert peer.response(peer.request("api.test")).body == BODY
    assert len(peer.received[stalled].body) < 1 << 16


def test_nothing_is_smuggled_into_http1(wire, origins):
    site, peer = origins.http("bounded.test"), client(wire, "bounded.test")
    hidden = "DELETE /admin HTTP/1.1\r\nHost: bounded.test\r\n\r\n"
    for how in [
        {"path": "/ok/a HTTP/1.1\r\n\r\n" + hidden},
        {"method": "DELETE /admin HTTP/1.1\r\nX:"},
        {"headers": [("x", "y\r\n\r\n" + hidden)]},
        {"headers": [("x: y\r\nz", "w")]},
        {"headers": [("host", "other.test")]},
        {"path": "https://other.test/ok/a"},
        {"method": "POST", "headers": [("transfer-encoding", "chunked")], "body": b"0\r\n\r\n" + hidden.encode()},
        {"method": "POST", "headers": [("content-length", "0")], "body": hidden.encode()},
    ]:
        answer = peer.response(peer.request("bounded.test", **how))
        assert answer.reset == PROTOCOL_ERROR or answer.headers[":status"] == "400", how
    assert peer.response(peer.request("other.test")).headers[":status"] == "403"
    assert site.seen == []
    assert peer.response(peer.request("bounded.test")).headers[":status"] == "200"


def test_a_denied_name_gets_403(wire):
    peer = client(wire, "denied.test")
    answer = peer.response(peer.request("denied.test", "/a?token=x"))
    assert answer.headers[":status"] == "403" and b"Rule: " in answer.body
    assert [(entry["method"], entry["path"]) for entry in [wire.logged("no rule allows")]] == [("GET", "/a")]
    read_to_end(peer.socket)  # it is closed, so that a later allow reaches this client


def test_a_refused_stream_is_sent_again(wire, origins):
    def refuse_once(peer, stream, request):
        if len(site.requests) == 1:
            peer.h2.reset_stream(stream, REFUSED_STREAM)
        else:
            http2.echo(peer, stream, request)

    site, connection = http2.Origin(origins, "api.test", refuse_once), wire.tls("api.test")
    connection.sendall(b"POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 4\r\n\r\nbody")
    assert read_response(connection) == (200, b"body")


def test_a_reset_reaches_the_other_side(wire, origins):
    def begin(peer, stream, request):
        peer.send(stream, [(":status", "200")], b"part", end=False)
        if request.headers[":path"] == "/fail":
            peer.h2.reset_stream(stream, INTERNAL_ERROR)

    site, peer = http2.Origin(origins, "api.test", begin), client(wire)
    assert peer.response(peer.request("api.test", "/fail")).reset == INTERNAL_ERROR
    with pytest.raises(Exception, match="IncompleteRead|reset"):
        get(wire.tls("api.test"), "api.test", "/fail")

    stream = peer.request("api.test")
    peer.read_until(lambda: peer.received[stream].body)
    peer.h2.reset_stream(stream, CANCEL)
    peer.flush()
    wait_for(lambda: site.requests[-1].reset == CANCEL, "the origin to see the reset")


def test_an_origin_that_goes_away_is_dialled_again(wire, origins):
    def last_answer(peer, stream, request):
        http2.echo(peer, stream, request)
        peer.h2.close_connection()
        peer.flush()
        with contextlib.suppress(OSError):  # The proxy may have hung up first.
            socket.socket.shutdown(peer.socket, socket.SHUT_WR)
        read_to_end(peer.socket)

    site, connection = http2.Origin(origins, "api.test", last_answer), wire.tls("api.test")
    assert [get(connection, "api.test") for _ in range(3)] == [(200, b"ok\n")] * 3
    assert site.server.connections == 3
