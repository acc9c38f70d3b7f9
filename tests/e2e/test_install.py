"""kitbox as it is installed, with no checkout and no build in sight."""

import contextlib
import os
import subprocess

import pytest

from world import conformance, github, places

PACKAGING = places.SOURCE / "packaging"
BUILT = os.environ | {"KITBOX_BUILD": str(places.PROGRAMS)}


@contextlib.contextmanager
def mounted(kind, options, target):
    subprocess.run(["mount", "-t", kind, "-o", options, kind, target], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", target], check=True)


@pytest.fixture
def scratch_system(tmp_path):
    """What the package manager writes goes to scratch folders."""
    with contextlib.ExitStack() as mounts:
        for number, folder in enumerate(["/usr", "/var/lib/dpkg", "/var/log", "/var/cache"]):
            upper, work = tmp_path / f"upper{number}", tmp_path / f"work{number}"
            upper.mkdir()
            work.mkdir()
            mounts.enter_context(mounted("overlay", f"lowerdir={folder},upperdir={upper},workdir={work}", folder))
        yield


def make_install(stage):
    command = ["make", "-C", places.SOURCE, "--old-file=all", "install", "PREFIX=/opt/my tools", f"DESTDIR={stage}"]
    subprocess.run(command, env=BUILT, check=True)
    return stage / "opt/my tools"


def run_the_main_job(kitbox, origins, debian, gh, program):
    api = origins.http(github.API, github.api)
    with mounted("tmpfs", "ro", places.PROGRAMS), mounted("tmpfs", "ro", places.SOURCE):
        kitbox.host(program, "secret", "set", "github", input=github.TOKEN)
        script = f"curl -s https://{api.name}/user; curl -s -XDELETE https://{api.name}/repos/a/b"
        shown = kitbox.host(program, "run", "--rm", "--yes", debian, "--kit", gh, ".", "--", "sh", "-c", script).out
        assert '"login"' in shown and "/repos/**" in shown and api.seen == ["GET /user"]
        assert "anthropic" in kitbox.host(program, "kit", "inspect", "claude").out


@pytest.fixture(scope="module")
def gh(registry):
    return registry.push_kit("gh:1.0.0", github.MIXIN.read_text())


def test_a_staged_install_works_from_any_prefix(kitbox, origins, debian, gh, tmp_path):
    prefix = make_install(tmp_path)
    assert 'profile kitbox "/opt/my tools/libexec/kitbox/' in (prefix / "share/kitbox/apparmor/kitbox").read_text()
    run_the_main_job(kitbox, origins, debian, gh, prefix / "bin/kitbox")
    (prefix / "libexec/kitbox/kitbox-secret").unlink()
    assert "kitbox-secret" in kitbox.host(prefix / "bin/kitbox", "doctor", status=1).out


def test_both_suites_run_from_an_install(kitbox, gh, tmp_path):
    prefix = make_install(tmp_path)
    suite = conformance.command(prefix / "libexec/kitbox/kitbox-adapter")
    env = conformance.environment(kitbox)
    with mounted("tmpfs", "ro", places.PROGRAMS), mounted("tmpfs", "ro", places.SOURCE):
        assert kitbox.host(prefix / "bin/kitbox", "conformance", "kit", "--json", gh).json()["conforms"]
        report = kitbox.host(prefix / "bin/kitbox", *suite, "--only", "unknown-types", "--json", env=env).json()
    assert [finding["status"] for finding in report["findings"]] == ["pass", "pass"]


def test_the_package_installs_runs_and_goes_again(kitbox, origins, debian, gh, tmp_path, scratch_system):
    package = subprocess.check_output([PACKAGING / "deb", tmp_path], env=BUILT, text=True).strip()
    subprocess.run(["dpkg", "--no-triggers", "--path-include=*", "--install", package], check=True)
    run_the_main_job(kitbox, origins, debian, gh, "kitbox")
    assert kitbox.host("docker", "sandbox", "version").out == kitbox("version").out
    page = kitbox.host("sh", "-c", "zcat /usr/share/man/man1/kitbox.1.gz | groff -man -Tascii -ww -P-cbou")
    assert "kitbox network proxy" in page.out and "--allow-host" in page.out and page.err == ""
    complete = ". /usr/share/bash-completion/completions/kitbox; complete -p kitbox"
    assert "kitbox" in kitbox.host("bash", "-c", complete).out

    subprocess.run(["dpkg", "--no-triggers", "--purge", "kitbox"], check=True)
    assert not os.path.lexists("/usr/bin/kitbox") and not os.path.exists("/usr/libexec/kitbox")
