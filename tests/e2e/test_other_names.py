"""kitbox as `docker sandbox`, through the real client, and as `sbx`; and shell completion."""

import json
import shlex

import pytest

from world import oci
from world.kitbox import PROGRAM


def link(kitbox, path):
    kitbox.mkdir(path.parent)
    path.symlink_to(PROGRAM)
    return path


def test_the_docker_client_runs_the_commands_as_typed(kitbox, origins, registry):
    link(kitbox, kitbox.home / ".docker/cli-plugins/docker-sandbox")
    config = {"Entrypoint": ["/bin/echo", "agent got"], "Cmd": []}
    agent = registry.push_workload("agent:1.0.0", oci.descriptor(kind="workload"), config=config)
    origins.http("api.test")

    def docker(line, **how):
        return kitbox.host("docker", "sandbox", *shlex.split(line.replace("claude", agent)), **how)

    def reaches():
        return docker("exec dev curl -sSf https://api.test/", status=None).status == 0

    assert docker("version").out.startswith("kitbox ")
    docker("create --name dev claude .")
    docker("exec -u root dev mkdir -p /some/path")
    assert docker('exec -e K=V -w /some/path dev bash -c "ls -la; echo $K $PWD"').out.endswith("V /some/path\n")
    assert docker("exec -i dev cat", input="piped").out == "piped"
    assert docker("exec -t dev tty").out.startswith("/dev/pts/")
    docker("exec -d dev sleep 600")
    docker("exec dev pgrep -x sleep")
    docker("exec dev sh -c 'exit 7'", status=7)
    assert docker('run claude . -- -p "list the files"').out == "agent got -p list the files\n"
    assert docker('run dev -- -p "review this code"').out == "agent got -p review this code\n"

    for rule, expected in [("--policy allow", True), ("--policy deny", False), ("--allow-host api.test", True),
                           ("--bypass-host api.test", True), ("--block-cidr 203.0.113.0/24", False),
                           ("--remove 203.0.113.0/24", True), ("--block-host api.test", False)]:
        docker(f"network proxy dev {rule}")
        assert reaches() == expected, rule
    assert "api.test" in docker("network log dev").out

    assert docker("save dev").out == "dev:latest\n"
    docker("rm agent-project")
    kitbox.create(name="small").sh("echo saved > ~/note")
    docker("save small my-image:latest")
    docker("create --template my-image:latest --pull-template never host .")
    assert docker("exec host-project cat /home/agent/note").out == "saved\n"

    docker("stop dev")
    assert {each["name"]: each["status"] for each in docker("ls --json").json()["vms"]}["dev"] == "stopped"
    assert "dev" in docker("ls").out
    docker("rm dev")
    assert "--load-local-template" in docker("create --load-local-template claude .", status=1).err
    assert "--context" in kitbox.host("docker", "--context", "default", "sandbox", "ls", status=1).err
    assert "Usage: docker sandbox run" in docker("run --help").out

    docker("rm small host-project")
    kitbox.use_empty_store()
    docker("create host .")
    docker("reset", input="y\n")
    assert docker("ls -q").out == ""


def test_the_spellings_of_sbx(kitbox, origins):
    program = link(kitbox, kitbox.home / "bin/sbx")
    kitbox.use_empty_store()
    origins.http("a.test")

    def sbx(line, **how):
        return kitbox.host(program, *line.split(), **how)

    box = kitbox.create(name="dev")
    sbx("policy check network --sandbox dev a.test", status=2)
    sbx("policy allow network --sandbox dev a.test,b.test:443,10.99.0.0/24")
    assert sbx("policy check network --sandbox dev --json https://a.test/").json()
    assert box.exec("curl", "-sS", "https://a.test/").out == "ok\n"
    sbx("policy deny network dev a.test")
    assert box.exec("curl", "-sSf", "https://a.test/", status=None).status != 0
    assert [entry["decision"] for entry in sbx("policy log dev --json").json_lines()][-1] == "deny"
    assert "10.99.0.0/24" in sbx("policy ls").out and "b.test" in sbx("policy ls dev").out
    assert "--sandbox" in sbx("policy allow network a.test", status=1).err
    assert "--protocol" in sbx("policy allow network --sandbox dev --protocol udp a.test", status=1).err
    assert "unknown option '--cloud'" in sbx("--cloud ls", status=1).err
    assert sbx("template save dev mine:v1").out == "mine:v1\n"
    kitbox("policy", "ls", status=1)

    kitbox("stop", kitbox.create(name="idle").name)
    assert sbx("prune --dry-run").out == "idle\n"
    assert sbx("prune -f").out == "idle\n"
    kitbox.set_secret("service", "made-up-secret")
    sbx("reset -f --preserve-secrets")
    assert "service" in sbx("secret ls").out
    sbx("reset -f")
    assert "service" not in sbx("secret ls").out


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion(kitbox, shell):
    kitbox.create(name="dev-box")
    kitbox.write("some-file", "")
    link(kitbox, kitbox.home / "bin/kitbox")
    kitbox.env["PATH"] += f":{kitbox.home}/bin"
    cases = {"net": "network", "network proxy --allow-h": "--allow-host", "exec -u root de": "dev-box",
             "network proxy dev-box --policy de": "deny", "template load some-": "some-file"}
    if shell == "fish":
        for typed, word in cases.items():
            script = f"kitbox completion fish | source; complete -C {json.dumps('kitbox ' + typed)}"
            assert kitbox.host("fish", "--no-config", "-c", script).out.split() == [word]
        return
    start = {"bash": "bash --norc", "zsh": "zsh -f"}[shell]
    terminal = kitbox.terminal(*start.split(), columns=200, program="env")
    prepare = "bindkey -e; autoload -U compinit; compinit -uD; " if shell == "zsh" else ""
    terminal.send(f"{prepare}source <(kitbox completion {shell}); echo rea''dy\n")
    terminal.expect("ready")
    for typed, word in cases.items():
        terminal.send(f"kitbox {typed}\t")
        terminal.send("\x01echo got:\x05\n")
        terminal.expect(rf"got:kitbox .*{word}\r\n")
