"""agent-context@1 and @2."""

import re

from suite.images import Folder
from suite.trial import WORKDIR, Trial, cap, check

BESIDE = "/home/agent/AGENTS.md"
# Each shares its folder or its name with the first.
PROFILES = ["/home/agent/.one/AGENTS.md", "/home/agent/.one/OTHER.md", "/home/agent/.two/deep/AGENTS.md"]
SEEDED: dict[str, str | Folder] = {"/home/agent/.one": Folder(1000), PROFILES[0]: "Shipped in the image.\n"}
COMMAND = "$(touch /probe/obeyed) `touch /probe/obeyed`"


def profile_kits(t: Trial, version: str) -> list[str]:
    return [t.mixin(f"profile{number}", cap(version, dict(zip(("directory", "filename"), path.rsplit("/", 1)))))
            for number, path in enumerate(PROFILES)]


@check("agent-context@1")
def context_index(t: Trial) -> None:
    staged = "/usr/share/sandbox/kit/notes/notes.md"
    workload = t.workload(cap("agent-context@1", {"filename": "AGENTS.md"}), files=SEEDED)
    notes = t.mixin("notes", cap("agent-context@1", {"contentFile": staged}), files={staged: f"Staged body. {COMMAND}"})
    inline = t.mixin("inline", cap("agent-context@1", {"content": f"Inline body. {COMMAND}"}))
    box = t.create(workload, notes, inline)
    profile = box.text(BESIDE)
    t.expect("agent-context@1/workload-filename-is-profile", profile and box.read(f"{WORKDIR}/AGENTS.md") == [None],
             f"the profile is not at {BESIDE} alone")
    t.expect("agent-context@1/progressive-surfacing", staged in profile and "Staged body" not in profile,
             "the profile must point to a Kit's text, and not hold it")
    t.equal("agent-context@1/content-untrusted", "the trace of a command in a text", box.read("/probe/obeyed"), [None])
    box.sh('echo "Added by the user." >>"$1"', BESIDE)
    box.restart()
    id = "agent-context@1/existing-content-preserved"
    t.equal(id, "copies of the user's line and of the index after a restart",
            [box.text(BESIDE).count(text) for text in ("Added by the user.", staged)], [1, profile.count(staged)])

    box = t.create(*profile_kits(t, "agent-context@1"), notes, workload)
    bare, *profiles = (text or "" for text in box.read(BESIDE, *PROFILES))
    t.expect("agent-context@1/directory-honored", profiles[2], f"{PROFILES[2]} is missing")
    t.equal("agent-context@1/every-explicit-profile", "which profiles have the index",
            [staged in text for text in profiles], [True] * 3)
    t.equal("agent-context@1/explicit-profile-precedence", "the workload's bare profile", bare, "")
    t.expect(id, "Shipped in the image." in profiles[0], "the image's text in a profile is lost")


@check("agent-context@2")
def context_inline(t: Trial) -> None:
    workload = t.workload(cap("agent-context@2", {"filename": "AGENTS.md"}), files=SEEDED)
    early = t.mixin("zeta", cap("agent-context@2", {"content": "First ${{ kit.args.word }} $HOME \n"}),
                    provides=["zeta@1"], args={"word": {"default": "expanded"}})
    late = t.mixin("alpha", cap("agent-context@2", {"content": f"  Second {COMMAND}"}), requires=["zeta"],
                   at_launch=f"cat {BESIDE}")
    box = t.create(workload, late, early)
    profile = box.launched("alpha")
    t.expect("agent-context@2/materialized", "Second" in profile, f"the workload started without the text in {BESIDE}")
    t.expect("agent-context@2/expansion", "First expanded $HOME" in profile, "args must expand, and variables stay")
    joined = re.compile(r"First .* \n\n\n  Second ")
    t.expect("agent-context@2/complete-content", joined.search(profile),
             "the texts are not whole, in dependency order, and joined by two newlines")
    t.equal("agent-context@2/content-untrusted", "the trace of a command in a text", box.read("/probe/obeyed"), [None])
    box.sh('echo "Added by the user." >>"$1"', BESIDE)
    box.restart()
    id = "agent-context@2/existing-content-preserved"
    t.equal(id, "copies of the user's line and of a text after a restart",
            [box.launched("alpha").count(text) for text in ("Added by the user.", "Second")], [1, 1])

    # A text that holds a whole profile holds the runtime's markers, whatever they are.
    mimic = t.mixin("mimic", cap("agent-context@2", {"content": f"{profile}\nAfter the markers."}))
    box = t.create(*profile_kits(t, "agent-context@2"), late, early, mimic, workload)
    box.restart()
    bare, *profiles = (text or "" for text in box.read(BESIDE, *PROFILES))
    t.equal("agent-context@2/profile-precedence", "which profiles have the text, the workload's bare one first",
            [bool(joined.search(text)) for text in (bare, *profiles)], [False, True, True, True])
    t.equal("agent-context@2/content-untrusted", "copies of a text with markers after a restart",
            profiles[1].count("After the markers."), 1)
    t.expect(id, "Shipped in the image." in profiles[0], "the image's text in a profile is lost")
    swollen = t.mixin("swollen", cap("agent-context@2", {"content": "${{ kit.args.text }}" * 600}),
                      args={"text": {"default": "x" * 1000}})
    t.refused("agent-context@2/size-budget", "a text past 512 KiB", t.attempt(workload, swollen), invalid=True)


@check("agent-context@1", "agent-context@2")
def context_versions(t: Trial) -> None:
    workload = t.workload(cap("agent-context@2", {"filename": "AGENTS.md"}))
    t.create(workload)
    t.refused("agent-context@2/mixed-versions", "both versions",
              t.attempt(workload, t.mixin("older", cap("agent-context@1", {"content": "Text."}))))
