"""lifecycle@1: hooks, files, and the install phase."""

import json

import pytest

from world import oci
from world.network import wait_for

requirement = pytest.mark.requirement


def lifecycle(**config):
    return oci.capability("lifecycle@1", config)


def mixin(kitbox, *capabilities, name=None, **fields):
    return kitbox.mixin(oci.descriptor(*capabilities, **fields), name)


@pytest.mark.accounts("root", "user")
@requirement("lifecycle@1/install-once", "lifecycle@1/install-before-entrypoint", "lifecycle@1/startup-every-boot",
             "lifecycle@1/hooks-dependency-order", "lifecycle@1/default-users", "lifecycle@1/args-expanded")
def test_hooks_run_in_order_and_install_only_once(kitbox):
    def hooks(name):
        line = f'echo "{name} $0 $(id -u) ${{{{ kit.args.word }}}} $HOME" >> /tmp/order; chmod -f 666 /tmp/order; true'
        return lifecycle(install=[{"command": ["sh", "-c", "sleep 0.1; " + line, "install"]}],
                         startup=[{"command": ["sh", "-c", line, "startup"]}])

    args = {"word": {"default": "plain"}}
    kits = [mixin(kitbox, hooks("a"), name="a", requires=["base"], args=args),
            mixin(kitbox, hooks("z"), name="z", provides=["base"], args=args)]
    first = kitbox("run", "--name", "box", *kitbox.options(kits), "--kit-arg", "z.word=given", "host", "--", "cat",
                   "/tmp/order").out.splitlines()
    started = ["z startup 1000 given /home/agent", "a startup 1000 plain /home/agent"]
    assert first == ["z install 0 given /root", "a install 0 plain /root", *started]
    kitbox("stop", "box")
    assert kitbox("exec", "box", "cat", "/tmp/order").out.splitlines() == first + started
    kitbox("recreate", "box", "--no-install")
    assert kitbox("exec", "box", "cat", "/tmp/order").out.splitlines() == started
    kitbox("recreate", "box")
    assert kitbox("exec", "box", "cat", "/tmp/order").out.splitlines() == first


@pytest.mark.accounts("nosubid")
def test_with_one_id_a_root_hook_runs_as_the_user_and_says_so(kitbox):
    result = kitbox.run("cat", "/etc/made", kits=[mixin(kitbox, lifecycle(install=[{"command": "id -u > /etc/made"}]))])
    assert result.out == "1000\n" and "only user" in result.err


@requirement("lifecycle@1/hook-env-restricted", "lifecycle@1/baseline-values-sandbox-derived",
             "sbx@1/environment-hooks")
def test_a_hook_sees_only_the_variables_that_it_declares(kitbox):
    kit = mixin(kitbox, lifecycle(install=[{"command": ["env"]}],
                                  startup=[{"command": ["env"], "env": ["SANDBOX_ID", "WANTED", "USER", "ABSENT"]}]))
    box = kitbox.create(kits=[kit], options=["-e", "WANTED=yes", "-e", "OTHER=no"], name="box",
                        env={"TERM": "hosts", "HOSTNAME": "hosts", "ABSENT": "hosts"})
    install, startup = (dict(line.split("=", 1) for line in hook["output"].splitlines())
                        for hook in kitbox("logs", "--json", "box").json()["hooks"])
    path, identity = box.exec("printenv", "PATH", "SANDBOX_ID").out.split()
    assert install == {"PATH": path, "HOME": "/root", "HOSTNAME": "box"}
    assert startup == {**install, "HOME": "/home/agent", "SANDBOX_ID": identity, "WANTED": "yes", "USER": "agent"}


@requirement("lifecycle@1/install-network-scope-held", "lifecycle@1/install-credentials-end-with-phase",
             "network-policy@1/install-phase-scoped", "credential@1/phase-scoped", "credential@1/sentinel-phase-scoped")
def test_the_install_phase_ends_before_anything_else_runs(kitbox, origins):
    packages, both, api = origins.http("packages.test"), origins.http("both.test"), origins.http("api.test")
    kitbox.set_secret("mirror", "made-up-mirror-key")
    policy = oci.capability("network-policy@1", {"install": {"allow": ["packages.test", "both.test"]},
                                                 "runtime": {"allow": ["api.test", "both.test"]}})
    key = {"name": "KEY", "proxyManaged": True, "inject": [{"domain": "both.test", "header": "X-Key", "format": "%s"}]}
    credential = oci.capability("credential@1", {"service": "mirror", "phase": "install", "apiKey": key})
    probe = ('for host in packages both api; do curl -s -o /dev/null -w "%{http_code} " https://$host.test/; done; '
             'echo "[${KEY+set}]"')
    # A process that an install hook leaves behind, with a connection that it opened then.
    lingering = """(exec 3<>/dev/tcp/packages.test/80
                    printf 'GET /early HTTP/1.1\\r\\nHost: packages.test\\r\\n\\r\\n' >&3
                    read -r <&3; touch /tmp/open; until [ -e /tmp/go ]; do sleep 0.05; done; trap '' PIPE
                    printf 'GET /late HTTP/1.1\\r\\nHost: packages.test\\r\\n\\r\\n' >&3; timeout 1 cat <&3
                    touch /tmp/tried) &>/dev/null & until [ -e /tmp/open ]; do sleep 0.05; done"""
    hooks = lifecycle(install=[{"command": probe, "env": ["KEY"]}, {"command": ["bash", "-c", lingering]}],
                      startup=[{"command": probe, "env": ["KEY"]}])
    box = kitbox.create(kits=[mixin(kitbox, policy, credential, hooks)])
    outputs = [hook["output"] for hook in kitbox("logs", "--json", box.name).json()["hooks"]]
    assert outputs == ["200 200 403 [set]\n", "", "403 200 200 []\n"]
    assert box.sh(probe).out == "403 200 200 []\n"
    box.sh("touch /tmp/go; until [ -e /tmp/tried ]; do sleep 0.05; done")
    assert packages.seen == ["GET /", "GET /early"] and len(api.seen) == 2
    assert [request.headers["X-Key"] for request in both.requests] == ["made-up-mirror-key", None, None]


@pytest.mark.accounts("root", "user", "nosubid")
@requirement("lifecycle@1/files-written", "lifecycle@1/files-overwrite-honored", "lifecycle@1/files-before-entrypoint")
def test_files_belong_to_the_agent_and_honour_overwrite(kitbox):
    files = [{"path": "/home/agent/.tool/new/a", "content": "$HOME"},
             {"path": "/home/agent/kept", "content": "seed", "overwrite": False},
             {"path": "/etc/tool/b", "content": "b", "mode": "0440"}]
    paths = [file["path"] for file in files]
    box = kitbox.create(kits=[mixin(kitbox, lifecycle(files=files, startup=[{"command": ["cat", *paths]}]))])
    assert box.exec("stat", "-c", "%U %a", *paths).out.splitlines() == ["agent 644", "agent 644", "agent 440"]
    assert box.exec("cat", *paths).out == "$HOMEseedb"
    box.sh(f"echo -n changed | tee {paths[0]} {paths[1]}")
    kitbox("stop", box.name)
    assert box.exec("cat", *paths).out == "$HOMEchangedb"


def test_a_link_planted_by_the_agent_does_not_lead_a_file_to_roots_folders(kitbox):
    box = kitbox.create(kits=[mixin(kitbox, lifecycle(files=[{"path": "/home/agent/tool/passwd", "content": "x"}]))])
    box.sh("rm -r ~/tool; ln -s /etc ~/tool")
    kitbox("stop", box.name)
    assert "cannot write /home/agent/tool/passwd for the Kit mixin1" in box.exec("true", status=125).err


@requirement("lifecycle@1/failing-hook-attributed", "SPEC-v3 §7.1.1/execution")
def test_a_failing_hook_is_named_and_leaves_nothing(kitbox):
    steps = [{"command": "true"}, {"command": "seq 100; printf 'no \\033[2Jluck'; exit 3", "description": "Fetch"}]
    volume = oci.capability("volume@1", {"path": "/data"})
    kit = mixin(kitbox, volume, {**lifecycle(install=steps), "optional": True}, name="broken")
    error = kitbox("create", *kitbox.options([kit]), "host", status=1).err
    assert "install[1] of the Kit broken (Fetch) failed: it exited with status 3" in error
    assert "  | 100\n  | no \\x1b[2Jluck" in error and "| 50\n" not in error
    assert kitbox("ls", "-q").out == kitbox("volume", "ls", "-q").out == ""

    for background in (False, True):
        kit = mixin(kitbox, lifecycle(startup=[{"command": ["no-such-program"], "background": background}]))
        assert "cannot run no-such-program" in kitbox.run("true", kits=[kit], status=125).err

    group = {"group": {"name": "extra", "capabilities": [{"type": "example.test/absent@1"}, lifecycle(install=steps)],
                       "optional": True}}
    assert "skipped" in kitbox.run("true", kits=[mixin(kitbox, group)]).err


def test_an_interrupted_install_starts_again_on_a_fresh_root(kitbox):
    script = "echo once >> /etc/count; [ -e second ] || { touch second; sleep 60; }"
    creator = kitbox.start("create", "--name", "box", *kitbox.options([mixin(kitbox, lifecycle(
        install=[{"command": script}]))]), "host", ".")
    wait_for((kitbox.workspace / "second").exists)
    creator.kill()
    assert kitbox("exec", "box", "cat", "/etc/count").out == "once\n"


def test_background_hooks_detach_and_their_output_is_kept_within_a_limit(kitbox):
    hooks = [{"command": "echo serving; sleep 600", "background": True},
             {"command": "yes | head -c 3000000; touch /tmp/flooded", "background": True},
             {"command": "yes | head -c 3000000; echo last"}]
    box = kitbox.create(kits=[mixin(kitbox, lifecycle(startup=hooks), name="server")])
    box.sh("until [ -e /tmp/flooded ]; do sleep 0.05; done; pgrep -x sleep")
    assert "startup[0] of the Kit server:\n  | serving\n" in kitbox("logs", box.name).out
    _, flood, long = (hook["output"] for hook in json.loads(kitbox("logs", "--json", box.name).out)["hooks"])
    assert len(flood) < 1_100_000 and "limit" in flood[-50:]
    assert len(long) < 1_100_000 and long.endswith("last\n")
