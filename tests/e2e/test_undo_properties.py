"""After any changes `undo` gives back the same tree, also when it or a checkpoint is killed or meets a full disk."""

import os
import random
from pathlib import Path

import pytest

from test_faults import SEED, fill, share, shuffled
from world import processes
from world.network import wait_for
from world.repositories import on_host
from world.scarce import small_disk
from world.snapshot import snapshot
from world.tracer import trace

CHANGES = (Path(__file__).parent / "peers/careless_changes.py").read_text()


@pytest.mark.accounts("root", "user")
@pytest.mark.parametrize("seed", range(share(20)))
def test_every_checkpoint_gives_back_the_same_tree(kitbox, seed):
    outside = kitbox.write(kitbox.home / "outside/a", "outside").parent
    untouched = snapshot(outside)

    def changes(turn, count):
        return ["python3", "-IS", "-c", CHANGES, f"{SEED} {seed} {kitbox.uid} {turn}", str(count), outside]

    on_host(kitbox, "repo ." if seed % 2 else "")
    kitbox.host(*changes("start", 80))
    box = kitbox.create()
    trees = {"1": snapshot(kitbox.workspace)}
    for turn in range(6):
        (box.exec if turn % 3 else kitbox.host)(*changes(turn, 40))
        trees[kitbox("checkpoint").out.strip()] = snapshot(kitbox.workspace)
    assert len({str(tree) for tree in trees.values()}) == 7

    for turn, (checkpoint, tree) in enumerate(random.Random(seed).sample(sorted(trees.items()), 7)):
        box.exec(*changes(f"more {turn}", 10))
        before = snapshot(kitbox.workspace)
        way_back = kitbox("undo", "-y", "--to", checkpoint).err.split("--to ")[-1].strip()
        assert snapshot(kitbox.workspace) == tree
        assert kitbox("diff", "--since", checkpoint).out == ""
        if turn % 2:
            kitbox("undo", "-y", "--to", way_back)
            assert snapshot(kitbox.workspace) == before
    assert snapshot(outside) == untouched


class Scene:
    """A folder with one checkpoint, and changes since then that exist nowhere else."""

    def __init__(self, kitbox, folder):
        self.kitbox, self.folder = kitbox, folder

    def prepare(self):
        self.kitbox("checkpoints", self.folder, "--rm-all", status=None)
        enter = f"cd {self.folder}; "
        on_host(self.kitbox, enter + "find . -mindepth 1 -delete; mkdir -p d/e; seq 40000 > d/large; echo 1 > d/e/f; "
                "echo 2 > file; ln -s file link; echo 3 > becomes-folder")
        self.kitbox("checkpoint", self.folder, "old")
        self.old = snapshot(self.folder)
        on_host(self.kitbox, enter + "rm -r d becomes-folder link; seq 2 50000 > d; echo mine >> file; "
                "mkdir becomes-folder new; echo mine > becomes-folder/in; echo also > new/in")
        self.new = snapshot(self.folder)

    def check(self):
        """Both trees can still be had."""
        wait_for(lambda: not processes.running("kitbox-checkpoint"), "the helper to end")
        taken = self.kitbox("checkpoints", self.folder, "--json").json()["checkpoints"]
        if len(taken) == 1:
            assert snapshot(self.folder) == self.new
        self.kitbox("prune")
        self.kitbox("undo", "-y", self.folder, "--to", "old")
        assert snapshot(self.folder) == self.old
        self.kitbox("undo", "-y", self.folder, "--to", "2")
        assert snapshot(self.folder) == self.new


def command(operation, folder):
    return ["checkpoint", folder] if operation == "checkpoint" else ["undo", "-y", folder, "--to", "old"]


@pytest.mark.no_sandbox
@pytest.mark.parametrize("operation, count", [("checkpoint", 60), ("undo", 120)])
def test_a_kill_at_any_point_loses_nothing(kitbox, operation, count):
    scene = Scene(kitbox, kitbox.workspace)
    scene.prepare()
    rehearsal = trace(kitbox, command(operation, scene.folder), "kitbox-checkpoint")
    assert rehearsal.status == 0, rehearsal.err
    scene.check()
    kills = 0
    for point in shuffled(rehearsal.points, SEED)[:share(count)]:
        print(point)
        scene.prepare()
        kills += trace(kitbox, command(operation, scene.folder), "kitbox-checkpoint", point).killed
        scene.check()
    assert kills > 0


@pytest.mark.no_sandbox
@pytest.mark.parametrize("operation, full", [("checkpoint", "state"), ("undo", "state"), ("undo", "folder")])
def test_a_full_disk_loses_nothing(kitbox, operation, full):
    disk = small_disk(kitbox, 32)
    if full == "state":
        kitbox.use_empty_store(disk)
    scene = Scene(kitbox, kitbox.mkdir(disk / "project") if full == "folder" else kitbox.workspace)
    failures = 0
    for spare in [0, *random.Random(SEED).sample(range(1, 90), share(30))]:
        scene.prepare()
        fill(disk, spare)
        run = kitbox(*command(operation, scene.folder), status=None)
        print(f"with {spare} blocks free: status {run.status} {run.err!r}")
        assert run.status == 0 or (run.status == 1 and "No space left" in run.err)
        failures += run.status
        os.unlink(disk / "filler")
        if operation == "checkpoint" and "leaves out" in run.err:
            assert snapshot(scene.folder) == scene.new
        else:
            scene.check()
    assert failures > 0
