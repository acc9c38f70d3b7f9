"""`ssh NAME.kitbox`, with OpenSSH's own clients."""

import hashlib
import os
import random
import re
import signal
import socket
import stat
import struct
import subprocess
import time

import pytest

from world import oci, places, processes

# What a user's own config may well say of every host. None of it may reach a sandbox, or keep ssh from one.
EVERY_HOST = """\
User somebody
Host *
    HostName %h.elsewhere.test
    ProxyJump jump.test
    ProxyUseFdpass yes
    ForwardAgent yes
    ForwardX11 yes
    ControlMaster auto
    ControlPath ~/.ssh/master-%C
    ControlPersist 1h
    StrictHostKeyChecking ask
    PreferredAuthentications publickey
    BatchMode yes
    SendEnv LANG LC_*
"""
# Prints its port. It answers each connection at its end, with the digest of what came.
DIGEST_SERVER = """
import hashlib, socketserver
class Digest(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(hashlib.sha256(self.rfile.read()).hexdigest().encode())
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Digest)
print(server.server_address[1], flush=True)
server.serve_forever()
"""
NOISE = random.Random(1).randbytes(3 << 20)


def digest(data):
    return hashlib.sha256(data).hexdigest()


def eventually(condition):
    deadline = time.monotonic() + 30 * places.SLOWNESS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def set_up(kitbox, workload="host", name="dev", **how):
    kitbox.write(kitbox.home / ".ssh/config", EVERY_HOST, 0o600)
    kitbox("setup", "ssh")
    return kitbox.create(workload, name=name, **how)


def ssh(kitbox, *words, **how):
    return kitbox.host("ssh", *words, **how)


def sftp(kitbox, script, host="dev.kitbox", **how):
    return kitbox.host("sftp", "-b", "-", host, input=script, **how)


def running_jobs(kitbox):
    return [job["command"] for job in kitbox("ps", "--json").json()["jobs"] if job["status"] == "running"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def master(kitbox, *options):
    """Starts a master connection as editors do, and returns it with the options that use it."""
    path = kitbox.home / "master"
    process = kitbox.spawn("ssh", "-N", "-oControlMaster=yes", f"-oControlPath={path}", *options, "dev.kitbox")
    eventually(path.exists)
    return process, [f"-oControlPath={path}"]


def exchange(connection, data):
    with connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile().read()


def through_socks(port, host, target_port):
    connection = socket.create_connection(("127.0.0.1", port))
    connection.sendall(b"\5\1\0")
    assert connection.recv(2) == b"\5\0"
    connection.sendall(b"\5\1\0\3" + bytes([len(host)]) + host.encode() + struct.pack(">H", target_port))
    assert connection.recv(10, socket.MSG_WAITALL)[:2] == b"\5\0"
    return connection


@pytest.mark.isolations("ns", "vm")
def test_commands_files_and_ports_reach_a_stopped_sandbox(kitbox, debian):
    box = set_up(kitbox, debian)
    kitbox("stop", "dev")
    _, shared = master(kitbox)
    result = ssh(kitbox, *shared, "dev.kitbox", "id -un; pwd; sha256sum; echo oops >&2; exit 7", input=NOISE, status=7)
    assert (result.out, result.err) == (f"agent\n/home/agent\n{digest(NOISE)}  -\n", "oops\n")

    sent = kitbox.write(kitbox.home / "sent", NOISE)
    kitbox.host("scp", *shared, sent, "dev.kitbox:copy")
    kitbox.host("scp", "-O", *shared, "dev.kitbox:copy", kitbox.home / "back")
    assert (kitbox.home / "back").read_bytes() == NOISE

    server = kitbox.spawn("ssh", *shared, "dev.kitbox", f"python3 -c '{DIGEST_SERVER}'")
    port = int(server.stdout.readline())
    assert ssh(kitbox, *shared, "-W", f"localhost:{port}", "dev.kitbox", input=NOISE).out == digest(NOISE)

    # SFTP is served by a copy of init, which can do more than any command.
    rights = re.compile(r"^(?:Uid|Gid|Groups|Cap\w+|Seccomp):.*", re.MULTILINE)
    for user in ["agent", "root"]:
        sftp(kitbox, "get /proc/self/status status", f"{user}@dev.kitbox")
        of_command = kitbox("exec", "-u", user, box.name, "cat", "/proc/self/status").out
        assert rights.findall((kitbox.workspace / "status").read_text()) == rights.findall(of_command) != []
        (kitbox.workspace / "status").unlink()


def test_a_command_is_as_one_of_exec(kitbox, debian):
    box = set_up(kitbox, debian, options=["-e", "MINE=yes"])
    kitbox.create(debian, name="Big.One")

    def variables(text):
        return {line for line in text.splitlines() if not re.match("(SHELL|SHLVL|PWD|_)=", line)}

    result = ssh(kitbox, "dev.kitbox", "env", env={"LANG": "C.UTF-8", "LC_TERMINAL": "x", "PRIVATE": "secret"})
    assert result.err == "" and "SHELL=/bin/bash\n" in result.out
    assert variables(result.out) == variables(box.exec("env", env={"LANG": "C.UTF-8"}).out) > {"MINE=yes"}
    result = ssh(kitbox, "-oSetEnv=NO_COLOR=1 LD_PRELOAD=/x.so", "dev.kitbox", 'echo "$NO_COLOR,$LD_PRELOAD"')
    assert result.out == "1,\n" and "the variable LD_PRELOAD does not cross" in result.err

    # VS Code pipes a script into a shell that has no terminal, and its environment lacks the shell's variables.
    bare = ["env", "-u", "KITBOX_HOME", "ssh", "-T"]
    assert kitbox.host(*bare, "dev.kitbox", input="pwd\nkill -TERM $$\n", status=143).out == "/home/agent\n"
    assert ssh(kitbox, "root@dev.kitbox", "id -u; pwd").out == "0\n/root\n"
    assert "has no user 'bob'" in ssh(kitbox, "bob@dev.kitbox", "true", status=255).err
    assert ssh(kitbox, "big.one.kitbox", "echo $SANDBOX_NAME").out == "Big.One\n"
    assert "no sandbox" in ssh(kitbox, "other.kitbox", "true", status=255).err
    aliased = kitbox.write("aliased", (kitbox.home / ".ssh/config").read_text().removesuffix(EVERY_HOST)
                           + "Host dev\n  HostName big.one.kitbox\nMatch final all\n")
    assert "'dev' is an alias" in ssh(kitbox, "-F", aliased, "dev", "true", status=255).err
    assert sorted(path.name for path in (kitbox.home / ".ssh").iterdir()) == ["config"]

    escapes = r"printf '\33]52;c;aGk=\7\r\n\0'"
    assert ssh(kitbox, "dev.kitbox", escapes).out == "\33]52;c;aGk=\7\r\n\0"
    endless = kitbox.spawn("ssh", "dev.kitbox", "yes")
    assert endless.stdout.readline() == b"y\n"
    endless.stdout.close()
    assert endless.wait(30) == 141

    # With its reader gone, ssh closes the channel as soon as it has sent its input.
    with kitbox.write("sent", NOISE[:1 << 20]).open("rb") as sent:
        hasty = kitbox.spawn("ssh", "dev.kitbox", "head -c1; sleep 0.1; cat >got", stdin=sent.fileno())
    hasty.stdout.close()
    assert hasty.wait(30) == 0
    assert ssh(kitbox, "dev.kitbox", "sha256sum <got").out == f"{digest(NOISE[1:1 << 20])}  -\n"


def test_a_terminal_follows_its_size_and_keys_and_is_filtered(kitbox, debian):
    box = set_up(kitbox, debian)
    terminal = kitbox.terminal("-c", "stty erase ^H; exec ssh dev.kitbox", program="sh", rows=30, columns=100)
    terminal.expect(r"\$ ")
    terminal.send('echo "$PWD $TERM $(stty size) $(stty -a | grep -o " erase = ..")"\n')
    terminal.expect(re.escape(f"{kitbox.workspace} xterm 30 100  erase = ^H"))
    terminal.resize(40, 120)
    terminal.send('until [ "$(stty size)" = "40 120" ]; do sleep 0.02; done; echo re""sized\n')
    terminal.expect("resized")
    terminal.send("printf 'a\\33]52;c;aGk=\\7b\\n'; sh -c 'echo sle\"\"eping; exec sleep 1000'\n")
    terminal.expect(r"ab\r\nsleeping")
    terminal.send("\x1a")
    terminal.expect("Stopped")
    terminal.send("kill -9 %1; disown; exit 3\n")
    assert terminal.wait() == 3
    assert "\33]52" not in terminal.output

    terminal = kitbox.terminal("-t", "dev.kitbox", "echo started; exec sleep 1001", program="ssh")
    terminal.expect("started")
    eventually(lambda: running_jobs(kitbox) == ["/bin/bash -c 'echo started; exec sleep 1001'"])
    terminal.process.kill()
    eventually(lambda: box.exec("pgrep", "-x", "sleep", status=None).status == 1)
    eventually(lambda: not processes.running("kitbox-ssh"))


def test_sftp_does_what_its_client_can_ask(kitbox, debian):
    box = set_up(kitbox, debian)
    kitbox.write("tree/deep/a b", NOISE, 0o640)
    os.utime(kitbox.workspace / "tree/deep/a b", (10**9, 10**9))
    kitbox.write("half", NOISE[:1 << 20])
    box.sh("mkdir ~/many; cd ~/many; touch $(seq 300); ln -s /proc/self/exe ~/planted")
    shown = sftp(kitbox, """
        pwd
        put -rpf tree
        cd tree/deep
        ls -l
        cp "a b" copied
        rename copied renamed
        ln renamed hard
        ln -s renamed soft
        chmod 604 soft
        chown -h 1000 soft
        put half resumed
        reput "tree/deep/a b" resumed
        reget resumed half
        mkdir gone
        chmod 2755 gone
        rmdir gone
        df
        ls -1 ../../many
    """).out
    assert "Remote working directory: /home/agent\n" in shown and "%Capacity" in shown
    assert re.search(rf"^-rw-r----- +\S+ agent +agent +{len(NOISE)} Sep +9 +2001 a b$", shown, re.MULTILINE)
    assert len(re.findall(r"many/\d+$", shown, re.MULTILINE)) == 300
    assert (kitbox.workspace / "half").read_bytes() == NOISE
    assert box.sh("cd ~/tree/deep; ls; readlink soft; stat -c '%a %h' hard; sha256sum <hard").out == (
        f"a b\nhard\nrenamed\nresumed\nsoft\nrenamed\n604 2\n{digest(NOISE)}  -\n")
    kitbox.host("scp", "-r", "dev.kitbox:~agent/tree", kitbox.home / "back")
    assert (kitbox.home / "back/deep/a b").read_bytes() == NOISE

    init = places.PROGRAMS / "kitbox-init"
    before = init.stat()
    for script, complaint in [("put half /etc/new", "Permission denied"), ("get /etc/shadow", "Permission denied"),
                              ("rename -l tree/deep/hard tree/deep/resumed", "Failure"), ("get nothing", "not found"),
                              (f"chmod {stat.S_IMODE(before.st_mode):o} planted", "Permission denied")]:
        assert complaint in sftp(kitbox, script, status=1).err
    assert init.stat().st_ctime_ns == before.st_ctime_ns
    sftp(kitbox, "put half /etc/new", "root@dev.kitbox")

    client = kitbox.spawn("ssh", "-s", "dev.kitbox", "sftp")
    client.stdin.write(b"This is not SFTP.")
    client.stdin.flush()
    assert client.stdout.read() == b""
    assert "the only subsystem is sftp" in ssh(kitbox, "-s", "dev.kitbox", "other", status=255).err

    # What SFTP leaves in a workspace is checked as a command's work is.
    kitbox.host("git", "init", "-q", kitbox.home / "made")
    kitbox.write(kitbox.home / "made/.git/hooks/post-checkout", "#!/bin/sh\n", 0o755)
    kitbox.host("scp", "-r", kitbox.home / "made", f"dev.kitbox:{kitbox.workspace}/")
    eventually((kitbox.workspace / "made/.git/hooks/post-checkout.disarmed").exists)


@pytest.mark.ns_only("takes rsync from the host")
@pytest.mark.accounts("nosubid")
def test_rsync_and_git_work_and_a_widening_is_refused(kitbox):
    def allow(host):
        return kitbox.mixin(oci.descriptor(oci.capability("network-policy@1", {"runtime": {"allow": [host]}})), "kit")

    set_up(kitbox, kits=[allow("a.test")])
    kitbox.write(kitbox.home / "tree/file", NOISE)
    kitbox.host("rsync", "-a", f"{kitbox.home}/tree/", "dev.kitbox:synced")
    kitbox.host("scp", "-r", "dev.kitbox:synced", kitbox.home / "back")
    assert (kitbox.home / "back/file").read_bytes() == NOISE
    ssh(kitbox, "dev.kitbox", "git init -q made && git -C made -c user.name=a -c user.email=a@a.test commit -qm first "
        "--allow-empty")
    assert kitbox.host("git", "clone", "-q", "dev.kitbox:made", kitbox.home / "clone").err == ""

    allow("b.test")
    refusal = ssh(kitbox, "dev.kitbox", "echo ran", input="y\n", status=255)
    assert refusal.out == "" and "+ connect to b.test" in refusal.err and "kitbox start --yes dev" in refusal.err
    kitbox("start", "--yes", "dev")
    assert ssh(kitbox, "dev.kitbox", "echo ran").out == "ran\n"


def test_forwarding_reaches_only_the_sandboxs_loopback(kitbox, debian, origins):
    site = origins.http("site.test")
    policy = oci.capability("network-policy@1", {"runtime": {"allow": ["site.test"]}})
    box = set_up(kitbox, debian, kits=[kitbox.mixin(oci.descriptor(policy))])
    server = kitbox.spawn("ssh", "dev.kitbox", f"python3 -c '{DIGEST_SERVER}'")
    port, local, socks = int(server.stdout.readline()), free_port(), free_port()
    master(kitbox, "-L", f"{local}:127.0.0.1:{port}", "-D", str(socks))
    connections = [socket.create_connection(("127.0.0.1", local)) for _ in range(30)]
    connections.append(through_socks(socks, "localhost", port))
    assert [exchange(each, NOISE[:i << 16]) for i, each in enumerate(connections)] == [
        digest(NOISE[:i << 16]) for i in range(31)]

    assert ssh(kitbox, "dev.kitbox", "curl -sS http://site.test/allowed").out == "ok\n"
    for host in ["site.test", origins.host("site.test"), "0.0.0.0", "127.0.0.1.site.test"]:
        refusal = ssh(kitbox, "-W", f"{host}:80", "dev.kitbox", input="GET / HTTP/1.0\r\n\r\n", status=255).err
        assert f"forwarding to {host} is refused" in refusal
    assert site.seen == ["GET /allowed"]
    # The host listens on this one.
    assert "nothing in the sandbox listens" in ssh(kitbox, "-W", f"localhost:{local}", "dev.kitbox", status=255).err

    for forwarding in [f"{free_port()}:localhost:{local}", f"/tmp/back.sock:localhost:{local}"]:
        result = ssh(kitbox, "-oExitOnForwardFailure=yes", "-N", "-R", forwarding, "dev.kitbox", status=255)
        assert "remote port forwarding failed" in result.err
    agent = kitbox.home / "agent"
    kitbox.spawn("ssh-agent", "-D", "-a", agent)
    eventually(agent.exists)
    result = ssh(kitbox, "-A", "-Y", "-oXAuthLocation=/bin/true", "dev.kitbox", 'echo "$SSH_AUTH_SOCK,$DISPLAY"',
                 env={"SSH_AUTH_SOCK": str(agent), "DISPLAY": ":77"})
    assert result.out == ",\n"
    assert "agent forwarding is refused" in result.err and "X11 forwarding is refused" in result.err
    assert box.sh("find /tmp /run -type s -name '*.sock' -o -name 'agent.*'").out == ""


def test_an_editors_server_outlives_its_connection_and_a_stop_ends_any(kitbox, debian):
    box = set_up(kitbox, debian)
    editor = kitbox.spawn("ssh", "-T", "dev.kitbox", "sh")
    editor.stdin.write(f"""python3 -c '{DIGEST_SERVER}' >port 2>&1 </dev/null &
        until grep . port; do sleep 0.02; done
        sleep 1000 2>&1 | sleep 1001 >/dev/null
    """.encode())
    editor.stdin.flush()
    port, local = int(editor.stdout.readline()), free_port()
    eventually(lambda: box.exec("pgrep", "-cf", "^sleep 100", status=None).out == "2\n")
    editor.kill()
    eventually(lambda: box.exec("pgrep", "-x", "sleep", status=None).status == 1 and not running_jobs(kitbox))

    connection, _ = master(kitbox, "-L", f"{local}:localhost:{port}")
    with socket.create_connection(("127.0.0.1", local)):
        assert exchange(socket.create_connection(("127.0.0.1", local)), b"x") == digest(b"x")
        kitbox("stop", "dev")
        assert connection.wait(30) == 255


@pytest.mark.ns_only("a VM refuses --pids-limit")
def test_a_sandbox_at_its_limit_of_processes_says_so(kitbox, debian):
    set_up(kitbox, debian, options=["--pids-limit", "16"])
    connection, shared = master(kitbox)
    fill = """
import os, time
try:
    while os.fork(): pass
except OSError:
    print("full", flush=True)
time.sleep(1000)
"""
    assert kitbox.spawn("ssh", *shared, "dev.kitbox", f"exec python3 -c '{fill}'").stdout.readline() == b"full\n"
    assert "limit of 16 processes" in ssh(kitbox, "dev.kitbox", "true", status=255).err
    assert "limit of 16 processes" in ssh(kitbox, *shared, "-s", "dev.kitbox", "sftp", status=255).err
    ssh(kitbox, *shared, "-W", "localhost:80", "dev.kitbox", status=255)
    assert b"--pids-limit" in connection.stderr.readline()


def test_a_command_that_ends_while_the_connection_is_backed_up_is_closed(kitbox, debian):
    set_up(kitbox, debian)
    connection, shared = master(kitbox)
    wait = f"echo up; until [ -e {kitbox.workspace}/go ]; do sleep 0.02; done"
    flood, brief = [kitbox.spawn("ssh", *shared, "dev.kitbox", f"{wait}; {then}") for then in ["yes", "sleep 0.3"]]
    assert flood.stdout.readline() == brief.stdout.readline() == b"up\n"
    servers = len(processes.running("kitbox-ssh"))
    connection.send_signal(signal.SIGSTOP)
    kitbox.write("go", "")
    eventually(lambda: len(processes.running("kitbox-ssh")) < servers)
    connection.send_signal(signal.SIGCONT)
    # Its input is still open, so only the server can close it.
    assert brief.wait(30) == 0


def test_a_stalled_channel_holds_up_no_other(kitbox, debian, sanitized):
    set_up(kitbox, debian)
    connection, shared = master(kitbox, "-oRekeyLimit=4M", "-oServerAliveInterval=1", "-oServerAliveCountMax=600")
    [server] = [pid for pid in processes.running("kitbox-ssh")
                if processes.status_of(pid)["PPid"] == str(connection.pid)]
    with open("/dev/zero", "rb") as zeros:
        deaf = kitbox.spawn("ssh", *shared, "dev.kitbox", "echo deaf; sleep 1000", stdin=zeros.fileno())
    unread = kitbox.spawn("ssh", *shared, "dev.kitbox", "yes")
    assert (deaf.stdout.readline(), unread.stdout.readline()) == (b"deaf\n", b"y\n")

    many = [kitbox.spawn("ssh", *shared, "dev.kitbox", f"cat; exit {i}") for i in range(12)]
    assert [(each.communicate(b"%d" % i, 60)[0], each.returncode) for i, each in enumerate(many)] == [
        (b"%d" % i, i) for i in range(12)]
    # It reads in small pieces, so the client is always ahead of it.
    echo = kitbox.spawn("ssh", *shared, "dev.kitbox", "dd bs=2k status=none", stderr=subprocess.DEVNULL)
    assert digest(echo.communicate(NOISE * 16, 120)[0]) == digest(NOISE * 16)
    assert sanitized or processes.peak_mebibytes(server) < 32

    deaf.kill()
    eventually(lambda: running_jobs(kitbox) == ["/bin/bash -c yes"])
    kitbox("stop", "dev")
    unread.stdout.close()
    assert connection.wait(30) == 255
    assert b"sandbox 'dev' has stopped" in connection.stderr.read()
