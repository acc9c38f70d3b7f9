"""A sandbox is stopped before it fills a disk of the host. A disk of 512 MiB has a reserve of about 120."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from world import oci, processes
from world.kitbox import Sandbox
from world.scarce import free_mebibytes, leave_free, small_disk

CAUSE = "'box' was stopped because it was filling the disk of"
FILL = "trap '' TERM; echo work >kept; cat /dev/zero >hog"
# For tests that are not about speed. cat can take so small a reserve while a busy machine keeps the monitor waiting.
ZEROS = "/usr/bin/python3 -c 'import os, time\nwhile os.write(1, bytes(1 << 20)): time.sleep(0.005)'"
BOOT_S = 240


@pytest.fixture
def disk(kitbox):
    return small_disk(kitbox, 512)


def create_on(kitbox, *workspaces, options=(), **how):
    kitbox("create", "--name", "box", *kitbox.options(), *options, "host", *workspaces, timeout=BOOT_S, **how)
    return Sandbox(kitbox, "box")


def status(kitbox):
    return [each["status"] for each in kitbox("ls", "--json").json()["sandboxes"]]


def assert_stopped_in_time(kitbox, disk, result):
    assert result.status == 125 and CAUSE in result.err and "KITBOX_DISK_RESERVE" in result.err, result
    assert "No space" not in result.err and free_mebibytes(disk) > 5
    assert status(kitbox) == ["stopped"]


@pytest.mark.accounts("root", "user", "nosubid")
def test_a_sandbox_that_fills_its_workspace_is_stopped_and_can_clean_up(kitbox, disk):
    box = create_on(kitbox, disk)
    leave_free(disk, 200)
    assert_stopped_in_time(kitbox, disk, box.sh(FILL, status=None, timeout=BOOT_S))
    assert CAUSE in kitbox("inspect", "box").out + kitbox("ls").err
    assert free_mebibytes(disk) < 128
    assert box.sh("cp kept copy; cat copy; rm hog", timeout=BOOT_S).out == "work\n"
    box.sh("head -c 50M /dev/zero >within-the-room", timeout=BOOT_S)


@pytest.mark.ns_only("the rule is the same for a VM, whose many starts are slow")
def test_a_retry_loop_leaves_the_host_room(kitbox, disk):
    box, other = create_on(kitbox, disk), kitbox.create()
    leave_free(disk, 140)
    results = [box.sh(f"{ZEROS} >>hog", status=125) for _ in range(12)]
    assert free_mebibytes(disk) > 10
    assert all(CAUSE in each.err for each in results[:2])
    assert all("kitbox exec --rescue box" in each.err for each in results[2:])
    kitbox("run", "--rm", *kitbox.options(), "host", disk, "--", "touch", "by-another")
    other.exec("true")

    kitbox("exec", "--rescue", "box", "rm", "hog")
    kitbox("stop", "box")
    # Each of these stops is a first one, since room was made in between.
    for _ in range(2):
        assert CAUSE in box.sh(f"rm -f hog; sleep 0.3; {ZEROS} >>hog", status=125).err
    box.exec("rm", "hog")


@pytest.mark.ns_only("the host's side writes, and is the same for a VM")
def test_cp_and_save_leave_the_reserve_but_rescue_a_little(kitbox, disk):
    kitbox.use_empty_store(disk)
    box = create_on(kitbox, kitbox.workspace)
    box.sh("cd; truncate -s 2G sparse; echo work >small; mkdir /dev/shm/many; cd /dev/shm/many; "
           "truncate -s 10M $(seq 60)")
    home = box.sh("printf %s ~").out
    for words in (["cp", f"box:{home}/sparse", disk], ["save", "box"], ["cp", "box:/dev/shm/many", disk]):
        refusal = kitbox(*words, status=1).err
        assert "KITBOX_DISK_RESERVE" in refusal and free_mebibytes(disk) > 100
    box.sh("truncate -s 30M ~/sparse")
    subprocess.run(["rm", "-r", disk / "many"], check=True)
    leave_free(disk, 80)
    assert "KITBOX_DISK_RESERVE" in kitbox("save", "box", "-o", disk / "box.tar", status=1).err
    kitbox("cp", f"box:{home}/small", disk)
    assert (disk / "small").read_text() == "work\n" and not (disk / "box.tar").exists()
    kitbox("cp", f"box:{home}/sparse", disk, env={"KITBOX_DISK_RESERVE": "0"})


@pytest.mark.parametrize("place", ["root", "volume", "deleted", "second workspace", "mount below", "guarded"])
def test_every_way_to_a_disk_is_watched(kitbox, disk, place):
    fill = f"trap '' TERM; {ZEROS} >hog"
    workspaces, script = [kitbox.workspace], fill
    if place == "second workspace":
        workspaces, script = [kitbox.workspace, disk], f"cd {disk}; {fill}"
    elif place == "guarded":
        kitbox.host("git", "init", "-q", disk)
        workspaces, script = [disk], f"cd .git/refs; {fill}"
    elif place == "mount below":
        subprocess.run(["mount", "--bind", disk, below := kitbox.mkdir("below")], check=True)
        kitbox.callback(subprocess.run, ["umount", "--lazy", below], check=True)
        script = f"cd below; {fill}"
    else:
        kitbox.use_empty_store(disk)
        script = {"root": f"cd /tmp; {fill}", "volume": f"cd /data; {fill}",
                  "deleted": f"exec 3>/data/gone; rm /data/gone; {ZEROS} >&3"}[place]
    volume = kitbox.mixin(oci.descriptor(oci.capability("volume@1", {"path": "/data"})))
    box = create_on(kitbox, *workspaces, options=["--kit", volume])
    leave_free(disk, 250 if kitbox.isolation == "vm" else 160)
    assert_stopped_in_time(kitbox, disk, box.sh(script, status=None, timeout=BOOT_S))


def test_a_sandbox_that_uses_up_the_inodes_is_stopped(kitbox):
    # A VM makes files a hundred times more slowly.
    disk = small_disk(kitbox, 512, inodes=40000 if kitbox.isolation == "ns" else 2000)
    script = "import os\nfor number in range(50000): os.mknod(str(number))"
    result = create_on(kitbox, disk).exec("/usr/bin/python3", "-c", script, status=None, timeout=BOOT_S)
    assert_stopped_in_time(kitbox, disk, result)
    assert "more files" in result.err and os.statvfs(disk).f_favail > 100


UNCOUNTED = {
    "folders": "import os\nfor number in range(50000): os.mkdir(str(number))",
    "children that nobody waits for": """
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for number in range(2000):
    if not os.fork():
        os.write(os.open(str(number), os.O_CREAT | os.O_WRONLY), bytes(1 << 18))
        os._exit(0)
    time.sleep(0.002)
""",
    "a thread that outlives the first": """
import ctypes, threading
def fill():
    with open('hog', 'wb') as hog:
        while True: hog.write(bytes(1 << 16))
threading.Timer(0.1, fill).start()
ctypes.CDLL(None).pthread_exit(None)
""",
}


@pytest.mark.ns_only("a VM's file server makes all the writes")
@pytest.mark.parametrize("way", UNCOUNTED)
def test_writes_that_are_hard_to_count_are_found(kitbox, disk, way):
    leave_free(disk, 130)
    result = create_on(kitbox, disk).exec("/usr/bin/python3", "-c", UNCOUNTED[way], status=None)
    assert_stopped_in_time(kitbox, disk, result)


BESIDE_A_SCRATCH_FILE = """
import os, pathlib, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for number in range(100):
    if not os.fork():
        pathlib.Path(str(number)).write_bytes(bytes(2 << 20))
        os._exit(0)
    pathlib.Path('scratch').write_bytes(bytes(3 << 20))
    time.sleep(0.05)
    os.unlink('scratch')
    time.sleep(0.05)
"""


@pytest.mark.ns_only("a VM's file server makes all the writes")
def test_deleting_a_counted_file_does_not_excuse_uncounted_ones(kitbox, disk):
    leave_free(disk, 130)
    result = create_on(kitbox, disk).exec("/usr/bin/python3", "-c", BESIDE_A_SCRATCH_FILE, status=None)
    assert_stopped_in_time(kitbox, disk, result)
    assert free_mebibytes(disk) > 40


@pytest.mark.ns_only("a VM's shares refuse every large allocation")
def test_room_cannot_be_taken_in_one_call(kitbox, disk):
    box = create_on(kitbox, disk)
    box.sh("fallocate -l 200M fits; fallocate -l 1M /dev/shm/a; fallocate -d fits; rm fits")
    refused = box.sh("fallocate -l 470M too-much", status=1)
    assert "No space" in refused.err and "reserve" in refused.err and free_mebibytes(disk) > 400
    # XFS_IOC_RESVSP64, which every filesystem takes.
    older_call = ("import fcntl, struct; fcntl.ioctl(open('old', 'w'), 0x4030582a, "
                  "struct.pack('hhqq24x', 0, 0, 0, 470 << 20))")
    assert "Inappropriate ioctl" in box.exec("/usr/bin/python3", "-c", older_call, status=1).err
    in_steps = ("import os\nfile = open('steps', 'w')\n"
                "for n in range(600): os.posix_fallocate(file.fileno(), n << 20, 1 << 20)")
    box.exec("/usr/bin/python3", "-c", in_steps, status=None)
    assert free_mebibytes(disk) > 5


@pytest.mark.accounts("root")
@pytest.mark.ns_only("a VM's shares refuse every large allocation")
def test_allocated_memory_counts_against_the_hosts_tmpfs_or_the_sandboxs_limit(kitbox):
    shared = kitbox.mkdir(kitbox.home / "in-memory")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", shared], check=True)
    kitbox.callback(subprocess.check_call, ["umount", "--lazy", shared])
    box = create_on(kitbox, shared, options=["-m", "32m"])
    box.sh("fallocate -l 1M fits; fallocate -l 1M /dev/shm/fits")
    assert "No space" in box.sh("fallocate -l 60M too-much", status=1).err
    assert "memory ran out" in box.sh("fallocate -l 40M /dev/shm/past-the-limit", status=None).err


@pytest.mark.accounts("user", "nosubid")
def test_a_sandbox_runs_on_while_another_program_fills_the_disk(kitbox, disk):
    box = create_on(kitbox, disk)
    box.sh("head -c 30M /dev/zero >earlier")
    waiting = kitbox.start("exec", "-i", "box", "sh", "-c", "echo up; read -r line; echo $line >noted; cat noted")
    assert waiting.stdout.readline() == b"up\n"
    leave_free(disk, 100)
    box.sh("sleep 0.15; head -c 4M /dev/zero >within-the-reserve")
    for left in (60, 20, 2):
        time.sleep(0.15)
        leave_free(disk, left)
    time.sleep(0.15)
    assert waiting.communicate(b"alive\n", timeout=30) == (b"alive\n", b"")
    assert status(kitbox) == ["running"]


UNCOUNTED_ONCE = """
import os, pathlib, signal, sys, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
print('up', flush=True)
mebibytes = int(input())
if not os.fork():
    with open('uncounted', 'wb') as file:
        file.writelines(bytes(1 << 20) for _ in range(mebibytes))
    os._exit(0)
while os.times().system < 0.1 or pathlib.Path(f'/proc/self/task/{os.getpid()}/children').read_text():
    os.listdir('/')
print('written', flush=True)
print(input())
"""


@pytest.mark.ns_only("a VM's file server makes all the writes")
@pytest.mark.accounts("user", "nosubid")
@pytest.mark.parametrize("mebibytes, is_the_cause", [(30, False), (370, True)])
def test_a_late_look_blames_the_sandbox_only_if_it_took_the_room(kitbox, disk, mebibytes, is_the_cause):
    create_on(kitbox, disk)
    writer = kitbox.start("exec", "-i", "box", "/usr/bin/python3", "-c", UNCOUNTED_ONCE)
    assert writer.stdout.readline() == b"up\n"
    monitor = processes.the_only("kitbox-monitor")
    os.kill(monitor, signal.SIGSTOP)
    os.write(writer.stdin.fileno(), f"{mebibytes}\n".encode())
    written = writer.stdout.readline()
    leave_free(disk, 90)
    os.kill(monitor, signal.SIGCONT)
    assert written == b"written\n"
    if is_the_cause:
        assert writer.wait(timeout=30) == 125 and CAUSE.encode() in writer.stderr.read()
    else:
        time.sleep(0.5)
        assert writer.communicate(b"alive\n", timeout=30) == (b"alive\n", b"")


WHEN_TOLD = """
import os, pathlib, select, signal
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
while True:
    print('ready', flush=True)
    while not select.select([0], [], [], 0)[0]: os.listdir('/')
    exec(input())
"""


@pytest.mark.ns_only("a VM's file server makes all the writes")
def test_a_counted_file_is_no_evidence_of_uncounted_ones(kitbox, disk):
    def tell(statement):
        os.write(worker.stdin.fileno(), f"{statement}\n".encode())
        assert worker.stdout.readline() == b"ready\n", worker.stderr.read()
        time.sleep(0.1)

    def another_program_takes_two_mebibytes():
        leave_free(disk, int(free_mebibytes(disk)) - 2)
        tell("pass")

    kitbox.write(disk / "output", "x" * (4 << 20))
    leave_free(disk, 100)
    create_on(kitbox, disk)
    worker = kitbox.start("exec", "-i", "box", "/usr/bin/python3", "-c", WHEN_TOLD)
    assert worker.stdout.readline() == b"ready\n"
    tell("while os.times().system < 0.05: os.listdir('/')")
    another_program_takes_two_mebibytes()
    tell("pathlib.Path('new').write_bytes(bytes(4 << 20))")
    tell("os.rename('new', 'output')")
    for _ in range(9):
        another_program_takes_two_mebibytes()
    assert status(kitbox) == ["running"]


def test_a_busy_sandbox_is_not_blamed_for_the_files_of_another_program(kitbox):
    disk = small_disk(kitbox, 64, inodes=8000)
    create_on(kitbox, disk)
    work = "echo up; until [ -e enough ]; do ls -R /etc >/dev/null 2>&1; date >log; done"
    busy = kitbox.start("exec", "box", "sh", "-c", work)
    assert busy.stdout.readline() == b"up\n"
    while (left := os.statvfs(disk).f_favail) > 200:
        for number in range(left - 100, left):
            os.mknod(disk.parent / str(number))
        time.sleep(0.02 if left < 2000 else 0)
    for left in (14, 10, 6, 3, 1):
        leave_free(disk, left)
        time.sleep(0.05)
    (disk / "enough").touch()
    assert busy.communicate(timeout=30) == (b"", b"") and busy.returncode == 0


def test_a_push_to_the_kit_registry_leaves_the_reserve(kitbox, disk):
    kitbox.use_empty_store(disk)
    box = kitbox.create(kits=[kitbox.mixin(oci.descriptor(oci.capability("kit-registry@1")))], timeout=BOOT_S)
    leave_free(disk, 150)
    push = "head -c {} /dev/zero | curl -sS -w '%{{http_code}}' -XPOST -T- http://$KIT_REGISTRY/v2/a/blobs/uploads/"
    assert box.sh(push.format("1M")).out == "202"
    assert box.sh(push.format("100M"), status=None).out != "202" and free_mebibytes(disk) > 140
    leave_free(disk, 100)
    assert "its reserve" in box.sh(push.format("1")).out


def test_the_reserve_can_be_changed_or_given_up(kitbox, disk):
    box = create_on(kitbox, disk, env={"KITBOX_DISK_RESERVE": "400m"})
    assert_stopped_in_time(kitbox, disk, box.sh(FILL, status=None, timeout=BOOT_S))
    assert free_mebibytes(disk) > 200
    assert "No space" in box.sh(FILL, status=1, env={"KITBOX_DISK_RESERVE": "0"}, timeout=BOOT_S).err
    assert "KITBOX_DISK_RESERVE is a size" in kitbox.run("true", env={"KITBOX_DISK_RESERVE": "5%"}, status=125).err


def test_the_monitor_sleeps_and_the_sandbox_does_not_run_without_it(kitbox):
    def wakings():
        return int(processes.status_of(monitor)["voluntary_ctxt_switches"])

    kitbox.create(name="box", timeout=BOOT_S)
    waiting = kitbox.start("exec", "box", "sh", "-c", "echo up; sleep 100")
    assert waiting.stdout.readline() == b"up\n"
    monitor = processes.the_only("kitbox-monitor")
    before = wakings()
    time.sleep(1)
    assert wakings() - before < 20 and Path(f"/proc/{monitor}/oom_score_adj").read_text() == "950\n"
    os.kill(monitor, 9)
    assert b"kitbox-monitor was killed" in waiting.communicate(timeout=60)[1]


@pytest.mark.isolations("vm")
def test_a_vm_is_stopped_with_its_cached_writes_intact(kitbox, disk):
    kitbox.use_empty_store(disk)
    box = create_on(kitbox, shared := kitbox.mkdir(disk / "project"), options=["-m", "256m"])
    assert "not supported" in box.sh("fallocate -l 64K small; fallocate -l 400M large", status=1).err
    leave_free(disk, 220)
    result = box.sh("trap '' TERM; cat /dev/zero >~/hog & while :; do echo work >~/kept; sleep 100; done", status=None,
                    timeout=BOOT_S)
    assert_stopped_in_time(kitbox, disk, result)
    assert "lost" not in result.err.replace("init lost", "")
    assert box.sh("cat ~/kept", timeout=BOOT_S).out == "work\n"
    assert_stopped_in_time(kitbox, disk, box.sh(FILL, status=None, timeout=BOOT_S))
    assert (shared / "kept").read_text() == "work\n"
