"""resources@1, --cpus and --memory."""

import os
import signal
from pathlib import Path

import pytest

from world import oci, processes
from world.kitbox import PROGRAM
from world.network import wait_for

# Prints the share of one core that a busy loop gets.
SPIN = """
import time
wall, cpu = time.monotonic(), time.process_time()
while time.monotonic() < wall + 1: pass
print((time.process_time() - cpu) / (time.monotonic() - wall))
"""
# Stands in for systemd's busctl. A tmpfs stands in for the controllers' files; membership is the kernel's own.
BUSCTL = """#!/bin/bash -eu
echo "$@" >/run/called
unit=$8
while [ "$1" != PIDs ]; do shift; done
scope=$(sed -n 's/^0:://p' /proc/self/cgroup)/$unit
mkdir -p "/sys/fs/cgroup/$scope" "/run/real/$scope"
echo "/run/real/$scope" >/run/made
echo memory pids >"/sys/fs/cgroup/$scope/cgroup.controllers"
echo "$7" >"/sys/fs/cgroup/$scope/memory.max"
echo "$4" >"/run/real/$scope/cgroup.procs"
"""


def kit(kitbox, optional=False, **config):
    return kitbox.mixin(oci.descriptor(oci.capability("resources@1", config, optional=optional)))


def fill(sandbox, mebibytes):
    return sandbox.exec("/usr/bin/python3", "-c", f"b'x' * ({mebibytes} << 20)", status=None).status


def cgroups(kitbox):
    return [Path(line) for note in (kitbox.state / "cgroups").iterdir() for line in note.read_text().splitlines()[1:]]


@pytest.mark.accounts("root")
@pytest.mark.requirement("resources@1/limit-applied", "resources@1/max-of-declarations")
@pytest.mark.ns_only("a VM's memory is its size, at least 192 MiB, and no cgroup's limit")
def test_the_largest_declared_limits_hold_at_every_start(kitbox):
    sandbox = kitbox.create(kits=[kit(kitbox, cpu=0.2, memory="16m"), kit(kitbox, cpu=0.1, memory="96m")])
    assert kitbox("inspect", sandbox.name, "--json").json()["resources"] == {
        "cpus": 0.2, "memory": 96 << 20, "shortfalls": []}
    assert "ports sockets resources" in " ".join(kitbox("inspect", sandbox.name, "--json").json())
    assert (fill(sandbox, 40), fill(sandbox, 128)) == (0, 137)
    made = cgroups(kitbox)
    assert made and all(path.exists() for path in made)
    kitbox("stop", sandbox.name)
    assert not any(path.exists() for path in made)
    assert float(sandbox.exec("/usr/bin/python3", "-c", SPIN).out) < 0.25


@pytest.mark.accounts("root")
@pytest.mark.requirement("resources@1/never-undercut-workload", "resources@1/no-silent-truncation")
@pytest.mark.ns_only("a VM's memory is its size, at least 192 MiB, and no cgroup's limit")
def test_the_user_overrides_a_kit_and_hears_of_every_shortfall(kitbox):
    kits = [kit(kitbox, cpu=4096, memory="1g")]
    result = kitbox.run("/usr/bin/python3", "-c", "b'x' * (128 << 20)", kits=kits, options=["-m", "64m", "-q"],
                        status=137)
    assert "the Kits ask for 1024 MiB of memory, and the command line gives 64 MiB" in result.err
    assert "is to get 4096 CPUs, and this host has" in result.err
    sandbox = kitbox.create(kits=[kit(kitbox, memory="16m")], options=["-m", "0"])
    assert fill(sandbox, 128) == 0


@pytest.mark.accounts("root")
def test_the_next_command_removes_the_cgroups_of_a_killed_supervisor(kitbox):
    kitbox.create(options=["--cpus", "0.9", "-m", "256m"])
    kitbox("version")
    made = cgroups(kitbox)
    assert made and all(path.exists() for path in made)
    supervisor = processes.the_only("kitbox-supervisor")
    os.kill(supervisor, signal.SIGKILL)
    wait_for(lambda: not processes.running("kitbox-supervisor"), "the supervisor to go")
    kitbox("version")
    assert not any(path.exists() for path in made) and cgroups(kitbox) == []


@pytest.mark.requirement("resources@1/no-silent-truncation")
@pytest.mark.ns_only("a VM's memory is its size, at least 192 MiB, and no cgroup's limit")
def test_without_a_cgroup_a_kits_limit_is_reported_and_the_users_is_refused(kitbox):
    kits = [kit(kitbox, memory="64m")]
    assert "the memory limit is not applied" in kitbox.run("true", kits=kits, options=["-q"]).err
    assert "the memory limit is not applied" in kitbox("inspect", kitbox.create(kits=kits).name).out
    assert "cannot apply the cpu limit" in kitbox.run("true", options=["--cpus", "1"], status=125).err
    assert "no GPU" in kitbox.run("true", kits=[kit(kitbox, gpu="all")], status=125).err
    assert "no GPU" in kitbox.run("true", kits=[kit(kitbox, optional=True, gpu="1")]).err


def test_bad_amounts_are_refused(kitbox):
    for option, values in {"--cpus": ["", "-1", "nan", "1x", "0.001"], "--memory": ["", "lots", "512", "-1g"]}.items():
        for value in values:
            assert f"{option} is a" in kitbox.run("true", options=[f"{option}={value}"], status=125).err


@pytest.mark.accounts("root")
@pytest.mark.ns_only("a VM's memory is its size, at least 192 MiB, and no cgroup's limit")
def test_with_systemd_a_scope_is_asked_for_and_checked(kitbox):
    busctl = kitbox.write(kitbox.home / "bin/busctl", BUSCTL, 0o755)
    script = f"""mount -t tmpfs tmpfs /run; mkdir -p /run/real /run/systemd/system; mount -t cgroup2 none /run/real
                 mount -t tmpfs tmpfs /sys/fs/cgroup; touch /sys/fs/cgroup/cgroup.controllers
                 PATH={busctl.parent}:$PATH {PROGRAM} create --name box "$@" host . >&2
                 {PROGRAM} rm box >&2; rmdir "$(cat /run/made)"; cat /run/called"""
    result = kitbox.host("unshare", "--mount", "sh", "-ec", script, "sh",
                         *kitbox.options([kit(kitbox, cpu=0.5)]), "-m", "64m")
    assert "MemoryMax t 67108864 MemorySwapMax t 0 CPUQuotaPerSecUSec t 500000 0" in result.out
    assert "systemd does not delegate the cpu controller" in result.err and "memory limit" not in result.err
