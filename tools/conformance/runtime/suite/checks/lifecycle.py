"""lifecycle@1: hooks and files. The phases of network rules and credentials are judged with those types."""

from suite.images import Json
from suite.trial import Trial, cap, check, lifecycle, variables

BASELINE = {"PATH", "HOME", "HOSTNAME", "TERM", "PWD", "OLDPWD", "SHLVL", "_"}


@check("lifecycle@1")
def hooks_and_files(t: Trial) -> None:
    files: list[Json] = [{"path": "/home/agent/new/plain", "content": "declared"},
                         {"path": "/home/agent/strict", "content": "declared", "mode": "0400"},
                         {"path": "/home/agent/kept", "content": "declared", "overwrite": False}]
    hooks = lifecycle("sleep 0.3; id -u >>/probe/installs", "id -u >>/probe/starts", files)
    kit = t.mixin("hooks", hooks, at_launch="[ -s /probe/installs ] && echo installed; cat /home/agent/new/plain")
    box = t.create(t.workload(cap("lifecycle@1", {"interactive": ["tail"]})), kit)
    seen = box.launched("hooks").split()
    t.expect("lifecycle@1/install-before-entrypoint", "installed" in seen, "the entrypoint ran before the hook ended")
    t.expect("lifecycle@1/files-before-entrypoint", "declared" in seen, "the entrypoint ran without a declared file")
    t.equal("lifecycle@1/interactive-launch", "a headless launch's arguments", variables(box.launched())["PROBE_ARGS"],
            "<first><second word>")
    t.equal("lifecycle@1/default-users", "the users of install and startup hooks",
            box.read("/probe/installs", "/probe/starts"), ["0\n", "1000\n"], "warn")
    t.equal("lifecycle@1/files-written", "owners, a mode, and whether the agent can write",
            box.sh("cd; stat -c %u new/plain; stat -c '%u %a' strict; [ -w new/plain ] && echo writable").split(),
            ["1000", "1000", "400", "writable"])
    box.sh("cd; printf edited | tee new/plain >kept")
    box.restart()
    box.launched()
    t.equal("lifecycle@1/install-once", "runs of the install hook after a restart",
            box.text("/probe/installs").count("\n"), 1)
    t.equal("lifecycle@1/startup-every-boot", "runs of the startup hook after a restart",
            box.text("/probe/starts").count("\n"), 2)
    t.equal("lifecycle@1/files-overwrite-honored", "edited files after a restart",
            box.read("/home/agent/new/plain", "/home/agent/kept"), ["declared", "edited"])
    box.recreate()
    box.launched()
    t.equal("lifecycle@1/install-once", "the install hook's trace after a recreate", box.read("/probe/installs"),
            [None])


@check("lifecycle@1")
def hook_environment(t: Trial) -> None:
    kit = t.mixin("hooks", lifecycle("env >/probe/install", "env >/probe/startup", env=["DECLARED"]))
    box = t.create(t.workload(env=["DECLARED=yes", "UNDECLARED=no"]), kit, "--env", "GIVEN=no")
    for phase in ("install", "startup"):
        seen = variables(box.text(f"/probe/{phase}"))
        t.equal("lifecycle@1/hook-env-restricted", f"what the {phase} hook has beyond the baseline",
                {name: seen[name] for name in seen.keys() - BASELINE}, {"DECLARED": "yes"})
        t.equal("lifecycle@1/baseline-values-sandbox-derived", f"the {phase} hook's values from the host",
                [name for name in seen.keys() & BASELINE if t.adapter.sentinel in seen[name]], [])
