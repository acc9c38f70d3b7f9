"""Starts and commands on the vm back end, under emulation, beside a bare boot of the same kernel and beside `ns`."""

import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from figures import Figure, alternate, milliseconds
from world import places
from world.kitbox import Kitbox

BOOTS = 7
COMMANDS = 40
MEMORY_MIB = 1024
EMPTY_INIT = "#include <sys/reboot.h>\nint main(void) { return reboot(RB_AUTOBOOT); }"
TIMED_INSIDE = "/bin/true; before=$EPOCHREALTIME; /bin/true; echo $before $EPOCHREALTIME"


def bare_boot(kernel: str) -> list[str | Path]:
    """The fastest way known to boot this kernel to an init that does nothing."""
    folder = places.SCRATCH / "bare"
    folder.mkdir()
    subprocess.run(["cc", "-static", "-s", "-xc", "-", "-o", folder / "init"], input=EMPTY_INIT, text=True, check=True)
    subprocess.run("echo init | busybox cpio -o -H newc >initramfs 2>/dev/null", shell=True, cwd=folder, check=True)
    khz = round(float(re.findall(r"cpu MHz\s*: (\S+)", Path("/proc/cpuinfo").read_text())[0]) * 1000)
    return ["qemu-system-x86_64", "-M", "microvm", "-accel", "tcg", "-cpu", "Westmere,+rdrand", "-m", str(MEMORY_MIB),
            "-nodefaults", "-no-reboot", "-display", "none", "-kernel", kernel, "-initrd", folder / "initramfs",
            "-append", f"quiet reboot=t tsc_early_khz={khz} tsc=reliable no_timer_check cryptomgr.notests "
            "mitigations=off initcall_blacklist=jent_mod_init,trace_eval_init,tracer_init_tracefs"]


def measure() -> Iterator[Figure]:
    with Kitbox("user", "vm") as vm, Kitbox("root", "ns") as ns:
        size = ["-m", f"{MEMORY_MIB}m"]
        bare = bare_boot(vm("kernel", "path").out.strip())

        def first_command() -> float:
            start = time.perf_counter()
            box = vm.create(options=size)
            box.exec("/bin/true")
            took = time.perf_counter() - start
            vm("rm", "-f", box.name)
            return took * 1000

        ours, theirs = alternate(BOOTS, first_command, milliseconds(lambda: vm.host(*bare)))
        yield Figure("vm: create to first command", "ms", ours, "bare QEMU", theirs, at_most=1.5)

        in_vm, in_ns = vm.create(options=size), ns.create()

        def from_a_shell() -> float:
            before, after = in_vm.sh(TIMED_INSIDE).out.split()
            return (float(after) - float(before)) * 1000

        ours, inside, on_ns = alternate(COMMANDS, milliseconds(lambda: in_vm.exec("/bin/true")), from_a_shell,
                                        milliseconds(lambda: in_ns.exec("/bin/true")))
        yield Figure("vm: exec /bin/true", "ms", ours, "inside + ns", [a + b for a, b in zip(inside, on_ns)], at_most=2)
