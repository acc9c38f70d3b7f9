"""Real clients through the boundary, on the `host` workload. Each test is a fault that other sandboxes have had."""

import base64
import hashlib
import os
import queue
import shutil
import subprocess
from pathlib import Path

import pytest

from world import git, oci, pki, processes
from world.kitbox import WITHOUT_PROXY_VARIABLES
from world.network import wait_for
from world.web import Response

PEERS = Path(__file__).parent / "peers"
TOKEN = "made-up-token-71c2a9e04b"
BEARER = f"Bearer {TOKEN}"
# api.test and git.test have a credential, other.test a rule, and open.test neither. plain.test is bypassed.
MIXIN = oci.descriptor(
    oci.capability("network-policy@2", {"runtime": {
        "allow": ["api.test", "git.test", "other.test", "open.test", "plain.test", "db.test:5432", "ssh.test:22"],
        "deny": [{"hosts": ["api.test", "other.test"], "methods": ["GET"], "paths": ["/admin/**"]}],
    }}),
    oci.capability("credential@1", {"service": "example", "phase": "runtime", "apiKey": {
        "name": "TOKEN",
        "proxyManaged": True,
        "inject": [{"domain": "api.test", "header": "Authorization", "format": "Bearer %s"},
                   {"domain": "git.test", "scheme": "basic", "username": "user"}],
    }}),
)
GIT = "git -c user.name=test -c user.email=test@example.test -c init.defaultBranch=main"

both_routes = pytest.mark.parametrize("route", [[], WITHOUT_PROXY_VARIABLES], ids=["proxy variables", "direct"])


@pytest.fixture
def sandbox(kitbox):
    kitbox.set_secret("example", TOKEN)
    return kitbox.create(kits=[kitbox.mixin(MIXIN)], options=["--bypass-host", "plain.test"])


def basic(password):
    return "Basic " + base64.b64encode(f"user:{password}".encode()).decode()


def git_server(origins, name, root, password=None):
    """Serves an empty /repo.git."""
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", root / "repo.git"], check=True)
    for setting in ["core.compression 0", "core.bigFileThreshold 1m", "core.fsync none", "receive.unpackLimit 1"]:
        subprocess.run(["git", "-C", root / "repo.git", "config", *setting.split()], check=True)
    backend = git.http_backend(root)

    def handle(request):
        if password and request.headers.get_all("Authorization") != [basic(password)]:
            return Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        return backend(request)

    return origins.http(name, handle)


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_each_server_sent_event_arrives_before_the_next_is_sent(kitbox, sandbox, origins, version):
    events = queue.Queue()
    origins.http("api.test", lambda _: Response(iter(events.get, None), headers={"Content-Type": "text/event-stream"}))
    curl = kitbox.start("exec", sandbox.name, "curl", "-sSN", "-m20", version, "https://api.test/events")
    for number in range(3):
        event = f"data: {number}\n\n".encode()
        events.put(event)
        assert curl.stdout.read(len(event)) == event
    events.put(None)
    assert curl.wait(20) == 0


@pytest.mark.parametrize("route, host, secret", [
    ([], "api.test", BEARER), (WITHOUT_PROXY_VARIABLES, "api.test", BEARER), ([], "open.test", "")])
def test_grpc_streams_both_ways_and_keeps_its_trailers(kitbox, sandbox, origins, route, host, secret):
    peer, identity = kitbox.write("peer.py", (PEERS / "grpc_peer.py").read_text()), pki.issue(host)
    origins.process(host, 443, ["/usr/bin/python3", peer, "serve", origins.host(host) + ":443",
                                identity.certificate, identity.key])
    ending = sandbox.exec(*route, "/usr/bin/python3", peer, "call", f"{host}:443").json()
    assert ending == {"code": "OUT_OF_RANGE", "details": "that was all", "presented": secret[::-1]}


@both_routes
def test_an_http2_client_reaches_an_http1_origin(sandbox, origins, route):
    api = origins.http("api.test", lambda request: Response(request.body))
    curl = ["curl", "-sS", "--http2", "-d", "echo", "-w", " %{http_version}", "https://api.test/"]
    assert sandbox.exec(*route, *curl).out == "echo 2"
    assert [(each.version, each.headers["Authorization"]) for each in api.requests] == [("HTTP/1.1", BEARER)]


def greet_and_echo(request):
    """A WebSocket server (RFC 6455) for one short message. Its greeting shares a write with the 101."""
    key = request.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
    request.connection.sendall(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                               b"Sec-WebSocket-Accept: %b\r\n\r\n\x81\x05hello" % accept)
    for _ in ("text", "close"):
        kind, length, *mask = request.reader.read(6)
        payload = bytes(byte ^ mask[at % 4] for at, byte in enumerate(request.reader.read(length & 0x7f)))
        request.connection.sendall(bytes([kind, len(payload)]) + payload)


@pytest.mark.parametrize("host, secret", [("api.test", BEARER), ("open.test", None)])
def test_a_websocket_carries_the_secret_and_loses_no_frame(sandbox, origins, host, secret):
    api = origins.http(host, greet_and_echo)
    client = """if True:
        import asyncio, sys, websockets
        async def talk():
            async with websockets.connect(f"wss://{sys.argv[1]}/socket") as socket:
                print(await socket.recv())
                await socket.send("again")
                print(await socket.recv())
            print(socket.close_code)
        asyncio.run(talk())"""
    assert sandbox.exec("/usr/bin/python3", "-c", client, host).out.split() == ["hello", "again", "1000"]
    assert [request.headers["Authorization"] for request in api.requests] == [secret]


def test_git_pushes_and_clones_200_mb_in_flat_memory(kitbox, sandbox, origins, tmp_path):
    server = git_server(origins, "git.test", tmp_path, TOKEN)
    for number in range(4):
        kitbox.write(f"repo/{number}.bin", os.urandom(50_000_000))
    sandbox.exec("git", "ls-remote", "https://git.test/repo.git")
    proxy = processes.the_only("kitbox-proxy")
    before = processes.peak_mebibytes(proxy)

    fast = f"{GIT} -c core.compression=0 -c core.bigFileThreshold=1m -c core.fsync=none"
    sandbox.sh(f"""cd repo; {fast} init -q; {fast} add .; {fast} commit -qm data
                   {fast} push -q https://git.test/repo.git main; {fast} clone -q https://git.test/repo.git ../copy
                   diff -r --exclude=.git . ../copy""", timeout=240)
    assert processes.peak_mebibytes(proxy) - before < 4
    assert any(request.headers["Transfer-Encoding"] == "chunked" for request in server.requests)
    assert (kitbox.workspace / "copy/3.bin").stat().st_size == 50_000_000
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_expect_100_continue_is_answered(kitbox, sandbox, origins, version):
    api, upload = origins.http("api.test"), kitbox.write("upload", os.urandom(3 << 20))
    # Without an answer, curl would wait for longer than it may run.
    sandbox.exec("curl", "-fsS", version, "-m20", "--expect100-timeout", "60", "-H", "Expect: 100-continue",
                 "-T", upload, "https://api.test/")
    assert [request.body for request in api.requests] == [upload.read_bytes()]


def test_a_kit_learned_from_git_lets_the_same_job_pass(kitbox, origins, tmp_path):
    git_server(origins, "git.test", tmp_path)
    job = f"""cd $(mktemp -d); {GIT} clone -q https://git.test/repo.git .; {GIT} commit -q --allow-empty -m more
              git push -q origin HEAD:main; git fetch -q"""
    trial = kitbox.create()
    kitbox("network", "proxy", trial.name, "--policy", "allow", "--inspect")
    trial.sh(job)
    kitbox("network", "learn", trial.name, "-o", "learned")
    second = kitbox.create(kits=["./learned"])
    second.sh(job)
    assert {entry["decision"] for entry in second.network_log()} == {"allow"}
    assert "403" in second.exec("git", "ls-remote", "https://git.test/other.git", status=128).err


def test_basic_auth_gets_the_secret_only_on_its_own_host(sandbox, origins, tmp_path):
    bound, sentinel = git_server(origins, "git.test", tmp_path, TOKEN), sandbox.exec("printenv", "TOKEN").out.strip()
    unbound = [origins.http("other.test"), origins.http("plain.test")]
    sandbox.sh("""curl -fsS -u "user:$TOKEN" https://git.test/repo.git/HEAD https://other.test/ https://plain.test/
                  git clone -q "https://user:$TOKEN@git.test/repo.git" with-password
                  git clone -q https://git.test/repo.git without""")
    assert {request.headers["Authorization"] for request in bound.requests} == {basic(TOKEN)}
    for origin in unbound:
        assert [request.headers["Authorization"] for request in origin.requests] == [basic(sentinel)]


@both_routes
def test_npm_installs_a_scoped_package(sandbox, origins, route):
    tarball = oci.layer({"package/package.json": '{"name": "@scope/pkg", "version": "1.0.0"}',
                         "package/index.js": "module.exports = 42"}).blob
    dist = {"tarball": "https://api.test/@scope/pkg/-/pkg-1.0.0.tgz", "shasum": hashlib.sha1(tarball).hexdigest()}
    listing = {"name": "@scope/pkg", "dist-tags": {"latest": "1.0.0"},
               "versions": {"1.0.0": {"name": "@scope/pkg", "version": "1.0.0", "dist": dist}}}
    api = origins.http("api.test", lambda request: Response(tarball) if request.path.endswith(".tgz")
                       else Response.json(listing))
    sandbox.exec(*route, "npm", "install", "--registry=https://api.test", "--no-audit", "--no-update-notifier",
                 "--globalconfig=/dev/null", "--fetch-retries=0", "@scope/pkg")
    assert sandbox.exec("node", "-p", 'require("@scope/pkg")').out == "42\n"
    assert api.seen[0] == "GET /@scope%2fpkg"
    assert {request.headers["Authorization"] for request in api.requests} == {BEARER}


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_an_encoded_slash_passes_unchanged_but_not_around_a_deny(sandbox, origins, version):
    api = origins.http("api.test")
    for path, status in [("/ok/a%2fadmin", "200"), ("/ok/..%2fadmin", "403"), ("/ok/..%2fadmin/keys", "403")]:
        curl = ["curl", "-sS", version, "--path-as-is", "-o/dev/null", "-w%{http_code}", f"https://api.test{path}"]
        assert sandbox.exec(*curl).out == status
    assert api.seen == ["GET /ok/a%2fadmin"]


def test_the_certificates_pass_strict_verification(sandbox, origins):
    origins.http("api.test")
    out = sandbox.sh("""openssl s_client -connect api.test:443 </dev/null 2>/dev/null | openssl x509 >leaf.pem
        openssl verify -x509_strict -auth_level 2 -purpose sslserver -verify_hostname api.test -check_ss_sig \\
            -trusted /usr/local/share/ca-certificates/proxy-ca.crt leaf.pem""").out
    assert out == "leaf.pem: OK\n"


URLS = [f"https://{host}/repo.git/info/refs?service=git-upload-pack" for host in ("api.test", "plain.test")]
PYTHON = """import ssl, sys, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13
for url in sys.argv[1:]:
    print(urllib.request.urlopen(url, context=context).read().decode())"""
NODE = "process.argv.slice(1).forEach(async url => console.log(await (await fetch(url)).text()))"
CLIENTS = {
    "curl": ["curl", "-fsS", *URLS],
    "git": ["sh", "-ec", 'for url; do git ls-remote "${url%/info/*}"; done', "-", *URLS],
    "python": ["/usr/bin/python3", "-c", PYTHON, *URLS],
    "node": ["node", "-e", NODE, *URLS],
    "java": ["java", "-XX:TieredStopAtLevel=1", "Get.java", *URLS],
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_trusts_the_proxy_and_the_hosts_roots_also_after_a_restart(kitbox, sandbox, origins, tmp_path, client):
    kitbox.write("Get.java", (PEERS / "Get.java").read_text())
    intercepted, tunnelled = (git_server(origins, name, tmp_path) for name in ("api.test", "plain.test"))
    subprocess.run(f"{GIT} tag greeting $(echo hello | git hash-object -w --stdin)", shell=True, check=True,
                   cwd=tmp_path / "repo.git")
    for _ in ("first start", "restart"):
        assert sandbox.exec(*CLIENTS[client]).out.count("refs/tags/greeting") == 2
        kitbox("stop", sandbox.name)
    assert {request.headers["Authorization"] for request in intercepted.requests} == {BEARER}
    assert {request.headers["Authorization"] for request in tunnelled.requests} == {None}


def test_psql_reaches_postgresql(sandbox, origins, tmp_path):
    programs, data = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent, tmp_path / "data"
    subprocess.run([programs / "initdb", "--no-sync", "--auth=trust", data], user="postgres", cwd="/", check=True)
    (data / "pg_hba.conf").write_text("host all all all trust\n")
    identity = pki.issue("db.test")
    shutil.chown(identity.key, "postgres")
    identity.key.chmod(0o600)
    origins.process("db.test", 5432, [
        programs / "postgres", "-D", data, "-h", origins.host("db.test"), "-k", "", "-l",
        f"--ssl_cert_file={identity.certificate}", f"--ssl_key_file={identity.key}"], user="postgres")
    wait_for(lambda: subprocess.run([programs / "pg_isready", "-qh", "db.test"]).returncode == 0, "PostgreSQL")

    query = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
    for mode, encrypted in [("disable", "f\n"), ("verify-full", "t\n")]:
        target = f"host=db.test user=postgres sslmode={mode} sslrootcert=/etc/ssl/certs/ca-certificates.crt"
        assert sandbox.exec(programs / "psql", target, "-Atc", query).out == encrypted


def test_git_works_over_ssh(kitbox, sandbox, origins):
    kitbox.host("sh", "-ec", f"""ssh-keygen -qt ed25519 -N '' -f key; install -Dm600 key.pub ~/.ssh/authorized_keys
                                 {GIT} init -q --bare ~/repo.git; dropbearkey -t ed25519 -f ~/host-key""")
    origins.process("ssh.test", 22, ["dropbear", "-FEs", "-r", kitbox.home / "host-key",
                                     "-p", origins.host("ssh.test") + ":22"])
    sandbox.sh(f"""export GIT_SSH_COMMAND="ssh -i $PWD/key -o StrictHostKeyChecking=accept-new"
                   {GIT} clone -q {kitbox.account.name}@ssh.test:repo.git; cd repo
                   {GIT} commit -q --allow-empty -m 'over ssh'; git push -q origin HEAD:main""")
    assert kitbox.host("git", "-C", kitbox.home / "repo.git", "log", "--format=%s").out == "over ssh\n"


def test_a_server_that_speaks_first_is_heard_and_the_next_port_is_not(sandbox, origins):
    allowed, closed = (origins.tcp("ssh.test", port, lambda client: client.sendall(b"hello\n")) for port in (22, 23))
    assert sandbox.sh("timeout 10 cat </dev/tcp/ssh.test/22").out == "hello\n"
    refused = sandbox.sh("timeout 10 cat </dev/tcp/ssh.test/23", status=None)
    assert refused.out == "" and refused.status != 124
    assert (allowed.connections, closed.connections) == (1, 0)
