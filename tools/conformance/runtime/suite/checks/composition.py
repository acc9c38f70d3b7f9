"""Resolution, args, and declarations that merge or grant nothing."""

from typing import Any

from suite.driver import REFUSED
from suite.trial import Trial, cap, check, lifecycle


@check()
def resolution(t: Trial) -> None:
    workload = t.workload()
    tool = t.mixin("tool", provides=["tool@2.0.0"])
    needy = t.mixin("needy", requires=["tool >= 2"], integrates=["absent >= 1"], conflicts=["rival"])
    asking = t.mixin("asking", args={"word": {"required": True, "env": "WORD"}}, indexed=True)
    box = t.create(needy, asking, workload, tool, "--arg", "word=given")
    t.equal("SPEC-v3 §9.3/manifest-fallback", "the export of a Kit behind a bare index", box.environment().get("WORD"),
            "given")
    t.refused("SPEC-v3 §6/required-arg-supplied", "a missing required arg", t.attempt(workload, asking), invalid=True)
    t.refused("SPEC-v3 §5.3/closed-set", "an unmet requirement", t.attempt(workload, needy))
    t.refused("SPEC-v3 §5.3/conflicts-fail", "a conflict",
              t.attempt(workload, needy, tool, t.mixin("rival", provides=["rival@1"])))
    t.refused("SPEC-v3 §5.3/integrates-violation-fails", "an integration at the wrong version",
              t.attempt(workload, tool, t.mixin("picky", integrates=["tool < 2"])))
    t.refused("SPEC-v3 §5.3/one-provider-per-name", "two providers of a name",
              t.attempt(workload, tool, t.mixin("twin", provides=["com.docker.kit/tool@3.0.0"])))
    t.refused("SPEC-v3 §5.3/one-workload", "a set without a workload", t.attempt(tool))
    t.refused("SPEC-v3 §5.3/one-workload", "two workloads", t.attempt(workload, t.workload(name="second")))


@check("lifecycle@1")
def dependency_order(t: Trial) -> None:
    def link(name: str, **fields: Any) -> str:
        hooks = lifecycle(f"echo {name} >>/probe/install", f"echo {name} >>/probe/startup")
        return t.mixin(name, hooks, provides=[f"{name}@1"], **fields)

    # Neither the names nor either order of the arguments give the right one.
    kits = [link("alpha", requires=["omega"]), link("omega", integrates=["middle"]), link("middle")]
    for given in (kits, [kits[1], kits[0], kits[2]]):
        seen = t.create(t.workload(), *given).read("/probe/install", "/probe/startup")
        for id in ("SPEC-v3 §5.3/dependency-order", "lifecycle@1/hooks-dependency-order"):
            t.equal(id, "the order of install and startup hooks", seen, ["middle\nomega\nalpha\n"] * 2)


@check("lifecycle@1")
def expansion(t: Trial) -> None:
    names = ["FROM_IMAGE", "FROM_ARG", "FROM_USER", "EMPTIED"]
    workload = t.workload(env=[f"{name}=image" for name in names])
    files = [{"path": "/probe/env", "content": "|".join("${{ kit.env.%s }}" % name for name in names)},
             {"path": "/probe/args", "content": "${{ kit.args.word }} $HOME ${HOME}"}]
    args = {"word": {"default": "default"}, **{name.lower(): {"default": "arg", "env": name} for name in names[1:]}}
    kit = t.mixin("expand", lifecycle('local=shell; echo "${{ kit.args.word }} $local" >/probe/hook', files=files),
                  args=args)
    box = t.create(workload, kit, "--arg", "word=given", "--env", "FROM_USER=$user", "--env", "EMPTIED=")
    t.equal("SPEC-v3 §6/env-expanded", "a file made from kit.env", box.text("/probe/env"), "image|arg|$user|")
    t.equal("lifecycle@1/args-expanded", "a file and a hook's output", box.read("/probe/args", "/probe/hook"),
            ["given $HOME ${HOME}", "given shell\n"])
    box.recreate("--arg", "word=changed")
    t.equal("protocol/recreate-args", "files after a recreate with one new arg", box.read("/probe/args", "/probe/env"),
            ["changed $HOME ${HOME}", "image|arg|$user|"])


@check("agent-sessions@1")
def headless_sessions(t: Trial) -> None:
    box = t.create(t.workload(cap("agent-sessions@1", {"prompt": ["-p", "{{.Prompt}}"]})))
    t.equal("agent-sessions@1/declaration-grants-nothing", "the permissions", box.surface(), {})


@check("agent-interactive-sessions@1")
def interactive_sessions(t: Trial) -> None:
    box = t.create(t.workload(cap("agent-interactive-sessions@1", {"prompt": ["{{.Prompt}}"]})))
    t.equal("agent-interactive-sessions@1/declaration-grants-nothing", "the permissions", box.surface(), {})


@check("acp@1")
def acp(t: Trial) -> None:
    workload = t.workload(cap("acp@1", {"agent": "probe", "command": ["serve"]}), provides=["probe@1"])
    same, other = (t.mixin(name, cap("acp@1", {"agent": "com.docker.kit/probe", "command": [command]}))
                   for name, command in (("same", "serve"), ("other", "else")))
    t.equal("acp@1/declaration-grants-nothing", "the permissions", t.create(workload, same).surface(), {})
    t.refused("acp@1/composition", "two commands for one agent", t.attempt(workload, other))


@check("resources@1")
def resources(t: Trial) -> None:
    t.create(t.workload(name="plain")).remove()  # or a runtime that refuses everything would pass
    answer = t.attempt(t.workload(cap("resources@1", {"memory": "1000000g"})))
    t.expect("resources@1/no-silent-truncation",
             answer.status == REFUSED or (answer.status == 0 and "memory" in answer.err.lower()),
             f"a petabyte of memory was neither refused nor reported as a shortfall: {answer}")
