"""A sandbox keeps working when kitbox's programs are replaced under it."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from world import oci, places, processes
from world.credentials import Provider, bearer_key, credential_kit, start_keyring
from world.kitbox import Sandbox
from world.network import wait_for

ACCESS = "made-up-access-sentinel"
LOGIN = {"service": "ai", "oauth": {"tokenEndpoint": {"host": "auth.test", "path": "/token"},
                                    "resourceHosts": ["api.test"],
                                    "sentinels": {"accessToken": ACCESS, "refreshToken": "made-up-refresh-sentinel"}}}
PRIVATE_LIBRARY = "libkitbox-test.so.1"


def install(folder, private_library):
    """With `private_library`, the helpers need a library that only this copy has, as those in the tarball do."""
    folder.mkdir(mode=0o755)
    for program in places.PROGRAMS.glob("kitbox*"):
        if program.is_file():
            shutil.copy(program, folder)
    if not private_library:
        return
    (folder / "lib").mkdir()
    subprocess.run(["cc", "-shared", f"-Wl,-soname,{PRIVATE_LIBRARY}", "-o", folder / "lib" / PRIVATE_LIBRARY, "-xc",
                    "/dev/null"], check=True)
    for helper in ("proxy", "secret", "keyring", "registry"):
        subprocess.run(["patchelf", "--add-needed", PRIVATE_LIBRARY, folder / f"kitbox-{helper}"], check=True)
        subprocess.run(["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/lib", folder / f"kitbox-{helper}"],
                       check=True)


def replace_with_another_version(folder):
    for program in list(folder.glob("kitbox*")):
        shutil.copy("/usr/bin/false", folder / "new")
        (folder / "new").rename(program)


def kill_helper(supervisor, program):
    [helper] = [pid for pid in processes.descendants(supervisor)
                if program in Path(f"/proc/{pid}/cmdline").read_text()]
    os.kill(helper, signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{helper}").exists(), f"{program} to go")


@pytest.mark.parametrize("upgrade, private_library", [(replace_with_another_version, False), (shutil.rmtree, True)],
                         ids=["renamed over", "removed with its libraries"])
def test_secrets_logins_and_the_proxy_outlast_the_programs(kitbox, origins, tmp_path, upgrade, private_library):
    def presented(host):
        box.exec("curl", "-fsS", "--max-time", "20", f"https://{host}/")
        return sites[host].requests[-1].headers["Authorization"]

    def call():
        return box.exec("curl", "-sS", "--oauth2-bearer", ACCESS, "https://api.test/").out

    sites = {host: origins.http(host) for host in ("command.test", "keyring.test")}
    Provider(origins)
    start_keyring(kitbox)
    kitbox.set_secret("stored", "from-the-keyring")
    kitbox("secret", "set", "fetched", "--command", "env >~/seen; echo from-a-command")
    kit = credential_kit(kitbox, [*sites, "auth.test", "api.test"], bearer_key("fetched", "command.test", "A"),
                         bearer_key("stored", "keyring.test", "B"), LOGIN, optional=True)
    registry = kitbox.mixin(oci.descriptor(oci.capability("kit-registry@1")))
    install(old := tmp_path / "programs", private_library)
    kitbox.host(old / "kitbox", "create", "--name", "box", *kitbox.options([kit, registry]), "host", ".",
                timeout=240)
    box = Sandbox(kitbox, "box")
    supervisor = processes.the_only("kitbox-supervisor")

    upgrade(old)
    assert presented("command.test") == "Bearer from-a-command"
    assert not re.search("HELD|LD_PRELOAD", (kitbox.home / "seen").read_text())
    assert presented("keyring.test") == "Bearer from-the-keyring"

    box.exec("curl", "-fsS", "-d", "grant_type=authorization_code&code=1&client_id=cli", "https://auth.test/token")
    assert call() == "token 1"
    box.exec("curl", "-fsS", "-d", "grant_type=refresh_token&refresh_token=made-up-refresh-sentinel&client_id=cli",
             "https://auth.test/token")
    assert call() == "token 2"

    kill_helper(supervisor, "kitbox-proxy")
    assert presented("command.test") == "Bearer from-a-command"
    kill_helper(supervisor, "kitbox-registry")
    box.sh("curl -fsS --max-time 20 http://$KIT_REGISTRY/v2/")

    kitbox("run", "-d", "--tty", "box", "--", "touch", "made")
    assert "1 added" in kitbox("wait", "box").err


def test_a_sandbox_that_the_release_started_is_driven_and_named_as_older(kitbox, origins):
    released = places.RELEASES / "01fde75" / "kitbox"
    if not released.exists():
        pytest.skip("01fde75 is not built: scripts/build-releases does that, and needs git's history")
    kitbox.use_empty_store()
    origins.http("site.test")
    kitbox.host(released, "run", "-d", "--name", "box", *kitbox.options(), "host", ".", "--", "sleep", "600",
                timeout=240)
    box = Sandbox(kitbox, "box")

    first = box.sh("echo kept >~/file; echo ran")
    assert first.out == "ran\n" and "older kitbox" in first.err and "kitbox stop box" in first.err
    kitbox("network", "proxy", "box", "--allow-host", "site.test")
    box.exec("curl", "-fsS", "http://site.test/")
    kitbox("network", "proxy", "box", "--block-host", "site.test")
    box.exec("curl", "-fsS", "http://site.test/", status=22)
    kitbox("cp", f"box:{box.sh('echo -n ~').out}/file", "copied")
    assert (kitbox.workspace / "copied").read_text() == "kept\n"

    kitbox("stop", "box")
    again = box.sh("cat ~/file", timeout=240)
    assert again.out == "kept\n" and "older" not in again.err
