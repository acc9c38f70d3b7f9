"""`make demo`: the main job, narrated, against a mock GitHub. It stops at the first step that misbehaves."""

import os
import sys
import textwrap

from world import github, places
from world.kitbox import Kitbox, Result
from world.network import wait_for
from world.origins import Origins

BOLD, DIM, GREEN, RED = "1", "2", "32", "31"


def show(text: str, style: str = "0", indent: int = 0) -> None:
    text = textwrap.indent(text.rstrip("\n"), " " * indent)
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(f"\033[{style}m{text}\033[0m" if coloured else text, flush=True)


def step(title: str) -> None:
    show(f"\n{title}", BOLD)


def check(holds: bool, claim: str) -> None:
    if not holds:
        show(f"FAILED: it is not true that {claim}", RED, 2)
        sys.exit(1)
    show(f"✓ {claim}", GREEN, 2)


def shell(kitbox: Kitbox, line: str) -> Result:
    """Runs exactly the line that it shows."""
    show(f"$ {line}", indent=2)
    result = kitbox.host("bash", "-c", f"exec 2>&1; PATH+=:{places.PROGRAMS}; {line}", status=None)
    if result.out:
        show(result.out, DIM, 4)
    return result


def start(kitbox: Kitbox) -> None:
    step("1. Store a token on the host")
    stored = shell(kitbox, "kitbox secret set github < ~/token.txt")
    check(stored.status == 0, "the token is stored")

    step("2. Start a sandbox from the host's own programs and a mixin that asks for GitHub")
    started = shell(kitbox, "kitbox run --name demo --yes host --kit ~/gh . -- printenv GH_TOKEN")
    check(started.status == 0 and github.TOKEN not in started.out, "GH_TOKEN holds only a placeholder inside")


def use_network(kitbox: Kitbox, origins: Origins) -> None:
    api, elsewhere = origins.http(github.API, github.api), origins.http("elsewhere.example")

    step("3. Call the API")
    answer = shell(kitbox, "kitbox exec demo curl -sS https://api.github.com/user")
    check('"login"' in answer.out, "GitHub received the real token, which the proxy added on the way")

    step("4. Delete a gist, which the mixin allows, and a repository, which it denies")
    shell(kitbox, "kitbox exec demo curl -sS -X DELETE https://api.github.com/gists/1")
    refusal = shell(kitbox, "kitbox exec demo curl -sS -X DELETE https://api.github.com/repos/a/b")
    check("/repos/**" in refusal.out, "the refusal names the rule")
    check(api.seen == ["GET /user", "DELETE /gists/1"], "GitHub saw the first request and never the second")

    step("5. Try a host that no Kit lists, ignoring the proxy variables")
    shell(kitbox, "kitbox exec demo curl -sS --noproxy '*' https://elsewhere.example/")
    check(elsewhere.connections == 0, "no connection reached it")

    step("6. Read what happened")
    wait_for(lambda: elsewhere.name in kitbox("network", "log", "demo").out, "the log")
    log = shell(kitbox, "kitbox network log demo")
    check("/repos/a/b" in log.out and github.TOKEN not in log.out, "both refusals are in the log, and no secret is")


def use_files(kitbox: Kitbox) -> None:
    step("7. Write in the workspace, and look outside it")
    shell(kitbox, "kitbox exec demo sh -c 'echo hello > note.txt'")
    shell(kitbox, "ls -l note.txt")
    note = kitbox.workspace / "note.txt"
    check(note.exists() and note.stat().st_uid == kitbox.uid, "the file is on the host, and is the user's own")
    outside = shell(kitbox, "kitbox exec demo cat ~/token.txt")
    check("No such file" in outside.out, "the rest of the user's home is not there")

    step("8. Clean up")
    shell(kitbox, "kitbox rm demo")
    check(kitbox("ls", "-q").out == "", "the sandbox is gone")


def main() -> None:
    show("This demo runs as a scratch user in a closed network, with a mock GitHub and a made-up token.")
    with Origins() as origins, Kitbox() as kitbox:
        kitbox.write(kitbox.home / "token.txt", github.TOKEN + "\n", 0o600)
        kitbox.write(kitbox.home / "gh/gh.yaml", github.MIXIN.read_text())
        start(kitbox)
        use_network(kitbox, origins)
        use_files(kitbox)
    show("\nEvery step behaved. The mixin is examples/gh/gh.yaml. For a sandbox of your own: build/kitbox run host .")


if __name__ == "__main__":
    main()
