"""Kills, full disks, bad registries and races. `make faults` takes every seeded point, and other runs a tenth."""

import json
import os
import random
import re
import subprocess

import pytest

from world import oci, processes
from world.stage import CARGO, OPERATIONS, Stage
from world.tracer import trace
from world.web import Response

SEED = os.environ.get("KITBOX_FAULT_SEED", "1")
SCALE = float(os.environ.get("KITBOX_FAULT_SCALE", "0.1"))
LOST_RACE = "no sandbox|another command|sandbox (has )?stopped|been removed|being removed|status 1(37|43)"
# Operation, victim, account, points.
SCENES = [
    ("pull", "kitbox", "user", 6),
    ("pull", "kitbox-image", "user", 22),
    ("create", "kitbox", "user", 24),
    ("create", "kitbox-supervisor", "root", 22),
    ("create", "kitbox-proxy", "user", 8),
    ("recreate", "kitbox", "root", 26),
    ("recreate", "kitbox-supervisor", "user", 20),
    ("recreate", "kitbox-proxy", "root", 8),
    ("save", "kitbox", "user", 14),
    ("save", "kitbox-image", "root", 12),
    ("save", "kitbox-supervisor", "user", 3),
    ("rm", "kitbox", "user", 26),
    ("rm", "kitbox-supervisor", "root", 8),
    ("rm", "kitbox-proxy", "user", 1),
]


def share(count):
    return max(1, round(count * SCALE))


def shuffled(points, seed):
    """Takes each kind of call in turn, so that the one rename is not lost among hundreds of writes."""
    chance = random.Random(seed)
    kinds = {}
    for point in points:
        kinds.setdefault(point.call, []).append(point)
    ranked = []
    for call in sorted(kinds):
        ranked += [(rank, chance.random(), point)
                   for rank, point in enumerate(chance.sample(kinds[call], len(kinds[call])))]
    return [point for *_, point in sorted(ranked)]


def kill_at_points(kitbox, origins, operation, victim, count):
    kitbox.use_empty_store()
    stage = Stage(kitbox, origins)
    stage.prepare(operation)
    rehearsal = trace(kitbox, stage.command(operation), victim)
    assert rehearsal.status == 0, rehearsal.err
    stage.check(operation)

    wanted, kills = share(count), 0
    for point in shuffled(rehearsal.points, f"{SEED} {operation} {victim}"):
        stage.prepare(operation)
        run = trace(kitbox, stage.command(operation), victim, point)
        print(f"{'killed at' if run.killed else 'never came to'} {point}: status {run.status} {run.err!r}")
        assert run.status in (0, 1) or victim == "kitbox"
        stage.check(operation)
        kills += run.killed
        if kills == wanted:
            break
    print(f"{kills} kills among {len(rehearsal.points)} points")
    # A scale above 1 may want more points than there are, but never does with fewer than a scale of 1.
    assert kills >= min(wanted, count)


@pytest.mark.parametrize("operation, victim, account, count", SCENES)
def test_the_next_command_recovers_from_a_kill(kitbox, origins, operation, victim, count):
    kill_at_points(kitbox, origins, operation, victim, count)


def test_a_kill_while_a_kit_is_first_approved_grants_nothing_unrecorded(kitbox):
    def create(number, point=None):
        policy = oci.capability("network-policy@1", {"runtime": {"allow": [f"h{number}.test"]}})
        options = kitbox.options([kitbox.mixin(oci.descriptor(policy))])
        return trace(kitbox, ["create", "--name", f"box{number}", *options, "host", "."], "kitbox", point)

    def approved():
        return set(re.findall(r"h(\d+)\.test", kitbox("approval", "ls", "--json").out))

    create(0)
    points = [point for point in create(1).points if re.search("sync|pwrite|rename", point.call)]
    kills = 0
    for number, point in enumerate(shuffled(points, SEED)[:share(20)], 2):
        before = approved()
        kills += create(number, point).killed
        names = kitbox("ls", "-q").out.split()
        assert before | {name.removeprefix("box") for name in names} <= approved() <= before | {str(number)}
    assert kills > 0 and {"0", "1"} <= approved()


# Each point takes several boots, so the sample has none.
if SCALE > 0.1:
    @pytest.mark.isolations("vm")
    @pytest.mark.parametrize("operation, count", [("create", 3), ("recreate", 3), ("save", 2), ("rm", 2)])
    def test_the_next_command_recovers_from_a_kill_of_qemu(kitbox, origins, operation, count):
        kill_at_points(kitbox, origins, operation, "qemu-system-x86_64", count)


@pytest.fixture
def disk(kitbox, tmp_path):
    """A small file system, which holds the state."""
    image, top = tmp_path / "image", tmp_path / "disk"
    top.mkdir()
    subprocess.run(["mkfs.ext4", "-q", "-m0", "-b4096", "-O", "^has_journal", image, "32M"], check=True)
    subprocess.run(["mount", "-o", "loop,nobarrier", image, top], check=True)
    kitbox.callback(subprocess.run, ["umount", "--lazy", top], check=True)
    kitbox.use_empty_store(top)
    return top


def free_blocks(disk):
    subprocess.run(["sync", "-f", disk], check=True)
    return os.statvfs(disk).f_bavail


def fill(disk, spare_blocks):
    with (disk / "filler").open("ab") as filler:
        while (excess := free_blocks(disk) - spare_blocks) > 0:
            os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, max(1, excess - 8) * 4096)


def test_a_full_disk_is_named_and_loses_nothing(kitbox, origins, disk):
    stage = Stage(kitbox, origins)
    stage.archive = kitbox.mkdir(disk / "out") / "box.tar"
    failures = 0
    for operation in OPERATIONS:
        spares = random.Random(f"{SEED} {operation}").sample(range(120 if operation == "save" else 60), 60)
        for spare in [0, *spares][:share(12)]:
            stage.prepare(operation)
            fill(disk, spare)
            run = kitbox(*stage.command(operation), status=0 if operation == "rm" else None)
            print(f"{operation} with {spare} blocks free: status {run.status} {run.err!r}")
            assert run.status == 0 or (run.status == 1 and ("No space left" in run.err or "can spare" in run.err))
            failures += run.status
            (disk / "filler").unlink()
            stage.check(operation)
    assert failures >= 3


def test_a_sandbox_that_has_filled_the_disk_can_be_removed(kitbox, disk):
    kit = kitbox.mixin(oci.descriptor(oci.capability("volume@1", {"path": "/data"})))
    for folder, removals in [("/tmp", [("rm", "box")]), ("/data", [("rm", "box"), ("volume", "rm", "box:/data")])]:
        box = kitbox.create(name="box", kits=[kit], env={"KITBOX_DISK_RESERVE": "0"})
        # A VM stops when its own disk cannot grow. Volumes are shared folders, as on ns.
        status, words = (125, "disk is full") if (kitbox.isolation, folder) == ("vm", "/tmp") else (1, "No space left")
        assert words in box.sh(f"head -c 64M /dev/zero >{folder}/hog; sync {folder}/hog", status=status).err
        fill(disk, 0)
        assert kitbox("ls", "-q").out == "box\n"
        for removal in removals:
            kitbox(*removal)
        assert free_blocks(disk) > 4000


def test_the_space_that_rm_needs_is_set_aside_again(kitbox, disk):
    names = [kitbox.create().name for _ in range(2)]
    for name in names:
        kitbox("ls")
        assert (kitbox.state / "reserve").exists()
        fill(disk, 0)
        kitbox("rm", name)
        assert not (kitbox.state / "reserve").exists()
        (disk / "filler").unlink()
        free_blocks(disk)


BREAKS = {
    "hangs up": lambda _: None,
    "has lost it": lambda _: Response(status=404),
    "cuts it short": lambda honest: Response(honest.body[:-9], headers=honest.headers),
    "alters it": lambda honest: Response(honest.body[:-9] + b"x" * 9, headers=honest.headers),
}


def test_a_registry_that_drops_or_lies_changes_nothing(kitbox, origins):
    kitbox.use_empty_store()
    stage = Stage(kitbox, origins)
    mock = stage.registry
    cases = [(operation, part, how) for operation in ("pull", "create", "recreate")
             for part in range(3) for how in BREAKS]
    # In order, since a pull is prepared by emptying the store.
    for operation, part, how in sorted(random.Random(SEED).sample(cases, min(len(cases), share(len(cases)))),
                                       key=cases.index):
        stage.prepare(operation)
        kitbox("prune")
        version = stage.version
        tag = {"pull": "cargo", "create": "1", "recreate": "2"}[operation]
        manifest = json.loads(mock.blob(mock.tags[tag]).read_bytes())
        target = [f"/manifests/{tag}", manifest["config"]["digest"], manifest["layers"][0]["digest"]][part]
        mock.handler = lambda request: (BREAKS[how] if target in request.path else lambda same: same)(
            mock.answer(request))
        print(operation, target, how, kitbox(*stage.command(operation), status=1).err)
        mock.handler = mock.answer
        stage.check(operation)
        assert stage.version == version


def race(kitbox, commands):
    racers = [kitbox.start(*command) for command in commands]
    errors = [racer.communicate(timeout=300)[1].decode() for racer in racers]
    return [(racer.returncode, error) for racer, error in zip(racers, errors)]


def unexplained(ends):
    """A loser is a command that a rival's stop has killed, or one that says what the rival did."""
    return [(status, error) for status, error in ends
            if status not in (0, 137, 143) and not (status in (1, 125) and re.search(LOST_RACE, error))]


@pytest.fixture
def orphans():
    with processes.Orphans() as adopted:
        yield adopted


def test_sixteen_commands_race_on_one_image_or_name(orphans, kitbox, origins):
    kitbox.use_empty_store()
    stage = Stage(kitbox, origins)
    stage.prepare("pull")
    assert {status for status, _ in race(kitbox, [stage.command("pull")] * 16)} == {0}
    assert sum(oci.digest(oci.layer(CARGO).blob) in line for line in stage.registry.origin.seen) == 1
    assert {status for status, _ in race(kitbox, [stage.command("pull"), ["prune"]] * 8)} == {0}
    stage.check("pull")

    stage.prepare("create")
    ends = race(kitbox, [stage.command("create")] * 16)
    assert ["'box' exists" in error for status, error in ends if status] == [True] * 15, ends
    stage.check("create")

    mixed = [stage.command("recreate"), stage.command("save"), ["exec", "box", "true"], ["stop", "box"],
             ["start", "box"], ["ls"], ["prune"]]
    for number in range(share(10)):
        stage.prepare("recreate")
        ends = race(kitbox, random.Random(f"{SEED} {number}").choices(mixed, k=16))
        assert unexplained(ends) == []
        stage.check("save")
        ends = race(kitbox, random.Random(f"{SEED} {number}").sample([*mixed, stage.command("rm")] * 2, 16))
        assert unexplained(ends) == []
        stage.check("rm")
        assert stage.version is None

    # To a command, a sandbox that crashed looks like one that a rival stopped. Only the supervisor's own exit status
    # tells them apart, or its warning when one of its helpers has died.
    assert set(orphans.statuses("kitbox-supervisor")) == {0}
    warnings = kitbox("warnings", "--json").json()["warnings"]
    assert [each["message"] for each in warnings if each["kind"] == "stopped"] == []
