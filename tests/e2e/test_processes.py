"""Commands in a sandbox: arguments, environment, streams, terminals, signals and exit statuses."""

import os
import signal

import pytest

from world import oci

SBX = oci.descriptor(oci.capability("sbx@1"), kind="workload")


@pytest.mark.parametrize("command, status", [
    (["sh", "-c", "exit 3"], 3),
    (["sh", "-c", "kill -KILL $$"], 137),
    (["absent-program"], 127),
    (["/etc/passwd"], 126),
])
def test_the_exit_status_is_the_commands(kitbox, command, status):
    kitbox.run(*command, status=status)


def test_arguments_arrive_untouched(kitbox):
    box = kitbox.create()
    words = ["", "a b", "$HOME", "--help", "--", "-e", "'\"\n", os.fsdecode(b"\xff\xfe")]
    shown = kitbox("exec", box.name, "sh", "-c", 'printf "%s\\0" "$@" | od -An -v -tx1', "sh", *words).out
    assert bytes.fromhex(shown) == b"".join(os.fsencode(word) + b"\0" for word in words)


def test_streams_stay_apart_and_whole(kitbox):
    box = kitbox.create()
    result = box.sh("echo out > /dev/stdout; echo err > /dev/stderr; cat")
    assert (result.out, result.err) == ("out\n", "err\n")
    text = os.urandom(4 << 20).hex()
    assert box.exec("cat", input=text).out == text
    assert box.exec("head", "-c", "4", input=text).out == text[:4]


def test_a_closed_reader_ends_the_command(kitbox):
    command = kitbox.start("exec", kitbox.create().name, "yes")
    command.stdout.close()
    assert command.wait(10) == 128 + signal.SIGPIPE


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_passes_input_that_is_not_read(kitbox, number):
    script = f"trap 'exit 9' {int(number)}; echo ready; sleep 60 & wait"
    with open("/dev/zero") as endless:
        command = kitbox.start("exec", "-i", kitbox.create().name, "sh", "-c", script, stdin=endless.fileno())
    command.stdout.readline()
    command.send_signal(number)
    assert command.wait(10) == 9


def test_background_processes_live_on(kitbox):
    box = kitbox.create()
    kitbox("exec", "-d", box.name, "sleep", "61", timeout=10)
    box.sh("(sleep 0.3; echo late; exec sleep 62) &", timeout=10)
    box.sh("sleep 0.5; pgrep -f 'sleep 6[1]'; pgrep -xf 'sleep 6[2]'")
    kitbox("exec", "-d", box.name, "absent-program", status=127)


@pytest.mark.accounts("root", "user", "nosubid")
def test_a_terminal_has_a_size_and_job_control(kitbox):
    terminal = kitbox.terminal("run", "--rm", "host", ".", rows=31, columns=97)
    terminal.expect(r"agent@host-project.*\$ ")
    terminal.send("stty size; tty; echo $TERM > /dev/tty\n")
    terminal.expect(r"31 97\s+/dev/pts/0\s+xterm")
    terminal.resize(40, 120)
    terminal.send("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.05; done; "
                  "sh -c 'echo resized$((1+1)); exec sleep 60'\n")
    terminal.expect("resized2")
    terminal.send("\x03")
    terminal.expect(r"\$ ")
    terminal.send("exit $((40+2))\n")
    assert terminal.wait() == 42


def test_exec_options(kitbox):
    box = kitbox.create(options=["-e", "KEPT=1"])
    kitbox.write("vars.env", b"\xef\xbb\xbfA=one two\r\n# note\r\n\r\n  B=x=y\r\nC=file\r\nFROM_HOST\r\nUNSET")
    shown = kitbox("exec", "--env-file", "vars.env", "-e", "C=flag", "-w", "/tmp", "-u", "root", box.name, "sh", "-c",
                   'echo "$A|$B|$C|$FROM_HOST|${UNSET-none}|$KEPT|$PWD|$HOME|$(id -un)"', env={"FROM_HOST": "h"})
    assert shown.out == "one two|x=y|flag|h|none|1|/tmp|/root|root\n"
    kitbox.write("shell.env", 'A="one"\nB=two # note\nC=a#b\n')
    kept = kitbox("exec", "--env-file", "shell.env", box.name, "printenv", "A", "B")
    assert kept.out == '"one"\ntwo # note\n'
    assert [f"shell.env:{line}:" in kept.err for line in (1, 2, 3)] == [True, True, False]
    assert "no user 'nemo'" in kitbox("exec", "-u", "nemo", box.name, "true", status=125).err
    assert "/absent" in kitbox("exec", "-w", "/absent", box.name, "true", status=126).err
    assert kitbox("exec", "-t", box.name, "tty").out.startswith("/dev/pts/")
    assert kitbox("exec", "-w", "..", box.name, "pwd").out == f"{kitbox.home}\n"
    kitbox("create", "--name", "bare", "host")
    assert kitbox("exec", "-w", "..", "bare", "pwd").out == "/home\n"


@pytest.mark.parametrize("content, cause", [
    (b"A=1\nexport B=hunter2\n", "bad.env:2"),
    ("A=hunter2\n".encode("utf-16"), "UTF-8"),
    (b"A=1\rB=hunter2\r", "carriage return"),
])
def test_an_unclear_env_file_is_refused(kitbox, content, cause):
    kitbox.write("bad.env", content)
    message = kitbox.run("true", options=["--env-file", "bad.env"], status=125).err
    assert cause in message and "hunter2" not in message


@pytest.mark.requirement("sbx@1/entrypoint-not-pid-one")
def test_args_extend_or_replace_the_launch_command(kitbox, registry):
    config = {"Entrypoint": ["sh", "-c", 'echo $$ "$@"', "sh"], "Cmd": ["a"]}
    agent = registry.push_workload("entry:1", SBX, config=config)
    pid, *words = kitbox.run("b", workload=agent).out.split()
    assert pid != "1" and words == ["a", "b"]
    assert kitbox.run("echo", "replaced").out == "replaced\n"
    assert kitbox.run("-c", "echo appended").out == "appended\n"


@pytest.mark.accounts("root", "user", "nosubid")
@pytest.mark.requirement("sbx@1/honors-image-user", "sbx@1/workspace-at-workdir", "sbx@1/agent-launched-under-bash")
def test_the_images_user_and_workdir_are_honoured(kitbox, registry):
    files = {
        "etc/passwd": "root:x:0:0::/root:/bin/sh\n# note\ndev:x:bad:1::/:\ndev:x:1234:2345::/home/dev:/bin/bash\n",
        "opt/persistent.sh": "export LOADED=yes\n",
    }
    config = {"User": "dev", "WorkingDir": "/srv/work", "Env": ["BASH_ENV=/opt/persistent.sh"]}
    workload = registry.push_workload("identity:1", SBX, [files], config)
    script = "echo $(id -u):$(id -g) $HOME $PWD $WORKSPACE_DIR $LOADED; "
    script += f"touch made ~/own; ls {kitbox.workspace} ~/workspace/"
    words = kitbox.run("sh", "-c", script, workload=workload).out.split()
    assert words[:5] == ["1234:2345", "/home/dev", "/srv/work", "/srv/work", "yes"] and words.count("made") == 2
    assert (kitbox.workspace / "made").stat().st_uid == kitbox.uid


@pytest.mark.parametrize("user, cause", [("", "must name a USER"), ("nemo", "no user 'nemo'"), ("4321", "/etc/passwd")])
@pytest.mark.requirement("sbx@1/image-declares-user", "sbx@1/user-resolves-in-passwd")
def test_an_sbx_workload_must_resolve_its_user(kitbox, registry, user, cause):
    workload = registry.push_workload(f"user{user}:1", SBX, config={"User": user})
    assert cause in kitbox.run("true", workload=workload, status=125).err


def test_an_image_without_the_agent_gains_one(kitbox, registry):
    workload = registry.push_workload("plain:1", oci.descriptor(kind="workload"),
                                      [{"etc/passwd": "root:x:0:0::/root:/bin/sh"}], {"User": ""})
    assert kitbox.run("sh", "-c", "id -un; id -u; touch ~/own; echo ~", workload=workload).out.split() == [
        "agent", "1000", "/home/agent"]


@pytest.mark.requirement("sbx@1/environment-provided", "sbx@1/environment-authoritative", "sbx@1/identity-consistent",
                         "sbx@1/identity-stable", "sbx@1/identity-new-after-deletion")
def test_the_sandboxs_identity_is_the_runtimes(kitbox, debian):
    names = ["IS_SANDBOX", "SANDBOX_NAME", "SANDBOX_ID", "WORKSPACE_DIR"]
    forged = [word for name in names for word in ("-e", f"{name}=forged")]

    def identity():
        return kitbox("exec", *forged, "dev", "printenv", *names, status=None).out.split()

    kitbox.create(debian, name="dev", options=forged)
    first = identity()
    assert first[:3] == ["1", "dev", kitbox("ls", "--json").json()["sandboxes"][0]["id"]]
    assert first[3].startswith("/")
    kitbox("stop", "dev")
    assert identity() == first
    kitbox("rm", "dev")
    kitbox("create", "--name", "dev", *forged, debian)
    assert len(identity()) == 3 and identity()[2] != first[2]
