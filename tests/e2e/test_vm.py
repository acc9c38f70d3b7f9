"""The vm back end. A boot under emulation takes seconds, so each VM here serves many assertions."""

import hashlib
import os
import random
import signal
import socket
import stat
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from world import github, oci, places, processes
from world.kitbox import WITHOUT_PROXY_VARIABLES, Kitbox, Sandbox
from world.network import wait_for
from world.origins import Origins
from world.processes import holds

pytestmark = pytest.mark.isolations("vm")
HAS_KVM = bool({"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split()))
PRIVILEGED = oci.capability("privileged@1")
BOOT_S = 180


@dataclass
class Guest:
    kitbox: Kitbox
    box: Sandbox
    origins: Origins
    read_only: Path

    def root(self, script, **how):
        return self.kitbox("exec", "-u", "root", self.box.name, "bash", "-euc", script, **how)


def qemu():
    [pid] = processes.running("qemu-system-x86_64")
    return pid


def status(kitbox):
    return [row["status"] for row in kitbox("ls", "--json").json()["sandboxes"]]


def shared_mebibytes():
    """What the guest's memory takes up on the host."""
    return processes.guest_memory(qemu()).stat().st_blocks / 2048


class TestOneGuest:
    """The main job and one case of each capability, in a guest whose root owns its kernel."""

    @pytest.fixture(scope="class")
    def guest(self, registry, debian, name_server):
        with Kitbox("user", "vm") as kitbox, Origins(name_server) as origins:
            kitbox.set_secret("github", github.TOKEN)
            kitbox.write(".env", "hidden-value")
            kitbox.host("git", "init", "-q")
            read_only = kitbox.write(kitbox.home / "reference/notes", "kept").parent
            hooks = {"install": [{"command": ["sh", "-c", "id -u >/installed"]}],
                     "startup": [{"command": ["sh", "-c", "echo started >>/tmp/starts"]}],
                     "files": [{"path": "/home/agent/.toolrc", "content": "set\n"}]}
            mixin = kitbox.mixin(oci.descriptor(
                PRIVILEGED, oci.capability("long-running@1"), oci.capability("lifecycle@1", hooks),
                oci.capability("volume@1", {"path": "/data"}), oci.capability("git-identity@1"),
                oci.capability("volume@1", {"path": "/scratch", "tmpfs": True, "size": "1m"}),
                oci.capability("resources@1", {"cpu": 1, "memory": "768m"})))
            gh = registry.push_kit("gh:1.0.0", github.MIXIN.read_text())
            kitbox("create", "--name", "guest", *kitbox.options([gh, mixin]), "--hide", ".env", "--git-identity",
                   "Ada <ada@example.test>", debian, ".", f"{read_only}:ro", timeout=BOOT_S)
            kitbox("cp", "/bin/busybox", "guest:/tmp/busybox")
            yield Guest(kitbox, Sandbox(kitbox, "guest"), origins, read_only)

    @pytest.fixture(scope="class")
    def api(self, guest):
        return guest.origins.http(github.API, github.api)

    def test_it_has_its_own_kernel_and_the_size_asked_for(self, guest, isolation):
        release, boot, cpus, memory = guest.box.sh(
            "uname -r; cat /proc/sys/kernel/random/boot_id; nproc; awk '/MemTotal/ {print $2}' /proc/meminfo"
        ).out.split()
        assert guest.kitbox("kernel", "path").out.strip().endswith("-" + release) and release != os.uname().release
        assert boot != Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        assert cpus == "1" and 680 < int(memory) / 1024 <= 768
        assert [row["isolation"] for row in guest.kitbox("ls", "--json").json()["sandboxes"]] == [isolation]

    def test_the_main_job(self, guest, api, isolation):
        ask = "curl -sS -H \"Authorization: Bearer $GH_TOKEN\" https://api.github.com/user"
        direct = " ".join(WITHOUT_PROXY_VARIABLES)
        assert guest.box.sh(f"{ask}; echo; {direct} {ask} -6").out.count('"login": "demo"') == 2
        assert "/repos/**" in guest.box.sh(f"{direct} curl -sS4 -XDELETE https://api.github.com/repos/a/b").out
        assert api.seen == ["GET /user"] * 2
        assert {request.headers["Authorization"] for request in api.requests} == {f"Bearer {github.TOKEN}"}

    def test_hooks_files_identity_and_memory_volumes(self, guest, isolation):
        assert guest.box.sh("cat /installed /tmp/starts ~/.toolrc; git config user.name; stat -fc %T /scratch; "
                            "sudo id -u").out.split() == ["0", "started", "set", "Ada", "tmpfs", "0"]

    def test_whoever_writes_in_the_workspace_the_file_is_the_users(self, guest, isolation):
        guest.box.sh("echo a >by-agent; sudo mkdir by-root; sudo chown 33:33 by-agent; sudo touch /data/roots")
        for name in ("by-agent", "by-root"):
            made = (guest.kitbox.workspace / name).stat()
            assert (made.st_uid, made.st_gid) == (guest.kitbox.uid, guest.kitbox.uid)
        guest.kitbox.write("by-agent", "changed on the host\n")
        assert guest.box.sh("cat by-agent; stat -c %U by-root /data/roots").out == "changed on the host\nagent\nroot\n"

    @pytest.mark.requirement("privileged@1/elevation-granted")
    def test_root_undoes_no_rule_for_files_by_remounting(self, guest, isolation):
        workspace = guest.kitbox.workspace
        guest.root("for tool in mount umount; do ln -s /tmp/busybox /usr/local/bin/$tool; done; "
                   "mkdir /whole; mount -t virtiofs folders /whole; mount -o remount,rw,suid /whole; "
                   f"mount -o remount,rw {guest.read_only}; cp /bin/true plain; chmod 750 plain; chmod 4755 /bin/true")
        setcap = "import os; os.setxattr('plain', 'security.capability', bytes([1, 0, 0, 2, 128] + [0] * 15))"
        attempts = [f"echo changed >{guest.read_only}/notes", "rm .git/HEAD", "mv .git moved",
                    "grep -rq hidden-value /whole", "umount .env", "chmod 4755 plain", "chmod 2755 plain",
                    "perl -e 'sysopen(F, q(made), 65, 04755) or exit 1'", "mknod device c 1 3",
                    f'python3 -S -c "{setcap}"']
        assert guest.root("\n".join(f"if {attempt}; then echo {n}; fi" for n, attempt in enumerate(attempts))).out == ""
        assert (guest.read_only / "notes").read_text() == "kept"
        assert stat.S_IMODE((workspace / "plain").stat().st_mode) == 0o750 and not os.listxattr(workspace / "plain")

    def test_streams_carry_bulk_data_and_one_that_is_not_read_stalls_no_other(self, guest, isolation):
        stalled = guest.kitbox.start("exec", guest.box.name, "yes")
        assert stalled.stdout.read(2) == b"y\n"
        data = random.Random(1).randbytes(3 << 20)
        assert guest.box.exec("md5sum", input=data).out.split()[0] == hashlib.md5(data).hexdigest()
        source = guest.kitbox.write(guest.kitbox.home / "bulk", data)
        guest.kitbox("cp", source, "guest:/tmp/bulk")
        guest.kitbox("cp", "guest:/tmp/bulk", f"{source}.back")
        assert Path(f"{source}.back").read_bytes() == data
        stalled.stdout.close()
        assert stalled.wait(30) == 128 + signal.SIGPIPE

    def test_a_terminal(self, guest, isolation):
        terminal = guest.kitbox.terminal("exec", "-it", "guest", "sh", "-c", "stty size; read line; exit $line")
        terminal.expect("24 80")
        terminal.send("7\n")
        assert terminal.wait() == 7

    def test_a_published_port_passes_half_closes(self, guest, isolation):
        server = ("use Socket; socket(S, AF_INET, SOCK_STREAM, 0); bind(S, sockaddr_in(80, INADDR_ANY)); listen(S, 1);"
                  "$| = 1; print qq(up\\n); accept(C, S); print C uc join '', <C>")
        assert guest.kitbox.start("exec", "guest", "perl", "-e", server).stdout.readline() == b"up\n"
        guest.kitbox("ports", "guest", "--publish", "18080:80")
        with socket.create_connection(("127.0.0.1", 18080), timeout=30) as client:
            client.sendall(b"hello")
            client.shutdown(socket.SHUT_WR)
            assert client.makefile().read() == "HELLO"

    def test_freed_memory_goes_back_to_the_host(self, guest, isolation):
        guest.box.sh("dd if=/dev/zero of=/dev/shm/ballast bs=1M count=200")
        full = shared_mebibytes()
        guest.box.sh("rm /dev/shm/ballast")
        wait_for(lambda: shared_mebibytes() < full - 100, "the memory to go back", timeout=60)

    def test_a_clock_that_fell_behind_is_right_for_the_next_command(self, guest, isolation):
        guest.root("date -s '1 hour ago'")
        os.kill(qemu(), signal.SIGSTOP)
        threading.Timer(1, os.kill, [qemu(), signal.SIGCONT]).start()
        before = time.time()
        assert before - 0.1 < float(guest.box.exec("date", "+%s.%N").out) < time.time() + 0.1

    def test_the_hosts_processes_are_confined(self, guest, isolation):
        for pid in [qemu(), *processes.running("virtiofsd")]:
            facts = dict(line.split(":\t") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
            assert facts["NoNewPrivs"] == "1" and facts["Seccomp"] == "2" and "0" not in facts["Uid"].split()
            assert os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net")
            assert not Path(f"/proc/{pid}/root{places.SCRATCH}").exists()
        assert "CapPrm:\t0000000000000000" in Path(f"/proc/{qemu()}/status").read_text()
        assert set(os.listdir(f"/proc/{qemu()}/root")) <= {"dev", "etc", "lib", "lib64", "proc", "usr"}

    @pytest.mark.requirement("credential@1/secret-absent-in-sandbox")
    def test_root_with_its_own_network_settings_reaches_no_denied_host_and_finds_no_secret(self, guest, api, isolation):
        denied = guest.origins.http("denied.test")
        # The guest has no firewall to flush: nothing has loaded one.
        modules = guest.root("cat /proc/modules").out
        assert "nf_tables" not in modules and "ip_tables" not in modules
        guest.root("cd /tmp; ./busybox ip route flush table main; "
                   "./busybox ip route add 198.18.0.0/30 dev eth0; ./busybox ip route add default via 198.18.0.1; "
                   f"./busybox ip address add {places.HOST_V4}/32 dev eth0")
        curl = " ".join([*WITHOUT_PROXY_VARIABLES, "curl -s -m20 -o /dev/null -w '%{http_code} '"])
        codes = guest.root(f"{curl} https://api.github.com/user http://denied.test/ http://{denied.address}/ || true; "
                           f"{curl} -m2 --interface {places.HOST_V4} http://{denied.address}/ || true").out
        assert "200 " in codes and denied.connections == 0
        assert api.requests[-1].headers["Authorization"] == f"Bearer {github.TOKEN}"

        # All that the guest can know is in its memory and on its disk. A decoy shows that the search would find it.
        guest.box.exec("tee", "/dev/shm/decoy", input="decoy-5b1d0c9e")
        ram = processes.guest_memory(qemu())
        assert holds(ram, b"decoy-5b1d0c9e") and not holds(ram, github.TOKEN.encode())
        [disk] = guest.kitbox.state.glob("sandboxes/*/root-*/root.ext4")
        assert holds(disk, b"toolrc") and not holds(disk, github.TOKEN.encode())

    def test_a_panic_stops_it_with_a_reason_and_its_data_whole(self, guest, isolation):
        guest.box.sh("echo root >~/kept; echo volume >/data/kept; sync ~/kept")
        crashed = guest.root("echo c >/proc/sysrq-trigger", status=125)
        assert "kernel has crashed" in crashed.err and "sysrq" in crashed.err
        assert status(guest.kitbox) == ["stopped"]
        assert guest.box.sh("cat ~/kept /data/kept", timeout=BOOT_S).out == "root\nvolume\n"


@pytest.mark.accounts("root")
def test_a_killed_qemu_and_a_full_disk_stop_it_with_a_reason(kitbox):
    kitbox.env["KITBOX_DISK_RESERVE"] = "0"
    small = kitbox.mkdir(kitbox.state / "sandboxes")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=60m,mode=700", "tmpfs", small], check=True)
    kitbox.callback(subprocess.run, ["umount", "--lazy", small])
    box = kitbox.create(options=["-m", "256m"], timeout=BOOT_S)
    kitbox.callback(kitbox, "rm", "-f", box.name)
    assert "Uid:\t0" not in Path(f"/proc/{qemu()}/status").read_text()
    box.sh("echo one >~/kept; touch made; sync ~/kept")
    assert (kitbox.workspace / "made").stat().st_uid == 0
    # Without privileged@1, root has no more than on ns.
    kitbox("exec", "-u", "root", box.name, "sh", "-c", "! mount -t tmpfs tmpfs /tmp && ! ls /dev/vda && touch /etc/a")

    waiting = kitbox.start("exec", box.name, "sh", "-c", "echo up; sleep 100")
    assert waiting.stdout.readline() == b"up\n"
    os.kill(qemu(), signal.SIGKILL)
    assert b"killed by signal 9" in waiting.communicate(timeout=30)[1] and waiting.returncode == 125
    assert status(kitbox) == ["stopped"]

    full = box.sh("echo two >>~/kept; sync ~/kept; dd if=/dev/zero of=~/big bs=1M count=80 conv=fsync", status=125,
                  timeout=BOOT_S)
    assert "disk is full" in full.err and status(kitbox) == ["stopped"]
    subprocess.run(["mount", "-o", "remount,size=300m", small], check=True)
    assert box.sh("cat ~/kept", timeout=BOOT_S).out == "one\ntwo\n"

    # A guest that is slow to write out its disks is waited for, and one that never finishes is reported.
    slow = qemu()
    os.kill(slow, signal.SIGSTOP)
    stopping = kitbox.start("stop", box.name)
    time.sleep(7)
    assert stopping.poll() is None
    os.kill(slow, signal.SIGKILL)
    assert b"may have lost its last writes" in stopping.communicate(timeout=30)[1] and status(kitbox) == ["stopped"]


@pytest.mark.accounts("nosubid")
def test_a_user_with_one_id(kitbox):
    box = kitbox.create(timeout=BOOT_S)
    assert box.sh("touch made; stat -c %U made; id -un").out == "agent\nagent\n"
    assert (kitbox.workspace / "made").stat().st_uid == kitbox.uid
    # QEMU and the keeper share that id, yet what has QEMU's rights cannot see into the keeper.
    keeper = Path(f"/proc/{qemu()}/status").read_text().partition("PPid:")[2].split()[0]
    assert Path(f"/proc/{keeper}/comm").read_text() == "kitbox-keeper\n"
    look = ["nsenter", "--user", "--target", keeper, "setpriv", "--bounding-set=-all", "readlink"]
    assert [subprocess.run([*look, f"/proc/{pid}/fd/3"]).returncode for pid in (qemu(), keeper)] == [0, 1]
    assert "lost" not in kitbox("stop", box.name).err


@pytest.mark.skipif(HAS_KVM, reason="this processor has hardware virtualization")
def test_without_kvm_nothing_falls_back(kitbox):
    kitbox.as_typed = True
    refused = kitbox("run", "--rm", "--isolation", "vm", "host", "--", "touch", "ran", status=125, timeout=5)
    assert "needs KVM" in refused.err and "--accel tcg" in refused.err and not (kitbox.workspace / "ran").exists()
    assert "shares this host's kernel" in kitbox("run", "--rm", "host", "--", "true").err
    assert "limited  vm        the default is ns" in kitbox("doctor").out


def test_what_is_missing_or_wrong_is_named(kitbox):
    def refusal(*options, **how):
        return kitbox("run", "--rm", *options, "host", "--", "true", status=125, timeout=10, **how).err

    assert "kvm or tcg" in refusal("--accel", "hvf")
    assert "not ns" in refusal("--isolation", "ns", "--accel", "tcg")
    assert "raise --memory" in refusal("--accel", "tcg", "-m", "16m")
    assert "KITBOX_KERNEL" in refusal("--accel", "tcg", env={"KITBOX_KERNEL": "/nowhere/vmlinuz-1"})
    broken = kitbox.write(kitbox.home / "boot/vmlinuz-1", "no kernel")
    assert "is no x86 kernel" in refusal("--accel", "tcg", env={"KITBOX_KERNEL": str(broken)})
    broken.write_bytes(b"\x7fELF")
    assert "no modules.dep" in refusal("--accel", "tcg", env={"KITBOX_KERNEL": str(broken)})
    (kitbox.home / "lib").symlink_to(Path(kitbox.env["KITBOX_KERNEL"]).resolve().parents[1] / "lib")
    release = next((kitbox.home / "lib/modules").iterdir()).name
    broken = broken.rename(broken.with_name(f"vmlinuz-{release}"))
    assert "the VM has failed: qemu" in refusal("--accel", "tcg", env={"KITBOX_KERNEL": str(broken)})
    assert "linux-image-" in kitbox("kernel", "fetch", "bash", status=1).err
    assert not processes.running("virtiofsd") and kitbox("ls", "-q").out == ""


@pytest.mark.requirement("usb-device@1/matching-devices-passed")
def test_what_cannot_be_given_is_refused_or_skipped(kitbox):
    absent = {"vendorId": "fffe", "productId": "fffe"}
    usb = kitbox.mixin(oci.descriptor(oci.capability("usb-device@1", absent)))
    assert "no USB device on this host matches" in kitbox.run("true", kits=[usb], status=125).err
    for name, config in [("privileged@1", None), ("dockerd@1", None), ("usb-device@1", absent)]:
        for optional, expected in [(False, 125), (True, 0)]:
            mixin = kitbox.mixin(oci.descriptor(oci.capability(name, config, optional=optional)))
            said = kitbox("run", "--rm", "-y", "--isolation", "ns", "--kit", mixin, "host", "--", "true",
                          status=expected)
            assert name in said.err and "use --isolation vm" in said.err
