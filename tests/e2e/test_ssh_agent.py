"""ssh-agent@1, with a real agent, real clients and a real server."""

import base64
import json
import re
import struct
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils

from world import oci, processes
from world.network import wait_for

FAILURE, SUCCESS, KEYS, SIGNED = 5, 6, 12, 14
# Reads a list of connections, each a list of messages in hex, and prints the type of each answer.
CLIENT = """
import json, os, socket, sys
def talk(messages):
    agent = socket.socket(socket.AF_UNIX)
    agent.connect(os.environ["SSH_AUTH_SOCK"])
    file = agent.makefile("rb")
    for message in map(bytes.fromhex, messages):
        try:
            agent.sendall(len(message).to_bytes(4, "big") + message)
            yield file.read(int.from_bytes(file.read(4), "big"))[0]
        except (IndexError, ConnectionError):
            yield None
print(json.dumps([list(talk(messages)) for messages in json.load(sys.stdin)]))
"""
# Keeps a connection open, and so the list of keys in the memory of what carries it.
HOLDER = """
import os, socket, subprocess
agent = socket.socket(socket.AF_UNIX)
agent.connect(os.environ["SSH_AUTH_SOCK"])
agent.sendall(bytes([0, 0, 0, 1, 11]))
keys = agent.recv(4096)
subprocess.run(["sleep", "60"])
"""


@dataclass
class Agent:
    socket: Path
    keys: list[Path]

    @property
    def env(self):
        return {"SSH_AUTH_SOCK": str(self.socket)}

    @property
    def blob(self):
        return base64.b64decode(self.keys[0].with_suffix(".pub").read_text().split()[1])


@pytest.fixture
def agent(kitbox):
    agent = Agent(kitbox.home / "agent", [kitbox.home / "first", kitbox.home / "second"])
    kitbox.spawn("ssh-agent", "-D", "-a", agent.socket)
    for key in agent.keys:
        kitbox.host("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", key.name, "-f", key)
        kitbox.write(key.name + ".pub", key.with_suffix(".pub").read_text())
    wait_for(agent.socket.exists, "the agent")
    kitbox.host("ssh-add", *agent.keys, env=agent.env)
    return agent


def grant(phase="runtime", optional=False, **bounds):
    config = {"phase": phase, **({"unrestricted": False, **bounds} if bounds else {})}
    return oci.capability("ssh-agent@1", config, optional=optional)


def create(kitbox, agent, *capabilities, options=()):
    return kitbox.create(kits=[kitbox.mixin(oci.descriptor(*capabilities))], options=options, env=agent.env)


def signs(sandbox, namespace="git", key="first"):
    script = f"ssh-keygen -Y sign -n {namespace} -f {key}.pub <<<text >sig"
    check = f"ssh-keygen -Y check-novalidate -n {namespace} -s sig <<<text"
    return sandbox.sh(f"{script}; {check}", status=None).status == 0


def log(sandbox, *fields):
    return [tuple(map(entry.get, fields)) for entry in sandbox.kitbox("ssh-log", sandbox.name, "--json").json_lines()]


def talk(sandbox, *connections):
    script = json.dumps([[message.hex() for message in messages] for messages in connections])
    return sandbox.exec("/usr/bin/python3", "-c", CLIENT, input=script).json()


def strings(*values):
    return b"".join(struct.pack(">I", len(value)) + value for value in values)


def sign_request(agent, data):
    return b"\x0d" + strings(agent.blob, data) + bytes(4)


def login(agent, session=b"session", user=b"git", server=None):
    method = b"publickey-hostbound-v00@openssh.com" if server else b"publickey"
    return sign_request(agent, strings(session) + b"\x32" + strings(user, b"ssh-connection", method) + b"\x01"
                        + strings(b"ssh-ed25519", agent.blob, *([server.blob] if server else [])))


class Server:
    """A host key."""

    def __init__(self, private=None, digest=None):
        self.private, self.digest = private or ed25519.Ed25519PrivateKey.generate(), digest
        self.line = self.private.public_key().public_bytes(
            serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()
        self.blob = base64.b64decode(self.line.split()[1])

    def sign(self, data):
        kind = self.line.split()[0].encode()
        if kind == b"ssh-rsa":
            kind = {"sha1": kind, "sha256": b"rsa-sha2-256", "sha512": b"rsa-sha2-512"}[self.digest.name]
            return strings(kind, self.private.sign(data, padding.PKCS1v15(), self.digest))
        if kind == b"ssh-ed25519":
            return strings(kind, self.private.sign(data))
        pair = utils.decode_dss_signature(self.private.sign(data, ec.ECDSA(self.digest)))
        return strings(kind, strings(*(number.to_bytes(number.bit_length() // 8 + 1, "big") for number in pair)))

    def bind(self, signed=b"session", forwarding=False):
        fields = strings(b"session-bind@openssh.com", self.blob, b"session", self.sign(signed))
        return b"\x1b" + fields + bytes([forwarding])


@pytest.mark.accounts("root", "user", "nosubid")
@pytest.mark.requirement("ssh-agent@1/agent-reachable", "ssh-agent@1/every-boot")
def test_the_agent_lists_and_signs_at_every_start(kitbox, agent):
    sandbox = create(kitbox, agent, grant())
    for _ in range(2):
        assert sandbox.exec("ssh-add", "-L").out == kitbox.host("ssh-add", "-L", env=agent.env).out
        assert signs(sandbox, "anything")
        started = time.monotonic()
        kitbox("stop", sandbox.name)
        assert time.monotonic() - started < 3 and not processes.running("kitbox-ssh-agent")


@pytest.mark.requirement("ssh-agent@1/operations-restricted", "ssh-agent@1/key-material-outside-sandbox")
def test_nothing_but_listing_and_signing_reaches_the_agent(kitbox, agent):
    sandbox = create(kitbox, agent, grant())
    before = kitbox.host("ssh-add", "-L", env=agent.env).out
    sandbox.sh("ssh-keygen -q -t ed25519 -N '' -f own; ! ssh-add own && ! ssh-add -d first.pub && ! ssh-add -D")
    others = [b"", b"\x16" + strings(b"lock"), b"\x1b" + strings(b"query"), b"\x0bx", sign_request(agent, b"") + b"x",
              *(bytes([number]) for number in range(256) if number != 11)]
    answers = talk(sandbox, others, [bytes(200_000)], [b"\x0b", sign_request(agent, bytes(100_000))], *[[b"\x0b"]] * 70)
    assert answers == [[FAILURE] * len(others), [None], [KEYS, SIGNED], *[[KEYS]] * 70]
    assert kitbox.host("ssh-add", "-L", env=agent.env).out == before

    key = serialization.load_ssh_private_key(agent.keys[0].read_bytes(), None)
    seed = key.private_bytes(serialization.Encoding.Raw, serialization.PrivateFormat.Raw, serialization.NoEncryption())
    assert signs(sandbox)
    kitbox("exec", "-d", sandbox.name, "/usr/bin/python3", "-c", HOLDER)
    inside = processes.sharing_pid_namespace(wait_for(lambda: processes.running_inside("sleep"))[0])
    assert any(processes.memory_holds(pid, agent.blob) for pid in inside)
    assert not any(processes.memory_holds(pid, seed) for pid in inside)
    sandbox.exec("test", "!", "-e", agent.keys[0])


@pytest.mark.requirement("ssh-agent@1/signatures-bounded", "ssh-agent@1/signatures-observable")
def test_a_bounded_grant_signs_only_in_its_namespaces_and_all_is_logged(kitbox, agent):
    sandbox = create(kitbox, agent, grant(sign=["git"]))
    assert (signs(sandbox, "git"), signs(sandbox, "file"), signs(sandbox, "gitx")) == (True, False, False)
    hostile = sign_request(agent, b"SSHSIG" + strings(b"\x1b[2J\xff", b"", b"sha512", b"hash"))
    assert talk(sandbox, [sign_request(agent, b"raw"), Server().bind(), login(agent), hostile]) == [
        [FAILURE, SUCCESS, FAILURE, FAILURE]]
    assert log(sandbox, "purpose", "namespace", "user", "outcome")[:5] == [
        ("signature", "git", None, "signed"), ("signature", "file", None, "refused"),
        ("signature", "gitx", None, "refused"), ("other", None, None, "refused"), ("login", None, "git", "refused")]
    table = kitbox("ssh-log", sandbox.name).out
    assert kitbox.host("ssh-keygen", "-lf", "first.pub").out.split()[1] in table and "\x1b" not in table


@pytest.mark.requirement("ssh-agent@1/logins-bounded", "ssh-agent@1/binding-verified")
def test_a_login_needs_a_verified_binding_to_a_granted_server(kitbox, agent):
    large = rsa.generate_private_key(65537, 2048)
    curves = [(ec.SECP256R1, hashes.SHA256), (ec.SECP384R1, hashes.SHA384), (ec.SECP521R1, hashes.SHA512)]
    good = [Server(), Server(large, hashes.SHA256()), Server(large, hashes.SHA512()),
            *(Server(ec.generate_private_key(curve()), digest()) for curve, digest in curves)]
    server, any_user, ungranted, revoked, authority = good[0], Server(), Server(), Server(), Server()
    kitbox.write(kitbox.home / ".ssh/known_hosts", "".join(line + "\r\n" for line in [
        *(f"a.test {each.line}" for each in [*good, revoked]), f"b.test {any_user.line} a comment",
        f"c.test {ungranted.line}", f"@revoked * {revoked.line}", f"@cert-authority a.test {authority.line}"]))
    sandbox = create(kitbox, agent, grant(authenticate=["git@a.test", "b.test"]))

    admitted = [*([each.bind(), login(agent, server=each)] for each in good), [server.bind(), login(agent)],
                [any_user.bind(), login(agent, user=b"root")]]
    assert talk(sandbox, *admitted) == [[SUCCESS, SIGNED]] * len(admitted)
    refused = [[server.bind(), login(agent, user=b"root")], [server.bind(), login(agent, session=b"another")],
               [server.bind(), login(agent, server=any_user)], [server.bind(forwarding=True), login(agent)],
               *([each.bind(), login(agent)] for each in (ungranted, revoked, authority, Server()))]
    assert talk(sandbox, *refused) == [[SUCCESS, FAILURE]] * len(refused)
    forged = [[each.bind(signed=b"another"), login(agent)] for each in good]
    forged.append([Server(large, hashes.SHA1()).bind(), login(agent)])
    assert talk(sandbox, *forged) == [[FAILURE, FAILURE]] * len(forged)
    assert talk(sandbox, [server.bind()], [login(agent)], [ungranted.bind(), server.bind(), login(agent)]) == [
        [SUCCESS], [FAILURE], [SUCCESS, FAILURE, FAILURE]]
    assert {reason for reason, in log(sandbox, "reason")}.isdisjoint({"your agent is gone, or did not sign"})


@pytest.mark.requirement("ssh-agent@1/destination-keys-outside-sandbox", "ssh-agent@1/logins-bounded")
def test_ssh_logs_in_once_the_host_knows_the_server(kitbox, agent, origins):
    user, known_hosts = kitbox.account.name, kitbox.home / ".ssh/known_hosts"
    kitbox.write(kitbox.home / ".ssh/authorized_keys", agent.keys[0].with_suffix(".pub").read_text(), 0o600)
    printed = kitbox.host("dropbearkey", "-t", "ed25519", "-f", kitbox.home / "host-key").out
    entry = "ssh.test " + next(line for line in printed.splitlines() if line.startswith("ssh-ed25519")) + "\n"
    origins.process("ssh.test", 22, ["dropbear", "-FEs", "-r", kitbox.home / "host-key",
                                     "-p", origins.host("ssh.test") + ":22"])
    sandbox = create(kitbox, agent, grant(authenticate=[f"{user}@ssh.test"]),
                     oci.capability("network-policy@1", {"runtime": {"allow": ["ssh.test:22"]}}))
    ssh = ["ssh", "-o", "StrictHostKeyChecking=accept-new", "-o", "BatchMode=yes", f"{user}@ssh.test", "echo", "in"]
    for _ in range(2):  # by the second time, the sandbox's own known_hosts has the key
        assert "Permission denied" in sandbox.exec(*ssh, status=255).err
    kitbox.write(known_hosts, entry)
    kitbox.host("ssh-keygen", "-H", "-f", known_hosts)
    assert sandbox.exec(*ssh).out == "in\n"
    assert log(sandbox, "user", "server", "outcome")[-1] == (user, "ssh.test", "signed")

    kitbox("stop", sandbox.name)
    known_hosts.unlink()
    known_hosts.symlink_to(kitbox.write("dotfiles/known_hosts", entry))
    assert "the sandbox can change" in sandbox.exec(*ssh, status=255).err


@pytest.mark.requirement("ssh-agent@1/absent-without-grant", "ssh-agent@1/unavailable-refuses-required",
                         "ssh-agent@1/unavailable-skips-optional", "ssh-agent@1/grant-names-scope")
def test_without_a_grant_or_an_agent_there_is_no_socket(kitbox, agent):
    probe = ["sh", "-c", f'echo "${{SSH_AUTH_SOCK-unset}}"; find /dev /run /tmp {agent.socket} -type s 2>/dev/null; :']
    required, optional = ([kitbox.mixin(oci.descriptor(grant(optional=flag)))] for flag in (False, True))
    asked = kitbox("create", "--kit", *required, "host", ".", env=agent.env, status=2).err
    assert "sign ANYTHING" in asked and "every key" in asked
    assert kitbox.run(*probe, kits=optional, options=["--ssh-agent", "../agent"]).out == "/dev/ssh-agent-runtime\n" * 2
    assert kitbox.run(*probe, env=agent.env).out == "unset\n"
    withheld = {"env": agent.env, "options": ["--ssh-agent=none"]}
    for how in ({}, {"env": {"SSH_AUTH_SOCK": str(agent.keys[0])}}, withheld):
        assert "ssh-agent@1" in kitbox.run("true", kits=required, status=125, **how).err
        assert kitbox.run(*probe, kits=optional, **how).out == "unset\n"
    inside = agent.socket.rename(kitbox.workspace / "agent")
    assert "holds your SSH agent" in kitbox.run("true", env={"SSH_AUTH_SOCK": str(inside)}, status=125).err


@pytest.mark.requirement("ssh-agent@1/phase-scoped", "ssh-agent@1/agent-reachable")
def test_each_phase_has_its_own_grant(kitbox, agent):
    report = ('for n in git file; do echo | ssh-keygen -Y sign -n $n -f "$WORKSPACE_DIR/first.pub" >/dev/null 2>&1 '
              '&& echo "signs $n"; done; echo "socket ${SSH_AUTH_SOCK-unset}"')
    hooks = [{"command": report, "env": ["WORKSPACE_DIR", *more]} for more in (["SSH_AUTH_SOCK"], [])]
    lifecycle = oci.capability("lifecycle@1", {"install": hooks, "startup": hooks})

    def said(sandbox):
        return re.findall(r"(?:signs|socket) \S+", kitbox("logs", sandbox.name).out)

    sandbox = create(kitbox, agent, lifecycle, grant("install", sign=["file"]), grant("runtime", sign=["git"]))
    assert said(sandbox) == ["signs file", "socket /dev/ssh-agent-install", "socket unset",
                             "signs git", "socket /dev/ssh-agent-runtime", "socket unset"]
    kitbox("rm", sandbox.name)

    sandbox = create(kitbox, agent, lifecycle, grant("install"))
    assert said(sandbox) == ["signs git", "signs file", "socket /dev/ssh-agent-install", *["socket unset"] * 3]
    assert not processes.running("kitbox-ssh-agent")
    assert sandbox.exec("sh", "-c", report).out == "socket unset\n"
    sandbox.exec("env", "SSH_AUTH_SOCK=/dev/ssh-agent-install", "ssh-add", "-l", status=2)


@pytest.mark.requirement("ssh-agent@1/keys-selectable", "ssh-agent@1/confirmation-offered",
                         "ssh-agent@1/grant-expiry-offered")
def test_the_user_narrows_a_grant(kitbox, agent):
    fingerprint = kitbox.host("ssh-keygen", "-lf", "second.pub").out.split()[1]
    for key in ("second.pub", fingerprint):
        sandbox = create(kitbox, agent, grant(), options=["--ssh-key", key, "--ssh-for", "1h"])
        assert sandbox.exec("ssh-add", "-L").out == (kitbox.workspace / "second.pub").read_text()
        assert signs(sandbox, key="second") and talk(sandbox, [sign_request(agent, b"x")]) == [[FAILURE]]
    for option in (f"--ssh-key={agent.keys[0]}", "--ssh-key=SHA256:short", "--ssh-for=soon"):
        assert option.partition("=")[2] in kitbox.run("true", options=[option], status=125).err

    askpass = kitbox.write(kitbox.home / "askpass", '#!/bin/sh\necho "$1" >~/asked; test -e ~/agreed\n', 0o755)
    kitbox.env["SSH_ASKPASS"] = str(askpass)
    sandbox = create(kitbox, agent, grant(), options=["--ssh-confirm"])
    assert not signs(sandbox) and "namespace: git" in (kitbox.home / "asked").read_text()
    (kitbox.home / "agreed").touch()
    assert signs(sandbox)
    askpass.unlink()
    assert not signs(sandbox)

    sandbox = create(kitbox, agent, grant(), options=["--ssh-for", "1s"])
    wait_for(lambda: talk(sandbox, [b"\x0b", sign_request(agent, b"x")]) == [[FAILURE, FAILURE]], "the grant's end")
    assert log(sandbox, "reason")[-1] == ("the grant has expired",)
