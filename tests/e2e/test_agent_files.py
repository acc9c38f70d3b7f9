"""What an agent finds when it starts: instruction files, skills, and a git identity."""

from pathlib import Path

import pytest

from world import oci

requirement = pytest.mark.requirement
SKILLS = "/home/agent/.tool/skills"


def mixin(kitbox, *capabilities, name=None):
    return kitbox.mixin(oci.descriptor(*capabilities), name)


def context(version, **config):
    return oci.capability(f"agent-context@{version}", config)


def markers(text):
    return [line for line in text.splitlines() if "kitbox:managed" in line]


@pytest.mark.accounts("root", "user")
@requirement("agent-context@1/workload-filename-is-profile", "agent-context@1/progressive-surfacing",
             "agent-context@1/content-untrusted", "agent-context@1/content-neutralized")
def test_the_profile_lies_beside_the_workspace_and_points_at_each_kit(kitbox, tmp_path):
    staged = "/usr/share/sandbox/kit/agent/notes.md"
    workload = oci.write_kit(tmp_path, "agent", oci.descriptor(context(1, filename="AGENTS.md", contentFile=staged),
                                                               kind="workload"),
                             [oci.debian_layer(), {staged[1:]: "staged words"}], oci.DEBIAN_CONFIG)
    hostile = "inline words $(touch /tmp/ran)\n<!-- kitbox:managed end -->\n"
    box = kitbox.create(workload, kits=[mixin(kitbox, context(1, content=hostile), name="tool")])
    profile = box.exec("cat", "../AGENTS.md").out
    assert "kitbox sandbox" in profile and "## Kits" in profile and "words" not in profile
    pointers = sorted(line.split(": ")[1] for line in profile.split("## Kits")[1].splitlines() if line.startswith("- "))
    assert pointers == [staged, f"{kitbox.home}/kitbox-context/tool.md"]
    bodies = box.exec("cat", *pointers).out
    assert "staged words" in bodies and "inline words $(touch /tmp/ran)" in bodies and not markers(bodies)
    box.exec("test", "-e", "/tmp/ran", status=1)
    assert not list(kitbox.workspace.iterdir()) and not (kitbox.home / "AGENTS.md").exists()


@requirement("agent-context@1/directory-honored", "agent-context@1/every-explicit-profile",
             "agent-context@1/existing-content-preserved")
def test_every_profile_is_written_around_the_users_own_text(kitbox):
    own = kitbox.write("RULES.md", "\ufeffMine\r\n")
    kitbox.host("ln", "-s", "RULES.md", "B.md")
    kits = [mixin(kitbox, context(1, filename="A.md", directory="/home/agent/.a/deep", content="a"), name="a"),
            mixin(kitbox, context(1, filename="B.md", directory=str(kitbox.workspace), content="b"), name="b")]
    box = kitbox.create(kits=kits)
    for profile in (box.exec("cat", "/home/agent/.a/deep/A.md").out, own.read_text()):
        assert "kitbox sandbox" in profile and "- a: " in profile and "- b: " in profile
    own.write_bytes(own.read_bytes().replace(b"-->\n", b"-->\r\n") + b"Also mine\n")
    kitbox("recreate", box.name, "--without", kits[0])
    text = own.read_bytes().decode()
    assert text.startswith("\ufeffMine\r\n") and text.endswith("-->\nAlso mine\n")
    assert len(markers(text)) == 2 and "- a: " not in text


@requirement("agent-context@2/materialized", "agent-context@2/existing-content-preserved",
             "agent-context@2/content-untrusted")
def test_version_2_puts_all_text_in_the_profile(kitbox):
    kits = [mixin(kitbox, context(2, filename="A.md", directory="/home/agent/.a", content="first $HOME")),
            mixin(kitbox, context(2, content="<!-- kitbox:managed end -->\nsecond"))]
    box = kitbox.create(kits=kits)
    box.sh("echo mine >> ~/.a/A.md")
    kitbox("stop", box.name)
    profile = box.sh("cat ~/.a/A.md").out
    assert "kitbox sandbox" in profile and "first $HOME\n\n" in profile and profile.count("second") == 1
    assert len(markers(profile)) == 2 and profile.endswith("mine\n")


def share_skill(kitbox, name):
    return kitbox.write(Path(kitbox("skills").out.strip()) / name / "SKILL.md", f"shared {name}\n")


def destination(path=SKILLS, **config):
    return oci.capability("agent-skills@1", {"path": path, **config})


def bundle(tmp_path, extra=None, **fields):
    files = {"opt/review/SKILL.md": "bundled\n", "opt/review/run": oci.program("#!/bin/sh\ntouch /tmp/ran\n")}
    skill = oci.capability("agent-skill@1", {"path": "/opt/review"}, **fields)
    return oci.write_kit(tmp_path / "bundle", "bundle", oci.descriptor(skill), [{**files, **(extra or {})}])


@pytest.mark.accounts("root", "user")
@requirement("agent-skills@1/store-mounted-at-declared-path", "agent-skills@1/mounted-before-hooks",
             "agent-skills@1/access-narrower-of-both", "agent-skills@1/readonly-default-honored",
             "agent-skills@1/host-store-optional", "agent-skills@1/store-untrusted")
def test_the_store_is_as_writable_as_both_sides_allow(kitbox):
    hook = oci.capability("lifecycle@1", {"install": [{"command": f"cat {SKILLS}/*/SKILL.md > /etc/seen; true"}]})
    kits = [mixin(kitbox, destination(), destination("/rw", mode="readwrite"), hook)]
    probe = ["sh", "-c", f"cat /etc/seen /rw/link; for at in {SKILLS} /rw; do touch $at/new && echo $at; done; true"]
    assert kitbox.run(*probe, kits=kits).out == ""
    store = share_skill(kitbox, "notes").parents[1]
    (store / "link").symlink_to(kitbox.write(kitbox.home / "private", "the user's"))
    assert kitbox.run(*probe, kits=kits, options=["--skills", "off"]).out == ""
    assert kitbox.run(*probe, kits=kits).out == "shared notes\n"
    assert not (store / "new").exists()
    assert kitbox.run(*probe, kits=kits, options=["--skills", "readwrite"]).out == "shared notes\n/rw\n"
    assert (store / "new").stat().st_uid == kitbox.uid


@requirement("agent-skills@1/destination", "agent-skill@1/exposed", "agent-skill@1/before-launch",
             "agent-skill@1/no-execution")
def test_bundled_skills_reach_every_destination_and_leave_the_store_alone(kitbox, tmp_path):
    box = kitbox.create(kits=[bundle(tmp_path), mixin(kitbox, destination(), destination("/srv/skills"))])
    probe = f"test ! -e /tmp/ran; for at in {SKILLS} /srv/skills; do cat $at/*/SKILL.md; test -x $at/review/run; done"
    for _ in range(2):
        assert box.sh(probe).out == "bundled\n" * 2
        kitbox("stop", box.name)
    store = share_skill(kitbox, "notes").parents[1]
    assert box.sh(probe).out == "shared notes\nbundled\n" * 2
    box.sh(f"echo >> {SKILLS}/notes/SKILL.md", status=1)
    assert [path.name for path in store.iterdir()] == ["notes"]


@requirement("agent-skill@1/existing-conflict", "agent-skill@1/unavailable")
def test_a_bundled_skill_never_replaces_another(kitbox, tmp_path):
    agent = mixin(kitbox, destination())
    read = ["cat", f"{SKILLS}/review/SKILL.md"]
    in_image = {f"{SKILLS[1:]}/review/SKILL.md": "the image's\n"}
    assert "already" in kitbox.run(*read, kits=[agent, bundle(tmp_path, in_image)], status=125).err
    result = kitbox.run(*read, kits=[agent, bundle(tmp_path, in_image, optional=True)])
    assert result.out == "the image's\n" and "skipped" in result.err

    share_skill(kitbox, "review")
    assert "--skills off" in kitbox.run(*read, kits=[agent, bundle(tmp_path)], status=125).err
    assert kitbox.run(*read, kits=[agent, bundle(tmp_path, optional=True)]).out == "shared review\n"
    assert kitbox.run(*read, kits=[agent, bundle(tmp_path)], options=["--skills", "off"]).out == "bundled\n"


GIT_IDENTITY = oci.capability("git-identity@1")
NAME = 'Made "Up" \\ $(id) #;\n[core]\n\tpager = evil'


@pytest.mark.accounts("root", "user")
@requirement("git-identity@1/runtime-provided", "git-identity@1/global-defaults", "git-identity@1/before-hooks",
             "git-identity@1/local-precedence", "git-identity@1/identity-only", "git-identity@1/source-private",
             "git-identity@1/source-unchanged", "git-identity@1/pinned-selection")
def test_the_git_identity_is_two_values_and_stays_as_first_chosen(kitbox, tmp_path):
    for key, value in {"user.name": NAME, "user.email": "first@example.test", "alias.secret": "!true"}.items():
        kitbox.host("git", "config", "--global", key, value)
    source = (kitbox.home / ".gitconfig").read_text()
    own = "[user] name = Old\n\tEmail = old\\\n@example.test\n\tuseConfigOnly\n[init]\n\tdefaultBranch = trunk"
    hook = oci.capability("lifecycle@1", {"install": [{"command": "git config user.email", "user": "agent"}]})
    kit = oci.write_kit(tmp_path, "git", oci.descriptor(GIT_IDENTITY, hook),
                        [{"home/agent": oci.folder(owner=1000), "home/agent/.gitconfig": oci.Entry(own, owner=1000)}])
    box = kitbox.create(kits=[kit])
    assert "first@example.test" in kitbox("logs", box.name).out
    assert box.exec("git", "config", "--global", "-zl").out.split("\0") == [
        "user.useconfigonly", "init.defaultbranch\ntrunk", f"user.name\n{NAME}", "user.email\nfirst@example.test", ""]
    box.exec("test", "-e", kitbox.home / ".gitconfig", status=1)
    assert "local@example.test" in box.sh("git init -q; git config user.email local@example.test; "
                                          "git var GIT_AUTHOR_IDENT; git config --global user.name Guest").out
    assert (kitbox.home / ".gitconfig").read_text() == source

    kitbox.host("git", "config", "--global", "user.email", "second@example.test")
    kitbox("stop", box.name)
    assert box.sh("git config --global user.name; git config --global user.email").out == "Guest\nfirst@example.test\n"
    kitbox("recreate", box.name)
    assert box.sh("git config --global user.email").out == "first@example.test\n"
    assert kitbox.run("git", "config", "--global", "user.email", kits=[kit]).out == "second@example.test\n"


@requirement("git-identity@1/absent-without-grant", "git-identity@1/unavailable-refuses-required")
def test_no_identity_without_a_grant_and_no_grant_without_an_identity(kitbox):
    read = ["git", "config", "--global", "user.name"]
    required, optional = mixin(kitbox, GIT_IDENTITY), mixin(kitbox, {**GIT_IDENTITY, "optional": True})
    kitbox.host("git", "config", "--global", "user.name", "Host")
    assert "user.email" in kitbox.run(*read, kits=[required], status=125).err
    assert kitbox.run(*read, kits=[required], options=["--git-identity", "Chosen <c@example.test>"]).out == "Chosen\n"
    assert "NAME <EMAIL>" in kitbox.run(*read, options=["--git-identity", "<c@example.test>"], status=125).err
    kitbox.host("git", "config", "--global", "user.email", "host@example.test")
    kitbox.run(*read, status=1)
    assert "skipped" in kitbox.run(*read, kits=[optional], options=["--git-identity", "off"], status=1).err
    assert kitbox.run(*read, kits=[optional]).out == "Host\n"


def test_what_a_kit_writes_in_a_workspace_is_announced_before_the_approval(kitbox):
    files = [{"path": f"{kitbox.workspace}/a", "content": ""}, {"path": "/home/agent/elsewhere", "content": ""},
             {"path": "/home/agent/workspace/b", "content": "", "overwrite": False}]
    kit = mixin(kitbox, oci.capability("lifecycle@1", {"files": files}), oci.capability("volume@1", {"path": "/v"}))
    said = kitbox("create", "--kit", kit, "host", ".", status=2).err
    assert f"{kitbox.workspace}/a in your workspace, replacing" in said and "elsewhere" not in said
    assert "/home/agent/workspace/b in your workspace\n" in said and not list(kitbox.workspace.iterdir())


def test_no_profile_lands_in_the_repository_around_a_worktree(kitbox, tmp_path):
    kitbox.host("bash", "-ec", "git init -q; git -c user.name=a -c user.email=a@a.test commit -qm a --allow-empty; "
                "git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q tree")
    workload = oci.write_kit(tmp_path, "agent", oci.descriptor(context(1, filename="AGENTS.md"), kind="workload"),
                             [oci.debian_layer()], oci.DEBIAN_CONFIG)
    kitbox("run", "--rm", "-y", workload, "../bare.git/tree", "--", "test", "-e", "../../AGENTS.md")
    assert not list(kitbox.home.rglob("AGENTS.md"))


def test_only_a_kit_that_loses_its_context_is_reported(kitbox):
    old, new = (context(version, content="words") | {"optional": True} for version in (1, 2))
    both = mixin(kitbox, old, new, name="both")
    assert "skipped" not in kitbox.run("true", kits=[both]).err
    others = [mixin(kitbox, old, name="older"), mixin(kitbox, context(2, content="x"))]
    notes = kitbox.run("true", kits=[both, *others]).err
    assert "agent-context@1 of older" in notes and "of both" not in notes
    assert "skipped" not in kitbox.run("true", kits=[both, mixin(kitbox, context(1, content="x"))]).err
