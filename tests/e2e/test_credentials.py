"""API keys, from the store to the origin."""

import base64

import pytest

from world import pki, places, processes
from world.credentials import bearer_key, credential_kit, places_holding, start_keyring, stored
from world.kitbox import Sandbox
from world.network import wait_for
from world.web import Response

SECRET = "made-up-Secret-1"
SENTINEL = "proxy-managed-github"


@pytest.fixture
def api(origins):
    return origins.http("api.test")


@pytest.fixture
def kit(kitbox):
    return credential_kit(kitbox, ["api.test", "other.test"], bearer_key())


def presented(sandbox, origin, *options):
    sandbox.exec("curl", "-fsS", *options, f"https://{origin.name}/")
    return origin.requests[-1].headers["Authorization"]


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


@pytest.mark.accounts("root", "user", "nosubid")
@pytest.mark.requirement("credential@1/secret-absent-in-sandbox", "credential@1/sentinel-not-empty")
def test_the_origin_gets_the_key_and_the_sandbox_a_sentinel(kitbox, api, kit):
    kitbox.set_secret("github", SECRET)
    sandbox = kitbox.create(kits=[kit])
    assert sandbox.sh("echo $TOKEN $SBX_CRED_GITHUB_MODE").out == f"{SENTINEL} apikey\n"
    assert presented(sandbox, api) == f"Bearer {SECRET}"
    assert presented(sandbox, api, "-H", "Authorization: one", "-H", "authorization: two") == f"Bearer {SECRET}"
    assert len(api.requests[-1].headers.get_all("Authorization")) == 1
    assert presented(sandbox, api, "--noproxy", "*", "-H", "Connection: Authorization") == f"Bearer {SECRET}"

    assert places_holding(kitbox, SECRET) == {"secrets/github.key"}
    search = "grep -rlsF -f - /etc /home /tmp /run /var /proc/[0-9]*/environ /proc/[0-9]*/cmdline"
    assert sandbox.sh(search, input=SECRET, status=None).out == ""
    assert sandbox.sh(search, input=SENTINEL, status=None).out != ""
    assert SECRET not in kitbox("network", "log", sandbox.name, "--json").out


@pytest.mark.requirement("credential@1/inject-only-no-env")
def test_each_presentation(kitbox, origins, api):
    git = origins.http("git.test")
    kitbox.set_secret("github", SECRET)
    rules = [{"domain": "api.test", "header": "x-api-key", "format": "key=%s;v=1"},
             {"domain": "git.test", "scheme": "basic", "username": "x-access-token"}]
    kit = credential_kit(kitbox, ["api.test", "git.test"], {"service": "github", "apiKey": {"inject": rules}})
    sandbox = kitbox.create(kits=[kit])
    assert presented(sandbox, git) == basic(f"x-access-token:{SECRET}")
    assert presented(sandbox, api) is None
    assert api.requests[-1].headers["x-api-key"] == f"key={SECRET};v=1"
    plain = kitbox.create()
    assert sandbox.sh("compgen -e").out == plain.sh("compgen -e").out


def test_another_header_or_format_needs_approval(kitbox, api):
    def asking(**form):
        key = {"service": "github", "apiKey": {"inject": [{"domain": "api.test", **form}]}}
        return credential_kit(kitbox, ["api.test"], key)

    kitbox.set_secret("github", SECRET)
    usual = asking(header="Authorization", format="Bearer %s")
    kitbox("kit", "diff", usual, asking(scheme="bearer"))
    for form, shown in [({"header": "User-Agent"}, "(user-agent: %s)"), ({"username": "me"}, "(authorization: Basic)"),
                        ({"format": "echo %s"}, "(authorization: echo %s)"),
                        ({"scheme": "${{ kit.env.SCHEME }}"}, "kit.env.SCHEME")]:
        assert shown in kitbox("kit", "diff", usual, asking(**form), status=2).out


def test_a_rule_with_no_header_sends_nothing(kitbox, origins):
    forms = {"a.test": {"header": ""}, "b.test": {"header": "", "format": "%s"}, "c.test": {"format": "%s"},
             "d.test": {"header": "", "format": "", "scheme": "", "username": "me"},
             "e.test": {"header": "", "scheme": "bearer"}, "f.test": {}}
    key = {"name": "TOKEN", "inject": [{"domain": host, **form} for host, form in forms.items()]}
    kit = credential_kit(kitbox, list(forms), {"service": "github", "apiKey": key})
    kitbox.set_secret("github", SECRET)
    shown = kitbox("create", "--name", "box", *kitbox.options([kit]), "host").err
    assert [host for host in forms if f"rule for {host} names no header" in shown] == list(forms)[:4]
    surface = kitbox("kit", "inspect", "--json", kit).json()["surface"]
    granted = [grant.split()[4] for grant in surface if "inject" in grant]
    assert granted == ["e.test", "f.test"]

    sandbox = Sandbox(kitbox, "box")
    assert sandbox.sh("echo $TOKEN").out == f"{SENTINEL}\n"
    own = basic(f"me:{SENTINEL}")
    sent = [presented(sandbox, origins.http(host), "-u", f"me:{SENTINEL}") for host in forms]
    assert sent == [own] * 4 + [basic(f"me:{SECRET}")] * 2


def test_a_sentinel_in_basic_is_replaced_only_for_a_bound_host(kitbox, origins, api, kit):
    other = origins.http("other.test")
    kitbox.set_secret("github", SECRET)
    sandbox = kitbox.create(kits=[kit])
    assert presented(sandbox, api, "-u", f"me:{SENTINEL}") == basic(f"me:{SECRET}")
    assert presented(sandbox, other, "-u", f"me:{SENTINEL}") == basic(f"me:{SENTINEL}")
    kitbox("network", "proxy", sandbox.name, "--inspect")
    assert presented(sandbox, other, "--oauth2-bearer", SENTINEL) == f"Bearer {SENTINEL}"


def test_git_authenticates_with_the_sentinel(kitbox, origins, kit):
    def repository(request):
        if request.headers["Authorization"] != basic(f"me:{SECRET}"):
            return Response("", 401, {"WWW-Authenticate": 'Basic realm="git"'})
        return Response(f"{'1' * 40}\trefs/heads/main\n" if "info/refs" in request.path else "ref: refs/heads/main\n")

    origins.http("api.test", repository)
    kitbox.set_secret("github", SECRET)
    assert "refs/heads/main" in kitbox.create(kits=[kit]).sh("git ls-remote https://me:$TOKEN@api.test/a.git").out


def test_the_key_goes_only_over_verified_tls(kitbox, origins):
    good = origins.http("good.test")
    forged = origins.http("forged.test", identity=pki.issue("forged.test", trusted=False))
    kitbox.set_secret("github", SECRET)
    sandbox = kitbox.create(kits=[credential_kit(kitbox, ["*.test"], bearer_key(host="*.test"))])
    sandbox.exec("curl", "-fsS", "http://good.test/")
    sandbox.exec("curl", "-fsS", "-X", "TRACE", "https://good.test/")
    assert [request.headers["Authorization"] for request in good.requests] == [None, None]
    assert sandbox.exec("curl", "-fksS", "https://forged.test/", status=None).status != 0
    assert forged.seen == []
    assert presented(sandbox, good) == f"Bearer {SECRET}"


@pytest.mark.requirement("credential@1/required-without-binding-fails", "credential@1/resolved-from-host-store")
def test_an_unbound_request(kitbox, api, kit):
    ambient = {"TOKEN": SECRET, "GITHUB_TOKEN": SECRET, "GH_TOKEN": SECRET}
    assert "kitbox secret set github" in kitbox.run("true", kits=[kit], env=ambient, status=125).err
    assert kitbox("ls", "-q").out == ""

    optional = credential_kit(kitbox, ["api.test"], bearer_key(), optional=True)
    sandbox = kitbox.create(kits=[optional], env=ambient)
    assert sandbox.sh("echo ${TOKEN-unset}").out == "unset\n"
    assert presented(sandbox, api) is None
    skipped = kitbox("inspect", sandbox.name, "--json").json()["skipped"]
    assert [each["type"] for each in skipped] == ["com.docker.sandbox/credential@1"]


@pytest.mark.requirement("credential@1/phase-scoped", "credential@1/sentinel-phase-scoped")
def test_an_install_credential_is_gone_at_runtime(kitbox, origins, api):
    other = origins.http("other.test")
    kitbox.set_secret("github", SECRET)
    kitbox.set_secret("both", "in-both")
    install = {**bearer_key(), "phase": "install"}
    both = {**bearer_key("both", "other.test", "BOTH"), "phase": ["install", "runtime"]}
    sandbox = kitbox.create(kits=[credential_kit(kitbox, ["api.test", "other.test"], install, both)])
    assert sandbox.sh("echo ${TOKEN-unset} $BOTH").out == "unset proxy-managed-both\n"
    assert presented(sandbox, api, "--oauth2-bearer", SENTINEL) == f"Bearer {SENTINEL}"
    assert presented(sandbox, other) == "Bearer in-both"


def test_a_key_that_nothing_can_inject(kitbox):
    kitbox.set_secret("plain", SECRET)
    kitbox.set_secret("managed", SECRET)
    kit = credential_kit(kitbox, ["api.test"], {"service": "plain", "apiKey": {"name": "PLAIN"}},
                         {"service": "managed", "apiKey": {"name": "MANAGED", "proxyManaged": True}})
    assert kitbox.create(kits=[kit]).sh("echo $PLAIN $MANAGED").out == f"{SECRET} proxy-managed-managed\n"


def test_changes_apply_to_running_sandboxes(kitbox, api, kit):
    kitbox.set_secret("github", "first")
    one, two = kitbox.create(kits=[kit]), kitbox.create(kits=[kit])

    def keys():
        return [presented(sandbox, api) for sandbox in (one, two)]

    kitbox.set_secret("github", "second")
    assert keys() == ["Bearer second", "Bearer second"]
    kitbox("secret", "set", "github", "--sandbox", one.name, input="own")
    assert keys() == ["Bearer own", "Bearer second"]
    kitbox("secret", "rm", "github")
    assert keys() == ["Bearer own", None]
    kitbox("rm", one.name)
    assert stored(kitbox) == []


def test_a_damaged_record_withdraws_only_its_own_secret(kitbox, origins, api, kit):
    other = origins.http("other.test")
    kitbox.set_secret("github", SECRET)
    sandbox = kitbox.create(kits=[kit])
    (kitbox.state / "secrets/github.key").write_text("{")
    kitbox("network", "proxy", sandbox.name, "--inspect")
    assert "kitbox secret set github" in sandbox.exec("curl", "-sS", "https://api.test/").out
    assert api.seen == [] and presented(sandbox, other) is None


def test_a_command_is_run_again_when_its_value_is_old(kitbox, api, kit):
    source = kitbox.write(kitbox.home / "token", "first\r\n")
    kitbox("secret", "set", "github", "--command", "cat token && cat token >&2", "--every", "1")
    sandbox = kitbox.create(kits=[kit])
    assert presented(sandbox, api) == "Bearer first"
    source.write_text(SECRET)
    wait_for(lambda: presented(sandbox, api) == f"Bearer {SECRET}", "the new value")
    assert places_holding(kitbox, SECRET) == {str(source)}

    source.unlink()
    wait_for(lambda: "failed with status 1" in sandbox.exec("curl", "-sS", "https://api.test/").out, "the failure")
    kitbox.write(source, "third")
    assert presented(sandbox, api) == "Bearer third"


def test_a_rejected_value_is_fetched_again_but_not_without_end(kitbox, origins, kit):
    api = origins.http("api.test", lambda _: Response("no", 401))
    kitbox("secret", "set", "github", "--command", "echo >> runs; wc -l < runs")
    kitbox.create(kits=[kit]).exec("curl", "-sS", "https://api.test/[1-5]")
    assert [request.headers["Authorization"] for request in api.requests] == ["Bearer 2"] + ["Bearer 3"] * 4


def test_a_slow_command_holds_up_only_the_requests_that_need_it(kitbox, origins, api, kit):
    other = origins.http("other.test")
    gate = kitbox.write(kitbox.home / "gate", "")
    kitbox("secret", "set", "github", "--command", "touch began; until [ -e gate ]; do sleep 0.05; done; echo late")
    gate.unlink()
    (kitbox.home / "began").unlink()
    sandbox = kitbox.create(kits=[kit])
    waiting = kitbox.start("exec", sandbox.name, "curl", "-fsS", "https://api.test/")
    wait_for((kitbox.home / "began").exists, "the command")
    kitbox("network", "proxy", sandbox.name, "--inspect")
    assert presented(sandbox, other) is None and api.seen == []
    gate.touch()
    assert waiting.wait(20) == 0
    assert api.requests[0].headers["Authorization"] == "Bearer late"


def test_a_key_from_the_keyring(kitbox, api, kit):
    start_keyring(kitbox)
    kitbox.set_secret("github", SECRET)
    assert presented(kitbox.create(kits=[kit]), api) == f"Bearer {SECRET}"
    assert places_holding(kitbox, SECRET) == set()

    away = kitbox.create(kits=[kit], env={"DBUS_SESSION_BUS_ADDRESS": "unix:path=/nonexistent"})
    assert "no desktop keyring" in away.exec("curl", "-sS", "https://api.test/").out


@pytest.mark.requirement("credential@1/sentinel-phase-scoped")
def test_the_workload_starts_with_the_sentinels_of_its_phase(kitbox):
    kitbox.set_secret("github", SECRET)
    kitbox.set_secret("early", SECRET)
    early = {**bearer_key("early", variable="EARLY"), "phase": "install"}
    kit = credential_kit(kitbox, ["api.test"], bearer_key(), early)
    assert kitbox.run("sh", "-c", "echo $TOKEN ${EARLY-unset}", kits=[kit]).out == f"{SENTINEL} unset\n"


def test_the_proxy_holds_only_the_secrets_granted_to_its_sandbox(kitbox, api, kit):
    kitbox.set_secret("github", SECRET)
    kitbox.set_secret("unasked", "made-up-for-another-service")
    kitbox("secret", "set", "github", "--sandbox", "neighbour", input="made-up-for-another-sandbox")
    assert presented(kitbox.create(kits=[kit]), api) == f"Bearer {SECRET}"
    proxy = processes.the_only("kitbox-proxy")
    assert processes.memory_holds(proxy, SECRET.encode())
    assert not processes.memory_holds(proxy, b"made-up-for-another")


def test_a_change_reaches_an_open_connection(kitbox, api, kit):
    kitbox.set_secret("github", "first")
    client = """import http.client, sys
connection = http.client.HTTPSConnection("api.test")
for _ in sys.stdin:
    connection.request("GET", "/")
    connection.getresponse().read()
    print(connection.sock.getsockname()[1], flush=True)"""
    process = kitbox.start("exec", "-i", kitbox.create(kits=[kit]).name, "python3", "-c", client)

    def request_from_port():
        process.stdin.write(b"\n")
        process.stdin.flush()
        return int(process.stdout.readline())

    port = request_from_port()
    kitbox.set_secret("github", "second")
    assert request_from_port() == port
    kitbox("secret", "rm", "github")
    assert request_from_port() == port
    assert [request.headers["Authorization"] for request in api.requests] == ["Bearer first", "Bearer second", None]


def test_a_bypassed_host_shows_its_own_certificate_and_gets_no_secret(kitbox, api, kit):
    kitbox.set_secret("github", SECRET)
    sandbox = kitbox.create(kits=[kit])
    pinned = ["--capath", "/nonexistent", "--cacert", kitbox.write("ca.pem", places.CA_CERTIFICATE.read_text())]
    sandbox.exec("curl", "-fsS", *pinned, "https://api.test/", status=60)
    assert "no credential" in kitbox("network", "proxy", sandbox.name, "--bypass-host", "api.test").err
    assert presented(sandbox, api, *pinned) is None
    kitbox("network", "proxy", sandbox.name, "--remove", "api.test")
    assert presented(sandbox, api) == f"Bearer {SECRET}"
