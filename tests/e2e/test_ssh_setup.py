"""`kitbox setup ssh`, as OpenSSH itself reads the result."""

import os
import shutil

import pytest

from world import places

pytestmark = pytest.mark.no_sandbox
MINE = (b"# mine\nUser me\nPort 2222\n\nHost work\n  HostName work.test\n"
        b"Host *\n  ForwardAgent yes\n  ProxyJump jump.test")


def settings(kitbox, host):
    return dict(line.split(" ", 1) for line in kitbox.host("ssh", "-G", host).out.splitlines())


def config(kitbox, content, mode=0o600):
    return kitbox.write(kitbox.home / ".ssh/config", content, mode)


@pytest.mark.parametrize("content", [MINE, MINE.replace(b"\n", b"\r\n") + b"\r\n", b"", b"\n", b"# caf\xe9\n"],
                         ids=["plain", "crlf", "empty", "blank", "latin1"])
def test_the_block_comes_and_goes_and_changes_no_other_host(kitbox, content):
    file = config(kitbox, content, 0o640)
    before = [settings(kitbox, host) for host in ["work", "other"]]
    assert "is set up" in kitbox("setup", "ssh").out
    written, inode = file.read_bytes(), file.stat().st_ino
    assert written.endswith(content) and written.count(b"\r\n") in (0, written.count(b"\n"))
    assert [settings(kitbox, host) for host in ["work", "other"]] == before
    ours = settings(kitbox, "dev.kitbox")
    assert (ours["user"], ours["forwardagent"]) == ("_default_user_", "no") and "proxyjump" not in ours

    assert "already" in kitbox("setup", "ssh").out
    assert (file.read_bytes(), file.stat().st_ino) == (written, inode)
    kitbox("setup", "ssh", "--remove")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (content, 0o640)
    assert "has no block" in kitbox("setup", "ssh", "--remove").out


def test_both_names_have_a_block_and_a_file_that_was_made_goes_with_the_last(kitbox, tmp_path):
    (tmp_path / "sbx").symlink_to(places.PROGRAMS / "kitbox")
    file = kitbox.home / ".ssh/config"
    kitbox("setup", "ssh", "--remove")
    assert not file.parent.exists()
    kitbox("setup", "ssh")
    assert (file.parent.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    assert "NAME.sbx" in kitbox.host(tmp_path / "sbx", "setup", "ssh").out
    assert "already" in kitbox("setup", "ssh").out
    assert "no sandbox" in kitbox.host("ssh", "dev.sbx", status=255).err

    kitbox("setup", "ssh", "--remove")
    assert ["proxycommand" in settings(kitbox, host) for host in ["dev.sbx", "dev.kitbox"]] == [True, False]
    kitbox.host(tmp_path / "sbx", "setup", "ssh", "--remove")
    assert list(file.parent.iterdir()) == []


def test_hosts_that_were_added_above_the_block_take_nothing_from_it_or_from_below(kitbox):
    file = config(kitbox, MINE)
    kitbox("setup", "ssh")
    edited = b"Host *.kitbox new\n  User first\n" + file.read_bytes()
    for options, user in [([], "_default_user_"), (["--remove"], "first")]:
        config(kitbox, edited)
        before = settings(kitbox, "other")
        kitbox("setup", "ssh", *options)
        assert settings(kitbox, "dev.kitbox")["user"] == user
        assert settings(kitbox, "other") == before and before["port"] == "2222"


@pytest.mark.accounts("root")
def test_a_linked_file_stays_linked_and_keeps_its_owner(kitbox):
    real = kitbox.write(kitbox.home / "dotfiles/ssh", MINE)
    os.chown(real, 1500, 1600)
    link = kitbox.mkdir(kitbox.home / ".ssh") / "config"
    link.symlink_to("../dotfiles/ssh")
    kitbox("setup", "ssh")
    assert link.is_symlink() and b"ProxyCommand" in real.read_bytes()
    kitbox("setup", "ssh", "--remove")
    assert (real.read_bytes(), real.stat().st_uid, real.stat().st_gid) == (MINE, 1500, 1600)
    assert list(real.parent.iterdir()) == [real]
    real.unlink()
    assert "leads nowhere" in kitbox("setup", "ssh", status=1).err


def test_a_file_that_cannot_be_changed_safely_is_left_alone(kitbox):
    file = config(kitbox, MINE)
    kitbox("setup", "ssh")
    whole = file.read_bytes()
    lines = whole.splitlines(keepends=True)
    damaged = [b"".join(line for line in lines if marker not in line) for marker in [b">>>", b"<<<"]]
    for content, complaint in [*((each, "what is left of that block") for each in [*damaged, whole + b"\n" + whole]),
                               (MINE.decode().encode("utf-16"), "UTF-16")]:
        config(kitbox, content)
        for options in [[], ["--remove"]]:
            assert complaint in kitbox("setup", "ssh", *options, status=1).err
        assert file.read_bytes() == content

    config(kitbox, MINE, 0o400)
    refusal = kitbox("setup", "ssh", status=1).err
    assert "read-only" in refusal and refusal.endswith(whole.removesuffix(MINE).decode())
    config(kitbox, MINE)
    os.link(file, kitbox.home / "twin")
    assert "hard link" in kitbox("setup", "ssh", status=1).err
    assert file.read_bytes() == MINE


def test_what_ssh_will_not_read_is_reported(kitbox):
    file = config(kitbox, b"\xef\xbb\xbf" + MINE)
    assert "byte order mark" in kitbox("setup", "ssh").err
    kitbox("setup", "ssh", "--remove")
    assert file.read_bytes() == b"\xef\xbb\xbf" + MINE

    other = kitbox.mkdir(kitbox.home / "other")
    assert f"ssh -F {other}/.ssh/config" in kitbox("setup", "ssh", env={"HOME": str(other)}).err
    assert file.read_bytes() == b"\xef\xbb\xbf" + MINE


@pytest.mark.parametrize("shell", ["sh", "zsh", "fish"])
def test_odd_paths_and_host_names_stay_text(kitbox, shell):
    folder = kitbox.mkdir(kitbox.home / "a b %h 'q' \"d\" $(x) #c=\\")
    for program in ["kitbox", "kitbox-ssh"]:
        shutil.copy(places.PROGRAMS / program, folder)
    kitbox.host(folder / "kitbox", "setup", "ssh", env={"KITBOX_HOME": f"{folder}/state\\"})
    env = {"SHELL": shutil.which(shell)}
    assert "no sandbox" in kitbox.host("ssh", "dev.kitbox", env=env, status=255).err
    assert (folder / "state\\/state.db").exists()

    assert "'*~[a].x'" in kitbox.host("ssh", "*~[a].x.kitbox", env=env, status=255).err
    for name in ["$(touch${IFS}ran).kitbox", "`>ran`.kitbox", "';>ran;'.kitbox"]:
        kitbox.host("ssh", name, env=env, status=255)
    assert not (kitbox.workspace / "ran").exists()
    assert "control character" in kitbox("setup", "ssh", env={"XDG_DATA_HOME": "/a\nHost *"}, status=1).err
