"""The messages that docs/troubleshooting.md quotes are the ones that kitbox prints."""

import os
import subprocess

import pytest

from world import github, manual, oci, places
from world.kitbox import PROGRAM, Kitbox
from world.scarce import leave_free, small_disk

# Ubuntu's setting is a file in a private mount here, and a chroot does the refusing.
AS_ON_UBUNTU = """
    mount -t tmpfs tmpfs /proc/sys/kernel
    echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
    mount -t tmpfs tmpfs /proc/$$/attr
    mount --rbind / /mnt
    exec chroot --userspec=user:user /mnt "$@"
"""
SLOW_WRITER = "import os, time\nwith open('hog', 'wb', 0) as hog:\n while hog.write(bytes(1 << 20)): time.sleep(0.005)"


def failed_starts(kitbox):
    restricted = ["unshare", "--mount", "sh", "-ec", AS_ON_UBUNTU, "sh", PROGRAM, "doctor"]
    yield subprocess.run(restricted, env=kitbox.env, capture_output=True, text=True).stdout
    yield kitbox("run", "claude", ".", env={"PATH": "/nowhere"}, status=125).err
    gh = kitbox.mixin(github.MIXIN.read_text())
    yield kitbox.run("true", kits=[gh], status=125).err
    kitbox.set_secret("github", github.TOKEN)
    yield kitbox("run", "--kit", gh, "host", ".", status=125).err
    yield kitbox.run("true", kits=[kitbox.mixin(oci.descriptor(oci.capability("privileged@1")))], status=125).err
    yield kitbox("run", "host", cwd=kitbox.home, status=125).err

    kitbox.create(name="dev", kits=[gh])
    yield kitbox("run", "--name", "dev", "-m", "1g", "host", ".", status=125).err
    os.rename(gh, gh + "-moved")
    yield kitbox("exec", "dev", "true", status=125).err
    kitbox("rm", "dev")


def failed_requests(kitbox, origins):
    origins.http("site.test")
    origins.host("wiki.test", places.PRIVATE_V4)
    box = kitbox.create(name="dev", kits=[kitbox.mixin(github.MIXIN.read_text())])
    yield box.exec("curl", "-s", "https://site.test/").out
    yield box.exec("curl", "-s", "-XDELETE", f"https://{github.API}/repos/a/b").out
    kitbox("network", "proxy", "dev", "--allow-host", "site.test:443,wiki.test")
    assert box.exec("curl", "-s", "https://site.test/").out == "ok\n"
    yield box.exec("curl", "-s", "https://wiki.test/").out

    box.sh("openssl req -x509 -newkey ed25519 -nodes -subj /CN=other -keyout ~/key -out ~/other.pem")
    box.sh("curl -s --cacert ~/other.pem --capath /nowhere https://site.test/", status=60)
    kitbox("stop", "dev")
    yield kitbox("network", "log", "dev").out
    yield box.exec("curl", "-sk", "https://site.test/", env={"SSL_CERT_FILE": "/etc/ssl/certs/ca-certificates.crt"}).out
    kitbox("rm", "dev")


def failed_commands(kitbox):
    with Kitbox("nosubid") as without_a_range:
        yield without_a_range.run("true").err
    disk = small_disk(kitbox, 512)
    leave_free(disk, 140)
    yield kitbox("run", "--name", "dev", "host", disk, "--", "/usr/bin/python3", "-c", SLOW_WRITER, status=125).err


@pytest.mark.ns_only("some of the messages are about ns")
def test_each_quoted_message_is_printed_in_its_situation(kitbox, origins):
    """The situations are in the page's order."""
    quoted = [text for _, language, text in manual.blocks("troubleshooting.md") if language == "text"]
    printed = [*failed_starts(kitbox), *failed_requests(kitbox, origins), *failed_commands(kitbox)]
    for quote, output in zip(quoted, printed, strict=True):
        assert manual.is_part_of(quote, output), f"{output}The page quotes:\n{quote}"
