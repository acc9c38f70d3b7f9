"""One case of each capability that test_vm.py and test_vm_docker.py leave out, in an unprivileged guest."""

import json
import socket
from pathlib import Path

import pytest

from world import oci
from world.kitbox import Kitbox
from world.network import wait_for

pytestmark = [pytest.mark.isolations("vm"), pytest.mark.usefixtures("isolation")]
BOOT_S = 300
SKILLS = "/home/agent/.tool/skills"
FILES = {
    "opt/agent": oci.program('#!/bin/sh\nif test -t 0; then echo "terminal $*"; else echo "headless $*"; fi\n'),
    "opt/adapter": oci.program("""#!/bin/sh\nread line; printf '{"id": 1, "result": {"asked": %s}}\\n' "$line"\n"""),
    "opt/review/SKILL.md": "bundled\n",
    "etc/apt/sources.list": "deb http://mirror.test/ ./\n",
}
CAPABILITIES = [
    oci.capability("long-running@1"),
    oci.capability("acp@1", {"agent": "one", "command": ["/opt/adapter"]}),
    oci.capability("agent-context@1", {"filename": "AGENTS.md", "content": "own words"}),
    oci.capability("agent-sessions@1", {"prompt": ["-p", "{{.Prompt}}"], "list": ["echo", "newest"]}),
    oci.capability("agent-interactive-sessions@1", {"continue": ["-c"]}),
    oci.capability("agent-skills@1", {"path": SKILLS}),
    oci.capability("agent-skill@1", {"path": "/opt/review"}),
    oci.capability("host-mount@1", {"path": "/cache"}),
    oci.capability("kit-registry@1"),
    oci.capability("port@1", {"container": 8080}),
    oci.capability("ssh-agent@1", {"phase": "runtime"}),
]


@pytest.fixture(scope="module")
def box(registry):
    with Kitbox("user", "vm") as kitbox:
        agent = {"SSH_AUTH_SOCK": str(kitbox.home / "agent")}
        kitbox.spawn("ssh-agent", "-D", "-a", agent["SSH_AUTH_SOCK"])
        kitbox.host("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", kitbox.home / "key")
        wait_for((kitbox.home / "agent").exists, "the agent")
        kitbox.host("ssh-add", kitbox.home / "key", env=agent)
        kitbox.write(Path(kitbox("skills").out.strip()) / "notes/SKILL.md", "shared\n")
        declared = oci.descriptor(*CAPABILITIES, kind="workload", provides=["one@1.0.0"])
        workload = oci.write_kit(kitbox.home / "kit", "agent", declared, [oci.debian_layer(), FILES],
                                 oci.DEBIAN_CONFIG | {"Entrypoint": ["/opt/agent"], "Cmd": []})
        yield kitbox.create(workload, options=["-m", "512m", "--allow-packages"], env=agent, timeout=BOOT_S)


def test_the_ssh_agent_signs(box):
    box.kitbox.write("key.pub", (box.kitbox.home / "key.pub").read_text())
    box.sh("ssh-keygen -Y sign -n git -f key.pub <<<text >signature")
    box.kitbox.host("ssh-keygen", "-Y", "check-novalidate", "-n", "git", "-s", "signature", input="text\n")
    assert [entry["namespace"] for entry in box.kitbox("ssh-log", box.name, "--json").json_lines()] == ["git"]


def test_context_and_skills_are_there_and_the_store_is_read_only(box):
    assert "kitbox sandbox" in box.exec("cat", "../AGENTS.md").out
    seen = box.sh(f"cd {SKILLS}; cat notes/SKILL.md review/SKILL.md; ! sudo touch notes/new").out
    assert seen == "shared\nbundled\n"


def test_a_host_mount_is_a_folder_of_the_users(box):
    box.sh("echo kept >/cache/file")
    [volume] = box.kitbox("volume", "ls", "--json").json()["volumes"]
    file = Path(volume["folder"]) / "file"
    assert (file.read_text(), file.stat().st_uid) == ("kept\n", box.kitbox.uid)


def test_sessions_headless_on_a_terminal_and_over_acp(box):
    assert box.kitbox("run", box.name, "--prompt", "hello").out == "headless -p hello\n"
    assert box.kitbox("sessions", box.name).out == "newest\n"
    terminal = box.kitbox.terminal("run", box.name, "--continue")
    terminal.expect("terminal -c")
    assert terminal.wait() == 0
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"clientCapabilities": {"terminal": True}}}
    answer = box.kitbox("acp", box.name, input=json.dumps(request) + "\n").json()
    assert answer["result"]["asked"]["params"] == {"clientCapabilities": {}}


def test_a_declared_port_is_published(box):
    server = ("use Socket; socket(S, AF_INET, SOCK_STREAM, 0); bind(S, sockaddr_in(8080, INADDR_ANY)); listen(S, 1);"
              "$| = 1; print qq(up\\n); accept(C, S); print C q(inside)")
    assert box.kitbox.start("exec", box.name, "perl", "-e", server).stdout.readline() == b"up\n"
    [port] = box.kitbox("ports", box.name, "--json").json()["ports"]
    with socket.create_connection(("127.0.0.1", port["hostPort"]), timeout=30) as client:
        assert client.makefile().read() == "inside"


def test_the_kit_registry_and_package_sources(box):
    tool, digest = "http://$KIT_REGISTRY/v2/tool/blobs", oci.digest(b"content")
    assert box.sh(f"curl -fsS -d content {tool}/uploads/?digest={digest}; curl -fsS {tool}/{digest}").out == "content"
    assert "mirror.test:80" in box.kitbox("network", "proxy", box.name).out


def test_a_saved_template_starts_with_the_changes(box):
    """In a second guest, whose root is small: a save reads all of it."""
    kitbox, small = box.kitbox, box.kitbox.create(options=["-m", "256m"], timeout=BOOT_S)
    kitbox("exec", "-u", "root", small.name, "sh", "-ec", "echo mine >/etc/note; touch shared")
    kitbox("save", small.name, "mine:v1", timeout=BOOT_S)
    script = f"cat /etc/note; test ! -e {kitbox.workspace}/shared"
    other = kitbox.mkdir(kitbox.home / "other")
    shown = kitbox("run", "--rm", "--isolation", "ns", "-t", "mine:v1", "host", other, "--", "sh", "-ec", script)
    assert shown.out == "mine\n"
