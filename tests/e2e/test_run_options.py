"""Each option of `run` can be repeated, and either takes effect or is refused by name."""

import re
import shlex

import pytest

from world import kernel, oci
from world.kitbox import Sandbox
from world.network import wait_for

pytestmark = pytest.mark.ns_only
WITH_KERNEL = {"KITBOX_KERNEL": str(kernel.IN_WORLD / "current")}
KEYS = ["SHA256:" + letter * 42 + "A" for letter in "ab"]

# For each option: how the sandbox is made, other ways to say the same, and what would change it.
SHAPING = {
    "kit": ("--kit ../kits/one --kit ../kits/two", ["--kit ../kits/two/ --kit {home}/kits/../kits/one"],
            "--kit ../kits/one"),
    "kit-arg": ("--kit-arg size=2 --kit-arg size=1", ["--kit-arg one.size=1 --kit-arg color=red",
                                                      "--kit-arg one.size=1 --kit-arg size=2"], "--kit-arg size=2"),
    "build-arg": ("--build-arg flavor=a", ["--build-arg two.flavor=a --build-arg depth=1"], "--build-arg flavor=b"),
    "locked": ("", [], "--locked /nonexistent"),
    "skills": ("", ["--skills readonly"], "--skills off"),
    "skills-dir": ("--skills-dir ../skills", ["--skills-dir {home}/skills/"], "--skills-dir ../kits"),
    "reject-capability": ("", ["--reject-capability none"], "--reject-capability port@1"),
    "git-identity": ("--git-identity A<a@a.test>", ["--git-identity=A<a@a.test>"], "--git-identity off"),
    "allow-packages": ("", [], "--allow-packages"),
    "no-allow-packages": ("", ["--no-allow-packages"], None),
    "pull": ("", ["--pull missing", "--pull never"], "--pull always"),
    "env": ("-e SITE=a.test -e OTHER=1", ["--env OTHER=2 --env=SITE=a.test"], "-e SITE=b.test"),
    "env-file": ("", ["--env-file same.env"], "--env-file other.env"),
    "template": ("", [], "--template other"),
    "publish": ("-p 8001 -p 8002/udp", ["-p 127.0.0.1::8002/udp -p 8001/tcp", "-p 8001"], "-p 8003"),
    "share-socket": ("--share-socket ../agent", ["--share-socket {home}/agent"], "--share-socket ../other.sock"),
    "cpus": ("", ["--cpus 0", "--cpus 0.0"], "--cpus 1"),
    "memory": ("", ["-m 0"], "-m 1g"),
    "pids-limit": ("", ["--pids-limit 4096"], "--pids-limit 100"),
    "ssh-agent": ("--ssh-agent ../agent", ["--ssh-agent {home}/agent"], "--ssh-agent none"),
    "ssh-key": (f"--ssh-key {KEYS[0]} --ssh-key {KEYS[1]}", [f"--ssh-key {KEYS[1]}= --ssh-key {KEYS[0]}"],
                f"--ssh-key {KEYS[0]}"),
    "ssh-known-hosts": ("--ssh-known-hosts ../known", ["--ssh-known-hosts {home}/known"], "--ssh-known-hosts same.env"),
    "ssh-confirm": ("", [], "--ssh-confirm"),
    "ssh-for": ("--ssh-for 1h", ["--ssh-for 60m"], None),
    "isolation": ("--isolation ns", ["--isolation auto"], "--isolation vm --accel tcg"),
    "accel": ("", [], None),
    "hide": ("--hide *.env --hide key", ["--hide key --hide *.env --hide key"], "--hide other"),
    "clone": ("", [], "--clone"),
    "private": ("", [], "--private"),
    "no-checkpoint": ("", [], "--no-checkpoint"),
    "no-guard": ("", [], "--no-guard"),
    "offline": ("", [], "--offline"),
    "rm": ("", [], "--rm"),
    "verify-key": ("", [], "--verify-key same.env"),
    "verify-identity": ("", [], "--verify-identity a --verify-issuer b"),
    "allow-host": ("--allow-host b.test --allow-host c.test", ["--allow-host c.test --allow-host B.test"], None),
    "allow-request": ("--allow-request 'GET f.test:443/a'", [], None),
    "block-host": ("--block-host d.test", [], None),
    "bypass-host": ("--bypass-host e.test", [], None),
    "allow-cidr": ("--allow-cidr 10.1.0.0/16", [], None),
    "block-cidr": ("--block-cidr 10.2.0.0/16", [], None),
    "policy": ("--policy deny", [], None),
}
# These only qualify another option, or hold for the one command.
OTHERS = {"verify-issuer", "verify-without-log", "name", "yes", "quiet", "expose-home", "no-workspace", "detach",
          "auto-stop", "prompt", "resume", "continue", "pick", "headless", "tty", "timeout", "detach-keys", "help"}


def test_the_table_has_every_option(kitbox):
    listed = re.findall(r"^ +(?:-\w, )?--([a-z-]+)", kitbox("run", "--help").out, re.M)
    assert {*listed, "help"} == {*SHAPING, *OTHERS}


def test_each_option_can_be_repeated_and_a_change_is_refused_by_name(kitbox):
    def run(words, **how):
        return kitbox("run", "--name", "box", *shlex.split(words.format(home=kitbox.home)), "host", "--", "true", **how)

    kitbox.spawn("ssh-agent", "-D", "-a", kitbox.home / "agent")
    wait_for((kitbox.home / "agent").exists, "the agent")
    for path, text in {"../known": "", "../skills/a": "", "key": "", "same.env": "SITE=a.test",
                       "other.env": "SITE=b.test"}.items():
        kitbox.write(path, text)
    kitbox.mixin(oci.descriptor(
        oci.capability("network-policy@1", {"runtime": {"allow": ["${{ kit.env.SITE }}"]}}),
        oci.capability("ssh-agent@1", {"phase": "runtime"}), oci.capability("agent-skills@1", {"path": "/skills"}),
        args={"size": {"default": "0"}, "color": {"default": "red"}}), "one")
    kitbox.mixin(oci.descriptor(build="FROM scratch\nARG FLAVOR DEPTH\nCOPY two.yaml /two\n", args={
        "flavor": {"buildArg": "FLAVOR"}, "depth": {"buildArg": "DEPTH", "default": "1"}}), "two")
    whole = " ".join(made for made, _, _ in SHAPING.values())
    run(f"--yes {whole}")
    before = kitbox("inspect", "box", "--json").json()

    spellings = [words for _, same, _ in SHAPING.values() for words in same]
    for words in [whole, "--yes --quiet --expose-home --headless", *spellings]:
        assert run(words).err == "", words
    for option, (_, _, change) in SHAPING.items():
        if change:
            expected = "lock file" if option == "locked" else f"--{option}"
            assert expected in run(change, status=125, env=WITH_KERNEL).err, option
    assert kitbox("inspect", "box", "--json").json() == before


def test_the_same_locked_run_can_be_repeated(kitbox):
    kit = kitbox.mixin(oci.descriptor(oci.capability("network-policy@1", {"runtime": {"allow": ["a.test"]}})))
    kitbox("kit", "lock", "host", "--kit", kit, "-o", "kit.lock")
    extras = [kitbox.mkdir(kitbox.home / name) for name in "ab"]
    for order in (extras, extras[::-1]):
        kitbox("run", "--yes", "--locked", "kit.lock", "--kit", kit, "--pull", "always", "--skills", "readonly",
               "--offline", "host", ".", *order, "--", "true")
    assert kitbox("ls", "-q").out == "host-project\n"


@pytest.mark.parametrize("words", [
    "--ssh-agent /run/agent", f"--ssh-key {KEYS[0]}", "--ssh-confirm", "--ssh-for 1h", "--ssh-known-hosts /etc/hosts",
    "--skills readwrite", "--skills-dir .", "--verify-key /etc/hosts", "--verify-identity a --verify-issuer b",
    "--kit-arg a=1", "--build-arg a=1"], ids=lambda words: words.split()[0])
def test_an_option_that_no_kit_uses_is_refused_before_approval(kitbox, words):
    kit = kitbox.mixin(oci.descriptor(oci.capability("network-policy@1", {"runtime": {"allow": ["a.test"]}})))
    refusal = kitbox("run", "--kit", kit, *words.split(), "host", status=125).err
    assert words.split()[0] in refusal and "a.test" not in refusal
    if not words.startswith("--ssh"):
        assert words.split()[0] in kitbox("recreate", kitbox.create().name, *words.split(), status=None).err


def test_a_git_identity_needs_no_kit(kitbox):
    box = kitbox.create(options=["--git-identity", "Ann Lee <ann@a.test>"])
    assert box.exec("git", "config", "user.email").out == "ann@a.test\n"
    kitbox("recreate", box.name, "--git-identity", "Bo <bo@a.test>")
    assert box.exec("git", "config", "user.name").out == "Bo\n"
    kitbox("recreate", box.name, "--git-identity", "off")
    box.exec("git", "config", "user.name", status=1)


def test_auto_stop_takes_back_an_earlier_detach(kitbox):
    """Only a sandbox that would stop itself is started again for a new folder."""
    kitbox("run", "-d", "host", "--", "true")
    box = Sandbox(kitbox, "host-project")
    for options, expected in [([], 125), (["--auto-stop"], 0)]:
        kitbox("run", *options, "host", "--", "true")
        moved = kitbox.workspace.rename(kitbox.home / "moved")
        kitbox.mkdir(kitbox.workspace)
        box.exec("true", status=expected)
        moved.replace(kitbox.workspace)


@pytest.mark.parametrize("words, cause", [
    ("--prompt hello", "prompt is unsupported"), ("--pick", "sessionPicker is unsupported"),
    ("--memory 1g", "cannot apply the memory limit"), ("--cpus 0.5", "cannot apply the cpu limit"),
    ("--isolation vm --accel tcg --pids-limit 100", "--pids-limit is for ns"),
    ("--isolation vm --accel tcg --cpus 0.5", "cannot apply the cpu limit")])
def test_what_this_sandbox_cannot_do_is_refused_before_approval(kitbox, words, cause):
    """The account owns no cgroup."""
    kit = kitbox.mixin(oci.descriptor(oci.capability("network-policy@1", {"runtime": {"allow": ["a.test"]}})))
    refusal = kitbox("run", "--kit", kit, *words.split(), "host", status=125, env=WITH_KERNEL).err
    assert cause in refusal and "a.test" not in refusal


@pytest.mark.accounts("root")
def test_a_limit_that_can_be_applied_gets_as_far_as_the_approval(kitbox):
    kit = kitbox.mixin(oci.descriptor(oci.capability("network-policy@1", {"runtime": {"allow": ["a.test"]}})))
    assert "a.test" in kitbox("run", "--kit", kit, "--memory", "1g", "host", status=125).err
    assert not list((kitbox.state / "cgroups").glob("*"))


def test_a_variable_that_the_sandbox_sets_itself_is_pointed_out(kitbox):
    result = kitbox.run("printenv", "IS_SANDBOX", options=["-e", "IS_SANDBOX=0"])
    assert result.out == "1\n" and "IS_SANDBOX has no effect" in result.err


def test_writable_skills_take_a_first_skill(kitbox):
    kit = kitbox.mixin(oci.descriptor(oci.capability("agent-skills@1", {"path": "/skills", "mode": "readwrite"})))
    kitbox.run("mkdir", "/skills/first", kits=[kit], options=["--skills", "readwrite"])
    assert (kitbox.state / "skills/first").is_dir()


@pytest.mark.parametrize("kind, path, cause", [
    ("volume@1", "/usr/share/absent", "read-only"), ("lifecycle@1", "/usr/local/bin/absent", "read-only"),
    ("host-mount@1", "{workspace}", "would hide"), ("volume@1", "/home/agent/workspace/cache", "only a link")])
def test_a_place_that_cannot_be_had_is_refused_before_approval(kitbox, kind, path, cause):
    def refusal(path):
        config = {"files": [{"path": path, "content": "text"}]} if kind == "lifecycle@1" else {"path": path}
        policy = oci.capability("network-policy@1", {"runtime": {"allow": ["a.test"]}})
        kit = kitbox.mixin(oci.descriptor(policy, oci.capability(kind, config)))
        return kitbox("run", "--kit", kit, "host", status=125).err

    said = refusal(path.format(workspace=kitbox.workspace))
    assert cause in said and "a.test" not in said
    assert "a.test" in refusal("/opt/elsewhere")
