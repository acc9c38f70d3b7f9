"""Capability groups and selection."""

from suite.driver import REFUSED
from suite.trial import PREFIX, Box, Trial, cap, check, group, lifecycle

REJECT = ("--reject-capability", PREFIX + "volume@1")
VOLUME = cap("volume@1", {"path": "/cache"})


@check("lifecycle@1", "volume@1")
def group_selection(t: Trial) -> None:
    def step(word: str) -> dict[str, object]:
        return lifecycle(startup=f"echo {word} >>/probe/order", files=[{"path": f"/probe/{word}", "content": word}])

    def feature(box: Box) -> tuple[bool, bool]:
        return box.read("/probe/feature") != [None], box.surface().get("storagePaths") == ["/cache"]

    workload = t.workload()
    kit = t.mixin("features", group(VOLUME, step("feature"), name="Label", optional=True), step("plain"),
                  group(step("namesake"), name="Label", optional=True))
    taken = t.create(workload, kit)
    t.equal("SPEC-v3 §7.1.1/order", "the order of hooks", taken.text("/probe/order").split(),
            ["feature", "plain", "namesake"])
    t.equal("SPEC-v3 §7.1.1/atomic-selection", "an accepted group's file and storage", feature(taken), (True, True))
    left = t.create(workload, kit, *REJECT)
    t.equal("SPEC-v3 §7.1.1/atomic-selection", "a rejected group's file and storage", feature(left), (False, False))
    ran = left.text("/probe/order").split()
    t.expect("SPEC-v3 §7.1.1/execution", "feature" not in ran, "a skipped group's hook ran")
    t.expect("SPEC-v3 §7/name-display-only", "namesake" in ran, "a group was skipped with another of the same label")
    members = [f"capabilities[0].group.capabilities[{index}]" for index in (0, 1)]
    skipped = left.records("features", "skipped")
    t.equal("SPEC-v3 §7/name-not-identity", "the skipped records", [record["path"] for record in skipped],
            ["capabilities[0]"])
    t.equal("SPEC-v3 §7.1.1/provenance", "the skipped record's source, members, their sources and the rejected",
            [(record["source"]["path"], record["members"], [each["path"] for each in record["memberSources"]],
              record["rejected"]) for record in skipped], [("capabilities[0]", members, members, members[:1])])

    for box, policy, before in ((taken, REJECT, True), (left, (), False)):
        box.call("selection-policy", *policy).text()
        box.sh("rm -f /probe/feature")
        box.restart()
        t.equal("SPEC-v3 §7.1.1/lifetime", "the group after a restart", feature(box), (before, before))
        box.recreate()
        t.equal("SPEC-v3 §7.1.1/lifetime", "the group after a recreate", feature(box), (not before, not before))


@check("lifecycle@1", "volume@1")
def group_refusals(t: Trial) -> None:
    workload = t.workload()
    file = lifecycle(files=[{"path": "/probe/shared", "content": "text"}])
    needed = t.mixin("needed", group(file, VOLUME))
    place = t.mixin("place", group(cap("volume@1", {"path": "${{ kit.args.path }}"}), optional=True),
                    args={"path": {"default": "/fine"}})
    t.create(workload, needed, place)
    t.refused("SPEC-v3 §7.1.1/atomic-selection", "a required group with a rejected member",
              t.attempt(workload, needed, *REJECT), ["capabilities[0].group.capabilities[1]"])
    clash = t.attempt(workload, needed, t.mixin("clashing", group(file, optional=True)))
    for id in ("SPEC-v3 §7.1.1/conflicts", "lifecycle@1/shared-paths-avoided"):
        t.refused(id, "an optional group that writes another Kit's file", clash)
    t.refused("SPEC-v3 §7.1.1/provenance", "a clash", clash, ["needed", "clashing", "capabilities[0]"])
    t.refused("SPEC-v3 §7.1.1/validate-expanded-declarations", "a skipped group that an arg makes invalid",
              t.attempt(workload, place, "--arg", "path=relative", *REJECT))
    invalid = t.mixin("invalid", group(cap("volume@1", {"path": "relative"}), optional=True))
    t.refused("SPEC-v3 §7.1.1/validate-declarations", "an invalid skipped group", t.attempt(workload, invalid, *REJECT),
              invalid=True)
    failed = t.attempt(workload, t.mixin("failing", group(lifecycle("exit 3"), optional=True)))
    t.expect("SPEC-v3 §7.1.1/execution", failed.status not in (0, REFUSED),
             f"a selected hook's failure must be an error, not a skip or a refusal: {failed}")
    t.expect("lifecycle@1/failing-hook-attributed", "failing" in failed.err, f"no Kit is named: {failed}", "warn")
