"""The test world itself: the other tests mean nothing unless it is closed and its parts work."""

import json
import signal
import subprocess

import pytest

from world import oci, pki, places
from world.network import wait_for
from world.web import Response

pytestmark = pytest.mark.no_sandbox


@pytest.mark.parametrize("family", ["-4", "-6"])
def test_no_route_leads_out(origins, family):
    for side in ([], ["nsenter", f"--net={places.ORIGINS_NETNS}"]):
        routes = json.loads(subprocess.check_output([*side, "ip", "-json", family, "route", "show", "table", "all"]))
        assert {route["dev"] for route in routes} <= {"lo", "uplink", "downlink"}
        assert "default" not in [route["dst"] for route in routes]


@pytest.mark.parametrize("where", [{}, {"ipv6": True}, {"dns": True}, {"address": places.PRIVATE_V4}], ids=str)
def test_an_origin_is_named_trusted_and_recorded(kitbox, origins, resolver, where):
    origins.host("site.test", **where)
    site = origins.http("site.test", lambda request: Response(iter([b"got ", request.body])))
    for scheme in ("http", "https"):
        assert kitbox.host("curl", "-sS", "-T-", f"{scheme}://site.test//a%2fb", input="it").out == "got it"
    assert site.seen == ["PUT //a%2fb"] * 2
    assert [request.tls for request in site.requests] == [False, True]
    assert ("site.test" in resolver.queries) == ("dns" in where)


@pytest.mark.parametrize("flaw", [{"trusted": False}, {"expired": True}], ids=str)
def test_a_flawed_certificate_fails_verification(kitbox, origins, flaw):
    origins.http("site.test", identity=pki.issue("site.test", **flaw))
    kitbox.host("curl", "https://site.test", status=60)


@pytest.mark.accounts("root", "user", "nosubid")
def test_each_account_can_run_kitbox(kitbox, account):
    assert kitbox.host("id", "-un").out == account + "\n"
    assert "kitbox" in kitbox("version").out
    terminal = kitbox.terminal("version")
    terminal.expect(r"kitbox.*\r\n")
    assert terminal.wait() == 0


def test_only_one_account_has_subordinate_ids(kitbox):
    kitbox.host("unshare", "--user", "--map-auto", "true")
    assert "nosubid" not in open("/etc/subuid").read()


def test_the_registry_serves_what_was_pushed(registry, debian):
    manifest = json.loads(subprocess.check_output(
        ["skopeo", "inspect", "--raw", "--tls-verify=false", f"docker://{debian}"]))
    assert json.loads(manifest["annotations"]["vnd.docker.sandbox.kit.descriptor"])["kind"] == "workload"
    assert manifest["layers"][0]["digest"] == oci.digest(oci.debian_layer().blob)


def test_a_killed_world_takes_its_processes_along():
    def sleepers():
        return subprocess.run(["pgrep", "-fx", "sleep 61"], capture_output=True).stdout

    world = subprocess.Popen([places.SOURCE / "scripts/world", "setsid", "--wait", "sleep", "61"])
    wait_for(sleepers)
    world.send_signal(signal.SIGKILL)
    world.wait()
    wait_for(lambda: not sleepers())
