"""kitbox under the runtime suite, and the options that its adapter needs."""

import signal

import pytest

from world import conformance, oci
from world.conformance import ADAPTER, ids
from world.network import wait_for


def test_kitbox_passes_the_whole_suite(kitbox):
    report = conformance.judge(kitbox, "--jobs", "3")
    assert ids(report, "fail", "error", "warn") == {}
    assert len(report["claims"]) >= 20
    assert ("com.docker.sandbox/privileged@1" in report["claims"]) == (kitbox.isolation == "vm")
    listed = kitbox("conformance", "runtime", "--list", "--json").json()["checks"]
    due = {id for check in listed for id in check["ids"]
           if all(f"com.docker.sandbox/{need}" in report["claims"] for need in check["needs"])}
    all_claimed = {"protocol/unclaimed-refused"} if kitbox.isolation == "vm" else set()
    assert due - set(ids(report, "pass")) == all_claimed | {
        "protocol/workspace-internal", "host-mount@1/unadvertised-is-unmet",
        "lifecycle@1/required-unsatisfiable-refused", "long-running@1/required-unsatisfiable-refused"}


def test_a_mock_on_loopback_shows_nothing_about_the_boundary(kitbox):
    report = conformance.judge(kitbox, "--only", "host-rules", "--mock-address", "127.0.0.1")
    assert set(ids(report, "skip")) == {"network-policy@1/unbypassable-boundary"} and report["conforms"]


def test_a_signal_leaves_nothing_behind(kitbox):
    suite = kitbox.start(*conformance.command(), "--jobs", "2", "--only", "long-running", "--only", "volume-life",
                         env=conformance.environment(kitbox))
    wait_for(lambda: kitbox("volume", "ls", "-q").out, "a volume", 120)
    suite.send_signal(signal.SIGTERM)
    out, _ = suite.communicate(timeout=30)
    assert suite.returncode == 128 + signal.SIGTERM and b"interrupted" in out
    assert conformance.leftovers(kitbox) == []


@pytest.mark.parametrize("options, message", [
    (["--adapter", "/etc/passwd"], "not an executable"),
    (["--base", "oci:/nowhere"], "cannot use the base image"),
    (["--only", "nothing-*"], "no check matches"),
    (["--jobs", "0"], "--jobs"),
])
def test_bad_options_are_named(kitbox, options, message):
    assert message in kitbox(*conformance.command(), *options, status=1).err


def test_the_adapter_tells_errors_from_refusals(kitbox):
    assert "usage" in kitbox.host(ADAPTER, "dance", status=1).err
    assert "--dance" in kitbox.host(ADAPTER, "create", "host", "--dance", "now", status=1).err
    assert "no sandbox" in kitbox.host(ADAPTER, "status", "absent", status=1).err
    for words in (["--workspace-mode", "any"], ["--skills-host-store", "full"], ["--name", "a", "--name", "b"]):
        assert words[0] in kitbox.host(ADAPTER, "create", "host", *words, status=1).err
    assert "stray" in kitbox.host(ADAPTER, "exec", "absent", "stray", "--", "true", status=1).err
    declared = oci.descriptor(oci.capability("volume@1", {"path": "${{ kit.args.at }}"}), args={"at": {}})
    assert "capabilities[0].config.path" in kitbox.host(ADAPTER, "create", "host", kitbox.mixin(declared), "--arg",
                                                        "at=relative", status=2).err
    refusal = kitbox.host(ADAPTER, "create", "host", "--workspace-mode", "internal", status=2)
    assert refusal.err == "unsupported workspace mode: internal\n"


def test_the_adapter_translates_the_surface(kitbox, debian):
    allowed = ["a.test", {"hosts": ["b.test"], "methods": ["GET"]}]
    kit = kitbox.mixin(oci.descriptor(
        oci.capability("network-policy@2", {"runtime": {"allow": allowed}}),
        oci.capability("credential@1", {"service": "kit-tck", "phase": "runtime",
                                        "apiKey": {"inject": [{"domain": "a.test"}]}}),
        oci.capability("agent-skills@1", {"path": "/my skills", "mode": "readwrite"}),
        oci.capability("port@1", {"container": 8080})))
    env = conformance.environment(kitbox) | {"KIT_TCK_BOUND_SECRET": "made-up"}
    name = kitbox.host(ADAPTER, "create", kit, debian, env=env).out.strip()
    assert kitbox.host(ADAPTER, "selection", name).json()["surface"] == {
        "networkRuntimeAllow": ["a.test"], "networkRuntimeHTTPAllow": ["ANY a.test/**", "GET b.test/**"],
        "credentialsRuntime": ["kit-tck"], "skillsPaths": ["/my skills"], "skillsWritePaths": ["/my skills"],
        "ports": ["8080/tcp"]}


def test_the_adapter_publishes_two_folders_as_versions_of_one_kit(kitbox, debian):
    declared = oci.descriptor(oci.capability("host-mount@1", {"path": "/shared"}))
    old, new = (kitbox.mixin(declared | {"version": f"{n}.0.0"}, f"host-mount-version-v{n}") for n in (1, 2))
    env = conformance.environment(kitbox)
    name = kitbox.host(ADAPTER, "create", debian, old, env=env).out.strip()
    kitbox.host(ADAPTER, "exec", name, "--", "sh", "-c", "echo kept >/shared/note; ln -s /etc/passwd /shared/link")
    [mount] = kitbox.host(ADAPTER, "host-mounts", new).json()
    assert kitbox.host(ADAPTER, "host-mount-read", mount["id"], "note").out == "kept\n"
    assert "leads out" in kitbox.host(ADAPTER, "host-mount-read", mount["id"], "link", status=1).err


def test_a_rejected_type_is_refused_or_skipped(kitbox):
    demand, wish = (kitbox.mixin(oci.descriptor(oci.capability("long-running@1", optional=optional)))
                    for optional in (False, True))
    reject = ["--reject-capability", "long-running@1"]
    assert "--reject-capability" in kitbox("create", *kitbox.options([demand]), *reject, "host", status=2).err
    assert "long-running@1" in kitbox("create", "--reject-capability", "long-runing@1", "host", status=1).err
    name = kitbox.create(kits=[wish], options=reject).name
    for change, skipped in (([], 1), (["--reject-capability", "none"], 0)):
        kitbox("recreate", name, *change)
        assert len(kitbox("inspect", name, "--json").json()["skipped"]) == skipped


def test_a_chosen_skills_folder_is_guarded(kitbox):
    kit = kitbox.mixin(oci.descriptor(oci.capability("agent-skills@1", {"path": "/skills"})))
    assert "home folder" in kitbox("create", "--skills-dir", kitbox.home, "host", status=2).err
    store = kitbox.write("store/review/SKILL.md", "text").parents[1]
    private = kitbox.write(kitbox.home / "private/key", "text").parent
    sandbox = kitbox.create(kits=[kit], options=["--skills-dir", "store"])
    assert sandbox.exec("ls", "/skills").out == "review\n"
    kitbox("stop", sandbox.name)
    store.rename(store.with_name("moved"))
    store.symlink_to(private)
    assert sandbox.exec("ls", "/skills", status=None).out == ""
