"""Shell functions that make git repositories, for scripts on the host and in a sandbox."""

from world.kitbox import Kitbox

IDENTITY = {f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER")
            for what, value in (("NAME", "Tester"), ("EMAIL", "tester@example.test"))}
IDENTITY_OPTIONS = [f"--env={name}={value}" for name, value in IDENTITY.items()]
HELPERS = """commit() { (cd "${2:-.}"; echo "$1" > "$1"; git add -A; git commit -qm "$1"); }
repo() { git init -qb main "$1"; commit first "$1"; }
add() { git -c protocol.file.allow=always submodule -q add "$@"; }
"""


def on_host(kitbox: Kitbox, script: str) -> str:
    return kitbox.host("bash", "-euc", HELPERS + script, env=IDENTITY).out
