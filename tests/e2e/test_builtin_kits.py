"""How the built-in Kits are found, and what they declare. Nothing here builds one."""

import shutil

import pytest

from world import places

WORKLOADS = ["shell", "claude", "codex", "copilot", "gemini", "kiro", "cagent"]


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_is_read_offline_and_composes_with_gh(kitbox, resolver, name):
    kitbox.mkdir(name)  # a project's own folder of that name is no Kit
    assert kitbox("kit", "validate", name, "--json").json() == {"valid": True, "errors": [], "warnings": []}
    assert kitbox("kit", "inspect", name, "--json").json()["origin"] == f"builtin:{name}"
    surface = kitbox("kit", "resolve", name, "--kit", "gh", "--json").json()["surface"]
    assert "network runtime deny api.github.com DELETE /repos/**" in surface
    assert not [line for line in surface if line.endswith((" exposed", " oauth-passthrough", " allow *"))]
    assert resolver.queries == []


def test_they_are_found_once_installed_and_never_sought_in_a_registry(kitbox, resolver, tmp_path):
    program = tmp_path / "libexec/kitbox/kitbox"
    program.parent.mkdir(parents=True)
    shutil.copy(places.PROGRAMS / "kitbox", program)
    assert "install kitbox again" in kitbox.host(program, "kit", "inspect", "claude", status=1).err
    assert resolver.queries == []
    shutil.copytree(places.SOURCE / "kits", tmp_path / "share/kitbox/kits")
    assert "api.anthropic.com" in kitbox.host(program, "kit", "inspect", "claude").out


def test_a_sandbox_cannot_rewrite_them(kitbox):
    prefix = kitbox.workspace / "prefix"
    for program in places.PROGRAMS.glob("kitbox*"):
        if program.is_file():
            kitbox.write(prefix / "libexec/kitbox" / program.name, program.read_bytes(), 0o755)
    descriptor = kitbox.write(prefix / "share/kitbox/kits/shell.yaml", "as installed")
    for workspace in [kitbox.workspace, descriptor.parent]:
        ran = kitbox.host(prefix / "libexec/kitbox/kitbox", "run", "--rm", "host", workspace, "--",
                          "tee", descriptor, kitbox.workspace / "other", input="changed", status=None)
        assert ran.status != 0 and descriptor.read_text() == "as installed"
    assert (kitbox.workspace / "other").read_text() == "changed"
