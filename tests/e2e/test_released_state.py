"""What an earlier release stored opens whole. That release's own programs, built from git's history, make the state."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from world import kitbox as runner
from world import oci, places, processes
from world.credentials import Provider, bearer_key, credential_kit, stored
from world.network import wait_for
from world.tmux import Window

pytestmark = pytest.mark.parametrize("release", ["01fde75"])

COMMIT = "git -c user.name=t -c user.email=t@example.test commit -q"
OAUTH = {
    "tokenEndpoint": {"host": "auth.test", "path": "/token"},
    "resourceHosts": ["api.test"],
    "sentinels": {"accessToken": "access-sentinel", "refreshToken": "refresh-sentinel"},
}


@pytest.fixture
def as_released(kitbox, release, monkeypatch):
    """Within this context `kitbox` runs the release. Its sandboxes are stopped at the end."""
    program = places.RELEASES / release / "kitbox"
    if not program.exists():
        pytest.skip(f"{release} is not built: scripts/build-releases does that, and needs git's history")
    kitbox.use_empty_store()

    @contextlib.contextmanager
    def released():
        with monkeypatch.context() as patch:
            patch.setattr(runner, "PROGRAM", program)
            yield
            if names := kitbox("ls", "-q").out.split():
                kitbox("stop", *names)

    return released


@pytest.fixture
def workload(registry):
    busybox = oci.Entry(content=Path("/bin/busybox").read_bytes(), mode=0o755)
    tools = {f"bin/{name}": oci.symlink("busybox") for name in ["sh", "cat", "rm", "mkdir", "test"]}
    files = {"bin/busybox": busybox, **tools, "etc/passwd": "root:x:0:0::/root:/bin/sh\n", "etc/doomed": "x",
             "etc/changed": "before\n"}
    return registry.push_kit("released:1.0.0", oci.descriptor(kind="workload"), [files],
                             {"Cmd": ["/bin/sh"], "User": "root"})


def volume_kit(kitbox):
    return kitbox.mixin(oci.descriptor(oci.capability("volume@1", {"path": "/data"})), "storage")


@pytest.mark.isolations("ns", "vm")
def test_a_sandbox_keeps_its_root_and_its_volume(kitbox, as_released, workload):
    with as_released():
        box = kitbox.create(workload, kits=[volume_kit(kitbox)], options=["-e", "COLOUR=green", "--hide", "private"])
        box.exec("sh", "-ec", "echo after >/etc/changed; rm /etc/doomed; mkdir /new; echo kept >/data/file")
        before = kitbox("inspect", box.name, "--json").json()
    kitbox.write("private", "hidden")

    after = kitbox("inspect", box.name, "--json").json()
    for field in ["id", "name", "created", "kits", "workspaces", "surface", "selection"]:
        assert after[field] == before[field]
    script = "cat /etc/changed /data/file private; test ! -e /etc/doomed; test -d /new; echo $COLOUR"
    assert box.exec("sh", "-ec", script).out == "after\nkept\ngreen\n"


def test_a_sandbox_can_be_forked(kitbox, as_released, workload):
    with as_released():
        kitbox.create(workload, name="source").exec("sh", "-c", "echo after >/etc/changed; rm /etc/doomed")
    kitbox("fork", "source", "copy")
    for name in ("source", "copy"):
        assert kitbox("exec", name, "sh", "-ec", "cat /etc/changed; test ! -e /etc/doomed").out == "after\n"


def test_a_volume_outlasts_a_sandbox_that_the_release_removed(kitbox, as_released):
    kits = [volume_kit(kitbox)]
    with as_released():
        kitbox("run", *kitbox.options(kits), "host", "--", "sh", "-c", "echo kept >/data/file")
        kitbox("rm", "host-project")
        [volume] = kitbox("volume", "ls", "--json").json()["volumes"]

    [listed] = kitbox("volume", "ls", "--json").json()["volumes"]
    assert volume.items() <= listed.items()
    assert kitbox("run", "--name", "host-project", *kitbox.options(kits), "host", ".", "--", "cat",
                  "/data/file").out == "kept\n"


def test_the_volumes_of_the_release_stay_with_their_folder(kitbox, as_released):
    """One sandbox is removed by the release, which records no folder, and one afterwards."""
    def run(folder, script, *options):
        return kitbox("run", *kitbox.options([volume_kit(kitbox)]), *options, "host", "--", "sh", "-c", script,
                      cwd=kitbox.mkdir(kitbox.home / folder))

    with as_released():
        for name in ("api", "web"):
            run(f"A/{name}", f"echo {name} >/data/file")
        kitbox("rm", "host-api")
    kitbox("rm", "host-web")

    assert run("B/web", "ls /data").out == ""
    assert run("A/web", "cat /data/file").out == "web\n"
    elsewhere = run("B/api", "ls /data")
    assert elsewhere.out == "" and "use --name host-api" in elsewhere.err
    assert run("A/api", "cat /data/file", "--name", "host-api").out == "api\n"


@pytest.mark.ns_only
def test_a_sandbox_that_the_release_still_runs_follows_its_kit(kitbox, as_released, origins):
    def write(*hosts):
        policy = oci.capability("network-policy@1", {"runtime": {"allow": list(hosts)}})
        return kitbox.mixin(oci.descriptor(policy), "rules")

    origins.http("a.test")
    call, present = ["curl", "-sf", "http://a.test"], runner.PROGRAM
    with as_released():
        box = kitbox.create(kits=[write("a.test")])
        box.sh("touch ~/mark")
        runner.PROGRAM = present
        box.exec(*call)
        write("b.test")
        kitbox("start", "--yes", box.name)
        box.exec(*call, status=22)
        box.sh("test -e ~/mark")


@pytest.mark.ns_only
def test_what_a_sandbox_that_the_release_still_runs_lacks_is_told(kitbox, as_released, origins):
    origins.http("a.test")
    present = runner.PROGRAM
    run = ["run", "old", "--allow-request", "GET a.test:80/", "--", "curl", "-sf", "http://a.test/"]
    with as_released():
        kitbox.create(name="old")
        runner.PROGRAM = present
        for words in (["requests"], ["requests", "old"]):
            assert "refusals are not listed" in kitbox(*words).err
        for _ in range(2):
            assert "older kitbox; stop it" in kitbox(*run, status=125).err
        window = Window(kitbox)
        window.start_top()
        window.press("z")
        window.wait(r"^> old +host +running[\s\S]*Cannot stop old")
    assert kitbox(*run).out == "ok\n" and kitbox("requests").err == ""


def test_a_clone_keeps_its_work(kitbox, as_released):
    kitbox.host("sh", "-ec", f"git init -qb main; echo 1 >file; git add file; {COMMIT} -m first")
    with as_released():
        box = kitbox.create(options=["--clone"])
        box.sh(f"echo 2 >file; {COMMIT} -am second; echo draft >untracked")

    kitbox("rm", box.name, status=2)
    assert box.sh("cat untracked; rm untracked").out == "draft\n"
    kitbox("fetch", box.name)
    assert kitbox.host("git", "show", f"sandbox-{box.name}/main:file").out == "2\n"
    kitbox("rm", box.name)


def test_a_warning_that_nobody_has_read_stays_until_it_is_dismissed(kitbox, as_released):
    kitbox.host("git", "init", "-q")
    with as_released():
        box = kitbox.create()
        planter = kitbox.spawn(runner.PROGRAM, "exec", box.name, "sh", "-c", "git config core.pager x; echo; sleep 60")
        planter.stdout.readline()
        planter.kill()
        os.kill(processes.lock_holder(next(kitbox.state.glob("sandboxes/*/running"))), signal.SIGTERM)
        notices = kitbox.state / "notices-v1"
        unread = wait_for(notices.read_bytes, "the release's warning")
    notices.write_bytes(unread)  # the release's `ls` has printed it since

    for _ in range(2):
        assert "core.pager = x" in kitbox("ls").err and "core.pager = x" in kitbox("inspect", box.name).out
    kitbox("warnings", "dismiss", "--all")
    assert kitbox("warnings", "--json").json() == {"warnings": []}


def test_secrets_rules_the_ca_and_the_logs_are_kept(kitbox, as_released, origins):
    site = origins.http("api.test")
    mine = origins.http("mine.test")
    hook = oci.capability("lifecycle@1", {"install": [{"command": ["echo", "installed once"]}]})
    kits = [credential_kit(kitbox, ["api.test"], bearer_key()), kitbox.mixin(oci.descriptor(hook))]
    read_ca = ["cat", "/usr/local/share/ca-certificates/proxy-ca.crt"]
    with as_released():
        kitbox.set_secret("github", "made-up-global")
        kitbox("secret", "set", "github", "--sandbox", "own", input="made-up-own")
        kitbox("secret", "set", "other", "--command", "echo made-up-command")
        shared, own = kitbox.create(kits=kits), kitbox.create(kits=kits, name="own")
        kitbox("network", "proxy", shared.name, "--allow-host", "mine.test")
        shared.sh("curl -s https://api.test/old; curl -s https://closed.test/")
        certificate, secrets = shared.exec(*read_ca).out, stored(kitbox)
        log = shared.network_log()
    assert [entry["decision"] for entry in log] == ["allow", "deny"]

    assert stored(kitbox) == secrets
    assert all(old.items() <= new.items() for old, new in zip(log, shared.network_log(), strict=True))
    assert "installed once" in kitbox("logs", shared.name).out
    assert shared.exec(*read_ca).out == certificate
    shared.sh("curl -sSf https://api.test/; curl -sSf https://mine.test/")
    own.sh("curl -sSf https://api.test/")
    assert [each.headers["Authorization"] for each in site.requests[1:]] == ["Bearer made-up-global",
                                                                             "Bearer made-up-own"]
    assert mine.seen == ["GET /"]


def test_a_shared_login_still_serves_a_new_sandbox(kitbox, as_released, origins):
    Provider(origins)
    kits = [credential_kit(kitbox, ["auth.test", "api.test"], {"service": "ai", "oauth": OAUTH}, optional=True)]
    with as_released():
        form = "grant_type=authorization_code&client_id=cli"
        kitbox.create(kits=kits).exec("curl", "-sSf", "-d", form, "https://auth.test/token")
        wait_for(lambda: stored(kitbox), "the login")

    call = ["curl", "-sS", "--oauth2-bearer", "access-sentinel", "https://api.test/"]
    assert kitbox.run(*call, kits=kits).out == "token 1"


def test_an_approval_and_a_lock_file_hold_as_far_as_they_did(kitbox, as_released, registry):
    def publish(tag, *hosts):
        policy = oci.capability("network-policy@1", {"runtime": {"allow": list(hosts)}})
        return registry.push_kit(f"approved:{tag}", oci.descriptor(policy))

    def run(kit, *options, status=0):
        return kitbox("run", "--rm", *kitbox.back_end(), "--kit", kit, *options, "host", "--", "true", status=status)

    kit = publish("1.0.0", "a.test")
    with as_released():
        run(kit, "--yes")
        kitbox("kit", "lock", "host", "--kit", kit, "-o", kitbox.home / "kits.lock")

    run(kit, "--locked", kitbox.home / "kits.lock")
    assert "b.test" in run(publish("2.0.0", "a.test", "b.test"), status=125).err


def test_a_host_port_that_the_release_showed_as_any_other_host_is_asked_for_again(kitbox, as_released, origins):
    service = origins.http("127.0.0.1", port=8080, tls_port=None)
    policy = oci.capability("network-policy@1", {"runtime": {"allow": ["localhost:8080"]}})
    kit = kitbox.mixin(oci.descriptor(policy))
    with as_released():
        box = kitbox.create(kits=[kit])

    call = ["curl", "-sf", "http://host.docker.internal:8080/"]
    assert box.exec(*call, status=None).status != 0 and service.connections == 0
    assert "THIS MACHINE" in kitbox("recreate", box.name, status=2).err
    kitbox("recreate", box.name, "--yes")
    assert box.exec(*call).out == "ok\n"


def test_a_template_and_the_images_need_no_registry(kitbox, as_released, workload):
    with as_released():
        box = kitbox.create(workload)
        box.exec("sh", "-c", "echo saved >/etc/changed")
        kitbox("save", box.name, "tools:v1", "-o", kitbox.home / "tools.tar")
        kitbox("rm", box.name)

    options = ["--pull", "never", "--template", "tools:v1"]
    assert kitbox.run("cat", "/etc/changed", workload=workload, options=options).out == "saved\n"
    kitbox("template", "rm", "tools:v1")
    kitbox("template", "load", kitbox.home / "tools.tar")
    assert kitbox.run("cat", "/etc/changed", workload=workload, options=options).out == "saved\n"


def test_the_ssh_journal_is_kept(kitbox, as_released):
    socket, key = kitbox.home / "agent", kitbox.home / "key"
    agent = {"SSH_AUTH_SOCK": str(socket)}
    kitbox.spawn("ssh-agent", "-D", "-a", socket)
    kitbox.host("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    kitbox.write("key.pub", key.with_suffix(".pub").read_text())
    wait_for(socket.exists, "the agent")
    kitbox.host("ssh-add", key, env=agent)
    with as_released():
        kit = kitbox.mixin(oci.descriptor(oci.capability("ssh-agent@1", {"phase": "runtime"})))
        box = kitbox.create(kits=[kit], env=agent)
        box.sh("ssh-keygen -Y sign -n git -f key.pub <<<text")
        journal = kitbox("ssh-log", box.name, "--json").json_lines()

    assert journal and kitbox("ssh-log", box.name, "--json").json_lines() == journal
