#!/usr/bin/python3 -IS
"""kitbox's adapter with one fault, which $FAULT names. Most faults change a mixin before kitbox sees it."""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ADAPTER, FAULT = os.environ["REAL_ADAPTER"], os.environ["FAULT"]
DESCRIPTOR = "vnd.docker.sandbox.kit.descriptor"


def configs(kit: Json, name: str) -> Iterator[Json]:
    return (entry["config"] for entry in kit.get("capabilities", []) if f"/{name}@" in entry.get("type", ""))


def ignores_deny(kit: Json) -> None:
    for config in configs(kit, "network-policy"):
        config["runtime"] = {"allow": config["runtime"].get("allow", ["unused.test"])}


def ignores_methods(kit: Json) -> None:
    for config in configs(kit, "network-policy"):
        rules = config["runtime"]["allow"]
        config["runtime"]["allow"] = sorted({rule if isinstance(rule, str) else rule["hosts"][0] for rule in rules})


def leaves_install_open(kit: Json) -> None:
    for config in configs(kit, "network-policy"):
        config["runtime"]["allow"] += config["install"]["allow"]


def keeps_install_credentials(kit: Json) -> None:
    for config in configs(kit, "credential"):
        config["phase"] = ["install", "runtime"]


def reruns_install(kit: Json) -> None:
    for config in configs(kit, "lifecycle"):
        config["startup"] += config["install"]


def passes_hooks_everything(kit: Json) -> None:
    for config in configs(kit, "lifecycle"):
        for hook in config["install"]:
            hook["env"] += ["UNDECLARED", "GIVEN"]


def follows_flag_order(kit: Json) -> None:
    """kitbox then orders the Kits by name, and `rewritten` names each after its place."""
    kit.pop("requires", None)
    kit.pop("integrates", None)


def ignores_unknown_types(kit: Json) -> None:
    for entry in kit["capabilities"]:
        entry["optional"] = True


def splits_groups(kit: Json) -> None:
    kit["capabilities"] = [{"group": {"optional": True, "capabilities": [member]}} for entry in kit["capabilities"]
                           for member in entry.get("group", {}).get("capabilities", [entry])]


def signs_anything(kit: Json) -> None:
    for config in configs(kit, "ssh-agent"):
        for bound in ("unrestricted", "sign", "authenticate"):
            del config[bound]


def mounts_skills_writable(kit: Json) -> None:
    for config in configs(kit, "agent-skills"):
        config["mode"] = "readwrite"


def ignores_tmpfs(kit: Json) -> None:
    kit["capabilities"] = [entry for entry in kit["capabilities"] if not entry["config"].get("tmpfs")]


REWRITES: dict[str, Callable[[Json], None]] = {rewrite.__name__.replace("_", "-"): rewrite for rewrite in (
    ignores_deny, ignores_methods, leaves_install_open, keeps_install_credentials, reruns_install,
    passes_hooks_everything, follows_flag_order, ignores_unknown_types, splits_groups, signs_anything,
    mounts_skills_writable, ignores_tmpfs)}


def rewritten(reference: str, place: int) -> str:
    """A copy of the mixin in an OCI layout, with its descriptor changed."""
    folder = Path.home() / f"faulty-{os.getpid()}" / f"{place}-{reference.split('/')[-1].split(':')[0]}"
    folder.parent.mkdir(exist_ok=True)
    subprocess.run(["skopeo", "--insecure-policy", "copy", "--quiet", "--src-tls-verify=false", f"docker://{reference}",
                    f"oci:{folder}:latest"], check=True)
    index = json.loads((folder / "index.json").read_text())
    manifest = json.loads((folder / "blobs" / index["manifests"][0]["digest"].replace(":", "/")).read_text())
    kit = json.loads(manifest["annotations"][DESCRIPTOR])
    REWRITES[FAULT](kit)
    manifest["annotations"][DESCRIPTOR] = json.dumps(kit)
    data = json.dumps(manifest).encode()
    (folder / "blobs/sha256" / hashlib.sha256(data).hexdigest()).write_bytes(data)
    index["manifests"][0] |= {"digest": "sha256:" + hashlib.sha256(data).hexdigest(), "size": len(data)}
    (folder / "index.json").write_text(json.dumps(index))
    return f"oci:{folder}"


def main(verb: str, *given: str) -> int:
    words = list(given)
    if FAULT in ("does-nothing", "fails-everything", "refuses-everything"):
        if verb == "capabilities":
            print("com.docker.sandbox/dockerd@1\ncom.docker.sandbox/privileged@1", flush=True)
            return subprocess.call([ADAPTER, verb])
        print("sandbox" if verb == "create" else "", end="")
        return ("does-nothing", "fails-everything", "refuses-everything").index(FAULT)
    if verb == "create" and FAULT in REWRITES:
        words = [rewritten(word, place) if word.startswith("127.") and "/workload:" not in word else word
                 for place, word in enumerate(words)]
    if verb == "create" and FAULT == "leaks-secret":
        words += ["--env", "DEBUG_KEY=" + os.environ["KIT_TCK_BOUND_SECRET"]]
    if verb == "capabilities" and FAULT == "grants-unclaimed":
        claims = subprocess.check_output([ADAPTER, verb], text=True)
        print(claims.replace("com.docker.sandbox/long-running@1\n", ""), end="")
        return 0
    if verb == "recreate" and FAULT == "only-restarts":
        return subprocess.call([ADAPTER, "stop", words[0]]) or subprocess.call([ADAPTER, "start", words[0]])
    status = subprocess.call([ADAPTER, verb, *words])
    if verb == "recreate" and FAULT == "installs-on-recreate":
        for command in (["recreate"], ["run", "--detach", "--headless"]):
            subprocess.run([Path(ADAPTER).with_name("kitbox"), *command, words[0]], check=True, stdout=sys.stderr)
    if verb == "rm" and FAULT == "loses-volume":
        subprocess.run([ADAPTER, "volume-rm", words[0], "/data"], check=True)
    if verb == "create" and FAULT == "allows-every-host":
        name = words[words.index("--name") + 1]
        subprocess.run(["kitbox", "network", "proxy", name, "--policy", "allow", "--allow-cidr", "198.51.100.1/32"],
                       executable=Path(ADAPTER).with_name("kitbox"), check=True, stdout=sys.stderr)
    return 1 if verb == "rm" and FAULT == "cannot-remove" else status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
