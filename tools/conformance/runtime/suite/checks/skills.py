"""agent-skills@1 and agent-skill@1."""

from suite.trial import Box, Trial, cap, check, lifecycle

DEFAULT, WRITABLE = "/home/agent/.default/skills", "/home/agent/.writable/skills"
RUNNABLE = '#!/bin/sh\ntouch /probe/executed\ncat "$(dirname "$0")/../SKILL.md"\n'


def destinations(t: Trial) -> str:
    return t.mixin("folders", cap("agent-skills@1", {"path": DEFAULT}),
                   cap("agent-skills@1", {"path": WRITABLE, "mode": "readwrite"}, optional=True))


def can_write(box: Box, folder: str) -> bool:
    return bool(box.sh('touch "$1/written" 2>/dev/null && rm "$1/written" && echo yes', folder))


@check("agent-skills@1")
def shared_skills(t: Trial) -> None:
    kits, skill = (t.workload(), destinations(t)), t.adapter.skill
    box = t.create(*kits)
    t.equal("agent-skills@1/store-mounted-at-declared-path", "the destinations that have the host's skill",
            box.sh('for d in "$2" "$3"; do [ -e "$d/$1" ] && echo "$d"; done', skill, DEFAULT, WRITABLE).split(),
            [DEFAULT, WRITABLE])
    t.expect("agent-skills@1/readonly-default-honored", not can_write(box, DEFAULT), "the store is writable")
    id = "agent-skills@1/access-narrower-of-both"
    t.expect(id, can_write(box, WRITABLE), "the store is read-only although the host and the Kit allow writing")
    t.expect(id, not can_write(t.create(*kits, "--skills-host-mode", "readonly"), WRITABLE),
             "the store is writable against the host's setting")
    for setting in (("--skills-host-mode", "off"), ("--skills-host-store", "missing"),
                    ("--skills-host-store", "empty")):
        answer = t.attempt(*kits, *setting)
        t.expect("agent-skills@1/host-store-optional",
                 answer.status == 0 and not t.boxes[-1].records("folders", "skipped"),
                 f"a destination was refused or skipped with {' '.join(setting)}: {answer}")
        t.expect(id, answer.status != 0 or not t.boxes[-1].sh('ls -d "$1"', f"{DEFAULT}/{skill}"),
                 f"the host's skill is there with {' '.join(setting)}")


@check("agent-skills@1", "lifecycle@1")
def skills_before_hooks(t: Trial) -> None:
    box = t.create(t.workload(), destinations(t), t.mixin("hooks", lifecycle(f"ls {DEFAULT} >/probe/listed; true")))
    t.expect("agent-skills@1/mounted-before-hooks", t.adapter.skill in box.text("/probe/listed").split(),
             "an install hook did not see the host's skill")


@check("agent-skills@1", "agent-skill@1")
def bundled_skills(t: Trial) -> None:
    def bundle(name: str, skill: str, optional: bool = False) -> str:
        return t.mixin(name, cap("agent-skill@1", {"path": f"/opt/{name}", "name": skill}, optional=optional),
                       files={f"/opt/{name}/SKILL.md": "Bundled.\n", f"/opt/{name}/bin/run": RUNNABLE},
                       at_launch=f"cat {DEFAULT}/{skill}/SKILL.md")

    workload, folders, review = t.workload(), destinations(t), bundle("bundle", "review")
    for setting in ((), ("--skills-host-mode", "off")):
        box = t.create(workload, folders, review, *setting)
        t.equal("agent-skill@1/before-launch", "what the workload read", box.launched("bundle"), "Bundled.\n")
        t.equal("agent-skill@1/no-execution", "the trace of its script", box.read("/probe/executed"), [None])
        outputs = box.sh('for d; do "$d/review/bin/run"; done', DEFAULT, WRITABLE)
        for id in ("agent-skill@1/exposed", "agent-skills@1/destination"):
            t.equal(id, "its script's output in both destinations", outputs, "Bundled.\n" * 2)
    t.refused("agent-skill@1/unavailable", "a required skill without a destination", t.attempt(workload, review))
    t.expect("agent-skill@1/unavailable", t.create(workload, bundle("wish", "review", True)).records("wish", "skipped"),
             "an optional skill without a destination is not recorded as skipped")
    t.refused("agent-skill@1/existing-conflict", "a skill named as one of the host's",
              t.attempt(workload, folders, bundle("namesake", t.adapter.skill)))
    t.refused("agent-skill@1/existing-conflict", "a skill named as one in the image",
              t.attempt(t.workload(name="stocked", files={f"{DEFAULT}/review/SKILL.md": "Own.\n"}), folders, review,
                        "--skills-host-mode", "off"))
