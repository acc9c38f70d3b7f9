"""A host with systemd, cgroup v2 and login sessions."""

import subprocess

import pytest

from world import oci, places, processes, systemd
from world.kitbox import PROGRAM
from world.network import wait_for

pytestmark = pytest.mark.guest

SPIN = """
import time
wall, cpu = time.monotonic(), time.process_time()
while time.monotonic() < wall + 5: pass
print((time.process_time() - cpu) / (time.monotonic() - wall))
"""
DETACHED = ["run", "-d", "--name", "box", "--isolation", "ns", "host", ".", "--", "sleep", "infinity"]


def fill(sandbox, mebibytes):
    return sandbox.exec("/usr/bin/python3", "-c", f"b'x' * ({mebibytes} << 20)", status=None).status


def scopes():
    return list(systemd.CGROUPS.rglob("kitbox-*.scope"))


def statuses(kitbox):
    return [row["status"] for row in kitbox("ls", "--json").json()["sandboxes"]]


def in_service(kitbox, *options):
    """Runs a command as the main process of a service, which systemd stops when that has ended."""
    settings = [f"--setenv={name}={value}" for name, value in kitbox.env.items() if name != "XDG_RUNTIME_DIR"]
    return [*options, "--wait", "--pipe", f"--working-directory={kitbox.workspace}", *settings]


def as_root(*command):
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)


def manager_runs(account):
    return subprocess.run(["systemctl", "--quiet", "is-active", f"user@{account.uid}.service"]).returncode == 0


@pytest.mark.accounts("user", "root")
def test_limits_hold_and_their_scope_goes_with_the_sandbox(kitbox):
    declared = kitbox.mixin(oci.descriptor(oci.capability("resources@1", {"memory": "96m"})))
    sandbox = kitbox.create(kits=[declared], options=["--cpus", "0.3"])
    assert kitbox("inspect", sandbox.name, "--json").json()["resources"]["shortfalls"] == []
    assert (fill(sandbox, 40), fill(sandbox, 128)) == (0, 137)
    assert statuses(kitbox) == ["running"]
    limited = float(sandbox.exec("/usr/bin/python3", "-c", SPIN).out)
    free = float(kitbox.run("/usr/bin/python3", "-c", SPIN).out)
    assert limited < 0.35 < free
    assert kitbox.run("/usr/bin/python3", "-c", "b'x' * (128 << 20)").status == 0

    assert scopes()
    kitbox("stop", sandbox.name)
    wait_for(lambda: not scopes(), "the scopes to go")


@pytest.mark.accounts("nosubid")
def test_without_a_manager_a_limit_is_refused_with_the_remedy(kitbox):
    assert "enable-linger" in kitbox.run("true", options=["-m", "64m"], status=125).err


@pytest.mark.accounts("user", "root")
@pytest.mark.parametrize("removed", [[], ["--rm"]], ids=["kept", "rm"])
def test_a_detached_run_outlives_the_service_that_started_it(kitbox, account, removed):
    manager = ["systemd-run", "--quiet", "--collect", "--user" if account == "user" else "--system"]
    # The bystander shows that systemd does kill what the service leaves behind.
    script = 'tail -f /dev/null >/dev/null 2>&1 & exec "$@"'
    started = kitbox.host(*in_service(kitbox, *manager), "--expand-environment=no", "sh", "-c", script, "sh",
                          PROGRAM, DETACHED[0], *removed, *DETACHED[1:])
    assert "warning" not in started.err and not processes.running("tail")
    assert statuses(kitbox) == ["running"] and "sleep" in kitbox("exec", "box", "ps", "-e").out
    kitbox("stop", "box")
    wait_for(lambda: not scopes(), "the scope to go")


def test_a_run_that_ends_with_its_command_stays_in_the_callers_unit(kitbox):
    manager = ["systemd-run", "--quiet", "--collect", "--user", "--unit=caller"]
    running = kitbox.spawn(*in_service(kitbox, *manager), PROGRAM, "run", "--rm", "--isolation", "ns", "host", ".",
                           "--", "sh", "-c", "echo up; exec sleep infinity")
    assert running.stdout.readline() == b"up\n"
    supervisor = processes.the_only("kitbox-supervisor")
    assert systemd.cgroup_of(supervisor).name == "caller.service"
    kitbox.host("systemctl", "--user", "stop", "caller")
    assert not processes.running("kitbox-supervisor") and statuses(kitbox) == []


@pytest.mark.accounts("nosubid")
def test_a_system_service_of_a_user_needs_lingering_and_says_so(kitbox):
    start = [*in_service(kitbox, "systemd-run", "--quiet", "--collect", "--unit=nightly", "--uid=nosubid"), PROGRAM]
    warning = as_root(*start, *DETACHED).stderr
    assert "killed when nightly.service stops" in warning and "loginctl enable-linger" in warning
    assert statuses(kitbox) == ["stopped"]

    as_root("loginctl", "enable-linger", "nosubid")
    try:
        wait_for(lambda: manager_runs(kitbox.account), "the user's manager")
        assert "warning" not in as_root(*start, *DETACHED).stderr
        assert statuses(kitbox) == ["running"]
    finally:
        as_root("loginctl", "disable-linger", "nosubid")
        as_root("systemctl", "stop", f"user@{kitbox.uid}.service")


@pytest.mark.accounts("nosubid")
def test_a_detached_run_with_limits_outlives_the_login_that_started_it(kitbox):
    """The user's manager stops some seconds after their last logout, and takes its scopes with it."""
    login = in_service(kitbox, *systemd.in_new_session(kitbox.account))
    as_root(*login, "true")
    wait_for(lambda: not manager_runs(kitbox.account), "the manager to stop after an empty session")

    as_root(*login, PROGRAM, DETACHED[0], "-m", "256m", *DETACHED[1:])
    other = places.ACCOUNTS["root"]
    as_root(*in_service(kitbox, *systemd.in_new_session(other)), "true")
    wait_for(lambda: not manager_runs(other), "a later logout to have stopped its user's manager")
    assert statuses(kitbox) == ["running"] and manager_runs(kitbox.account)
    kitbox("rm", "-f", "box")
    wait_for(lambda: not manager_runs(kitbox.account), "the manager to stop")
