"""Both sides of the limits in docs/limits.md. bench/bench_limits.py has the times."""

import contextlib
import resource
import threading

import pytest

from world import oci
from world.kitbox import PROGRAM
from world.limits import CAPPED, LIMITS
from world.network import wait_for
from world.wire import GATEWAY, get

AT_START = {"host name", "host label", "lock file", "sandbox name", "mounts", "hide glob", "hide depth", "hidden paths",
            "ports", "env file"}
# Stops by itself at 300, so that a missing limit does no harm.
FORK = """
import os, sys, time
count = 0
try:
    while count < 300:
        if os.fork() == 0:
            os.closerange(0, 3)
            time.sleep(120)
            os._exit(0)
        count += 1
except BlockingIOError:
    pass
print(count, flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("limit", [
    pytest.param(limit, id=limit.name.replace(" ", "-"), marks=[] if limit.name in AT_START else pytest.mark.no_sandbox)
    for limit in LIMITS])
def test_the_most_passes_and_one_more_is_refused(kitbox, limit):
    kitbox.use_empty_store()
    refusal = kitbox.host(*CAPPED, *limit.command(kitbox, limit.most + 1), status=None)
    assert refusal.status in (1, 2, 125) and limit.words in refusal.err + refusal.out, refusal
    # The cap is inherited, and a guest's memory is far above it.
    kitbox.host(*(CAPPED if kitbox.isolation == "ns" else [PROGRAM]), *limit.command(kitbox, limit.most))


@pytest.mark.accounts("root", "user", "nosubid")
@pytest.mark.ns_only("a VM refuses --pids-limit: its memory bounds its processes")
def test_processes_are_limited_without_a_cgroup(kitbox):
    other = kitbox.create()
    assert other.sh("ulimit -u; ulimit -Hu").out == "4096\n4096\n"
    box = kitbox.create(options=["--pids-limit", "20"])
    forker = kitbox.start("exec", "-i", box.name, "/usr/bin/python3", "-c", FORK)
    assert int(forker.stdout.readline()) == 17  # with init, its relay and the parent
    for user in ["agent"] + ["root"] * (kitbox.account.name != "nosubid"):
        assert "limit of 20 processes" in kitbox("exec", "-u", user, box.name, "true", status=None).err
    assert other.exec("/usr/bin/python3", "-c", FORK.replace("300", "30")).out == "30\n"
    kitbox("stop", box.name)
    box.exec("true")


@pytest.mark.ns_only("a VM refuses --pids-limit")
def test_a_bad_process_limit_is_refused(kitbox):
    for value in ("", "-1", "3", "1e3", "9" * 30):
        assert "--pids-limit is" in kitbox.run("true", options=[f"--pids-limit={value}"], status=125).err
    assert kitbox.run("bash", "-c", "ulimit -u", options=["--pids-limit=0"]).out == kitbox.host(
        "bash", "-c", "ulimit -u").out


def test_a_flooded_proxy_does_not_starve_another_sandbox(wire, kitbox, origins):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    origins.http("open.test")
    policy = oci.capability("network-policy@1", {"runtime": {"allow": ["open.test"]}})
    done, refused = threading.Event(), []

    def flood():
        while len(refused) < 20_000 and not done.is_set():
            with contextlib.suppress(OSError), wire.connect(GATEWAY, 3128) as connection:
                refused.append(None)
                get(connection, "denied.test", "http://denied.test/")

    calm = kitbox.create(kits=[kitbox.mixin(oci.descriptor(policy))])
    for _ in range(2048):
        wire.connect(GATEWAY, 3128)
    flooder = threading.Thread(target=flood)
    flooder.start()
    try:
        wait_for(lambda: len(refused) > 20, "the flood")
        assert calm.exec("curl", "-sSf", "-m20", "http://open.test/[1-50]").out == "ok\n" * 50
    finally:
        done.set()
        flooder.join()
    wire.logged("limit of 2048 open connections")
    assert {entry["decision"] for entry in calm.network_log()} == {"allow"}
    kitbox("rm", calm.name)
