"""kitbox cp, in both directions."""

import os
import stat

import pytest


@pytest.mark.accounts("root", "user", "nosubid")
def test_a_tree_goes_in_and_comes_back(kitbox):
    box = kitbox.create()
    source = kitbox.mkdir(kitbox.home / "tree")
    big = os.urandom(300_000)
    kitbox.write(source / "deep/er/big", big)
    kitbox.write(source / "run me", "x", 0o755)
    kitbox.write(source / os.fsdecode(b"caf\xe9"), "")
    (source / "link").symlink_to("run me")
    os.utime(source / "run me", (1, 1_000_000))

    kitbox("cp", source, f"{box.name}:/tmp")
    assert box.exec("stat", "-c", "%U %a %Y", "/tmp/tree/run me").out == "agent 755 1000000\n"
    kitbox("cp", f"{box.name}:/tmp/tree", kitbox.home / "back")
    kitbox.host("diff", "-r", "--no-dereference", source, kitbox.home / "back")

    kitbox("cp", f"{box.name}:/tmp/tree/deep/.", ".")
    assert (kitbox.workspace / "er/big").read_bytes() == big
    kitbox("cp", "-L", source / "link", f"{box.name}:renamed")
    assert (kitbox.workspace / "renamed").read_text() == "x"
    assert (kitbox.workspace / "renamed").stat().st_uid == kitbox.uid


def test_nothing_lands_outside_the_destination(kitbox):
    box = kitbox.create()
    outside = kitbox.mkdir(kitbox.home / "outside")
    kept = kitbox.write(outside / "kept", "mine")
    out = kitbox.mkdir(kitbox.home / "out")
    box.sh(f"mkdir /tmp/d; cd /tmp/d; ln -s {outside} folder; ln -s {kept} file; mkfifo pipe; "
           "echo x > setuid; chmod 6755 setuid; test -u setuid")
    assert "skipped pipe" in kitbox("cp", f"{box.name}:/tmp/d", out).err
    assert sorted(os.listdir(out / "d")) == ["file", "folder", "setuid"]
    assert stat.S_IMODE((out / "d/setuid").stat().st_mode) == 0o755

    # The second copy meets the links that the first one left.
    box.sh("cd /tmp/d; rm file folder; echo theirs > file; mkdir folder; echo theirs > folder/kept")
    assert "d/folder" in kitbox("cp", f"{box.name}:/tmp/d", out, status=1).err
    assert (out / "d/file").read_text() == "theirs\n"
    box.sh(f"ln -s {outside} planted")
    for spelling in ["planted", "planted/"]:
        assert "symbolic link" in kitbox("cp", f"{box.name}:/tmp/d/folder/kept", spelling, status=2).err
    assert os.listdir(outside) == ["kept"] and kept.read_text() == "mine"

    assert "only files" in kitbox("cp", f"{box.name}:/dev/zero", out, status=1).err
    box.sh("mkdir -p /tmp/deep/$(printf 'a/%.0s' {1..300})")
    assert "limit" in kitbox("cp", f"{box.name}:/tmp/deep", out, status=1).err


def test_no_link_in_a_workspace_steers_the_hosts_side(kitbox):
    box = kitbox.create()
    outside = kitbox.write(kitbox.home / "outside/key", "mine").parent
    (kitbox.home / "own-link").symlink_to("outside")
    (kitbox.home / "way-in").symlink_to(kitbox.workspace / "planted")
    box.sh(f"ln -s {outside} planted; echo theirs > /tmp/key")
    for place in ["planted/key", "planted/.", "../project/planted/key", "../way-in/key"]:
        assert "can have made" in kitbox("cp", f"{box.name}:/tmp/key", place, status=2).err
        assert "can have made" in kitbox("cp", place, f"{box.name}:/tmp/got", status=2).err
    for source in [["planted/"], ["-L", "planted"]]:
        kitbox("cp", *source, f"{box.name}:/tmp/got", status=2)
    assert "can have made" in kitbox("save", box.name, "-o", "planted/key", status=2).err
    assert (outside / "key").read_text() == "mine"
    box.sh("test ! -e /tmp/got")

    variables = kitbox.write(outside / "variables", "TOKEN=made-up\n")
    box.sh(f"ln -s {variables} .env")
    for command in [["exec", box.name], ["run", box.name, "--"], ["run", "--rm", "host", "--"]]:
        refusal = kitbox(command[0], "--env-file", ".env", *command[1:], "printenv", "TOKEN", status=125)
        assert "can have made" in refusal.err
    for file in [variables, "/dev/stdin"]:
        shown = kitbox("exec", "--env-file", file, box.name, "printenv", "TOKEN", input="TOKEN=made-up")
        assert shown.out == "made-up\n"

    kitbox("cp", "planted", f"{box.name}:/tmp/link")
    kitbox("cp", "../own-link/.", f"{box.name}:/tmp/got")
    assert box.sh("readlink /tmp/link; cat /tmp/got/key").out == f"{outside}\nmine"
    kitbox("cp", f"{box.name}:/tmp/key", "../own-link/key")
    assert (outside / "key").read_text() == "theirs\n"


def test_mistakes_are_named(kitbox):
    box = kitbox.create()
    kitbox.write("big", bytes(2_000_000))
    assert "exactly one" in kitbox("cp", "a", "b", status=1).err
    assert "no sandbox 'nope'" in kitbox("cp", "nope:/a", "b", status=1).err
    assert "cannot read /absent" in kitbox("cp", f"{box.name}:/absent", "b", status=1).err
    assert "cannot read absent" in kitbox("cp", "absent", f"{box.name}:/tmp", status=1).err
    assert "Not a directory" in kitbox("cp", "big", f"{box.name}:/tmp/absent/", status=1).err
    assert "Permission denied" in kitbox("cp", "big", f"{box.name}:/etc", status=1).err
    kitbox("cp", "-u", "root", "big", f"{box.name}:/etc")
    assert box.exec("stat", "-c", "%U %s", "/etc/big").out == "root 2000000\n"
