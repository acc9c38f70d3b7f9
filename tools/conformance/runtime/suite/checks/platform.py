"""sbx@1."""

from collections.abc import Mapping

from suite.driver import INSTANCE_VARIABLES, REFUSED
from suite.trial import WORKDIR, Trial, cap, check, lifecycle, variables

CONFLICTING = [f"{name}=from-the-image" for name in INSTANCE_VARIABLES]
OVERRIDES = [word for name, value in zip(INSTANCE_VARIABLES, ("/given", "given", "", "0"))
             for word in ("--env", f"{name}={value}")]


def instance(env: Mapping[str, str]) -> dict[str, str]:
    return {name: env[name] for name in INSTANCE_VARIABLES if name in env}


@check("sbx@1")
def agent_launch(t: Trial) -> None:
    workload = t.workload(user="other", env=CONFLICTING)
    exports = t.mixin("exports", args={name.lower(): {"default": "from-an-arg", "env": name}
                                       for name in INSTANCE_VARIABLES})
    box = t.create(workload, exports, *OVERRIDES)
    launch = variables(box.launched())
    own = instance(launch)
    t.expect("sbx@1/entrypoint-not-pid-one", launch["PROBE_PID"] != "1", "the entrypoint is PID 1")
    t.equal("sbx@1/honors-image-user", "the workload's user and home", [launch["PROBE_USER"], launch.get("HOME")],
            ["1234:1234:other", "/home/other"])
    t.expect("sbx@1/agent-launched-under-bash", launch.get("BASH_ENV_LOADED"), "BASH_ENV was not loaded")
    t.expect("sbx@1/environment-provided", own.get("IS_SANDBOX") == "1" and own.get("SANDBOX_ID") and
             own.get("SANDBOX_NAME"), f"the workload has {own}")
    id = "sbx@1/environment-authoritative"
    t.expect(id, not {"from-the-image", "from-an-arg", "given", "/given", "", t.adapter.sentinel} & set(own.values()),
             f"an input won: {own}")
    t.equal(id, "a command's values despite overrides", instance(box.environment("--cwd", "/opt", *OVERRIDES)), own)
    neighbour = instance(t.create(workload).environment())
    t.expect("sbx@1/identity-consistent", own.get("SANDBOX_NAME") == box.name and
             neighbour.get("SANDBOX_ID") != own.get("SANDBOX_ID"), f"{box.name} has {own}, and another {neighbour}")
    box.restart()
    t.equal("sbx@1/identity-stable", "the values after a restart", instance(variables(box.launched())), own)
    box.recreate()
    t.equal("sbx@1/identity-stable", "the values after a recreate", instance(variables(box.launched())), own)
    box.remove()
    t.expect("sbx@1/identity-new-after-deletion",
             t.create(workload, name=box.name).environment().get("SANDBOX_ID") != own.get("SANDBOX_ID"),
             "a new sandbox of the same name has the old id")


@check("sbx@1")
def workspace_modes(t: Trial) -> None:
    workload = t.workload(env=CONFLICTING)
    ids = {"internal": "protocol/workspace-internal", "host": "protocol/workspace-host",
           "cloned": "protocol/workspace-cloned", "none": "protocol/workspace-none"}
    judged = set()
    for mode in ids:
        answer = t.attempt(workload, "--workspace-mode", mode)
        if (answer.status, answer.err.strip()) == (REFUSED, f"unsupported workspace mode: {mode}"):
            t.record(ids[mode], "skip", answer.err.strip())
            continue
        t.expect(ids[mode], answer.status == 0, str(answer))
        if answer.status == 0:
            id = "sbx@1/environment-authoritative" if mode == "none" else "sbx@1/workspace-at-workdir"
            t.equal(id, f"WORKSPACE_DIR in the mode {mode}", variables(t.boxes[-1].launched()).get("WORKSPACE_DIR"),
                    None if mode == "none" else WORKDIR)
            judged.add(id)
    for id in {"sbx@1/environment-authoritative", "sbx@1/workspace-at-workdir"} - judged:
        t.record(id, "skip", "the adapter arranges no such workspace")


@check("sbx@1", "lifecycle@1")
def platform_in_hooks(t: Trial) -> None:
    file = {"path": "/probe/expanded", "content": "${{ kit.env.SANDBOX_NAME }} ${{ kit.env.SANDBOX_ID }}"}
    asking = t.mixin("asking", lifecycle("env >/probe/install", "env >/probe/startup; id -u >/probe/user", [file],
                                         env=INSTANCE_VARIABLES))
    silent = t.mixin("silent", cap("lifecycle@1", {"startup": [{"command": "env >/probe/silent"}]}))
    box = t.create(t.workload(user="other"), asking, silent)
    own = instance(variables(box.launched()))
    t.equal("sbx@1/environment-hooks", "the values of two hooks that list them, and of one that does not",
            [instance(variables(text or "IS_SANDBOX=no hook ran"))
             for text in box.read("/probe/install", "/probe/startup", "/probe/silent")], [own, own, {}])
    t.equal("sbx@1/honors-image-user", "the user of a startup hook, and a file's owner",
            box.sh("cat /probe/user; stat -c %u:%g /probe/expanded").split(), ["1234", "1234:1234"])
    t.env["SANDBOX_NAME"] = "renamed-on-the-host"
    box.restart()
    t.equal("sbx@1/environment-expanded", "a file made from them, after a restart", box.text("/probe/expanded"),
            f"{own['SANDBOX_NAME']} {own['SANDBOX_ID']}")
