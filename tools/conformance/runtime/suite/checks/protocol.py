"""The adapter's own duties, and the refusal of what a runtime does not claim."""

from suite.driver import REFUSED
from suite.images import Json
from suite.trial import PREFIX, Trial, cap, check

UNKNOWN = "test.kit-tck/no-such-type@1"
# The core types, each with a valid config.
REQUESTS: dict[str, Json | None] = {
    **dict.fromkeys(["git-identity@1", "kit-registry@1", "long-running@1", "privileged@1", "sbx@1", "dockerd@1"]),
    **dict.fromkeys(["network-policy@1", "network-policy@2"], {"runtime": {"allow": ["a.kit-tck.test"]}}),
    **dict.fromkeys(["agent-context@1", "agent-context@2"], {"filename": "AGENTS.md", "content": "Text."}),
    **dict.fromkeys(["volume@1", "host-mount@1", "agent-skills@1"], {"path": "/data"}),
    **dict.fromkeys(["agent-sessions@1", "agent-interactive-sessions@1"], {"prompt": ["{{.Prompt}}"]}),
    "acp@1": {"agent": "probe", "command": ["true"]},
    "agent-skill@1": {"path": "/opt/skill"},
    "credential@1": {"service": "kit-tck", "phase": "runtime", "apiKey": {"name": "KEY", "proxyManaged": True}},
    "host-port@1": {"host": 5432},
    "lifecycle@1": {"startup": [{"command": "true"}]},
    "port@1": {"container": 8080},
    "resources@1": {"cpu": 1},
    "ssh-agent@1": {"phase": "runtime"},
    "usb-device@1": {"vendorId": "ffff", "productId": "ffff"},
}


@check()
def verbs(t: Trial) -> None:
    workload = t.workload()
    box = t.create(workload)
    words = ["two words", "", "$HOME", "--env", "'\"*"]
    answer = box.call("exec", "--", "/bin/sh", "-c", 'printf "<%s>" "$@"; echo aside >&2; exit 7', "sh", *words)
    t.equal("protocol/exec-status", "the exit status", answer.status, 7)
    t.equal("protocol/exec-argv", "the output", answer.out, "".join(f"<{word}>" for word in words))
    t.equal("protocol/exec-no-terminal", "descriptors on a terminal",
            box.sh("for n in 0 1 2; do [ -t $n ] && echo $n; done"), "")
    t.equal("protocol/exec-identity", "the user", box.sh("id -u"), "1000\n")
    t.equal("protocol/exec-options", "the folder and a variable",
            box.call("exec", "--cwd", "/opt", "--env", "A=$b c", "--", "/bin/sh", "-c", 'echo "$PWD $A"').out,
            "/opt $b c\n")
    box.sh("echo kept >/probe/layer")
    box.restart()
    t.equal("protocol/restart-keeps-layer", "a file after stop and start", box.text("/probe/layer"), "kept\n")
    box.call("recreate").text()
    t.equal("protocol/recreate-discards-layer", "a file after recreate", box.read("/probe/layer"), [None])
    missing = t.attempt(workload.replace("/workload:", "/missing:"))
    t.expect("protocol/errors-are-not-refusals", missing.status not in (0, REFUSED) and missing.err,
             f"a Kit that does not exist must be an error, with a message: {missing}")


@check()
def unknown_types(t: Trial) -> None:
    workload = t.workload()
    box = t.create(workload, t.mixin("wish", cap(UNKNOWN, optional=True)))
    t.refused("SPEC-v3 §7.3/unknown-required-refused", "a required unknown type",
              t.attempt(workload, t.mixin("demand", cap(UNKNOWN))), [UNKNOWN])
    t.equal("SPEC-v3 §7.3/unknown-optional-skipped", "skipped records",
            [record["path"] for record in box.records("wish", "skipped")], ["capabilities[0]"])


@check()
def unclaimed_types(t: Trial) -> None:
    own_ids = {"host-mount@1": "host-mount@1/unadvertised-is-unmet",
               "lifecycle@1": "lifecycle@1/required-unsatisfiable-refused",
               "long-running@1": "long-running@1/required-unsatisfiable-refused"}
    general = "protocol/unclaimed-refused"
    for name in filter(t.claims, own_ids):
        t.record(own_ids[name], "skip", f"the runtime claims {name}")
    unclaimed = [name for name in REQUESTS if not t.claims(name)]
    if not set(unclaimed) - set(own_ids):
        t.record(general, "skip", "the runtime claims every other core type")
    files = {"/opt/skill/SKILL.md": "A skill.\n"}
    for number, name in enumerate(unclaimed):
        id = own_ids.get(name, general)
        required, optional = (t.workload(cap(name, REQUESTS[name], optional=optional), name=f"{stem}{number}",
                                         files=files, provides=["probe@1"])
                              for stem, optional in (("demand", False), ("wish", True)))
        t.refused(id, f"a required {name}", t.attempt(required), [PREFIX + name])
        box = t.create(optional)
        t.expect(id, box.records("wish", "skipped"), f"an optional {name} is not recorded as skipped")
        t.equal(id, f"the permissions with {name} skipped", box.surface(), {})
        box.remove()
