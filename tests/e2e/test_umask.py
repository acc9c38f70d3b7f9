"""What the user starts or copies in has their umask. The sandbox's own set-up does not."""

import stat

import pytest

from world import oci
from world.kitbox import PROGRAM


def with_umask(kitbox, mask, *args):
    return kitbox.host("sh", "-c", f'umask {mask}; exec "$@"', "sh", PROGRAM, *args).out


def modes(kitbox, *names):
    return [stat.S_IMODE((kitbox.workspace / name).stat().st_mode) for name in names]


@pytest.mark.accounts("user")
@pytest.mark.isolations("ns", "vm")
def test_each_command_has_the_umask_of_its_caller_and_hooks_keep_theirs(kitbox, debian):
    hooks = {"install": [{"command": ["sh", "-c", "mkdir /opt/tool; echo works >/opt/tool/file"], "user": "root"}]}
    kit = kitbox.mixin(oci.descriptor(oci.capability("lifecycle@1", hooks)))
    script = "touch run; mkdir folder; cat /opt/tool/file /etc/hostname"
    assert with_umask(kitbox, "077", "run", "--name", "box", *kitbox.options([kit]), debian, ".", "--",
                      "sh", "-ec", script) == "works\nbox\n"
    with_umask(kitbox, "027", "exec", "box", "touch", "exec")
    with_umask(kitbox, "002", "exec", "box", "touch", "open")
    with_umask(kitbox, "002", "exec", "-u", "root", "box", "touch", "roots")
    with_umask(kitbox, "077", "cp", kitbox.write(kitbox.home / "outside", ""), "box:copied")
    assert modes(kitbox, "run", "folder", "exec", "open", "roots", "copied") == [
        0o600, 0o700, 0o640, 0o664, 0o644, 0o600]


@pytest.mark.accounts("root", "user", "nosubid")
@pytest.mark.parametrize("kind, expected", [("--clone", "600 600"), ("--private", "644 600")])
def test_a_copy_works_under_a_strict_umask(kitbox, kind, expected):
    kitbox.write("old", "")
    kitbox.host("sh", "-ec", "git init -q; git add old; git -c user.name=a -c user.email=a@b.test commit -qm old")
    script = "touch new; echo $(stat -c %a old new)"
    assert with_umask(kitbox, "077", "run", kind, *kitbox.options(), "host", ".", "--", "sh", "-ec", script) == (
        expected + "\n")
