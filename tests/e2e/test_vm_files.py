"""Shared folders in a VM: a guest reads what the host has just written, and its watchers hear of it."""

import contextlib
import ctypes
import errno
import itertools
import json
import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from world import inotify_probe, oci, processes
from world.kitbox import Kitbox, Sandbox
from world.network import wait_for

pytestmark = [pytest.mark.isolations("vm"), pytest.mark.usefixtures("isolation")]
BOOT_S = 180
ANSWER_S = 120
CHANGES = "modify attrib close_write moved_from moved_to create delete delete_self move_self"
PROBE = ["python3", "-Sc", Path(inotify_probe.__file__).read_text()]
numbers = itertools.count()


@pytest.fixture(scope="module")
def box(registry, debian):
    with Kitbox("user", "vm") as kitbox:
        kitbox.write("secrets/key", "hidden")
        kitbox.write(".env", "hidden")
        # The guard would pass on fewer kinds of events. test_guard.py has those.
        hidden = ["--no-guard", "--hide", "/secrets", "--hide", "/.env"]
        kitbox("create", "--name", "files", *kitbox.options(), *hidden, debian, ".",
               f"{kitbox.mkdir(kitbox.home / 'reference')}:ro", timeout=BOOT_S)
        yield Sandbox(kitbox, "files")


@pytest.fixture
def folder(box):
    return box.kitbox.mkdir(f"case{next(numbers)}")


class Conversation:
    """With a program that answers each line of JSON with one."""

    def __init__(self, process):
        self.process = process

    def __call__(self, *request):
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        assert select.select([self.process.stdout], [], [], ANSWER_S)[0], f"no answer to {request}"
        return json.loads(self.process.stdout.readline() or pytest.fail(self.process.stderr.read().decode()))

    def close(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def inside(box, folder):
    with contextlib.ExitStack() as stack:
        def start(program=PROBE, *options):
            process = box.kitbox.start("exec", "-i", "-w", folder, *options, box.name, "--", *program)
            return stack.enter_context(contextlib.closing(Conversation(process)))
        yield start


def on_host(box, folder, script):
    return box.kitbox.host("sh", "-ec", script, cwd=folder).out


def host_watcher():
    return int(subprocess.check_output(["pgrep", "-x", "kitbox-watcher"]))


def host_watches():
    """The inodes that the host watches for the guest."""
    lines = "".join(file.read_text() for file in Path(f"/proc/{host_watcher()}/fdinfo").iterdir()).splitlines()
    return {int(line.split()[2].removeprefix("ino:"), 16) for line in lines if line.startswith("inotify")}


def heard(box, probe, folder):
    """All that the probe has heard so far."""
    mark = box.kitbox.mkdir(box.kitbox.home / "reference" / f"mark{next(numbers)}")
    assert probe("watch", str(mark), "create") > 0
    (mark / "end").mkdir()
    return probe("until", "end")


def test_a_vm_in_which_nobody_watches_takes_no_inotify_instance(box):
    box.sh("cat .env; ls -R . >/dev/null; touch /tmp/log; timeout 1 tail -f /tmp/log || true")
    assert not [fd for fd in Path(f"/proc/{host_watcher()}/fd").iterdir() if "inotify" in os.readlink(fd)]


SET_UP = "mkdir sub other gone moved; for f in a b c d e single sub/x; do echo 1 >$f; done; ln -s sub link"
WATCHED = [".", "link", "gone", "moved", "single", "e"]
EDITS = ["echo 2 >>a", "echo 2 >new", "echo 2 >b.tmp; mv b.tmp b", "echo 3 >>b", "mv c d", "rm d", "chmod 600 a",
         "mkdir made", "mv made sub/", "rmdir sub/made", "mv sub/x other/", "mv other/x sub/y", "ln -s a l",
         "ln a hard", "rmdir gone", "echo 2 >other/e; mv other/e e",
         "truncate -s 1 single", "mv single renamed", "echo 4 >>renamed", "mv moved other/", "mkdir other/moved/new"]


@pytest.mark.parametrize("editor", ["host", "guest"])
def test_a_watcher_hears_what_one_on_the_host_hears(box, folder, inside, editor):
    on_host(box, folder, SET_UP)
    guest, host = inside(), Conversation(box.kitbox.spawn(*PROBE, cwd=folder))
    for path in WATCHED:
        assert guest("watch", path, CHANGES) == host("watch", path, CHANGES) > 0
    for edit in EDITS:
        (host if editor == "host" else guest)("sh", edit)
        events, expected = heard(box, guest, folder), heard(box, host, folder)
        # Deleting the stand-in for a watched file changes its count of links once more.
        if "delete_self e:" in expected and events.count("attrib e:") == 2:
            events.remove("attrib e:")
        assert expected and sorted(events) == sorted(expected), edit
        assert events == expected or "e:" in " ".join(expected), edit
    host.close()


@pytest.mark.parametrize("edit, events", [("echo 2 >>a; echo 2 >>b", ["modify .:a", "modify .:b"]),
                                          ("rm a b", ["delete .:a", "delete .:b"])])
def test_both_files_are_heard_after_an_exchange(box, folder, inside, edit, events):
    on_host(box, folder, "echo 1 >a; echo 1 >b")
    guest = inside()
    assert guest("watch", ".", "modify delete") > 0
    here, exchange = -100, 2
    assert ctypes.CDLL(None).renameat2(here, bytes(folder / "a"), here, bytes(folder / "b"), exchange) == 0
    on_host(box, folder, edit)
    assert heard(box, guest, folder) == events


def test_a_read_only_workspace_is_heard_and_the_hosts_files_stay_untouched(box, inside):
    notes = box.kitbox.write(box.kitbox.home / "reference/docs/notes", "1")
    guest, host = inside(), Conversation(box.kitbox.spawn(*PROBE))
    for probe in (host, guest):
        assert probe("watch", str(notes.parent), CHANGES) > 0
    with notes.open("a") as file:
        file.write("2")
    edited = notes.stat()
    expected = [f"modify {notes.parent}:notes", f"close_write {notes.parent}:notes"]
    assert heard(box, guest, notes.parent) == expected and heard(box, host, notes.parent) == expected
    assert notes.stat().st_ctime_ns == edited.st_ctime_ns
    host.close()


def test_flags_and_errors_are_the_kernels(box, folder, inside):
    on_host(box, folder, "echo 1 >a; echo 1 >b; ln -s a link; ln -s /tmp out; mkdir -m 700 private")
    probe = inside()
    assert [probe("watch", *call) for call in [("missing", "modify"), ("a", "modify onlydir"), ("a", "")]] == [
        -errno.ENOENT, -errno.ENOTDIR, -errno.EINVAL]
    assert inside(PROBE, "-u", "nobody")("watch", "private", "create") == -errno.EACCES
    assert probe("watch", "private", "create") > 0
    once = probe("watch", "a", "modify oneshot")
    assert probe("watch", "link", "modify oneshot") == once != probe("watch", "link", "modify dont_follow")
    assert probe("watch", "b", "attrib") == probe("watch", "/proc/self/cwd/b", "access open mask_add")
    on_host(box, folder, "echo 2 >>a; echo 3 >>a; chmod 600 b; head -c1 b")
    assert sorted(heard(box, probe, folder)) == ["access b:", "attrib b:", "ignored a:", "modify a:", "open b:"]
    # A link out of the workspace leads to the guest's own files.
    assert probe("watch", "out", "create") > 0
    probe("sh", "mkdir /tmp/by-guest")
    assert heard(box, probe, folder) == ["create,dir out:by-guest"]
    assert os.stat("/tmp").st_ino not in host_watches()


def test_nothing_is_heard_of_what_is_hidden(box, folder, inside):
    probe, top = inside(), box.kitbox.workspace
    for path in ("../secrets", "../.env", "."):
        assert probe("watch", path, CHANGES) > 0
    on_host(box, top, f"echo 2 >>secrets/key; mkdir secrets/name; echo 2 >>.env; mkdir {folder}/open")
    assert heard(box, probe, folder) == ["create,dir .:open"]
    assert not {(top / name).stat().st_ino for name in ("secrets", ".env")} & host_watches()


def test_a_dev_server_in_node_reads_the_edit_that_it_hears_of(box, folder):
    on_host(box, folder, "echo 1 >app.js")
    script = """fs.watch('.', (kind, name) => {
                    if (name == 'app.js') { console.log(kind, fs.readFileSync(name, 'utf8')); process.exit() } })
                console.log(fs.readFileSync('app.js', 'utf8').trim())"""
    server = box.kitbox.start("exec", "-w", folder, box.name, "--", "node", "-e", script)
    assert server.stdout.readline() == b"1\n"
    on_host(box, folder, "printf 'saved by renaming' >app.js~; mv app.js~ app.js")
    assert server.communicate(timeout=ANSWER_S)[0] == b"rename saved by renaming\n"


def test_the_hosts_watches_are_freed_and_bounded(box, folder, inside):
    on_host(box, folder, "mkdir a b c d")
    a, b, c = ((folder / name).stat().st_ino for name in "abc")
    kept, ended = inside(), inside()
    first = kept("watch", "a", "create")
    assert min(first, kept("watch", "b", "create"), ended("watch", "b", "create"), ended("watch", "c", "create")) > 0
    assert {a, b, c} <= host_watches()
    kept("unwatch", first)
    ended.close()
    wait_for(lambda: host_watches() == {b}, "the watches to be freed", timeout=ANSWER_S)

    # This limit is that of the VM's own user namespace.
    def limit(*value):
        command = ["nsenter", "-U", "-t", str(host_watcher()), "sysctl", "-n", "user.max_inotify_watches"]
        return int(subprocess.check_output([*command[:-1], "=".join([command[-1], *value])]))

    usual = limit()
    assert usual == int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 2
    limit("2")
    try:
        second = kept("watch", "c", "create")
        assert second > 0 and kept("watch", "d", "create") == -errno.ENOSPC
        kept("unwatch", second)
        assert kept("watch", "d", "create") > 0
    finally:
        limit(str(usual))
    on_host(box, folder, "mkdir b/x")
    assert "create,dir b:x" in heard(box, kept, folder)


def test_changes_that_overflow_the_hosts_queue_are_still_heard(box, folder, inside):
    on_host(box, folder, "mkdir busy quiet remade; touch busy/0 busy/1 quiet/edited quiet/deleted")
    probe = inside()
    for path, kinds in [("busy", "close_write"), ("quiet", "modify create delete"), ("remade", "create")]:
        assert probe("watch", path, kinds) > 0
    # The host goes on reporting these, but the probe need not hear them.
    assert probe("watch", "busy", "create") > 0
    os.kill(host_watcher(), signal.SIGSTOP)
    try:
        for n in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1000):
            os.close(os.open(folder / f"busy/{n % 2}", os.O_WRONLY))
        on_host(box, folder, "echo 2 >quiet/edited; rm quiet/deleted; mkdir quiet/new")
        on_host(box, folder, "rmdir remade; mkdir -p remade/end")
    finally:
        os.kill(host_watcher(), signal.SIGCONT)
    assert sorted(probe("until", "end")) == ["create,dir quiet:new", "delete quiet:deleted", "modify quiet:edited"]
    on_host(box, folder, "mkdir remade/later")
    assert heard(box, probe, folder) == ["create,dir remade:later"]


def test_the_keeper_and_the_watcher_are_confined(box):
    watcher = host_watcher()
    keeper = int(processes.status_of(watcher)["PPid"])
    assert processes.status_of(keeper)["Name"] == "kitbox-keeper"
    for pid in (keeper, watcher):
        facts = processes.status_of(pid)
        assert facts["NoNewPrivs"] == "1" and "0" not in facts["Uid"].split()
        assert int(facts["Seccomp_filters"]) == int(processes.status_of(os.getpid())["Seccomp_filters"]) + 1
    assert all(name.isdigit() or name == "watched" for name in os.listdir(f"/proc/{watcher}/root"))
    mounts = Path(f"/proc/{watcher}/mountinfo").read_text().splitlines()
    assert len(mounts) > 2 and all(mount.split()[5].startswith("ro,") for mount in mounts)


# It runs each line in one process, so that no time passes in which a cache could expire.
EVALUATOR = ["python3", "-Sc", """
import json, mmap, os, sys
def attempt(code):
    try:
        return eval(code, globals())
    except OSError as error:
        return type(error).__name__
for line in sys.stdin:
    print(json.dumps([attempt(code) for code in json.loads(line)]), flush=True)
"""]
LOOK = ["open('f').read()", "os.stat('f').st_size", "os.stat('f').st_mode", "os.stat('f').st_mtime_ns",
        "sorted(os.listdir())", "os.pread(held, 99, 0).decode()", "os.fstat(held).st_size", "os.lseek(held, 0, 2)"]
HOST_CHANGES = {"grow": "echo a longer line >f", "append": "echo more >>f", "shrink": "printf x >f",
                "overwrite": "printf xy 1<>f", "replace": "echo another file >g; mv g f", "delete": "rm f",
                "chmod": "chmod 755 f", "rename": "mv f g", "become a folder": "rm f; mkdir f"}


@pytest.mark.quick
@pytest.mark.parametrize("is_open", [False, True], ids=["just read", "open"])
def test_the_guest_sees_at_once_what_the_host_has_done(box, folder, inside, is_open):
    guest, host = inside(EVALUATOR), Conversation(box.kitbox.spawn(*EVALUATOR, cwd=folder))
    for name, change in HOST_CHANGES.items():
        on_host(box, folder, "rm -rf f g")
        assert guest("open('f').read()") == ["FileNotFoundError"]
        on_host(box, folder, "printf ab >f")
        for side in (host, guest):
            side("(held := os.open('f', os.O_RDONLY))" if is_open else "(held := -1)")
        assert guest(*LOOK) == host(*LOOK) and guest(*LOOK)[0] == "ab", name
        on_host(box, folder, change)
        # The open file comes first here, since a new open would refresh what the guest knows.
        assert guest(*LOOK[::-1]) == host(*LOOK[::-1]), name
    host.close()


def test_shared_mappings_and_programs_work_in_a_workspace(box, folder):
    wal = ("import sqlite3; a, b = (sqlite3.connect('db', isolation_level=None) for _ in 'ab');"
           "print(*a.execute('pragma journal_mode=wal').fetchone()); a.execute('create table t as select 7');"
           "print(*b.execute('select * from t').fetchone())")
    mapped = "import mmap; f = open('m', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[:2] = b'ok'; m.flush()"
    on_host(box, folder, "printf .... >m; printf '#!/bin/sh\\necho 1' >script; chmod +x script")
    assert box.sh(f"""cd {folder}; python3 -Sc "{wal}"; python3 -Sc "{mapped}"; cp /bin/echo .; ./echo ran; ./script
                      git init -q; git add m; git -c user.name=a -c user.email=a@b.test commit -qm first
                      git repack -qd; git log --format=%s""").out.split() == ["wal", "7", "ran", "1", "first"]
    assert (folder / "m").read_text() == "ok.."


# seccomp(SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, a filter that allows everything), on x86-64.
OWN_LISTENER = """
import ctypes, struct
allow = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000))
failed = ctypes.CDLL(None, use_errno=True).syscall(317, 1, 8, struct.pack('HP', 1, ctypes.addressof(allow))) < 0
print(ctypes.get_errno() if failed else 0)
"""


@pytest.mark.accounts("root")
def test_a_container_hears_too_and_watching_can_give_way_to_another_listener(kitbox):
    folder = kitbox.mkdir("app")
    box = kitbox.create(kits=[kitbox.mixin(oci.descriptor(oci.capability("privileged@1")))], timeout=BOOT_S)
    contain = ["unshare", "--mount", "--pid", "--fork", "sh", "-ec",
               f'mkdir /app; mount --bind {folder} /app; umount --lazy {kitbox.workspace}; exec "$@"', "sh"]
    probe = Conversation(kitbox.start("exec", "-i", "-u", "root", box.name, "--", *contain, *PROBE))
    assert probe("watch", "/app", "create") > 0
    on_host(box, folder, "mkdir new end")
    assert probe("until", "end") == ["create,dir /app:new"]
    probe.close()

    listen = ["exec", "-u", "root", box.name, "--", "python3", "-Sc", OWN_LISTENER]
    assert int(kitbox(*listen).out) == errno.EBUSY
    kitbox("stop", box.name)
    assert "on or off" in kitbox(*listen, env={"KITBOX_WATCH": "maybe"}, status=125).err
    assert int(kitbox(*listen, env={"KITBOX_WATCH": "off"}, timeout=BOOT_S).out) == 0
