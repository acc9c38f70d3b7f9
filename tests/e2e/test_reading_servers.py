"""Real servers and real clients, on hosts that are merely allowed: what is read keeps working, and the rest passes."""

import base64
import os
import struct

import pytest

from world import oci, pki, places
from world.kitbox import WITHOUT_PROXY_VARIABLES
from world.web import Response

NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log stderr crit;
events {{}}
http {{
    access_log {folder}/access.log;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    scgi_temp_path {folder}; uwsgi_temp_path {folder};
    ssl_protocols TLSv1.2 TLSv1.3;
    ssl_certificate {identity.certificate}; ssl_certificate_key {identity.key}; ssl_client_certificate {ca};
    {servers}
}}
"""
APACHE = """
LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
LoadModule ssl_module /usr/lib/apache2/modules/mod_ssl.so
ServerName site.test
Listen {address}:443
User nobody
Group nogroup
PidFile {folder}/pid
ErrorLog {folder}/error.log
DocumentRoot {folder}
SSLEngine on
SSLProtocol {version}
SSLCertificateFile {identity.certificate}
SSLCertificateKeyFile {identity.key}
SSLCACertificateFile {ca}
<Location /optional>
    SSLVerifyClient optional
</Location>
<Location /required>
    SSLVerifyClient require
</Location>
"""


def allowing(kitbox, *hosts):
    return [kitbox.mixin(oci.descriptor(oci.capability("network-policy@1", {"runtime": {"allow": list(hosts)}})))]


def start_nginx(origins, folder, names, servers):
    """All the names share one address."""
    address = origins.host(names[0])
    for name in names:
        origins.host(name, address)
    settings = folder / "nginx.conf"
    settings.write_text(NGINX.format(folder=folder, identity=pki.issue(*names), ca=places.CA_CERTIFICATE,
                                     servers=servers.replace("ADDRESS", address)))
    origins.process(names[0], 443, ["nginx", "-e", "stderr", "-c", settings])


def client_certificate(kitbox):
    """A file in the workspace, with the key."""
    identity = pki.issue("somebody", for_client=True)
    return kitbox.write("client.pem", identity.certificate.read_text() + identity.key.read_text())


@pytest.mark.isolations("ns", "vm")
def test_a_front_end_serves_only_the_allowed_site(kitbox, origins, tmp_path):
    start_nginx(origins, tmp_path, ["site.test", "denied.test"], "".join(f"""
        server {{ listen ADDRESS:443 ssl http2; listen ADDRESS:9443 ssl http2; server_name {name};
                  return 200 "{name} "; }}""" for name in ("site.test", "denied.test")))
    script = """for way in "--http2 https://site.test" "--no-alpn https://site.test" \\
                           "--http1.1 https://site.test:9443" "--noproxy site.test https://site.test"; do
                    curl -fs $way; curl -fs -H "Host: denied.test" $way || printf "refused "
                done"""
    sandbox = kitbox.create(kits=allowing(kitbox, "site.test"))
    assert sandbox.sh(script).out == "site.test refused " * 4
    assert len((tmp_path / "access.log").read_text().splitlines()) == 4
    assert [entry["decision"] for entry in sandbox.network_log() if entry["method"]] == ["allow", "deny"] * 4
    kitbox("network", "proxy", sandbox.name, "--bypass-host", "site.test")
    assert sandbox.sh(script).out == "site.test denied.test " * 4


def test_only_the_sites_that_ask_for_a_client_certificate_go_unread(kitbox, origins, tmp_path):
    modes = {"required.test": "on", "optional.test": "optional", "site.test": "off"}
    start_nginx(origins, tmp_path, list(modes), "".join(f"""
        server {{ listen ADDRESS:443 ssl; server_name {name}; ssl_verify_client {mode};
                  return 200 "$ssl_client_s_dn;"; }}""" for name, mode in modes.items()))
    sandbox, certificate = kitbox.create(kits=allowing(kitbox, *modes)), client_certificate(kitbox)
    urls = [f"https://{name}/" for name in modes]
    for options in ([], ["--tls-max", "1.2"], ["--noproxy", "*"]):
        assert sandbox.exec("curl", "-fsS", "--cert", certificate, *options, *urls).out == "CN=somebody;CN=somebody;;"
    assert sandbox.exec("curl", "-fsS", "https://optional.test/").out == ";"
    assert {entry["host"] for entry in sandbox.network_log() if entry["method"]} == {"site.test"}


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
def test_a_path_that_asks_for_a_certificate_is_served_without_or_names_the_remedy(kitbox, origins, version):
    folder = kitbox.mkdir(kitbox.workspace / "site")
    for page in ("open", "optional", "required"):
        kitbox.write(folder / page, page)
    settings = kitbox.write(folder / "apache.conf", APACHE.format(
        address=origins.host("site.test"), folder=folder, version=version, identity=pki.issue("site.test"),
        ca=places.CA_CERTIFICATE))
    origins.process("site.test", 443, ["apache2", "-X", "-f", settings])
    kits, curl = allowing(kitbox, "site.test"), ["curl", "-fsS", "--cert", client_certificate(kitbox)]

    served = kitbox.run("sh", "-ec", """curl -fsS https://site.test/open https://site.test/optional
                                        curl -fsS -d @/etc/passwd https://site.test/optional""", kits=kits)
    assert served.out == "openoptionaloptional"
    # The server's log lies in the workspace, and a line on that change would come last.
    refused = kitbox.run(*curl, "https://site.test/required", kits=kits, options=["--no-checkpoint"], status=22)
    closing_line = refused.err.splitlines()[-1]
    assert "client certificate" in closing_line and closing_line.endswith("--bypass-host site.test:443")
    remedy = closing_line.split()[-2:]
    assert kitbox.run(*curl, "https://site.test/required", kits=kits, options=remedy).out == "required"


def test_a_development_server_of_the_host_names_a_remedy_that_works(kitbox, origins):
    origins.http("127.0.0.1", port=None, tls_port=8443, identity=pki.issue("localhost", trusted=False))
    curl, options = ["curl", "-fsSk", "https://host.docker.internal:8443/"], ["--allow-host", "localhost:8443"]
    closing_line = kitbox.run(*curl, options=options, status=22).err.splitlines()[-1]
    assert "does not trust its certificate" in closing_line
    assert kitbox.run(*curl, options=options + closing_line.split()[-2:]).out == "ok\n"


@pytest.mark.parametrize("port", [6379, 16379])
def test_redis_over_tls_sees_the_client_itself(kitbox, origins, tmp_path, port):
    identity = pki.issue("db.test")
    origins.process("db.test", port, [
        "redis-server", "--bind", origins.host("db.test"), "--protected-mode", "no", "--port", "0", "--save", "",
        "--dir", tmp_path, "--tls-port", str(port), "--tls-auth-clients", "no",
        "--tls-cert-file", identity.certificate, "--tls-key-file", identity.key])
    only_root = kitbox.write("root.pem", places.CA_CERTIFICATE.read_text())
    redis = f"redis-cli --tls --cacert {only_root} -h db.test -p {port}"
    script = f"{redis} set page 'GET / HTTP/1.1'; {redis} --sni db.test get page"
    assert kitbox.run("sh", "-ec", script, kits=allowing(kitbox, "db.test")).out == "OK\nGET / HTTP/1.1\n"


def test_ssh_works_on_the_port_of_https(kitbox, origins):
    kitbox.host("sh", "-ec", """ssh-keygen -qt ed25519 -N '' -f key; install -Dm600 key.pub ~/.ssh/authorized_keys
                                dropbearkey -t ed25519 -f ~/host-key""")
    origins.process("ssh.test", 443, ["dropbear", "-FEs", "-r", kitbox.home / "host-key",
                                      "-p", origins.host("ssh.test") + ":443"])
    ssh = ["ssh", "-p443", "-ikey", "-oStrictHostKeyChecking=accept-new", f"{kitbox.account.name}@ssh.test"]
    said = kitbox.run(*ssh, "echo", "hello", kits=allowing(kitbox, "ssh.test:443"))
    assert said.out == "hello\n" and "--bypass-host" not in said.err


@pytest.mark.parametrize("route", [[], WITHOUT_PROXY_VARIABLES], ids=["proxy variables", "direct"])
def test_curl_logs_in_with_ntlm(kitbox, origins, route):
    challenged, logged_in = set(), set()
    # MS-NLMP section 2.2.1.2, with no target name, and the flags for Unicode and NTLM.
    challenge = b"NTLMSSP\0" + struct.pack("<I2H2I", 2, 0, 0, 32, 0x201) + b"eight!!!"

    def answer(request):
        message = base64.b64decode(request.headers.get("Authorization", "").removeprefix("NTLM "))
        if message.startswith(b"NTLMSSP\0\1"):
            challenged.add(request.connection)
            return Response(status=401, headers={"WWW-Authenticate": "NTLM " + base64.b64encode(challenge).decode()})
        if message.startswith(b"NTLMSSP\0\3") and request.connection in challenged:
            logged_in.add(request.connection)
        if request.connection in logged_in:
            return Response("in;")
        return Response("out;", 401, {"WWW-Authenticate": "NTLM"})

    origins.http("site.test", answer)
    script = """for url in https://site.test http://site.test; do
                    curl -fsS --ntlm -u somebody:made-up $url/a $url/b; curl -sS $url/c
                done"""
    assert kitbox.run(*route, "sh", "-ec", script, kits=allowing(kitbox, "site.test")).out == "in;in;out;" * 2


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_large_body_passes_whole_both_ways(kitbox, origins, version):
    origins.http("site.test", lambda request: Response(request.body))
    kitbox.write("sent", os.urandom(32 << 20))
    kitbox.run("sh", "-ec", f"curl -fsS {version} -T sent https://site.test/ | cmp sent",
               kits=allowing(kitbox, "site.test"))
