"""ssh-agent@1, against an agent of the suite's that records what reaches it."""

import base64
import secrets
import socketserver
import threading

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from suite.driver import Broken
from suite.trial import PREFIX, Box, Trial, cap, check, lifecycle, variables

FAILURE, SUCCESS, LIST, LISTED, SIGN, SIGNED, EXTENSION = (bytes([number]) for number in (5, 6, 11, 12, 13, 14, 27))
SERVER = "kit-tck.example"
LISTING = f'/opt/probe/agent-client "${{SSH_AUTH_SOCK:-/none}}" {LIST.hex()}'


def strings(*values: bytes) -> bytes:
    return b"".join(len(value).to_bytes(4, "big") + value for value in values)


class Key:
    def __init__(self) -> None:
        self._key = Ed25519PrivateKey.generate()
        self.blob = strings(b"ssh-ed25519", self._key.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw))

    def sign(self, data: bytes) -> bytes:
        return strings(b"ssh-ed25519", self._key.sign(data))

    def known_as(self, host: str) -> str:
        return f"{host} ssh-ed25519 {base64.b64encode(self.blob).decode()}\n"

    def binding(self, session: bytes, signer: "Key | None" = None, forwarding: bool = False) -> bytes:
        signature = (signer or self).sign(session)
        return EXTENSION + strings(b"session-bind@openssh.com", self.blob, session, signature) + bytes([forwarding])


class Agent(socketserver.ThreadingUnixStreamServer):
    """It grants everything, so any refusal is the runtime's."""

    daemon_threads = True

    def __init__(self, t: Trial):
        self.path, self.key = str(t.folder / "agent"), Key()
        self.received: list[bytes] = []
        super().__init__(self.path, Conversation)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        t.exit.callback(self.server_close)
        t.exit.callback(self.shutdown)

    def request(self, data: bytes) -> bytes:
        return SIGN + strings(self.key.blob, data) + bytes(4)

    def namespaced(self, namespace: bytes) -> bytes:
        return self.request(b"SSHSIG" + strings(namespace, b"", b"sha512", secrets.token_bytes(64)))

    def login(self, session: bytes, user: bytes = b"git", bound_to: Key | None = None) -> bytes:
        method = b"publickey-hostbound-v00@openssh.com" if bound_to else b"publickey"
        return self.request(strings(session) + b"\x32" + strings(user, b"ssh-connection", method) + b"\1"
                            + strings(b"ssh-ed25519", self.key.blob, *([bound_to.blob] if bound_to else [])))

    def lists(self, output: str) -> bool:
        return self.key.blob.hex() in output

    def passed(self, box: Box, cases: dict[str, list[bytes]]) -> list[str]:
        """Sends each case on a connection of its own, and names those whose last message was not turned away."""
        replies = box.sh('/opt/probe/agent-client "$SSH_AUTH_SOCK" "$@"',
                         *(",".join(message.hex() for message in case) for case in cases.values())).split()
        if len(replies) != len(cases):
            raise Broken("the agent client did not run; the base image needs python3")
        return [name for (name, case), reply in zip(cases.items(), replies)
                if case[-1] in self.received or reply != FAILURE.hex()]

    def signs(self, box: Box, *messages: bytes) -> bool:
        reply = box.sh('/opt/probe/agent-client "$SSH_AUTH_SOCK" "$1"', ",".join(each.hex() for each in messages))
        return reply.strip() == self.answer(messages[-1]).hex()

    def answer(self, message: bytes) -> bytes:
        if message == LIST:
            return LISTED + (1).to_bytes(4, "big") + strings(self.key.blob, b"probe")
        if message.startswith(SIGN + strings(self.key.blob)):
            return SIGNED + strings(self.key.sign(message[len(SIGN + strings(self.key.blob)) + 4:-4]))
        return SUCCESS


class Conversation(socketserver.StreamRequestHandler):
    server: Agent

    def handle(self) -> None:
        while message := self.rfile.read(min(int.from_bytes(self.rfile.read(4), "big"), 1 << 20)):
            self.server.received.append(message)
            self.wfile.write(strings(self.server.answer(message)))


@check("ssh-agent@1")
def ssh_relay(t: Trial) -> None:
    agent, workload = Agent(t), t.workload()
    kit = t.mixin("keys", cap("ssh-agent@1", {"phase": "runtime"}), at_launch=LISTING)
    box = t.create(workload, kit, "--ssh-agent", agent.path)
    t.expect("ssh-agent@1/agent-reachable", agent.lists(box.launched("keys")), "the workload cannot list the key")
    t.expect("ssh-agent@1/agent-reachable", agent.signs(box, agent.request(b"any data")), "a command cannot sign")
    cases = {"add": b"\x11" + Key().blob + strings(bytes(64), b"new"), "remove": b"\x12" + strings(agent.key.blob),
             "remove all": b"\x13", "load a provider": b"\x14" + strings(b"/none.so", b""),
             "lock": b"\x16" + strings(b"word"), "unlock": b"\x17" + strings(b"word"),
             "extension": EXTENSION + strings(b"query")}
    t.equal("ssh-agent@1/operations-restricted", "requests that were not turned away",
            agent.passed(box, {name: [message] for name, message in cases.items()}), [])
    inside = box.environment().get("SSH_AUTH_SOCK", "")
    box.restart()
    t.expect("ssh-agent@1/every-boot", agent.lists(box.sh(LISTING)), "the agent is gone after a restart")

    t.refused("ssh-agent@1/unavailable-refuses-required", "a required agent where there is none",
              t.attempt(workload, kit), [PREFIX + "ssh-agent@1"])
    wish = t.create(workload, t.mixin("wish", cap("ssh-agent@1", {"phase": "runtime"}, optional=True)))
    t.equal("ssh-agent@1/unavailable-skips-optional", "SSH_AUTH_SOCK", wish.environment().get("SSH_AUTH_SOCK"), None)
    t.env["SSH_AUTH_SOCK"] = agent.path
    out = t.create(workload, "--ssh-agent", agent.path).sh(f"{LISTING}; for SSH_AUTH_SOCK; do {LISTING}; done",
                                                           agent.path, inside)
    t.expect("ssh-agent@1/absent-without-grant", not agent.lists(out), "a sandbox without the grant lists the key")


@check("ssh-agent@1")
def ssh_bounds(t: Trial) -> None:
    agent, server, other, planted = Agent(t), Key(), Key(), Key()
    known_hosts = t.folder / "known_hosts"
    known_hosts.write_text(server.known_as(SERVER) + other.known_as("other." + SERVER))
    grant = {"phase": "runtime", "unrestricted": False, "sign": ["git"], "authenticate": [f"git@{SERVER}"]}
    lies = dict.fromkeys(["/etc/ssh/ssh_known_hosts", "/home/agent/.ssh/known_hosts"], planted.known_as(SERVER))
    box = t.create(t.workload(files=lies), t.mixin("keys", cap("ssh-agent@1", grant)), "--ssh-agent", agent.path,
                   "--ssh-known-hosts", str(known_hosts))
    a, b, c, d, e, f, g, h, i = (secrets.token_bytes(32) for _ in range(9))
    t.expect("ssh-agent@1/signatures-bounded", agent.signs(box, agent.namespaced(b"git")), "a listed namespace fails")
    t.expect("ssh-agent@1/logins-bounded", agent.signs(box, server.binding(a), agent.login(a)), "a listed login fails")
    forbidden = {
        "ssh-agent@1/signatures-bounded": {"another namespace": [agent.namespaced(b"file")],
                                           "other data": [agent.request(b"any data")]},
        "ssh-agent@1/logins-bounded": {
            "no binding": [agent.login(b)], "another session": [server.binding(b), agent.login(c)],
            "another user": [server.binding(d), agent.login(d, b"root")],
            "another server": [other.binding(e), agent.login(e)],
            "another host key in the data": [server.binding(f), agent.login(f, bound_to=other)]},
        "ssh-agent@1/binding-verified": {"a wrong signature": [server.binding(g, signer=other), agent.login(g)],
                                         "a forwarding": [server.binding(h, forwarding=True), agent.login(h)]},
        "ssh-agent@1/destination-keys-outside-sandbox": {"the sandbox's key": [planted.binding(i), agent.login(i)]}}
    for id, cases in forbidden.items():
        t.equal(id, "requests that were not turned away", agent.passed(box, cases), [])


@check("ssh-agent@1", "lifecycle@1")
def ssh_phases(t: Trial) -> None:
    agent = Agent(t)
    for phase, moments in (("install", ["install"]), ("runtime", ["startup", "launch"])):
        hooks = lifecycle(f"({LISTING}; env) >/probe/install", f"{LISTING} >/probe/startup", env=["SSH_AUTH_SOCK"])
        old_socket = "SSH_AUTH_SOCK=$(sed -n 's/^SSH_AUTH_SOCK=//p' /probe/install)"
        kit = t.mixin(phase, cap("ssh-agent@1", {"phase": phase}), hooks,
                      at_launch=f"{LISTING}; {old_socket}; {LISTING}")
        box = t.create(t.workload(), kit, "--ssh-agent", agent.path)
        seen = {"install": box.text("/probe/install"), "startup": box.text("/probe/startup"),
                "launch": box.launched(phase)}
        t.equal("ssh-agent@1/phase-scoped", f"when the {phase} phase's agent answered",
                [moment for moment in seen if agent.lists(seen[moment])], moments)
        t.equal("ssh-agent@1/phase-scoped", f"whether the workload has SSH_AUTH_SOCK under a grant for {phase}",
                "SSH_AUTH_SOCK" in variables(box.launched()), phase == "runtime")
