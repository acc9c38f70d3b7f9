"""What a sandbox sees of the host's folders, and what it cannot do to them."""

import hashlib
import os
import shutil
import subprocess

import pytest

from world import oci, places, processes
from world.network import wait_for
from world.web import Response

EVERYONE = pytest.mark.accounts("root", "user", "nosubid")
WITH_ROOT = pytest.mark.accounts("root", "user")


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def inside(kitbox, *arguments, script, **how):
    return kitbox("run", "--rm", *kitbox.options(), *arguments, "--", "bash", "-euc", script, **how)


def refused(*attempts):
    return "".join(f"\nif ( {attempt} ) 2>/dev/null; then echo allowed: {attempt.split()[0]} {number}; exit 1; fi"
                   for number, attempt in enumerate(attempts)) + "\n"


@EVERYONE
def test_several_workspaces_in_any_script(kitbox):
    first, second = kitbox.mkdir(kitbox.home / "my проект: 1"), kitbox.write(kitbox.home / "資料 a,b/f", "text").parent
    script = f"pwd; cat '{second}/f'; touch 'né e'" + refused(f"touch '{second}/g'")
    assert inside(kitbox, "host", first, f"{second}:ro", script=script).out == f"{first}\ntext"
    assert listing(second) == ["f"] and (first / "né e").stat()[4:6] == (kitbox.uid, kitbox.uid)


@EVERYONE
def test_a_read_only_workspace_in_a_writable_one_stays_in_place(kitbox):
    kitbox.write("a/b/docs/f", "text")
    kitbox.mkdir("a/b/docs/out")
    script = "touch a/b/new a/b/docs/out/new; mkdir a/c; mv a/c a/d"
    script += refused("touch a/b/docs/f", "mv a z", "mv a/b a/z", "mv a/b/docs a/b/z", "ln a/b/docs/f a/b/link")
    inside(kitbox, "host", ".", "a/b/docs:ro", "a/b/docs/out", script=script)
    assert listing(kitbox.workspace) == ["a", "a/b", "a/b/docs", "a/b/docs/f", "a/b/docs/out", "a/b/docs/out/new",
                                         "a/b/new", "a/d"]


@EVERYONE
def test_hidden_files_look_empty_and_stay_in_place(kitbox):
    hidden = [".env", "a/b/.env", "keys/id", "conf/x.pem", "deep/1/2/token", "real/target"]
    for path in hidden:
        kitbox.write(path, "made-up\n")
    for path in ("a/conf/x.pem", "a/env", "token"):
        kitbox.write(path, "plain\n")
    (kitbox.workspace / "a/.env").symlink_to("../real/target")
    globs = [word for glob in (".env", "keys/", "conf/*.pem", "deep/**/token") for word in ("--hide", glob)]
    before = listing(kitbox.workspace)
    box = kitbox.create(options=globs)
    for _ in range(2):
        assert box.sh("grep -Rh . .").out == "plain\n" * 3
        box.sh(refused("echo x > .env", "rm .env", "rm a/.env", "mv .env e", "ln .env e", "mv a z", "mv a/b a/z",
                       "mv keys z", "mv real z", "touch keys/new") + "mv a/env a/v; mv a/v a/env")
        kitbox("stop", box.name)
    assert listing(kitbox.workspace) == before
    assert {(kitbox.workspace / path).read_text() for path in hidden} == {"made-up\n"}
    assert kitbox.run("cat", ".env").out == "made-up\n"
    assert "exists already" in kitbox("run", "--hide", "other", box.name, "--", "true", status=125).err


def test_closing_a_folder_does_not_get_it_past_the_next_start(kitbox):
    kitbox.write("a/.env", "made-up")
    box = kitbox.create(options=["--hide", ".env"])
    box.sh("chmod 0 a")
    kitbox("stop", box.name)
    assert box.sh("chmod 755 a || true; cat a/.env || true").out == ""


def test_hiding_holds_at_the_images_workdir_and_against_root(kitbox, registry):
    declared = oci.descriptor(oci.capability("sbx@1"), kind="workload")
    workload = registry.push_workload("workdir:1", declared, config={"WorkingDir": "/src"})
    kitbox.write(".env", "made-up")
    kitbox.write("plain", "text")
    script = f"umount /src/.env; cat /src/.env {kitbox.workspace}/.env /src/plain"
    assert kitbox.run("sudo", "sh", "-c", script, workload=workload, options=["--hide", ".env"]).out == "text"


def test_a_glob_that_hides_nothing_or_too_much_is_not_passed_over(kitbox):
    assert "--hide .evn matches nothing" in kitbox.run("true", options=["--hide", ".evn", "-q"]).err
    for glob in ("", ".", "../x", "!x"):
        assert "within a workspace" in kitbox.run("true", options=["--hide", glob], status=125).err
    for number in range(2001):
        (kitbox.workspace / f"{number}.key").touch()
    assert "limit" in kitbox.run("true", options=["--no-guard", "--hide", "*.key"], status=125).err
    kitbox.run("test", "!", "-w", "2000.key", options=["--hide", "*.key"])


def test_a_glob_that_cannot_be_honoured_is_refused(kitbox):
    kitbox.write("sub/deep/secret", "x")
    for inner in ["sub", "sub/deep:ro"]:
        refusal = kitbox("run", "--rm", "--hide", "sub", "host", ".", inner, "--", "true", status=125)
        assert "is shared as a workspace" in refusal.err
    assert kitbox("run", "--rm", "--hide", "secret", "host", ".", "sub", "--", "cat", "sub/deep/secret").out == ""
    assert "without a workspace" in kitbox("create", "--hide", "sub", "host", status=1).err


def test_the_hosts_listing_is_the_same_before_during_and_after_a_kill(kitbox):
    kitbox.host("git", "init", "-q")
    kitbox.write("a/.env", "made-up")
    before = listing(kitbox.workspace)
    box = kitbox.create(options=["--hide", ".env", "--hide", "absent"])
    assert listing(kitbox.workspace) == before
    [lock] = kitbox.state.glob("sandboxes/*/running")
    os.kill(processes.lock_holder(lock), 9)
    wait_for(lambda: "stopped" in kitbox("ls").out, "the sandbox to end", 10)
    assert listing(kitbox.workspace) == before
    kitbox("rm", box.name)
    assert listing(kitbox.workspace) == before


@EVERYONE
def test_the_home_folder_needs_consent_and_never_shows_kitboxs_state(kitbox):
    kitbox.write(kitbox.home / "note", "text")
    kitbox.mkdir(kitbox.home / "dotfiles/config")
    (kitbox.home / ".config").symlink_to("dotfiles/config")
    kitbox.env.pop("KITBOX_HOME")
    kitbox.set_secret("service", "made-up")
    assert "--expose-home" in inside(kitbox, "host", kitbox.home, script="true", status=125).err
    script = "cat note; touch .local/share/other; find .local/share/kitbox .config/kitbox/ .cache/kitbox -mindepth 1"
    script += refused("mv .local z", "mv .local/share z", "rm .config", "mv dotfiles z", "touch .config/kitbox/x",
                      "rmdir .cache/kitbox", "touch .cache/kitbox/x")
    assert inside(kitbox, "--expose-home", "host", kitbox.home, script=script).out == "text"
    state = kitbox.home / ".local/share/kitbox"
    assert "own state" in inside(kitbox, "--expose-home", "host", state, script="true", status=125).err


def test_the_root_folder_needs_consent_and_is_seen_at_host(kitbox):
    kitbox.write("note", "text")
    assert "--expose-home" in inside(kitbox, "host", "/", script="true", status=125).err
    script = f"pwd; cat .{kitbox.workspace}/note; touch .{kitbox.workspace}/new; "
    script += f"find .{kitbox.state} proc sys dev run -mindepth 1"
    assert inside(kitbox, "--expose-home", "host", "/", script=script).out == "/host\ntext"
    assert listing(kitbox.workspace) == ["new", "note"]


def test_the_folders_of_the_hosts_sockets_are_no_workspace(kitbox):
    runtime = kitbox.mkdir(kitbox.home / "runtime")
    for folder in ("/run", runtime):
        result = inside(kitbox, "host", folder, script="true", env={"XDG_RUNTIME_DIR": str(runtime)}, status=125)
        assert "sockets" in result.err
    inside(kitbox, "host", runtime, script="true")


def test_kitboxs_programs_cannot_be_replaced(kitbox):
    programs = kitbox.mkdir("tools/bin")
    for program in places.PROGRAMS.glob("kitbox*"):
        if program.is_file():
            os.chown(shutil.copy(program, programs), kitbox.uid, kitbox.uid)
    script = "touch tools/other" + refused("rm tools/bin/kitbox-proxy", "mv tools/bin tools/z", "mv tools z")
    kitbox.host(programs / "kitbox", "run", "--rm", "host", ".", "--", "sh", "-ec", script)


@pytest.mark.accounts("root")
def test_a_workspace_that_root_took_inside_goes_back_to_its_owner(kitbox):
    os.chown(kitbox.workspace, 4321, 5432)
    box = kitbox.create()
    kitbox("exec", "-u", "root", box.name, "sh", "-c", "touch made; chown 0:0 .")
    assert kitbox.workspace.stat()[4:6] == (kitbox.workspace / "made").stat()[4:6] == (4321, 5432)


def apt_repository(folder):
    """The files of a flat repository with one package, which has a set-id program and adds a user."""
    for path, text in {
        "DEBIAN/control": "Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: Tests\nDescription: greets\n",
        "DEBIAN/postinst": "#!/bin/sh -e\nuseradd --system greeter\ninstall -o greeter -m 4755 /bin/id /usr/bin/who2\n",
        "usr/bin/greet": "#!/bin/sh\necho hello\n",
    }.items():
        (folder / "greet" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "greet" / path).write_text(text)
        (folder / "greet" / path).chmod(0o755)
    subprocess.run(["dpkg-deb", "--build", folder / "greet"], check=True, capture_output=True)
    package = (folder / "greet.deb").read_bytes()
    index = (folder / "greet/DEBIAN/control").read_text()
    index += f"Filename: greet.deb\nSize: {len(package)}\nSHA256: {hashlib.sha256(package).hexdigest()}\n"
    return {"greet.deb": package, "Packages": index.encode()}


@WITH_ROOT
def test_sudo_apt_get_install(kitbox, debian, origins, tmp_path):
    files = apt_repository(tmp_path)

    def serve(request):
        name = request.path.rpartition("/")[2]
        return Response(files.get(name, b""), 200 if name in files else 404)

    origins.http("apt.test", serve)
    policy = oci.capability("network-policy@1", {"runtime": {"allow": ["apt.test"]}})
    box = kitbox.create(debian, kits=[kitbox.mixin(oci.descriptor(policy))])
    box.sh("sudo rm -rf /etc/apt/sources.list.d; "
           "echo 'deb [trusted=yes] http://apt.test/ ./' | sudo tee /etc/apt/sources.list; "
           "sudo apt-get update; sudo apt-get install -y greet")
    kitbox("stop", box.name)
    assert box.sh("greet; who2 -un").out == "hello\ngreeter\n"


def test_disk_use_is_back_where_it_began_after_100_sandboxes(kitbox):
    def cycle():
        kitbox("run", "--name", "dev", "host", ".", "--", "sh", "-c", "head -c 100000 /dev/zero > ~/file")
        kitbox("rm", "dev")

    cycle()
    entries, size = listing(kitbox.state), (kitbox.state / "state.db").stat().st_size
    for _ in range(100):
        cycle()
    # Each start leaves a checkpoint's record, of which there are at most 200.
    assert [entry for entry in listing(kitbox.state) if "/records/" not in entry or entry in entries] == entries
    # SQLite's log is emptied at 256 KiB, and a new database still has its first pages in there.
    assert (kitbox.state / "state.db-wal").stat().st_size < 300 << 10
    assert (kitbox.state / "state.db").stat().st_size <= max(size, 64 << 10)
