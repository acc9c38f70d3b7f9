"""Updating a sandbox through the gate."""

import shutil

from world import oci


def policy(allow, deny=()):
    return oci.descriptor(oci.capability("network-policy@1", {"runtime": {"allow": list(allow), "deny": list(deny)}}))


def reaches(box, host):
    return box.exec("curl", "-sf", f"https://{host}/", status=None).status == 0


def kits_of(kitbox, box):
    return sorted(kit["name"] for kit in kitbox("inspect", box.name, "--json").json()["kits"])


def test_a_widening_is_refused_and_the_sandbox_runs_on(kitbox, origins, registry):
    """SPEC-v3 §7.4/widenings-gate"""
    origins.http("a.test")
    origins.http("b.test")
    first = registry.push_kit("grows:1", policy(["a.test"]))
    wider = registry.push_kit("grows:2", policy(["a.test", "b.test"]))
    box = kitbox.create(kits=[first])
    kitbox("exec", "-d", box.name, "sleep", "60")
    box.sh("touch ~/mark")
    before = kitbox("inspect", box.name, "--json").json()

    assert "b.test" in kitbox("recreate", box.name, "--kit", wider, status=2).err
    assert kitbox("inspect", box.name, "--json").json() == before
    box.sh("pgrep sleep; test -e ~/mark")
    assert not reaches(box, "b.test")

    kitbox("recreate", box.name, "--kit", wider, "--yes")
    assert reaches(box, "b.test") and kits_of(kitbox, box) == ["grows", "host"]
    box.sh(f"test ! -e ~/mark; test $SANDBOX_ID = {before['id']}")
    assert len(list((kitbox.state / "sandboxes" / before["id"]).glob("root-*"))) == 1

    kitbox("recreate", box.name, "--kit", first)
    assert reaches(box, "a.test") and not reaches(box, "b.test")


def test_dropping_a_mixin_that_denies_is_a_widening(kitbox, origins):
    origins.http("a.test")
    kits = [kitbox.mixin(policy(["a.test"]), "opens"), kitbox.mixin(policy([], ["a.test"]), "closes")]
    box = kitbox.create(kits=kits)
    assert "no mixin absent" in kitbox("recreate", box.name, "--without", "absent", status=1).err
    assert "a.test" in kitbox("recreate", box.name, "--without", "closes", status=2).err
    assert not reaches(box, "a.test")
    kitbox("recreate", box.name, "--without", "../kits/closes", "--yes")
    assert reaches(box, "a.test") and kits_of(kitbox, box) == ["host", "opens"]


def test_args_and_the_users_rules_are_kept(kitbox, origins):
    origins.http("a.test")
    declared = oci.descriptor(args={"one": {"default": "-", "env": "ONE"}, "two": {"default": "-", "env": "TWO"}})
    kitbox.mixin(declared, "tuned")
    box = kitbox.create(kits=["../kits/tuned"], options=["--kit-arg", "one=1", "--kit-arg", "tuned.two=2"])
    kitbox("network", "proxy", box.name, "--allow-host", "a.test")
    kitbox("recreate", box.name, "--kit-arg", "two=3", cwd="/")
    assert box.exec("printenv", "ONE", "TWO").out == "1\n3\n" and reaches(box, "a.test")
    kitbox("recreate", box.name, "--without-arg", "one")
    assert box.exec("printenv", "ONE", "TWO").out == "-\n3\n"


def test_an_arg_is_replaced_and_forgotten_under_any_name_of_its_kit(kitbox, tmp_path):
    declared = oci.descriptor(args={"one": {"default": "-", "env": "ONE"}, "two": {"default": "-", "env": "TWO"}})
    tuned = kitbox.mixin(declared, "tuned")
    box = kitbox.create(kits=[tuned], options=["--kit-arg", "one=1", "--kit-arg", "two=2"])
    kitbox("recreate", box.name, "--kit-arg", f"{tuned}.one=3", "--without-arg", f"{tuned}.two")
    assert box.exec("printenv", "ONE", "TWO").out == "3\n-\n"

    # Beside a namesake the Kit goes by its reference. It gets its short name back in the recreate that uses it.
    namesake = kitbox.mkdir(tmp_path / "tuned")
    shutil.copytree(kitbox.mixin(oci.descriptor(), "plain"), namesake, dirs_exist_ok=True)
    box = kitbox.create(kits=[tuned, namesake], options=["--kit-arg", "one=1", "--kit-arg", "two=2"])
    kitbox("recreate", box.name, "--without", namesake, "--kit-arg", "tuned.one=4")
    assert box.exec("printenv", "ONE", "TWO").out == "4\n2\n"


def test_a_version_that_does_not_start_is_rolled_back(kitbox, tmp_path, debian):
    box = kitbox.create()
    box.sh("touch ~/mark")
    broken = oci.write_image(tmp_path / "broken", [{"proc": oci.symlink("/tmp")}])
    assert "/proc" in kitbox("recreate", box.name, broken, status=1).err
    assert kitbox("inspect", box.name, "--json").json()["status"] == "running"
    box.sh("test -e ~/mark")
    kitbox("recreate", box.name, debian)
    assert kits_of(kitbox, box) == ["shell"]


def test_selection_lasts_until_the_sandbox_is_recreated(kitbox):
    """SPEC-v3 §7.1.1/lifetime"""
    key = oci.capability("credential@1", {"service": "demo", "phase": "runtime", "apiKey": {
        "name": "DEMO", "proxyManaged": True}}, optional=True)
    box = kitbox.create(kits=[kitbox.mixin(oci.descriptor(key), "keyed")])
    kitbox.set_secret("demo", "made-up")
    kitbox("stop", box.name)
    box.exec("printenv", "DEMO", status=1)
    [skipped] = kitbox("inspect", box.name, "--json").json()["skipped"]
    assert (skipped["kit"], skipped["path"]) == ("keyed", "capabilities[0]")
    assert "skipped: " in kitbox("inspect", box.name).out

    kitbox("recreate", box.name, "--yes")
    box.exec("printenv", "DEMO")
    assert kitbox("inspect", box.name, "--json").json()["skipped"] == []


def test_mixins_from_one_repository_both_stay(kitbox, registry, tmp_path):
    def push(tag):
        declared = oci.descriptor(args={"v": {"default": tag, "env": tag.upper()}})
        return registry.push(oci.write_kit(tmp_path / tag, tag, declared), f"tools:{tag}")

    one, two, three = push("one"), push("two"), push("three")
    box = kitbox.create(kits=[one, two])
    kitbox("recreate", box.name)
    assert box.exec("printenv", "ONE", "TWO").out == "one\ntwo\n"
    assert "--without" in kitbox("recreate", box.name, "--kit", three, status=1).err
    kitbox("recreate", box.name, "--kit", three, "--without", one, "--kit-arg", "v=b", "--kit-arg", "v=a")
    assert box.exec("printenv", "ONE", "TWO", "THREE", status=1).out == "a\na\n"
