"""Files of the host that a sandbox must neither change nor see, wherever they lie."""

import subprocess
from pathlib import Path

import pytest

from world import oci, places


@pytest.mark.accounts("root")
def test_setting_up_never_writes_the_hosts_system_files(kitbox):
    before = Path("/etc/hosts").read_text()
    for folder in ("/etc", "/etc/ssl", "/usr/local:ro"):
        assert "system files" in kitbox("run", "--rm", "host", folder, "--", "true", status=125).err
    assert Path("/etc/hosts").read_text() == before
    kitbox("run", "--rm", "host", "/etc/apt:ro", "--", "true")


def test_a_keystore_in_a_workspace_does_not_get_the_ca(kitbox):
    original = Path("/etc/ssl/certs/java/cacerts").read_bytes()
    keystore = kitbox.write("jdk/lib/security/cacerts", original)
    box = kitbox.create()
    kitbox("exec", "-u", "root", box.name, "sh", "-ec", "mkdir /opt; cp -r jdk /opt/own; ln -s $PWD/jdk /opt/shared")
    kitbox("stop", box.name)
    box.exec("cmp", "/opt/own/lib/security/cacerts", keystore, status=1)
    assert keystore.read_bytes() == original


@pytest.mark.accounts("root", "user")
def test_a_sandbox_cannot_replace_kitboxs_own_programs(kitbox):
    build = kitbox.mkdir("checkout/build")
    for program in places.PROGRAMS.glob("kitbox*"):
        if program.is_file():
            kitbox.write(build / program.name, program.read_bytes(), 0o755)

    def run(script, workspace=".", status=0):
        return kitbox.host(build / "kitbox", "run", "--rm", "host", workspace, "--", "sh", "-c", script, status=status)

    run("touch made checkout/made; test -x checkout/build/kitbox")
    assert (kitbox.workspace / "checkout/made").exists()
    assert "Read-only" in run("rm checkout/build/kitbox-proxy", status=1).err
    for folder in ("checkout", "checkout/build"):
        assert "busy" in run(f"mv {folder} {folder}.old", status=1).err
    assert "own programs" in run("true", build, status=125).err
    run("true", f"{build}:ro")


def test_host_hides_a_home_below_usr(kitbox, tmp_path):
    kitbox.write(tmp_path / "usr/people/me/.netrc", "made-up")
    kitbox.write(tmp_path / "usr/people/notice", "public")
    project = kitbox.write(tmp_path / "usr/people/me/project/file", "shared").parent
    subprocess.run(["mount", "-t", "overlay", "-o", f"lowerdir={tmp_path}/usr:/usr", "overlay", "/usr"], check=True)
    try:
        shown = kitbox("run", "--rm", "host", Path("/") / project.relative_to(tmp_path), "--",
                       "find", "/usr/people", "-type", "f", env={"HOME": "/usr/people/me"}).out
    finally:
        subprocess.run(["umount", "--lazy", "/usr"], check=True)
    assert sorted(shown.split()) == ["/usr/people/me/project/file", "/usr/people/notice"]


def test_a_relative_state_folder_is_judged_by_where_it_lies(kitbox):
    kitbox.run("true", env={"KITBOX_HOME": "../state"})
    assert (kitbox.home / "state/state.db").exists()
    assert "own state" in kitbox.run("true", env={"KITBOX_HOME": "../project/state"}, status=125).err


@pytest.mark.accounts("root", "user")
def test_host_works_with_other_mounts_below_usr(kitbox, tmp_path):
    files = {"usr/bin/tool": oci.program("#!/bin/sh\necho ok")}
    tool = oci.write_kit(tmp_path / "a", "tool", oci.descriptor(), [files])
    crowded = oci.write_kit(tmp_path / "b", "crowded", oci.descriptor(), [{"usr/new/file": ""}])
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/usr/src"], check=True)
    try:
        assert kitbox.run("sh", "-c", "tool && ! touch /usr/src/file", kits=[tool]).out == "ok\n"
        assert "use an image" in kitbox.run("true", kits=[crowded], status=125).err
    finally:
        subprocess.run(["umount", "/usr/src"], check=True)
