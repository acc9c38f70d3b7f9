"""`apply` equals making the changes directly, also when it is killed or meets a full disk and is run again."""

import os
import random
import shlex
from pathlib import Path

import pytest

from test_faults import SEED, fill, share, shuffled
from world import processes
from world.network import wait_for
from world.private import Private, contents
from world.scarce import small_disk
from world.tracer import trace

CHANGES = (Path(__file__).parent / "peers/random_changes.py").read_text()
FILL = "mkdir -p common/deeper; for d in . common common/deeper; do seq 40 > $d/shared; done; "


def changes(seed, count, side):
    return f"python3 -IS -c {shlex.quote(CHANGES)} '{SEED} {seed}' {count} {side}; "


@pytest.mark.parametrize("host_edits", [pytest.param(False, marks=pytest.mark.all_faults), True],
                         ids=["alone", "with the host's edits"])
@pytest.mark.parametrize("seed", range(share(20)))
def test_apply_equals_making_the_changes_directly(kitbox, seed, host_edits):
    """Odd seeds commit too. A twin of the folder gets all the changes directly."""
    commit = "git add -A; git commit -q --allow-empty -m changes; " if seed % 2 else ""
    start = FILL + changes(seed, 40, "s") + changes(seed, 20, "h") + ("repo .; " if commit else "")
    box = Private(kitbox, start + "cp -a . ../twin")
    for turn in range(3):
        theirs, more = changes(f"{seed} {turn}", 30, "s"), changes(f"{seed} {turn} more", 5, "s")
        ours = changes(f"{seed} {turn}", 15, "h") + (commit if turn != 1 else "") if host_edits else ""
        box.inside(theirs + commit + more)
        box.host(f"{ours} cd ../twin; {ours} {theirs} {more}")
        box.apply()
        assert contents(kitbox.workspace, [b".git"]) == contents(kitbox.home / "twin", [b".git"])
        if commit:
            tip = box.inside("git rev-parse HEAD").strip()
            assert box.host(f"git merge-base --is-ancestor {tip} HEAD; git diff --cached --name-only") == ""
        if commit and not host_edits:
            assert box.host("git rev-parse HEAD; git status -s") == box.inside("git rev-parse HEAD; git status -s")
    box.rm()


class Scene:
    """An apply that merges files, commits and the index, and makes a repository."""

    LOOK = "git log --format='%s %T' --topo-order; git status -s; git tag; git diff --cached; git -C new status -sb"

    def __init__(self, kitbox, folder):
        self.kitbox, self.folder = kitbox, folder
        self.enter = f"cd {folder}; "

    def prepare(self):
        self.kitbox("rm", "-f", "dev")
        start = "find . -mindepth 1 -delete; seq 40 > lines; mkdir d; echo 1 > d/old; repo .; seq 9 > draft"
        self.box = Private(self.kitbox, self.enter + start, [self.folder])
        self.box.inside("sed -i s/^1$/one/ lines draft; mv d e; echo 1 > d; seq 20000 > large; commit a; git tag v1; "
                        "repo new")
        self.box.host(self.enter + "sed -i s/^9$/committed/ lines draft; commit mine; sed -i s/^40$/staged/ lines; "
                      "git add .")
        self.kitbox("stop", "dev")

    def finish(self):
        wait_for(lambda: not [pid for name in ("git", "kitbox-checkpoint", "kitbox-diff")
                              for pid in processes.running(name)], "the helpers to end")
        removed = self.kitbox("rm", "dev", status=None)
        if removed.status != 0:
            assert "not applied" in removed.err
            self.box.apply()
            self.box.rm()
        self.box.host(self.enter + "git fsck --no-dangling")
        return contents(self.folder, [b".git"]), self.box.host(self.enter + self.LOOK)


@pytest.mark.ns_only
@pytest.mark.parametrize("victim, count",
                         [pytest.param("kitbox", 60, marks=pytest.mark.all_faults), ("kitbox-diff", 30)])
def test_apply_is_finished_by_the_next_after_a_kill(kitbox, victim, count):
    scene = Scene(kitbox, kitbox.workspace)
    scene.prepare()
    rehearsal = trace(kitbox, ["apply", "dev", "-y"], victim)
    assert rehearsal.status == 0, rehearsal.err
    expected = scene.finish()
    # Each of git's steps begins with a clone, and they matter more than the removal of the stages.
    points = shuffled([point for point in rehearsal.points if victim != "kitbox" or "clone" in point.call], SEED)
    if victim == "kitbox":
        points.sort(key=lambda point: point.ordinal < len(points) - 25)
    kills = 0
    for point in points[:share(count)]:
        scene.prepare()
        kills += trace(kitbox, ["apply", "dev", "-y"], victim, point).killed
        assert scene.finish() == expected, point
    assert kills > 0


@pytest.mark.ns_only
@pytest.mark.all_faults
@pytest.mark.parametrize("full", ["folder", "state"])
def test_apply_is_finished_by_the_next_after_a_full_disk(kitbox, full):
    disk = small_disk(kitbox, 64)
    kitbox.env["KITBOX_DISK_RESERVE"] = "0"
    if full == "state":
        kitbox.use_empty_store(disk)
    scene = Scene(kitbox, kitbox.mkdir(disk / "project") if full == "folder" else kitbox.workspace)
    scene.prepare()
    expected = scene.finish()
    failures = 0
    for spare in [10, *random.Random(SEED).sample(range(90), share(20))]:
        scene.prepare()
        fill(disk, spare)
        run = kitbox("apply", "dev", "-y", status=None)
        print(f"with {spare} blocks free: status {run.status} {run.err!r}")
        assert run.status in (0, 1)
        failures += run.status
        os.unlink(disk / "filler")
        assert scene.finish() == expected
    assert failures > 0
