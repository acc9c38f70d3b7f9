"""git-identity@1."""

from pathlib import Path

from suite.trial import Trial, cap, check, lifecycle

NAME, EMAIL = 'Ada "Quote" \\ O\'Probe; #1', "ada@kit-tck.test"
IDENTITY = f"{NAME}\n{EMAIL}\n"
SHOW = "git config --global user.name; git config --global user.email"
IMAGE = {"/home/agent/.gitconfig": "[user]\nname = Image\nemail = image@kit-tck.test\n[alias]\nown = status\n"}
COMMIT = ("git init -q /probe/repo && cd /probe/repo && git config user.name Local && git config user.email l@l.test &&"
          " git commit -q --allow-empty -m x && git log --format='%an %ae %cn %ce'")


def source(t: Trial, name: str = NAME, email: str = EMAIL) -> Path:
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')
    path = t.folder / "gitconfig"
    path.write_text(f'[user]\nname = "{escaped}"\nemail = {email}\nsigningKey = unrelated\n[alias]\nunrelated = log\n')
    return path


@check("git-identity@1")
def git_identity(t: Trial) -> None:
    workload, kit = t.workload(files=IMAGE), t.mixin("identity", cap("git-identity@1"), at_launch=SHOW)
    file = source(t)
    binding, written = ("--git-identity-config", str(file)), file.read_text()
    box = t.create(workload, kit, *binding)
    t.equal("git-identity@1/runtime-provided", "the identity of a command", box.sh(SHOW), IDENTITY)
    t.equal("git-identity@1/global-defaults", "the workload's identity, and the image's alias",
            [box.launched("identity"), box.sh("git config alias.own")], [IDENTITY, "status\n"])
    t.equal("git-identity@1/local-precedence", "a commit", box.sh(COMMIT), "Local l@l.test Local l@l.test\n")
    t.equal("git-identity@1/identity-only", "other settings of the host", box.sh("git config -l | grep unrelated"), "")
    t.expect("git-identity@1/absent-without-grant",
             EMAIL not in t.create(workload, *binding).sh("git config -l; env"), "a sandbox that did not ask has it")
    source(t, "Changed", "changed@kit-tck.test")
    box.restart()
    t.equal("git-identity@1/pinned-selection", "the identity after a restart", box.launched("identity"), IDENTITY)
    box.recreate()
    t.equal("git-identity@1/pinned-selection", "the identity after a recreate", box.launched("identity"), IDENTITY)
    source(t)
    box.sh("git config --global user.name Edited")
    t.equal("git-identity@1/source-unchanged", "the source after an edit inside", file.read_text(), written)

    id = "git-identity@1/unavailable-refuses-required"
    t.refused(id, "a withheld identity", t.attempt(workload, kit, "--git-identity-config", "off"))
    source(t, email="")
    t.refused(id, "an identity without an email", t.attempt(workload, kit, *binding))
    wish = t.create(workload, t.mixin("wish", cap("git-identity@1", optional=True)), *binding)
    t.equal(id, "what an optional request has as rejected, and as selected",
            [[record["rejected"] for record in wish.records("wish", "skipped")], wish.records("wish", "selected")],
            [[["capabilities[0]"]], []])
    t.equal("git-identity@1/absent-without-grant", "the identity once skipped", wish.sh(SHOW),
            "Image\nimage@kit-tck.test\n")


@check("git-identity@1", "lifecycle@1")
def git_identity_in_hooks(t: Trial) -> None:
    hooks = lifecycle(f"({SHOW}) >/probe/install", f"({SHOW}) >/probe/startup", user="agent")
    box = t.create(t.workload(files=IMAGE), t.mixin("identity", cap("git-identity@1"), hooks),
                   "--git-identity-config", str(source(t)))
    t.equal("git-identity@1/before-hooks", "what the hooks saw", box.read("/probe/install", "/probe/startup"),
            [IDENTITY] * 2)
