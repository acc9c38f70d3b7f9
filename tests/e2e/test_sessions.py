"""Driving an agent's sessions: headless, on a terminal, and over ACP."""

import json

import pytest

from world import oci

# Prints whether it has a terminal, then its arguments. With "wait", it stays until its input ends.
AGENT = """#!/usr/bin/python3
import json, os, sys
print(json.dumps([os.isatty(0), *sys.argv[1:]]), flush=True)
if "wait" in sys.argv:
    sys.stdin.read()
"""
# Answers each request with what it was sent, and writes the line in "emit" first.
ADAPTER = """#!/usr/bin/python3
import json, os, sys
print("a log line", file=sys.stderr)
for line in sys.stdin:
    message = json.loads(line)
    if "method" not in message:
        print(json.dumps({"method": "answered", "params": message}), flush=True)
        continue
    if "emit" in message["params"]:
        print(message["params"]["emit"])
    here = [os.getuid(), os.isatty(0), os.getcwd(), os.environ.get("FLAVOUR"), os.environ["KEY"]]
    result = {"params": message["params"], "here": here, "sessionId": "fresh", "protocolVersion": 7}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""
LIST = ["printf", r"newest\r\n\nolder one\n"]
HEADLESS = oci.capability("agent-sessions@1", {
    "prompt": ["--say={{.Prompt}}", "{{.Prompt}}"], "resume": ["--resume", "{{.SessionID}}"], "list": LIST})
TERMINAL = {"prompt": ["{{.Prompt}}"], "resume": ["-r", "{{.SessionID}}"], "continue": [], "list": LIST}
AWKWARD = "it's \"$(x)\" {{.Prompt}}\n\\"


@pytest.fixture
def workload(kitbox):
    def make(*capabilities, **fields):
        files = {"opt/agent": oci.program(AGENT), "opt/adapter": oci.program(ADAPTER)}
        config = oci.DEBIAN_CONFIG | {"Entrypoint": ["/opt/agent"], "Cmd": ["--default"]}
        declared = oci.descriptor(*capabilities, kind="workload", **fields)
        return oci.write_kit(kitbox.home / "agent", "agent", declared, [oci.debian_layer(), files], config)
    return make


def on_terminal(kitbox, *args):
    terminal = kitbox.terminal("run", *args)
    seen = json.loads(terminal.expect(r"\[(true|false).*\]\r?\n").group())
    assert terminal.wait() == 0
    return seen


@pytest.mark.requirement("agent-sessions@1/headless-from-launch-argv", "agent-sessions@1/raw-value-substitution",
                         "agent-sessions@1/list-parses-stdout", "agent-sessions@1/absent-verb-unsupported",
                         "agent-sessions@1/declaration-grants-nothing")
def test_headless_verbs(kitbox, workload):
    kitbox("create", "--name", "box", workload(HEADLESS), ".")
    assert kitbox("inspect", "box", "--json").json()["surface"] == []
    assert kitbox("run", "box", "--prompt", AWKWARD).json() == [False, "--default", f"--say={AWKWARD}", AWKWARD]
    assert kitbox("sessions", "box").out == "newest\nolder one\n"
    older = kitbox("sessions", "box", "--json").json()["sessions"][1]
    assert kitbox("run", "box", "--resume", older, "--", "-v").json() == [False, "--default", "--resume", older, "-v"]
    assert "continue is unsupported" in kitbox("run", "box", "--continue", status=125).err
    assert "cannot be combined" in kitbox("run", "box", "--continue", "--prompt=x", status=125).err
    assert on_terminal(kitbox, "box", "--resume=a") == [False, "--default", "--resume", "a"]
    assert on_terminal(kitbox, "box") == [True, "--default"]
    assert "list is unsupported" in kitbox("sessions", kitbox.create().name, status=125).err


@pytest.mark.requirement(
    "agent-interactive-sessions@1/interactive-from-launch-argv", "agent-interactive-sessions@1/terminal-attached",
    "agent-interactive-sessions@1/raw-value-substitution", "agent-interactive-sessions@1/list-parses-stdout",
    "agent-interactive-sessions@1/absent-verb-unsupported", "agent-interactive-sessions@1/declaration-grants-nothing")
def test_interactive_verbs(kitbox, workload):
    verbs = oci.capability("agent-interactive-sessions@1", TERMINAL | {"newSession": ["--new"]})
    kitbox("create", "--name", "box", workload(verbs), ".")
    assert kitbox("inspect", "box", "--json").json()["surface"] == []
    assert on_terminal(kitbox, "box") == [True, "--new"]
    assert on_terminal(kitbox, "box", "--prompt", AWKWARD) == [True, AWKWARD]
    assert on_terminal(kitbox, "box", "--continue") == [True]
    newest = kitbox("sessions", "box").out.splitlines()[0]
    assert kitbox("run", "box", "--tty", "--resume", newest).json() == [True, "-r", "newest"]
    assert "sessionPicker is unsupported" in kitbox("run", "box", "--tty", "--pick", status=125).err
    assert "add --tty" in kitbox("run", "box", "--continue", status=125).err


@pytest.mark.requirement("lifecycle@1/interactive-launch",
                         "agent-interactive-sessions@1/absent-new-session-is-lifecycle-launch")
def test_a_terminal_run_takes_the_interactive_tail(kitbox, workload):
    verbs = oci.capability("agent-interactive-sessions@1", TERMINAL | {"sessionPicker": ["--pick"]})
    box = kitbox.create(workload(verbs, HEADLESS, oci.capability("lifecycle@1", {"interactive": ["--tui"]}))).name
    assert on_terminal(kitbox, box, "--", "more") == [True, "--tui", "more"]
    assert on_terminal(kitbox, box, "--pick") == [True, "--pick"]
    assert on_terminal(kitbox, box, "--headless") == [False, "--default"]
    assert kitbox("run", box).json() == [False, "--default"]


class Editor:
    def __init__(self, kitbox, *args):
        self.process = kitbox.start("acp", *args)

    def read(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        return self.read()

    def close(self):
        out, err = self.process.communicate(timeout=30)
        assert (self.process.returncode, out) == (0, b"")
        return err.decode()


@pytest.fixture
def acp_box(kitbox, workload):
    def adapter(agent, **more):
        return oci.capability("acp@1", {"agent": agent, "command": ["/opt/adapter"], **more})

    kitbox.set_secret("model", "made-up-model-key")
    key = oci.capability("credential@1", {"service": "model", "phase": "runtime", "apiKey": {"name": "KEY"}})
    verbs = oci.capability("agent-interactive-sessions@1", TERMINAL)
    main = workload(HEADLESS, verbs, key, adapter("one", env={"FLAVOUR": "mint"}), provides=["one@1.0.0"])
    others = kitbox.mixin(oci.descriptor(adapter("two"), adapter("absent"), provides=["two@1.0.0"]))
    return kitbox.create(main, kits=[others])


@pytest.mark.requirement("acp@1/sandbox-launch", "acp@1/provided-agent", "acp@1/negotiated-features",
                         "acp@1/no-host-io")
def test_an_editor_reaches_the_adapter_and_the_adapter_not_the_host(kitbox, acp_box):
    for agent in [[], ["absent"]]:
        refusal = kitbox("acp", acp_box.name, *agent, status=125).err
        assert "/one" in refusal and "/two" in refusal and "absent" not in refusal
    editor = Editor(kitbox, acp_box.name, "one")
    offered = {"fs": {"readTextFile": True}, "terminal": True, "_meta": {"terminal-auth": True, "other": 1}}
    result = editor.ask("initialize", protocolVersion=7, clientCapabilities=offered)["result"]
    assert result["params"] == {"protocolVersion": 7, "clientCapabilities": {"_meta": {"other": 1}}}
    assert result["protocolVersion"] == 7
    assert result["here"] == [1000, False, str(kitbox.workspace), "mint", "made-up-model-key"]
    assert acp_box.sh("echo ${FLAVOUR:-none}").out == "none\n"

    for method in ["fs/read_text_file", "terminal/create", r"\u0066s/write_text_file"]:
        assert "result" in editor.ask("x", emit='{"id": 9, "method": "%s", "params": {}}' % method)
        assert editor.read()["params"]["error"]["code"] == -32601
    assert "result" in editor.ask("x", emit='[{"id": 9, "method": "fs/read_text_file"}]')
    assert editor.ask("x", emit='{"method": "session/update", "Method": "fs/x"}') == {"method": "session/update"}
    editor.read()
    assert editor.ask("x", big="é" * 1_000_000)["result"]["params"]["big"] == "é" * 1_000_000
    assert "a log line" in editor.close()


@pytest.mark.requirement("acp@1/session-identity", "acp@1/single-driver")
def test_a_session_has_one_driver(kitbox, acp_box):
    box = acp_box.name
    one, two = Editor(kitbox, box, "one"), Editor(kitbox, box, "two")
    one.ask("session/new")
    assert "result" in two.ask("session/load", sessionId="fresh")
    assert "over ACP" in kitbox("run", box, "--resume", "fresh", status=125).err
    assert "over ACP" in kitbox("run", box, "--tty", "--continue", status=125).err

    for how in [["--resume", "other"], ["--prompt", "hello"]]:
        run = kitbox.start("run", box, *how, "--", "wait")
        assert run.stdout.readline()
        assert "error" in one.ask("session/load", sessionId="other")
        run.communicate(timeout=30)
    assert "result" in one.ask("session/load", sessionId="other")

    one.ask("session/close", sessionId="fresh")
    kitbox("run", box, "--resume", "fresh")
    one.close()
    kitbox("run", box, "--resume", "other")
    two.close()
