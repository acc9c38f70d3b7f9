"""The queue of blocked requests: what joins it, and what each answer opens."""

import json
import shlex

from test_network_remedies import policy_kit, status
from world import oci, places
from world.credentials import bearer_key
from world.kitbox import PROGRAM, WITHOUT_PROXY_VARIABLES
from world.network import wait_for

CONNECT = """
import socket, sys
client = socket.create_connection((sys.argv[1], int(sys.argv[2])))
client.send(b"\\0hi")
print(client.recv(9))
"""
# Prints the code of the answer to a query for TXT records.
LOOK_UP = """
import socket, sys
server = [line.split()[1] for line in open("/etc/resolv.conf") if line.startswith("nameserver")][0]
name = b"".join(bytes([len(label)]) + label.encode() for label in sys.argv[1].split("."))
client = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
client.sendto(b"id\\1\\0\\0\\1\\0\\0\\0\\0\\0\\0" + name + b"\\0\\0\\x10\\0\\1", (server, 53))
print(client.recv(512)[3] & 15)
"""
DNS_REFUSED = "5\n"


def waiting(kitbox, *words):
    return {entry["request"]: entry for entry in kitbox("requests", "--json", *words).json()["requests"]}


def queued(kitbox, request, count=1):
    wait_for(lambda: waiting(kitbox).get(request, {}).get("count", 0) >= count)
    return waiting(kitbox)[request]


def connect(sandbox, host, port):
    return sandbox.exec("python3", "-c", CONNECT, host, str(port), status=None).out


def test_allowing_a_request_opens_that_request_at_once(kitbox, origins):
    site = origins.http("site.test")
    sandbox, other = kitbox.create(), kitbox.create()
    assert "`kitbox requests`" in sandbox.exec("curl", "-s", "https://site.test/a,b/*?secret=1").out
    sandbox.exec(*WITHOUT_PROXY_VARIABLES, "curl", "-s", "https://site.test/a,b/*")
    other.exec("curl", "-s", "https://site.test/a,b/*")
    entry, = waiting(kitbox, sandbox.name).values()
    assert {key: entry[key] for key in ("sandbox", "host", "port", "method", "path", "count")} == {
        "sandbox": sandbox.name, "host": "site.test", "port": 443, "method": "GET", "path": "/a,b/*", "count": 2}
    assert [entry["id"], sandbox.name, "2", "-", "GET", "site.test:443/a,b/*"] in [
        line.split() for line in kitbox("requests").out.splitlines()]

    assert "no request 'nope'" in kitbox("requests", "allow", entry["id"], "nope", status=1).err
    assert status(sandbox, "https://site.test/a,b/*") == "403"
    allowed = kitbox("requests", "allow", entry["id"])
    assert allowed.out == entry["id"] + "\n"
    assert status(sandbox, "https://site.test/a,b/*") == "200"
    assert waiting(kitbox, sandbox.name) == {}
    assert "--allow-request GET site.test:443/a,b/*" in kitbox("inspect", sandbox.name).out
    assert ["allow-request", "site.test:443", "GET", "/a,b/*", "both", "you"] in [
        line.split() for line in kitbox("network", "proxy", sandbox.name).out.splitlines()]
    for refused in (["https://site.test/a,b/c"], ["http://site.test/a,b/*"], ["https://site.test/a,b/*", "-XPUT"]):
        assert status(sandbox, *refused) == "403"
    assert status(other, "https://site.test/a,b/*") == "403"
    assert site.seen == ["GET /a,b/*"]

    kitbox(*shlex.split(allowed.err.split("to take it back: kitbox ")[1]))
    assert "GET site.test:443/a,b/*" not in waiting(kitbox, sandbox.name)
    assert status(sandbox, "https://site.test/a,b/*") == "403"
    kitbox("requests", "allow", entry["id"], status=1)

    # The queue outlasts a stop, and goes with its sandbox.
    kitbox("stop", sandbox.name)
    kitbox("fork", sandbox.name, "forked")
    kitbox("rm", "-f", other.name)
    assert {entry["sandbox"] for entry in kitbox("requests", "--json").json()["requests"]} == {sandbox.name}
    kitbox("requests", "allow", "--whole-host", waiting(kitbox)["PUT site.test:443/a,b/*"]["id"])
    assert list(waiting(kitbox)) == ["GET site.test:80/a,b/*"]
    assert status(sandbox, "https://site.test/any") == "200"


def test_connections_and_lookups_join_the_queue_once(kitbox, origins):
    origins.tcp("db.test", 5432, lambda connection: connection.sendall(connection.recv(9)[1:]))
    origins.tcp("open.test", 80, lambda connection: connection.sendall(connection.recv(9)[1:]))
    sandbox = kitbox.create(kits=[policy_kit(kitbox, "open.test")])
    for name in ("_mongodb._tcp.db.test", "db.test", "records.test"):
        assert sandbox.exec("python3", "-c", LOOK_UP, name).out == DNS_REFUSED
    assert "hi" not in connect(sandbox, "db.test", 5432) + connect(sandbox, "open.test", 80)
    unread = queued(kitbox, "open.test:80, unread")
    assert list(waiting(kitbox)) == ["DNS records of records.test", "db.test:5432", "open.test:80, unread"]

    assert "unread" in kitbox("requests", "allow", unread["id"], status=2).err
    kitbox("requests", "allow", "-y", *(entry["id"] for entry in waiting(kitbox).values()))
    assert waiting(kitbox) == {}
    assert connect(sandbox, "db.test", 5432) == connect(sandbox, "open.test", 80) == "b'hi'\n"
    for name in ("_mongodb._tcp.db.test", "records.test"):
        assert sandbox.exec("python3", "-c", LOOK_UP, name).out != DNS_REFUSED
    assert status(sandbox, "https://records.test/") == status(sandbox, "https://db.test/") == "403"

    sandbox.exec("python3", "-c", LOOK_UP, "no.test")
    connect(sandbox, "no.test", 5432)
    kitbox("requests", "dismiss", queued(kitbox, "no.test:5432")["id"])
    assert waiting(kitbox, "--all")["DNS records of no.test"]["dismissed"]

    # A host of which single requests are allowed takes nothing else, and that joins the queue too.
    kitbox("network", "proxy", sandbox.name, "--allow-request", "GET one.test:81/")
    connect(sandbox, "one.test", 81)
    assert queued(kitbox, "one.test:81")["rule"] == "--allow-host 'one.test:81'"
    # The entry for all of it does not take the place of a narrower one.
    sandbox.exec("curl", "-s", "http://one.test:81/a")
    assert queued(kitbox, "GET one.test:81/a")["count"] == waiting(kitbox)["one.test:81"]["count"] == 1
    for bad in ("GET one.test/", "get one.test:81/", "GET *.test:81/", "GET one.test:81/?a"):
        assert "--allow-request" in kitbox("network", "proxy", sandbox.name, "--allow-request", bad, status=1).err


def test_a_kits_bound_is_lifted_for_one_request_and_its_deny_never(kitbox, origins):
    site = origins.http("api.test")
    kitbox.set_secret("github", "made-up-key")
    rules = {"allow": [{"hosts": ["api.test"], "methods": ["GET"]}],
             "deny": ["denied.test", {"hosts": ["api.test"], "methods": ["DELETE"]}]}
    kit = kitbox.mixin(oci.descriptor(oci.capability("network-policy@2", {"runtime": rules}),
                                      oci.capability("credential@1", {"phase": "runtime", **bearer_key()})))
    sandbox = kitbox.create(kits=[kit], options=["--block-host", "blocked.test"])
    sandbox.sh("curl -s https://denied.test https://blocked.test; curl -sXDELETE https://api.test/a;"
               "curl -s -H 'X-HTTP-Method-Override: PUT' https://api.test/a; curl -sXPOST https://api.test/a")
    entry = queued(kitbox, "POST api.test:443/a")
    assert list(waiting(kitbox)) == ["PUT api.test:443/a", "POST api.test:443/a"]
    assert entry["note"] == "sends your github credential"

    assert "bounds" in kitbox("requests", "allow", "--whole-host", entry["id"], status=2).err
    assert "sends your github credential" in kitbox("requests", "allow", entry["id"]).err
    assert [status(sandbox, f"https://api.test/{path}", "-XPOST") for path in "ab"] == ["200", "403"]
    assert site.seen == ["POST /a"]

    kitbox("requests", "dismiss", "--whole-host", queued(kitbox, "POST api.test:443/b")["id"])
    assert status(sandbox, "https://api.test/c", "-XPOST") == "403"
    assert waiting(kitbox) == {}


def test_this_machine_and_private_addresses_take_approval(kitbox, origins):
    origins.host("inner.test", "10.99.0.1")
    origins.host("own.test", "127.0.0.1")
    inner, own = origins.http("inner.test"), origins.http("own.test", port=8080, tls_port=None)
    sandbox = kitbox.create(kits=[policy_kit(kitbox, "inner.test")])
    urls = ["https://inner.test/", "http://host.docker.internal:8080/a", "http://10.99.0.1/"]
    assert [status(sandbox, url) for url in urls] == ["403"] * 3
    private, loopback, bare = (queued(kitbox, request) for request in (
        "inner.test:443 at 10.99.0.1", "GET host.docker.internal:8080/a", "10.99.0.1:80"))
    for entry in (private, loopback, bare):
        assert entry["note"] in kitbox("requests", "allow", entry["id"], status=2).err
    assert [status(sandbox, url) for url in urls] == ["403"] * 3 and inner.connections == own.connections == 0

    terminal = kitbox.terminal("requests", "allow", loopback["id"])
    terminal.expect(r"opens a port of this machine[\s\S]*\?")
    terminal.send("y\n")
    assert terminal.wait() == 0
    kitbox("requests", "allow", "-y", private["id"])
    assert [status(sandbox, url) for url in urls] == ["200", "200", "403"]
    assert status(sandbox, "http://host.docker.internal:8080/b") == "403"
    assert "GET localhost:8080/a" in kitbox("inspect", sandbox.name).out

    # No rule for one request would open this machine's public address.
    assert status(sandbox, f"http://{places.HOST_V4}:8080/") == "403"
    kitbox("requests", "allow", "-y", queued(kitbox, f"{places.HOST_V4}:8080")["id"])
    assert status(sandbox, f"http://{places.HOST_V4}:8080/") != "403"

    sandbox.exec("curl", "-s", "--path-as-is", "http://a.test/docs/%2e.;/admin", "http://a.test/@a%2fb..c")
    assert "another path" in kitbox("requests", "allow", queued(kitbox, "GET a.test:80/docs/%2E.;/admin")["id"],
                                    status=2).err
    kitbox("requests", "allow", queued(kitbox, "GET a.test:80/@a%2Fb..c")["id"])


def test_the_entry_names_what_was_refused_in_the_phase_of_the_refusal(kitbox, origins):
    address = origins.host("named.test")
    origins.http("named.test")
    origins.http("site.test")
    hooks = oci.capability("lifecycle@1", {"install": [{"command": ["curl", "-s", "http://site.test/"]}]})
    sandbox = kitbox.create(kits=[policy_kit(kitbox, "site.test", address), kitbox.mixin(oci.descriptor(hooks))])
    by_address = ["https://named.test/", "--noproxy", "*", "--resolve", f"named.test:443:{address}"]
    assert status(sandbox, *by_address) == "403"
    kitbox("requests", "allow", queued(kitbox, "named.test:443")["id"])
    assert status(sandbox, *by_address) == "200"
    assert list(waiting(kitbox)) == ["GET site.test:80/"]


def test_a_flood_is_folded_and_pushes_nothing_out(kitbox):
    sandbox = kitbox.create()
    sandbox.sh("curl -s http://first.test/ http://nag.test/; curl -sZ 'http://paths.test/[1-1500]'")
    first, nag = queued(kitbox, "GET first.test:80/"), queued(kitbox, "GET nag.test:80/")
    assert queued(kitbox, "paths.test:80", 1496)["method"] == "" and len(waiting(kitbox)) == 7
    assert kitbox("requests", "--json").json()["missed"] == []
    kitbox("requests", "dismiss", nag["id"])

    sandbox.sh("curl -s http://nag.test/ 'http://flood[1-400].test/' http://first.test/")
    wait_for(lambda: kitbox("requests", "--json").json()["missed"] and len(waiting(kitbox)) == 100)
    assert waiting(kitbox)["GET first.test:80/"]["id"] == first["id"]
    assert "found no room" in kitbox("requests").err
    assert "GET nag.test:80/" not in waiting(kitbox) and waiting(kitbox, "--all")["GET nag.test:80/"]["dismissed"]

    kitbox("stop", sandbox.name)
    kitbox("network", "proxy", sandbox.name, "--allow-host", "paths.test", "--block-host", "flood1.test")
    assert len(waiting(kitbox)) == 94
    assert "--all" in kitbox("requests", "allow", "--all", status=1).err
    assert len(kitbox("requests", "dismiss", "--all", sandbox.name).out.split()) == 94
    assert kitbox("requests", "--json").json() == {"requests": [], "missed": []}
    kitbox("requests", "allow", nag["id"])
    kitbox("network", "check", sandbox.name, "http://nag.test/")

    stored, = kitbox.state.glob("sandboxes/*/requests.json")
    entries = [{"id": f"{number:08}", "kind": "host", "host": f"h{number}.test", "port": 1, "dismissed": number > 0}
               for number in range(201)]
    stored.write_text(json.dumps({"format": 1, "entries": entries}))
    kitbox("requests", "dismiss", "00000000")
    assert {f"h{number}.test:1" for number in range(201)} - set(waiting(kitbox, "--all")) == {"h1.test:1"}

    stored.write_text(json.dumps({"format": 2}))
    assert "newer kitbox" in kitbox("requests", status=1).err
    stored.write_text('{"format": 1, "entr')
    assert waiting(kitbox) == {}


def test_only_the_host_answers_and_as_sbx_too(kitbox, origins):
    origins.http("site.test")
    sandbox = kitbox.create()
    sandbox.sh("curl -s https://site.test/a https://site.test/b")
    first, second = queued(kitbox, "GET site.test:443/a"), queued(kitbox, "GET site.test:443/b")
    stored, = kitbox.state.glob("sandboxes/*/requests.json")
    kitbox.write("kitbox", PROGRAM.read_bytes(), 0o755)
    assert sandbox.exec("cat", stored, status=1).out == ""
    sandbox.exec("env", f"KITBOX_HOME={kitbox.state}", "./kitbox", "requests", "allow", first["id"], status=1)
    assert status(sandbox, "https://site.test/a") == "403"

    (kitbox.home / "sbx").symlink_to(PROGRAM)

    def approval(*words, **how):
        return kitbox.host(kitbox.home / "sbx", "policy", "approval", *words, **how)

    assert first["id"] in approval("ls").out
    assert "--allow-request 'GET site.test:443/a'" in approval("inspect", first["id"]).out
    assert "--option" in approval("respond", first["id"], "--option", "always", status=1).err
    approval("respond", first["id"], "--option", "allow")
    approval("respond", second["id"], "--option", "dismiss")
    assert [status(sandbox, f"https://site.test/{path}") for path in "ab"] == ["200", "403"]
    assert approval("ls", "--json").json()["requests"] == []
