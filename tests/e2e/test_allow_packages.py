"""--allow-packages. test_agents.py covers it with the real npm and pip of the built-in Kits."""

import pytest

from world import oci, places


def workload(registry, *urls, name="sources:1.0.0", capabilities=(), files=None):
    """The Debian image, whose apt names these sources."""
    sources = "".join(f"deb {url} ./\n" for url in urls)
    declared = oci.descriptor(*capabilities, kind="workload")
    return registry.push_workload(name, declared, [{"etc/apt/sources.list": sources, **(files or {})}])


def is_open(kitbox, sandbox, url):
    return kitbox("network", "check", sandbox, url, status=None).status == 0


def test_the_sources_are_shown_and_opened_only_on_request(kitbox, registry, origins):
    mirror = origins.http("mirror.test")
    image = workload(registry, "https://me:made-up@mirror.test/debian")
    created = kitbox("create", "-q", "--name", "open", "--allow-packages", image, ".")
    assert "package sources allowed: mirror.test:443\n" in created.err
    assert "made-up" not in created.err + kitbox("inspect", "open", "--json").out
    kept = "".join(answer.read_text() for answer in (kitbox.state / "package-sources/v1").iterdir())
    assert "mirror.test" in kept and "made-up" not in kept
    assert kitbox("exec", "open", "curl", "-sS", "https://mirror.test/a").out == "ok\n"
    assert mirror.seen == ["GET /a"]
    assert kitbox("network", "log", "open", "--json").json_lines()[-1]["kit"] == "--allow-packages"
    assert not is_open(kitbox, "open", "mirror.test:22")
    assert kitbox("ls", "-q").out == "open\n"

    assert not is_open(kitbox, kitbox.create(image).name, "https://mirror.test/")
    kitbox("recreate", "open", "--no-allow-packages")
    assert not is_open(kitbox, "open", "https://mirror.test/")
    assert "contradicts" in kitbox("create", "--allow-packages", "--offline", image, status=1).err


def test_no_mixin_hook_workspace_or_agent_adds_a_source(kitbox, registry, origins):
    origins.host("mirror.test")
    kitbox.write("apt.conf", f'Dir::Etc::sourcelist "{kitbox.write("own.list", "deb http://workspace.test/ ./")}";')
    hook = {"install": [{"command": "echo deb http://hook.test/ ./ >>/etc/apt/sources.list"}]}
    mixin = registry.push_kit("adds:1.0.0", oci.descriptor(oci.capability("lifecycle@1", hook)),
                              [{"etc/apt/sources.list.d/more.list": "deb http://mixin.test/ ./\n"}],
                              {"Env": [f"APT_CONFIG={kitbox.workspace}/apt.conf"]})
    sandbox = kitbox.create(workload(registry, "http://mirror.test/"), kits=[mixin], options=["--allow-packages"])
    ask = "apt-get indextargets --no-release-info"
    named = sandbox.sh(f"{ask}; env -uAPT_CONFIG {ask}")
    assert all(f"{name}.test" in named.out for name in ["mirror", "mixin", "hook", "workspace"])
    sandbox.sh("echo deb http://agent.test/ ./ | sudo tee -a /etc/apt/sources.list")
    kitbox("stop", sandbox.name)
    kitbox("start", sandbox.name)
    rules = kitbox("network", "proxy", sandbox.name).out
    assert [name for name in ["mirror", "mixin", "hook", "workspace", "agent"] if f"{name}.test" in rules] == ["mirror"]


def test_a_variable_adds_a_source_only_when_it_was_typed(kitbox, registry):
    image = workload(registry, files={"usr/local/bin/gem": oci.program('#!/bin/sh\necho "$TYPED"; echo "$FILED"\n')})
    kitbox.write(".env", "FILED=http://filed.test/\n")
    options = ["--allow-packages", "--env-file", ".env", "-e", "TYPED=http://typed.test/"]
    assert "package sources allowed: typed.test:80\n" in kitbox("create", "--name", "box", *options, image, ".").err
    assert "package sources allowed: typed.test:80\n" in kitbox("recreate", "box").err


def test_private_sources_and_a_kits_bounds_and_denies_hold(kitbox, registry, origins):
    inner = origins.host("inner.test", places.PRIVATE_V4)
    origins.http("inner.test")
    for name in ["bounded.test", "denied.test"]:
        origins.host(name)
    bound = {"hosts": ["bounded.test"], "methods": ["GET"], "paths": ["/ours/**"]}
    policy = oci.capability("network-policy@2", {"runtime": {"allow": [bound], "deny": ["denied.test"]}})
    hosts = ["inner.test", inner, "localhost:5000", "bounded.test", "denied.test"]
    image = workload(registry, *(f"http://{host}/" for host in hosts), capabilities=[policy])
    told = kitbox("create", "-y", "--name", "box", "--allow-packages", image).err
    assert f"{inner}:80 stays closed" in told and "localhost:5000 stays closed" in told
    assert [host for host in hosts if is_open(kitbox, "box", f"http://{host}/")] == []
    assert is_open(kitbox, "box", "http://bounded.test/ours/a")
    kitbox("network", "proxy", "box", "--allow-cidr", f"{inner}/32")
    assert kitbox("exec", "box", "curl", "-sS", "http://inner.test/").out == "ok\n"


def test_an_update_that_names_a_new_source_needs_approval(kitbox, registry, origins):
    origins.host("new.test")
    sandbox = kitbox.create(workload(registry, "http://mirror.test/"), options=["--allow-packages"])
    kitbox("recreate", sandbox.name)
    update = workload(registry, "http://mirror.test/", "http://new.test/", name="sources:2.0.0")
    assert "new.test:80" in kitbox("recreate", sandbox.name, update, status=2).err
    assert not is_open(kitbox, sandbox.name, "http://new.test/")
    kitbox("recreate", sandbox.name, update, "--yes")
    assert is_open(kitbox, sandbox.name, "http://new.test/")


@pytest.mark.parametrize("script", ["yes", "seq -f http://%g.test/ 33"])
def test_an_answer_has_limits(kitbox, registry, script):
    image = workload(registry, files={"usr/local/bin/gem": oci.program(f"#!/bin/sh\n{script}\n")})
    assert "limit" in kitbox("create", "--allow-packages", image, status=None).err
    assert kitbox("ls", "-q").out == ""
