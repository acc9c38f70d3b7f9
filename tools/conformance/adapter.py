#!/usr/bin/python3 -IS
"""kitbox's adapter for the specification's runtime conformance protocol: each verb becomes ordinary commands.

A sandbox's handle is its name. docs/conformance-suites.md has the settings.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
Options = dict[str, list[str]]

KITBOX = os.path.join(os.path.dirname(os.path.realpath(__file__)), "kitbox")
BACK_END = [f"--{option}={value}" for option in ("isolation", "accel")
            if (value := os.environ.get(f"KITBOX_ADAPTER_{option.upper()}"))]
PREFIX = "com.docker.sandbox/"
REFUSED = 2
IDLE_STOP_WITH_MARGIN_S = 36
REPEATABLE = ("arg", "env", "reject-capability")
CHOICES = {"workspace-mode": ("internal", "host", "cloned", "none"), "skills-host-mode": ("readonly", "off"),
           "skills-host-store": ("missing", "empty")}


class Stop(Exception):
    def __init__(self, message: str = "", status: int = 1):
        super().__init__(message)
        self.status = status


def kitbox(*args: str, text: str = "", quiet: bool = False) -> str:
    done = subprocess.run([KITBOX, *args], input=text, stdout=subprocess.PIPE, text=True,
                          stderr=subprocess.PIPE if quiet else None)
    if done.returncode != 0:
        raise Stop(done.stderr or "", REFUSED if done.returncode == REFUSED else 1)
    return done.stdout


def query(*args: str) -> Any:
    return json.loads(kitbox(*args, "--json"))


def parse(words: list[str], *known: str) -> tuple[list[str], Options]:
    """The operands, and the values of each option."""
    operands: list[str] = []
    options: Options = {name: [] for name in known}
    rest = iter(words)
    for word in rest:
        if not word.startswith("-"):
            operands.append(word)
        elif word[2:] in options and (value := next(rest, None)) is not None:
            options[word[2:]].append(value)
        else:
            raise Stop(f"{word} is unknown here, or lacks its value")
    for name, values in options.items():
        if len(values) > 1 and name not in REPEATABLE:
            raise Stop(f"--{name} may be given only once")
        if values and values[0] not in CHOICES.get(name, values):
            raise Stop(f"--{name} is one of {', '.join(CHOICES[name])}, not '{values[0]}'")
    return operands, options


def only_options(words: list[str], *known: str) -> Options:
    operands, options = parse(words, *known)
    if operands:
        raise Stop(f"'{operands[0]}' is not an option")
    return options


def each(option: str, values: list[str]) -> list[str]:
    return [f"--{option}={value}" for value in values]


def record_path(name: str) -> str:
    """What the protocol keeps between verbs: a scratch folder, args, the git binding and the next rejections."""
    if "/" in name:
        raise Stop(f"'{name}' is no sandbox name")
    return os.path.join(os.environ["KITBOX_HOME"], "adapter", name + ".json")


def save(name: str, record: Json, mode: str = "w") -> None:
    os.makedirs(os.path.dirname(record_path(name)), 0o700, exist_ok=True)
    with open(record_path(name), mode) as file:
        json.dump({"format": 1, **record}, file)


def load(name: str) -> Json:
    """Also makes the suite's file the host's git configuration, so that kitbox sees any change to it."""
    if not os.path.exists(record_path(name)):
        raise Stop(f"this adapter made no sandbox '{name}'")
    with open(record_path(name)) as file:
        record: Json = json.load(file)
    os.environ["GIT_CONFIG_GLOBAL"] = record["git"]
    return record


def published(reference: str) -> str:
    """The protocol has these two fixture folders stand for versions in one repository."""
    stem, _, version = os.path.basename(reference.rstrip("/")).rpartition("-")
    if stem != "host-mount-version" or not os.path.isdir(reference):
        return reference
    name = f"kit-tck.test/{stem}:{version}"
    kitbox("kit", "build", "--quiet", "--tag", name, os.path.abspath(reference))
    return name


def inspect_kits(references: list[str]) -> list[Json]:
    """The workload comes first. kitbox itself refuses a set that has none, or several."""
    kits = [query("kit", "inspect", reference) | {"ref": reference} for reference in map(published, references)]
    return sorted(kits, key=lambda kit: bool(kit["descriptor"]["kind"] != "workload"))


def asks_for(kits: list[Json], capability: str) -> bool:
    return any(PREFIX + capability in json.dumps(kit["descriptor"].get("capabilities")) for kit in kits)


def launch(name: str) -> None:
    kitbox("run", "--detach", "--auto-stop", "--headless", name)


def workspace_options(mode: str, folder: str) -> list[str]:
    if mode == "none":
        return []
    os.mkdir(folder)
    if mode == "host":
        return [folder]
    git = ["git", "-C", folder, "-c", "user.name=Adapter", "-c", "user.email=adapter@kit-tck.test"]
    for step in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "Start"]):
        subprocess.run([*git, *step], check=True, stdout=sys.stderr)
    return [folder, "--clone"]


def skills_options(options: Options, store: str) -> list[str]:
    state = options["skills-host-store"]
    if state != ["missing"]:
        os.mkdir(store)
    if not state and (skill := os.environ.get("KIT_TCK_SKILL_NAME")):
        os.mkdir(os.path.join(store, skill))
        with open(os.path.join(store, skill, "SKILL.md"), "w") as file:
            file.write(f"---\nname: {skill}\ndescription: Marks the host's store.\n---\n")
    mode = options["skills-host-mode"] or ["readwrite"]
    return [*each("skills", mode), *each("skills-dir", [store] * (mode != ["off"]))]


def ssh_options(options: Options, kits: list[Json]) -> list[str]:
    """kitbox refuses these where no Kit asks, so the agent is then on offer as a user's usually is."""
    if options["ssh-agent"] and not asks_for(kits, "ssh-agent@1"):
        os.environ["SSH_AUTH_SOCK"] = os.path.abspath(options["ssh-agent"][0])
        return []
    return [*each("ssh-agent", options["ssh-agent"] or ["none"]),
            *each("ssh-known-hosts", options["ssh-known-hosts"] * asks_for(kits, "ssh-agent@1"))]


def forget(name: str, scratch: str) -> None:
    subprocess.run(["rm", "-rf", "--", scratch, record_path(name)], check=True)


def create(*words: str) -> None:
    references, options = parse(
        list(words), "arg", "env", "name", "workspace-mode", "skills-host-mode", "skills-host-store", "ssh-agent",
        "ssh-known-hosts", "git-identity-config", "reject-capability")
    if options["workspace-mode"] == ["internal"]:
        raise Stop("unsupported workspace mode: internal", REFUSED)
    if not references:
        raise Stop("create needs a Kit")
    kits = inspect_kits(references)
    workload, *mixins = kits
    # Only sbx@1 moves a workspace to the image's working directory, where the suite looks for it.
    placed = asks_for([workload], "sbx@1")
    mode = (options["workspace-mode"] or ["host" if placed else "none"])[0]
    name = (options["name"] or ["tck-" + os.urandom(6).hex()])[0]
    git = (options["git-identity-config"] or ["off"])[0]
    scratch = os.path.join(os.environ.get("TMPDIR") or "/tmp", "kitbox-adapter-" + os.urandom(8).hex())
    try:
        save(name, {"scratch": scratch, "git": os.devnull if git == "off" else git, "args": options["arg"],
                    "rejected": options["reject-capability"]}, "x")
    except FileExistsError:
        raise Stop(f"a sandbox named '{name}' exists already", REFUSED) from None
    load(name)
    made = bound = False
    try:
        os.mkdir(scratch, 0o700)
        skills = skills_options(options, os.path.join(scratch, "skills"))
        save(name, load(name) | {"skills": skills})
        if secret := os.environ.get("KIT_TCK_BOUND_SECRET"):
            kitbox("secret", "set", "kit-tck", "--sandbox", name, "--store", "file", text=secret, quiet=True)
            bound = True
        kitbox("create", "--yes", "--name", name, *BACK_END, workload["ref"],
               *workspace_options(mode, os.path.join(scratch, "workspace")),
               *skills * asks_for(kits, "agent-skills@1"),
               *each("kit", [mixin["ref"] for mixin in mixins]), *each("kit-arg", options["arg"]),
               *each("env", options["env"]), *ssh_options(options, kits),
               *each("git-identity", ["off"] * (git == "off")),
               *each("reject-capability", options["reject-capability"]))
        made = True
        launch(name)
    except BaseException:
        if made:
            kitbox("rm", "--force", name)
        elif bound:
            subprocess.run([KITBOX, "secret", "rm", "kit-tck", "--sandbox", name], capture_output=True)
        forget(name, scratch)
        raise
    print(name)


def execute(name: str, *words: str) -> None:
    if "--" not in words:
        raise Stop("exec needs '--' before the command")
    split = words.index("--")
    options = only_options(list(words[:split]), "cwd", "env")
    load(name)
    os.execv(KITBOX, [KITBOX, "exec", *each("workdir", options["cwd"]), *each("env", options["env"]), name,
                      *words[split:]])


def status(name: str) -> str:
    return str(query("inspect", name)["status"])


def start(name: str) -> None:
    load(name)
    if status(name) == "stopped":
        kitbox("start", name)
        launch(name)


def recreate(name: str, *words: str) -> None:
    references, options = parse(list(words), "arg")
    record = load(name)
    args = {arg.partition("=")[0]: arg for arg in record["args"]}
    changes = []
    if references:
        kits = inspect_kits(references)
        workload, *mixins = (kit["ref"] for kit in kits)
        old = [kit["ref"] for kit in query("inspect", name)["kits"] if kit["kind"] == "mixin"]
        changes = [workload, *each("without", old), *each("kit", mixins),
                   *record.get("skills", []) * asks_for(kits, "agent-skills@1")]
        declared = {arg for kit in kits for arg in kit["descriptor"].get("args", {})}
        args = {key: arg for key, arg in args.items() if key in declared}
    args |= {arg.partition("=")[0]: arg for arg in options["arg"]}
    kitbox("recreate", "--yes", "--no-install", name, *changes, *each("kit-arg", list(args.values())),
           *each("reject-capability", record["rejected"] or ["none"]))
    save(name, record | {"args": list(args.values())})
    launch(name)


def remove(name: str) -> None:
    scratch = load(name)["scratch"]
    kitbox("rm", "--force", name)
    forget(name, scratch)


def wait_idle(name: str) -> None:
    """`run` and `exec` are the same kind of session to the supervisor."""
    kitbox("exec", name, "/bin/sh", "-c", ":")
    time.sleep(IDLE_STOP_WITH_MARGIN_S)


def stored(kind: str, key: str, value: str) -> list[Json]:
    return [item for item in query("volume", "ls")["volumes"] if item["kind"] == kind and item[key] == value]


def volume_paths(name: str) -> None:
    print(json.dumps(sorted(volume["path"] for volume in stored("volume", "owner", name))))


def volume_rm(name: str, path: str | None = None) -> None:
    if ids := [volume["id"] for volume in stored("volume", "owner", name) if path in (None, volume["path"])]:
        kitbox("volume", "rm", *ids)


def host_mounts(reference: str) -> None:
    mounts = stored("host-mount", "owner", inspect_kits([reference])[0]["origin"])
    print(json.dumps([{"id": mount["id"], "path": mount["path"], "hostPath": mount["folder"]} for mount in mounts]))


def host_mount(handle: str) -> Json:
    for mount in stored("host-mount", "id", handle):
        return mount
    raise Stop(f"there is no host mount {handle}")


def host_mount_read(handle: str, relative: str) -> None:
    folder = os.path.realpath(host_mount(handle)["folder"])
    path = os.path.realpath(os.path.join(folder, relative))
    if not path.startswith(folder + "/"):
        raise Stop(f"{relative} leads out of the host mount")
    with open(path, "rb") as file:
        sys.stdout.buffer.write(file.read())


def surface_entries(line: str) -> list[tuple[str, str]]:
    """A line of kitbox's permission surface, as fields of the specification's."""
    kind, _, rest = line.partition(" ")
    match [kind, *rest.split(" ")]:
        case ["network", phase, "host", *words]:
            return surface_entries(" ".join([kind, phase, "allow", *words]))
        case ["network", phase, action, host]:
            return [(f"network{phase.title()}{action.title()}", host),
                    (f"network{phase.title()}HTTP{action.title()}", f"ANY {host}/**")]
        case ["network", phase, action, host, method, path]:
            target = host + ("/**" if path == "**" else path)
            return [(f"network{phase.title()}HTTP{action.title()}", f"{method} {target}")]
        case ["credential", phase, service, *_]:
            return [("credentials" + phase.title(), service)]
        case ["skills", access, *_]:
            fields = ["skillsPaths", "skillsWritePaths"] if access == "write" else ["skillsPaths"]
            return [(field, rest.partition(" ")[2]) for field in fields]
        case ["usb", by, value]:
            return [("usb", value if by == "id" else "class:" + value)]
        case ["git-identity" | "kit-registry", *_]:
            return [("services", f"{PREFIX}{kind}@1")]
    plain = {"ssh-agent": "sshAgent", "storage": "storagePaths", "host-mount": "hostMountPaths", "port": "ports"}
    if kind not in plain:
        raise Stop(f"the permission '{line}' has no field in the specification's surface")
    return [(plain[kind], rest)]


def selection(name: str) -> None:
    sandbox = query("inspect", name)
    references = {kit["name"]: kit["ref"] for kit in sandbox["kits"]}
    records: dict[str, list[Json]] = {"selected": [], "skipped": []}
    for item in sandbox["selection"]:
        members = item["members"]
        source, *sources = (entry.get("source") or {"kit": references[item["kit"]], "path": entry["path"]}
                            for entry in [item, *members])
        records["selected" if item["selected"] else "skipped"].append({
            "path": item["path"], "name": item.get("name", ""), "source": source, "memberSources": sources,
            "members": [member["path"] for member in members],
            "rejected": [member["path"] for member in members if not member["accepted"]]})
    surface: Json = {"privileged": True} if "privileged" in sandbox["surface"] else {}
    lines = set(sandbox["surface"]) - {"privileged"}
    for field, value in sorted({entry for line in lines for entry in surface_entries(line)}):
        surface.setdefault(field, []).append(value)
    print(json.dumps({"selection": records, "surface": surface}))


def selection_policy(name: str, *words: str) -> None:
    save(name, load(name) | {"rejected": only_options(list(words), "reject-capability")["reject-capability"]})


VERBS: dict[str, Callable[..., object]] = {
    "capabilities": lambda: print(kitbox("capabilities", *BACK_END), end=""),
    "create": create,
    "exec": execute,
    "stop": lambda name: kitbox("stop", name),
    "start": start,
    "recreate": recreate,
    "rm": remove,
    "volume-paths": volume_paths,
    "volume-storage": volume_paths,
    "volume-rm": volume_rm,
    "wait-idle": wait_idle,
    "status": lambda name: print(status(name)),
    "host-mounts": host_mounts,
    "host-mount-read": host_mount_read,
    "host-mount-rm": lambda handle: kitbox("volume", "rm", host_mount(handle)["id"]),
    "selection": selection,
    "selection-policy": selection_policy,
}


def main(words: list[str]) -> int:
    # Fixtures are approved unseen, so by default they stay out of the user's own state.
    if not os.environ.get("KITBOX_HOME"):
        os.environ["KITBOX_HOME"] = os.path.realpath(os.path.expanduser("~/.local/state/kitbox-adapter"))
    try:
        if not words or words[0] not in VERBS:
            raise Stop("usage: kitbox-adapter VERB [ARGUMENTS...], where VERB is one of " + ", ".join(VERBS))
        VERBS[words[0]](*words[1:])
    except Stop as stop:
        if str(stop):
            print(stop, file=sys.stderr)
        return stop.status
    except (OSError, TypeError, subprocess.CalledProcessError) as error:  # TypeError: a wrong number of arguments
        print(f"kitbox-adapter {words[0]}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
