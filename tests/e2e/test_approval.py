"""The gate, as a user meets it."""

import pytest

from world import oci


def policy(*allow, deny=()):
    return oci.descriptor(oci.capability("network-policy@2", {"runtime": {"allow": list(allow), "deny": list(deny)}}))


def run_with(kitbox, kit):
    return ["run", "--rm", *kitbox.back_end(), "--kit", kit, "host", ".", "--", "true"]


@pytest.mark.requirement("SPEC-v3 §7.4/widenings-gate")
def test_an_approval_holds_until_the_kit_widens_or_it_is_revoked(kitbox):
    kit = kitbox.mixin(policy("a.test", "b.test", deny=["c.test"]), "tool")
    run = run_with(kitbox, kit)
    assert "connect to a.test" in kitbox(*run, status=125).err
    assert kitbox("approval", "ls", "--json").json() == {"approvals": []}
    kitbox.run("true", kits=[kit])

    kitbox.mixin(policy("a.test", deny=["c.test"]), "tool")
    assert "a.test" not in kitbox(*run).err
    kitbox.mixin(policy("a.test"), "tool")
    assert "- a block on c.test" in kitbox(*run, status=125).err

    kitbox.mixin(policy("a.test", deny=["c.test"]), "tool")
    assert kit in kitbox("approval", "ls").out
    kitbox("approval", "revoke", "../kits/tool")
    kitbox(*run, status=125)
    assert "nothing is approved" in kitbox("approval", "revoke", kit, status=1).err


def test_a_terminal_is_asked(kitbox):
    run = run_with(kitbox, kitbox.mixin(policy("a.test")))
    for answer, status in [("\n", 125), ("y\n", 0)]:
        terminal = kitbox.terminal(*run)
        terminal.expect(r"Approve\? ")
        terminal.send(answer)
        assert terminal.wait() == status
    kitbox(*run)


@pytest.mark.requirement("SPEC-v3 §7.1.1/selection-before-application", "SPEC-v3 §7.1.1/conflicts-before-application")
def test_a_refused_composition_leaves_nothing(kitbox):
    opens = kitbox.mixin(policy("a.test"))
    key = oci.descriptor(oci.capability("credential@1", {"service": "s", "phase": "runtime", "apiKey": {"name": "K"}}))
    kitbox.set_secret("s", "made-up")
    owner = kitbox.mixin(key)
    for last, words in [(oci.descriptor({"type": "com.example/thing@1"}), "thing@1"), (key, "one owner")]:
        options = kitbox.options([opens, owner, kitbox.mixin(last)])
        assert words in kitbox("create", *options, "host", ".", status=2).err
        assert kitbox("ls", "-q").out == "" and kitbox("approval", "ls", "--json").json() == {"approvals": []}
    kitbox.run("true", kits=[opens, owner])


def test_dropping_a_bound_widens_where_the_user_opened_the_host(kitbox):
    bounds = kitbox.mixin(policy({"hosts": ["a.test"], "methods": ["GET"]}), "bounds")
    box = kitbox.create(kits=[bounds])
    kitbox("network", "proxy", box.name, "--allow-host", "a.test")
    assert "a.test" in kitbox("recreate", box.name, "--without", "bounds", status=2).err
    kitbox("network", "check", box.name, "POST", "https://a.test/", status=2)
    kitbox("network", "proxy", box.name, "--remove", "a.test")
    kitbox("recreate", box.name, "--without", "bounds")


def test_a_descriptor_file_is_found_again_from_another_folder(kitbox):
    kitbox.write("tool.yaml", 'schemaVersion: "3"\nkind: mixin\nargs: {a: {default: here, env: MARK}}\n')
    box = kitbox.create(kits=["tool.yaml"])
    kitbox("recreate", box.name, cwd="/")
    assert box.exec("printenv", "MARK").out == "here\n"


@pytest.mark.requirement("privileged@1/explicit-consent", "dockerd@1/explicit-consent")
@pytest.mark.isolations("vm")
@pytest.mark.parametrize("name", ["privileged@1", "dockerd@1"])
def test_privilege_is_never_granted_unasked(kitbox, name):
    """No VM starts here. test_vm.py and test_vm_docker.py show the grants once they are approved."""
    def asking(optional):
        return kitbox.mixin(oci.descriptor(oci.capability(name, optional=optional)), "tool")

    # An approval from a run in which the request was skipped does not cover it.
    kitbox("run", "--rm", "--yes", "--isolation", "ns", "--kit", asking(True), "host", ".", "--", "true")
    for optional in (True, False):
        said = kitbox("create", "--isolation", "vm", "--accel", "tcg", "--kit", asking(optional), "host", ".", status=2)
        assert "run PRIVILEGED" in said.err and "--yes" in said.err and kitbox("ls", "-q").out == ""
