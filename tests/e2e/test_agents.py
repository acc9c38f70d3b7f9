"""The built-in Kits, built from their own recipes, with the vendors' real programs against mocks of their APIs."""

import functools
import os
import re
import shlex
import shutil
import subprocess

import pytest

from world import github, layouts, manual, mirrors, models, oci, places, processes, supplies, tools
from world.kitbox import Kitbox
from world.network import wait_for
from world.origins import Origins
from world.tmux import Window
from world.web import Response

BUILD_TIMEOUT = 900
QUESTION = "what is in this project?"


@pytest.fixture(scope="module")
def mirror():
    if not supplies.debs().exists() or not supplies.npm_packages("claude").exists():
        pytest.skip("scripts/fetch-agents has not run, or micromamba is missing")
    with Origins() as servers:
        yield mirrors.Mirrors(servers)


@pytest.fixture(scope="module")
def keeps_builds(mirror, registry):
    """One account for the whole file, whose builder finds the tests' base image under the default one's name."""
    with Kitbox() as kitbox:
        kitbox.use_empty_store()
        repository, tag = supplies.default("claude", "base").split(":")
        mirrors.push_base_image(registry, f"node:{tag}")
        tools.provide_builder(kitbox)
        mirror = f'[[registry]]\nprefix = "{repository}"\nlocation = "{registry.authority}/node"\ninsecure = true\n'
        kitbox.env["CONTAINERS_REGISTRIES_CONF"] = str(kitbox.write(kitbox.home / "registries.conf", mirror))
        yield kitbox


@pytest.fixture
def user(keeps_builds):
    kitbox = keeps_builds
    kitbox.write("notes.txt", "first\n")
    yield kitbox
    if names := kitbox("ls", "-q").out.split():
        kitbox("rm", "-f", *names)
    for volume in kitbox("volume", "ls", "--json").json()["volumes"]:
        kitbox("volume", "rm", volume["id"])
    shutil.rmtree(kitbox.state / "secrets", ignore_errors=True)


def refused_hosts(kitbox):
    return {entry["host"] for entry in kitbox("network", "log", "--json").json_lines() if entry["decision"] == "deny"}


def files_with(kitbox, sandbox, text):
    search = ["grep", "-rlsFf-", "/home", "/etc", "/tmp"]
    return kitbox("exec", "-i", sandbox, *search, input=text, status=None).out.split()


def install():
    """As root, with the programs under test. With a DESTDIR, no AppArmor profile goes into the real host's kernel."""
    command = ["make", "-C", places.SOURCE, "--old-file=all", "install", "DESTDIR=/"]
    subprocess.run(command, env=os.environ | {"KITBOX_BUILD": str(places.PROGRAMS)}, check=True)


@pytest.mark.ns_only("the tutorial's commands name no back end")
def test_the_tutorial_works_as_printed(user, origins):
    """It comes first, so that it meets a new user's empty store, and its build of `claude` serves the whole file."""
    not_typed = {
        "make": lambda: None,  # it has made the programs under test, and the account cannot write to the checkout
        "sudo make install": install,  # the account may not use sudo
    }
    model = origins.http("api.anthropic.com", models.anthropic)
    api = origins.http(github.API)
    with layouts.scratch("/usr"):
        shell = manual.Shell(user, models.KEY)
        for step in manual.steps("tutorial.md"):
            if isinstance(step, manual.File):
                user.write(user.home / step.path, step.text)
            elif step.typed in not_typed:
                not_typed.pop(step.typed)()
            else:
                status, printed = shell.run(step, BUILD_TIMEOUT)
                assert manual.is_all_of(step.shown, printed), f"$ {step.typed}\n{printed}The page shows:\n{step.shown}"
                assert status == 0 or "kitbox: not approved" in step.shown, f"$ {step.typed}\n{printed}"

    assert not_typed == {}
    assert {each.headers["x-api-key"] for each in model.requests if each.path == "/v1/messages"} == {models.KEY}
    assert models.KEY not in shell.terminal.output
    assert api.seen == ["GET /repos/docker/sandbox-kit-spec/issues"]


def test_claude_edits_the_workspace_with_a_key_that_it_never_holds(user, origins):
    command = "printenv ANTHROPIC_API_KEY >>notes.txt"
    held = []

    def answer(request):
        if b'"tool_use_id"' in request.body:
            [agent] = processes.running_inside("claude.exe")
            held.extend(text for text in [models.KEY, QUESTION] if processes.memory_holds(agent, text.encode()))
        return models.anthropic(request, command)

    api = origins.http("api.anthropic.com", answer)
    user.set_secret("anthropic", models.KEY)
    ran = user("run", "claude", ".", "--", "-p", QUESTION, timeout=BUILD_TIMEOUT)

    assert ran.out == models.ANSWER + "\n"
    assert (user.workspace / "notes.txt").read_text() == "first\nproxy-managed-anthropic\n"
    prompts = [request for request in api.requests if request.path == "/v1/messages"]
    assert {request.headers["x-api-key"] for request in prompts} == {models.KEY}
    assert QUESTION.encode() in prompts[-1].body and b"kitbox" in prompts[-1].body
    assert held == [QUESTION]
    assert files_with(user, "claude-project", QUESTION) and not files_with(user, "claude-project", models.KEY)
    assert refused_hosts(user) == set()

    user("recreate", "claude-project")
    [session] = user("sessions", "claude-project").out.split()
    origins_seen = len(api.requests)
    user("run", "claude-project", "--resume", session, input="and now?")
    assert any(QUESTION.encode() in each.body and b"and now?" in each.body for each in api.requests[origins_seen:])


def test_claude_opens_on_a_terminal_without_a_question(user, origins):
    origins.http("api.anthropic.com", models.anthropic)
    user.set_secret("anthropic", models.KEY)
    terminal = user.terminal("run", "claude", ".", "--prompt", QUESTION)
    terminal.expect(models.ANSWER.replace(" ", ".*"), BUILD_TIMEOUT)


def test_claude_finishes_its_task_without_a_terminal_and_attach_shows_the_conversation(user, origins):
    command = "touch began; until [ -e go ]; do sleep 0.1; done; echo done >>notes.txt"
    api = origins.http("api.anthropic.com", lambda request: models.anthropic(request, command))
    user.set_secret("anthropic", models.KEY)
    first = Window(user)
    first.tmux("set", "remain-on-exit", "on")
    first.enter(shlex.join(["exec", "kitbox", "run", *user.back_end(), "claude", ".", "--prompt", QUESTION]))
    wait_for(lambda: (user.workspace / "began").exists() or first.state("#{pane_dead}") != "0", "the task",
             BUILD_TIMEOUT)
    assert (user.workspace / "began").exists(), first.history()

    first.close()
    wait_for(lambda: not processes.running("kitbox"), "the terminal's command to end")
    user.write("go", "")
    wait_for(lambda: any(b'"tool_use_id"' in each.body for each in api.requests), "the task's result", 120)
    assert (user.workspace / "notes.txt").read_text() == "first\ndone\n"

    second = Window(user, rows=30, columns=100)
    second.enter("kitbox attach claude-project")
    second.wait(f"(?s){re.escape(QUESTION)}.*{models.ANSWER}.*^─{{100}}$", 120)

    second.press("C-z")
    second.wait(r"Stopped +kitbox attach", 120)
    second.wait_for_prompt()
    second.enter("clear; fg")
    second.wait("^─{100}$", 120)
    second.press("and the second question")
    second.wait("and the second question", 120)
    second.press("Enter")
    wait_for(lambda: any(b"and the second question" in each.body for each in api.requests), "the next request", 120)

    second.press("C-p", "C-q")
    second.wait("the job goes on")
    assert user("ls", "--json").json()["sandboxes"][0]["job"]["state"] == "working"


def test_a_first_login_inside_claude_is_captured_and_can_be_shared(user, origins):
    api = origins.http("api.anthropic.com", models.anthropic)
    origins.http("platform.claude.com", models.anthropic_login)
    terminal = user.terminal("run", "claude", ".", columns=1000)
    terminal.expect("Dark.*mode", BUILD_TIMEOUT)
    terminal.press_until("\r", "Paste.*code")
    terminal.send("made-up-code#made-up-state")
    terminal.press_until("\r", "Login.*successful")
    user("secret", "share", "anthropic", "--sandbox", "claude-project")

    assert user("run", "--name", "next", "claude", ".", "--prompt", QUESTION).out == models.ANSWER + "\n"
    assert api.requests[-1].headers["Authorization"] == f"Bearer {models.ACCESS_TOKEN}"
    for sandbox in ["claude-project", "next"]:
        assert "/home/agent/.claude/.credentials.json" in files_with(user, sandbox, "kitbox-sentinel")
        assert not files_with(user, sandbox, f"{models.ACCESS_TOKEN}\n{models.REFRESH_TOKEN}")
    user("network", "check", "next", "POST", "https://api.anthropic.com/api/oauth/claude_cli/create_api_key", status=2)


@pytest.mark.requirement("SPEC-v3 §3.5/workload-base-should-match-runtime", "sbx@1/posix-shell-present",
                         "sbx@1/bash-present", "sbx@1/bash-env-names-a-shipped-file",
                         "lifecycle@1/startup-idempotent-authors")
def test_the_base_has_its_tools_and_installs_packages_straight_after_create(user, mirror):
    mirror.publish({"name": "greet", "version": "1.0.0", "bin": {"greet": "greet.js"}},
                   {"greet.js": oci.program('#!/usr/bin/env node\nconsole.log("hello")')})
    told = user("create", "--name", "box", "claude", ".", timeout=BUILD_TIMEOUT).err
    sh = functools.partial(user, "exec", "box", "sh", "-ec")
    sh("npm install -g greet")
    assert sh("greet; command -v greet; id -un").out == "hello\n/usr/local/share/npm-global/bin/greet\nagent\n"
    sh('git --version; curl --version; wget --version; docker --version; sudo dockerd --version; test -w "$BASH_ENV"')
    sh("sudo apt-get -o APT::Update::Error-Mode=any update; python3 -m venv --without-pip /tmp/venv")
    index = re.search(r"https://([^/]+)/simple", sh("COLUMNS=999 pip install --help").out)[1]
    allowed = re.search("package sources allowed: (.*)", told)[1].split(", ")
    assert len(allowed) == 4 and {f"{mirrors.NPM}:80", f"{mirrors.APT}:80", f"{index}:443"} < set(allowed)

    before = sh("cat ~/.claude/.claude.json").out
    user("stop", "box")
    assert sh("cat ~/.claude/.claude.json").out == before

    user("create", "--name", "closed", "--no-allow-packages", "claude", ".")
    assert "403" in user("exec", "closed", "npm", "install", "-g", "greet", status=1).err
    user("create", "--name", "own", "-e", "NPM_CONFIG_REGISTRY=https://own.test/", "claude", ".")
    assert "own.test:443" in user("network", "proxy", "own").out


def test_the_real_gh_is_refused_a_repository_delete(user, origins):
    program = oci.Entry((places.TOOLS / "bin/gh").read_bytes(), 0o755)
    release = mirrors.tarball({"gh/bin/gh": program})
    site = origins.http("github.com", lambda _: Response(release))
    api = origins.http(github.API, github.api)
    user.set_secret("github", github.TOKEN)
    user("create", "--name", "box", "--kit", "gh", "host", ".", timeout=BUILD_TIMEOUT)
    version = supplies.default("gh", "version")
    assert site.seen == [f"GET /cli/cli/releases/download/v{version}/gh_{version}_linux_{oci.ARCHITECTURE}.tar.gz"]

    gh = functools.partial(user, "exec", "box", "/usr/local/bin/gh")
    assert gh("api", "user").json() == {"login": "demo"}
    assert gh("auth", "token").out == "proxy-managed-github\n"
    assert "403" in gh("repo", "delete", "acme/shop", "--yes", status=1).err
    assert "403" in gh("api", "-XDELETE", "repositories/1", status=1).err
    assert gh("api", "-XDELETE", "gists/1").json() == {"deleted": "/gists/1"}
    assert [seen for seen in api.seen if seen.startswith("DELETE")] == ["DELETE /gists/1"]


@pytest.mark.all_agents
@pytest.mark.parametrize("agent, service, host, mock, variable", [
    ("codex", "openai", "api.openai.com", models.openai, "OPENAI_API_KEY"),
    ("gemini", "google", "generativelanguage.googleapis.com", models.gemini, "GEMINI_API_KEY"),
], ids=["codex", "gemini"])
def test_an_agent_answers_a_prompt_and_resumes(user, origins, agent, service, host, mock, variable):
    api = origins.http(host, mock)
    user.set_secret(service, models.KEY)
    ran = user("run", "--name", "box", agent, ".", "--prompt", QUESTION, timeout=BUILD_TIMEOUT)
    assert ran.out.strip() == models.ANSWER
    assert user("exec", "box", "printenv", variable).out == f"proxy-managed-{service}\n"
    assert files_with(user, "box", QUESTION) and not files_with(user, "box", models.KEY)
    assert refused_hosts(user) == set()

    [session] = user("sessions", "box").out.split()
    user("run", "box", "--resume", session, input="and now?")
    assert any(QUESTION.encode() in each.body and b"and now?" in each.body for each in api.requests)


@pytest.mark.all_agents
def test_copilot_starts_and_presents_the_token(user, origins):
    api = origins.http(github.API, lambda _: Response.json({"message": "Bad credentials"}, 401))
    user.set_secret("copilot", github.TOKEN)
    ran = user("run", "copilot", ".", "--", "--version", timeout=BUILD_TIMEOUT)
    assert supplies.default("copilot", "version") in ran.out
    user("run", "copilot", ".", "--prompt", QUESTION, status=1)
    assert {request.headers["Authorization"] for request in api.requests} == {f"Bearer {github.TOKEN}"}


@pytest.mark.all_agents
def test_shell_runs_a_command_and_reaches_no_vendor(user):
    assert user("run", "shell", ".", "--", "cat", "notes.txt", timeout=BUILD_TIMEOUT).out == "first\n"
    user("network", "check", "shell-project", "https://api.anthropic.com/", status=2)


@pytest.mark.parametrize("name", [
    "claude", "gh",
    *(pytest.param(name, marks=pytest.mark.all_agents) for name in ("shell", "codex", "gemini", "copilot"))])
@pytest.mark.no_sandbox
def test_each_passes_the_kit_suite(user, origins, name):
    """It comes last, so that it finds them built."""
    origins.http("github.com", lambda _: Response(mirrors.tarball({"gh/bin/gh": oci.program("#!/bin/sh\n")})))
    user("kit", "build", name, "-t", f"built/{name}", timeout=BUILD_TIMEOUT)
    assert user("conformance", "kit", "--pull", "never", "--json", f"built/{name}").json()["findings"] == []
