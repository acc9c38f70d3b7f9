"""How the programs are built, and what they keep of a secret."""

import re
import subprocess

import pytest

from world import github, places, processes

PROGRAMS = sorted(path.name for path in places.PROGRAMS.glob("kitbox*")
                  if path.is_file() and path.read_bytes().startswith(b"\x7fELF"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_hardened(name):
    shown = subprocess.check_output(["readelf", "-W", "-l", "-d", "-s", places.PROGRAMS / name], text=True)
    assert "Position-Independent Executable" in shown
    assert "GNU_RELRO" in shown and "BIND_NOW" in shown
    assert re.search(r"GNU_STACK.* RW ", shown)
    assert "__stack_chk_fail" in shown and re.search(r"__\w*printf_chk", shown)


def test_a_replaced_secret_is_wiped_and_none_can_reach_a_core_dump(kitbox, origins):
    api = origins.http(github.API, github.api)
    kitbox.set_secret("github", github.TOKEN)
    box = kitbox.create(kits=[str(github.MIXIN.parent)])
    box.exec("curl", "-fs", f"https://{api.name}/user")
    [supervisor], [proxy] = processes.running("kitbox-supervisor"), processes.running("kitbox-proxy")
    # The allocator writes over the start of a freed block, so the end is what would remain.
    remnant = github.TOKEN[-12:].encode()
    assert processes.memory_holds(proxy, remnant)
    for pid in (supervisor, proxy):
        assert int((processes.PROC / str(pid) / "coredump_filter").read_text(), 16) == 0
        assert re.search(r"core file size +0 +0", (processes.PROC / str(pid) / "limits").read_text())

    kitbox.set_secret("github", "made-up-successor")
    assert not processes.memory_holds(supervisor, remnant)
    assert not processes.memory_holds(proxy, remnant)
