"""The tarball in bare roots of Debian 12 and 13. `make e2e-dist` builds those, and runs this on the building host."""

import tempfile
from pathlib import Path

import pytest

from world import bare, github, tarball

OURS = ["libarchive", "libcares", "libcurl", "libisal", "libjansson", "libmnl", "libnftnl", "libnghttp2", "libre2",
        "libfuse3", "libgit2", "libncursesw", "libsecret", "libssh", "libuv", "libyaml"]


@pytest.fixture(scope="module")
def packed():
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    return tarball.make(folder)


@pytest.mark.parametrize("name", bare.SUITES)
def test_the_example_runs_in_a_bare_root(kitbox, origins, debian, packed, tmp_path, name):
    root = bare.unpack_debian(name, tmp_path / "root")
    assert (root / "etc/debian_version").read_text().startswith(name.removeprefix("debian"))
    assert [file for library in OURS for file in root.glob(f"usr/lib/*/{library}[.-]*")] == []
    tarball.unpack(kitbox, packed)
    tarball.run_example(kitbox, root, debian, origins.http(github.API, github.api))

    script = 'kitbox run --rm --yes "$WORKLOAD" . -- sudo id -u; kitbox run --rm host . -- cat /etc/debian_version'
    shown = bare.shell(root, "user", script, kitbox.workspace, kitbox.env | {"WORKLOAD": debian})
    assert shown == "0\n" + (root / "etc/debian_version").read_text()

    # The bundled ncurses must find this host's description of the terminal.
    script = """
        { until grep -qs quit screen; do sleep 0.1; done; printf q; } | TERM=screen script -qefc 'kitbox top' screen"""
    shown = bare.shell(root, "user", script, kitbox.workspace, kitbox.env)
    assert "SANDBOX" in shown and "no description" not in shown, shown
