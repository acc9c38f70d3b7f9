"""A company's network, where the firewall lets the host reach nothing but a tinyproxy that wants a password."""

import ssl
import subprocess

import pytest

from world import github, oci, pki, places
from world.credentials import Provider, credential_kit
from world.kitbox import WITHOUT_PROXY_VARIABLES
from world.registry import Registry

PROXY = "http://staff:made-up-password@proxy.corp.test:8888"


@pytest.fixture
def firewall(kitbox, origins, tmp_path):
    """Starts the proxy, names it in kitbox's environment, and gives a function that closes the direct route."""
    address = origins.host("proxy.corp.test", places.PRIVATE_V4)
    settings = tmp_path / "tinyproxy.conf"
    settings.write_text(f"Listen {address}\nPort 8888\nTimeout 60\nBasicAuth staff made-up-password\n")
    origins.process("proxy.corp.test", 8888, ["tinyproxy", "-d", "-c", settings])
    kitbox.env |= {"http_proxy": PROXY, "https_proxy": PROXY, "no_proxy": "intranet.test"}

    def close(name):
        route = ["prohibit", origins.host(name)]
        subprocess.run(["ip", "route", "add", *route], check=True)
        origins.callback(subprocess.run, ["ip", "route", "delete", *route], check=True)
        kitbox.host("curl", "--noproxy", "*", f"http://{name}/", status=7)

    return close


def allowing(kitbox, *hosts):
    return kitbox.mixin(oci.descriptor(oci.capability("network-policy@1", {"runtime": {"allow": list(hosts)}})))


def test_http_and_tls_go_through_it(kitbox, origins, firewall):
    site, api = origins.http("site.test"), origins.http(github.API, github.api)
    firewall(site.name)
    firewall(api.name)
    kitbox.set_secret("github", github.TOKEN)
    sandbox = kitbox.create(kits=[allowing(kitbox, site.name), str(github.MIXIN.parent)])
    for route in ([], WITHOUT_PROXY_VARIABLES):
        assert sandbox.exec(*route, "curl", "-fsS", "http://site.test/a", "https://site.test/b").out == "ok\nok\n"
        assert sandbox.exec(*route, "curl", "-fsS", "https://api.github.com/user").json() == {"login": "demo"}
    assert site.seen == ["GET /a", "GET /b"] * 2
    assert not any("Proxy-Authorization" in request.headers for request in site.requests + api.requests)
    assert "made-up-password" not in sandbox.exec("env").out + str(sandbox.network_log())


def test_raw_tcp_goes_through_it(kitbox, origins, firewall):
    def greet_and_echo(client):
        client.sendall(b"hello\n")
        client.sendall(client.recv(100))

    origins.tcp("db.test", 5432, greet_and_echo)
    firewall("db.test")
    script = "exec 3<>/dev/tcp/db.test/5432; read -r word <&3; echo $word again >&3; head -1 <&3"
    assert kitbox.run("bash", "-ec", script, kits=[allowing(kitbox, "db.test:5432")]).out == "hello again\n"


def test_every_address_that_it_could_pick_is_judged(kitbox, origins, resolver, firewall):
    origins.host("many.test", dns=True)
    site = origins.http("many.test")
    sandbox = kitbox.create(kits=[allowing(kitbox, site.name)])
    resolver.records[site.name] += [f"203.0.113.{last}" for last in range(200, 216)]
    assert sandbox.exec("curl", "-s", "http://many.test/").out == "ok\n"
    resolver.records[site.name].append("10.99.0.2")  # it has no route, and so is sorted last
    assert "it resolves to 10.99.0.2" in sandbox.exec("curl", "-s", "https://many.test/").out
    assert len(site.requests) == 1


def test_a_private_name_that_only_it_can_resolve_needs_the_users_own_allow(kitbox, origins):
    company = origins.http("proxy.corp.test", port=8888, tls_port=None)
    kitbox.env["http_proxy"] = "http://proxy.corp.test:8888"
    sandbox = kitbox.create(kits=[allowing(kitbox, "*")])
    for name in ("wiki", "wiki.internal", "nas.home.arpa"):
        assert f"--allow-host {name}:80" in sandbox.exec("curl", "-s", f"http://{name}/").out
    waiting = kitbox("requests", "--json").json()["requests"]
    assert waiting[1]["rule"] == "--allow-host 'wiki.internal:80'" and waiting[1]["needsApproval"]
    kitbox("network", "proxy", sandbox.name, "--allow-host", "wiki.internal:80")
    assert [entry["host"] for entry in kitbox("requests", "--json").json()["requests"]] == ["wiki", "nas.home.arpa"]
    sandbox.exec("curl", "-fs", "http://wiki.internal/", "http://outside.test/")
    assert company.seen == ["GET http://wiki.internal/", "GET http://outside.test/"]


def test_it_is_sent_to_the_host_and_port_that_were_judged_whatever_host_says(kitbox, origins):
    company = origins.http("proxy.corp.test", port=8888, tls_port=None)
    kitbox.env["http_proxy"] = "http://proxy.corp.test:8888"
    address = origins.host("site.test")
    sandbox = kitbox.create(kits=[allowing(kitbox, "*:8080")])
    for route in (WITHOUT_PROXY_VARIABLES, []):
        sandbox.exec(*route, "curl", "-fsS", "-H", "Host: wiki.internal:8080", f"http://{address}:8080/")
        sandbox.exec(*route, "curl", "-fsS", "-H", "Host: site.test", "http://site.test:8080/")
    assert company.seen == [f"GET http://{address}:8080/", "GET http://site.test:8080/"] * 2


def test_https_is_read_behind_it_and_a_client_certificate_passes(kitbox, origins, firewall):
    site, client = origins.http("site.test"), pki.issue("somebody", for_client=True)
    context = pki.issue("staff.test").server_context()
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(places.CA_CERTIFICATE)
    origins.tcp("staff.test", 443, site.serve, context)
    firewall("site.test")
    firewall("staff.test")
    kitbox.write("client.pem", client.certificate.read_text() + client.key.read_text())
    script = """curl -fsS --cert client.pem https://staff.test/a https://site.test/b
                curl -sS -H "Host: denied.test" https://site.test/c"""
    assert "names must agree" in kitbox.run("sh", "-ec", script, kits=[allowing(kitbox, "site.test", "staff.test")]).out
    assert site.seen == ["GET /a", "GET /b"]


def test_no_proxy_is_honoured(kitbox, origins, firewall):
    intranet, site = origins.http("intranet.test"), origins.http("site.test")
    kitbox.run("curl", "-fsS", "https://intranet.test", "https://site.test", kits=[allowing(kitbox, "*.test")])
    assert [request.peer == places.HOST_V4 for request in intranet.requests + site.requests] == [True, False]


def test_pulls_go_through_it(kitbox, origins, firewall):
    identity = pki.issue("registry.test")
    tls = {"certificate": str(identity.certificate), "key": str(identity.key)}
    registry = Registry(origins, "registry.test", 443, http={"tls": tls})
    kit = registry.push_kit("note:1.0.0", oci.descriptor(), [{"opt/note": "pulled by proxy"}])
    firewall("registry.test")
    assert kitbox.run("cat", "/opt/note", kits=[kit]).out == "pulled by proxy"


def test_a_login_is_refreshed_through_it(kitbox, origins, firewall):
    provider = Provider(origins)
    firewall("auth.test")
    firewall("api.test")
    oauth = {"tokenEndpoint": {"host": "auth.test", "path": "/token"}, "resourceHosts": ["api.test"]}
    kit = credential_kit(kitbox, ["auth.test", "api.test"], {"service": "ai", "oauth": oauth}, optional=True)
    sandbox = kitbox.create(kits=[kit])
    login = sandbox.exec("curl", "-fsS", "-d", "grant_type=authorization_code&client_id=cli", "https://auth.test/token")
    renewal = f"grant_type=refresh_token&refresh_token={login.json()['refresh_token']}"
    sandbox.exec("curl", "-fsS", "-d", renewal, "https://auth.test/token")
    assert sandbox.exec("curl", "-fsS", "https://api.test/").out == "token 2"
    assert [grant["grant_type"] for grant in provider.grants] == ["authorization_code", "refresh_token"]
