"""`kitbox kit validate`, `inspect`, `resolve`, `diff` and `lock`."""

import json
import re

import pytest

from world import oci


def policy(allow, deny=(), **fields):
    rules = {"runtime": {"allow": list(allow), "deny": list(deny)}}
    return oci.descriptor(oci.capability("network-policy@2", rules), **fields)


def copies(kitbox, folder):
    files = [kitbox.write(path.name, path.read_bytes()) for path in sorted(folder.glob("*.yaml"))]
    assert files
    return files


def test_real_descriptors_are_valid(kitbox, corpus):
    for file in copies(kitbox, corpus / "valid"):
        assert ": valid " in kitbox("kit", "validate", file).out
        assert kitbox("kit", "diff", file, file).out == "No change in permissions.\n"


def test_invalid_descriptors_fail_with_a_position_and_the_cause(kitbox, corpus):
    for file in copies(kitbox, corpus / "invalid"):
        word = re.search(r"# error names: (\S+)", file.read_text())[1]
        said = kitbox("kit", "validate", file, status=1).err
        assert re.search(rf"{re.escape(file.name)}:\d+:\d+: error: .*{re.escape(word)}", said)


def test_older_descriptors_are_told_their_version(kitbox, corpus):
    for file in copies(kitbox, corpus / "older"):
        version = re.search(r"^schemaVersion: \D?(\d)", file.read_text(), re.MULTILINE)[1]
        assert f"a v{version} Kit" in kitbox("kit", "validate", file, status=1).err


def test_every_error_is_shown_with_its_place(kitbox):
    kitbox.write("bad.yaml", 'schemaVersion: "3"\nkind: mixin\nprovdes: [a]\nrequires: [ok, "b >= v1"]\n')
    assert kitbox("kit", "validate", "bad.yaml", status=1).err == """\
bad.yaml:3:1: error: provdes: unknown field "provdes"; did you mean "provides"?
     3 | provdes: [a]
       | ^

bad.yaml:4:16: error: requires[1]: "b >= v1" has a version that starts with v; drop the v
     4 | requires: [ok, "b >= v1"]
       |                ^
"""
    report = kitbox("kit", "validate", "bad.yaml", "--json", status=1).json()
    assert not report["valid"]
    assert [(each["line"], each["column"], each["path"]) for each in report["errors"]] == [
        (3, 1, "provdes"), (4, 16, "requires[1]")]


@pytest.mark.requirement("SPEC-v3 §3.5/workload-has-content")
def test_a_workload_folder_needs_a_recipe(kitbox):
    folder = kitbox.mixin(oci.descriptor(kind="workload"), "base")
    assert "needs content" in kitbox("kit", "validate", folder, status=1).err
    kitbox.write(f"{folder}/base.dockerfile", "FROM scratch\n")
    assert kitbox("kit", "validate", folder, "--json").json() == {"valid": True, "errors": [], "warnings": []}


@pytest.mark.requirement("privileged@1/description-says-why", "acp@1/optional-for-compatibility")
def test_inspect_shows_why_a_kit_asks_and_what_it_can_do_without(kitbox):
    kit = kitbox.mixin(oci.descriptor(
        oci.capability("privileged@1", description="Mounts \x1b[2Jdisks"),
        oci.capability("acp@1", {"agent": "a", "command": ["a"]}, optional=True)))
    shown = kitbox("kit", "inspect", kit).out
    assert "privileged@1: Mounts" in shown and "acp@1 (optional)" in shown and "\x1b" not in shown
    assert kitbox("kit", "inspect", kit, "--json").json()["surface"] == ["privileged"]


def test_resolve_orders_by_the_graph(kitbox):
    app = kitbox.mixin(policy(["a.test"], requires=["zlib >= 1"]), "app")
    zlib = kitbox.mixin(oci.descriptor(provides=["zlib"]), "zlib")
    plan = kitbox("kit", "resolve", "host", "--kit", app, "--kit", zlib, "--json")
    assert [kit["ref"] for kit in plan.json()["kits"]] == ["host", zlib, app]
    assert plan.json()["surface"] == ["network runtime allow a.test"]
    assert kitbox("kit", "resolve", "host", "--kit", zlib, "--kit", app, "--json") == plan
    assert "zlib >= 1" in kitbox("kit", "resolve", "host", "--kit", app, status=2).err


def test_diff_reads_like_a_review(kitbox):
    old = kitbox.mixin(policy(["a.test"], ["bad.test"]), "old")
    new = kitbox.mixin(policy([{"hosts": ["b.test"], "methods": ["GET", "POST"], "paths": ["/v1/**"]}]), "new")
    assert kitbox("kit", "diff", old, new, status=2).out == """\
Wider, and so in need of approval:
  + send requests to b.test at /v1/**: GET, POST  [new]
  - a block on bad.test  [old]
Narrower, or within what it had:
  - connect to a.test  [old]
"""
    assert kitbox("kit", "diff", old, new, "--json", status=2).json()["widens"]
    assert not kitbox("kit", "diff", old, kitbox.mixin(policy([], ["bad.test"])), "--json").json()["widens"]
    kitbox("kit", "diff", old, "./absent", status=1)

    terminal = kitbox.terminal("kit", "diff", old, new)
    assert terminal.wait() == 2
    assert "\x1b[1;31m+ send" in terminal.output and "\x1b[32m- connect" in terminal.output


def test_a_lock_pins_digests_args_and_permissions(kitbox, registry):
    declared = policy(["${{ kit.args.site }}"], args={"site": {"default": "a.test"}})
    kits = ["--kit", registry.push_kit("pinned:1", declared, [{"opt/mark": "first"}])]
    lock = ["kit", "lock", "host", *kits, "--kit-arg", "site=b.test"]
    kitbox(*lock, "-o", "kits.lock")
    text = (kitbox.workspace / "kits.lock").read_text()
    assert kitbox(*lock).out == text and '\n    "network runtime allow b.test"\n' in text

    registry.push_kit("pinned:1", declared, [{"opt/mark": "second"}])
    locked = ["--locked", "kits.lock"]
    assert kitbox.run("cat", "/opt/mark", options=[*kits, *locked, "--pull", "always"]).out == "first"
    resolve = ["kit", "resolve", "host", *locked]
    assert "c.test" in kitbox(*resolve, *kits, "--kit-arg", "site=c.test", status=2).err
    assert "also has" in kitbox(*resolve, status=2).err
    assert "not in the lock" in kitbox(*resolve, *kits, "--kit", kitbox.mixin(oci.descriptor()), status=2).err

    kitbox.write("kits.lock", "\ufeff" + text.replace("\n", "\r\n"))
    kitbox(*resolve, *kits)
    kitbox.write("kits.lock", text.encode("utf-16"))
    assert "UTF-8" in kitbox(*resolve, *kits, status=1).err
    kitbox.write("kits.lock", json.dumps(json.loads(text) | {"lockVersion": 2}))
    assert "upgrade" in kitbox(*resolve, *kits, status=1).err


def test_a_lock_notices_an_edited_folder_but_not_a_comment(kitbox):
    text = 'schemaVersion: "3"\nkind: mixin\n'
    kit = kitbox.mixin(text, "local")
    kitbox("kit", "lock", "host", "--kit", kit, "-o", "kits.lock")
    kitbox.mixin(text + "# a comment\n", "local")
    kitbox("kit", "resolve", "host", "--kit", kit, "--locked", "kits.lock")
    kitbox.mixin(text + "author: another\n", "local")
    refusal = kitbox("create", "--yes", "--kit", kit, "--locked", "kits.lock", "host", ".", status=2)
    assert "the lock file pins" in refusal.err


def test_a_lock_of_a_lone_file_holds_at_create(kitbox):
    notes = oci.capability("agent-context@1", {"contentFile": "notes.md"}, optional=True)
    file = kitbox.mixin(oci.descriptor(notes), "lone") + "/lone.yaml"
    kitbox.write(kitbox.home / "kits/lone/notes.md", "first")
    kitbox("kit", "lock", "host", "--kit", file, "-o", "kits.lock")
    kitbox.run("true", options=["--kit", file, "--locked", "kits.lock"])
    kitbox.write(kitbox.home / "kits/lone/notes.md", "second")
    refusal = kitbox("kit", "resolve", "host", "--kit", file, "--locked", "kits.lock", status=2)
    assert "the lock file pins" in refusal.err


def test_diff_follows_a_value_through_the_kits_own_environment(kitbox):
    def kit(**arg):
        hosts = ["${{ kit.env.SITE }}", "${{ kit.env.THEIRS }}", "${{ kit.args.site }}"]
        return kitbox.mixin(policy(hosts, args={"site": {}, "export": {"env": "SITE", **arg}}))

    old, new = kit(default="a.test"), kit(default="*")
    assert "EVERY host" in kitbox("kit", "diff", old, new, status=2).out
    assert kitbox("kit", "inspect", old, "--json").json()["surface"] == [
        f"network runtime allow {host}" for host in ["${{kit.args.site}}", "${{kit.env.THEIRS}}", "a.test"]]
