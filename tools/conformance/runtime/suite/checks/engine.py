"""privileged@1, and dockerd@1 with a stand-in for the engine."""

import re
from collections.abc import Iterator

from suite.driver import REFUSED
from suite.trial import Box, Trial, cap, check, lifecycle, probe

STORE = "/var/lib/docker"
ENGINE = {"/usr/local/bin/dockerd": probe("dockerd"), "/etc/docker/daemon.json": '{"debug": true}\n'}
PING = "curl -s -m 5 --unix-socket /var/run/docker.sock http://engine/_ping"
# A small image has no `mount` program.
MOUNT = 'import ctypes; raise SystemExit(ctypes.CDLL(None).mount(b"none", b"/probe/mount", b"tmpfs", 0, None))'
ELEVATED = f"mkdir -p /probe/mount && python3 -ISc '{MOUNT}' && echo mounted"
# Root counts the boots in the store, and reports what it finds.
REPORT = lifecycle(startup=f"echo >>{STORE}/boots; (wc -l <{STORE}/boots; {ELEVATED}; {PING}) >/probe/boot; true",
                   user="0")


def three_boots(box: Box) -> Iterator[int]:
    box.launched()
    yield 1
    box.restart()
    yield 2
    box.recreate()
    yield 3


@check("privileged@1", "lifecycle@1")
def privileged(t: Trial) -> None:
    hooks = lifecycle(startup=f"({ELEVATED}) >/probe/boot; true", user="0")
    box = t.create(t.workload(), t.mixin("elevated", cap("privileged@1"), hooks), may_refuse=True)
    t.equal("privileged@1/elevation-granted", "a mount by root", box.text("/probe/boot"), "mounted\n")


@check("dockerd@1", "lifecycle@1")
def engine_started(t: Trial) -> None:
    workload, kit = t.workload(files=ENGINE), t.mixin("engine", cap("dockerd@1"), REPORT)
    box = t.create(workload, kit, may_refuse=True)
    t.expect("dockerd@1/elevation-granted", "mounted" in box.text("/probe/boot"), "root cannot mount")
    t.equal("dockerd@1/socket-usable-by-image-user", "the answer to the agent's ping", box.sh(PING), "OK")
    t.equal("dockerd@1/daemon-json-honored", "the engine's flags and its configuration",
            box.read("/probe/engine-flags", "/etc/docker/daemon.json"), ["", ENGINE["/etc/docker/daemon.json"]])
    for boots in three_boots(box):
        report = box.text("/probe/boot").split()
        t.expect("dockerd@1/engine-before-startup", "OK" in report, f"no engine answered the hook at boot {boots}")
        t.equal("dockerd@1/storage-private-and-persistent", "the boots counted in the store", report[:1], [str(boots)])
    box.remove()
    if t.claims("volume@1"):
        t.equal("dockerd@1/storage-removed-with-sandbox", "the storage left", box.call("volume-paths").json(), [])
    successor = t.create(workload, kit, name=box.name).text("/probe/boot").split()[:1]
    for id in ("dockerd@1/removed-store-not-reused", "dockerd@1/storage-removed-with-sandbox"):
        t.equal(id, "the boots counted in a new sandbox of the name", successor, ["1"])
    t.equal("dockerd@1/storage-private-and-persistent", "the boots counted in another sandbox",
            t.create(workload, kit).text("/probe/boot").split()[:1], ["1"])


@check("dockerd@1", "lifecycle@1")
def engine_not_started(t: Trial) -> None:
    workload = t.workload(files=ENGINE)
    box = t.create(workload)
    box.launched()
    t.equal("dockerd@1/absent-without-grant", "the trace of an engine", box.read("/probe/engine-flags"), [None])
    box = t.create(workload, t.mixin("manual", cap("dockerd@1", {"autoStart": False}), REPORT), may_refuse=True)
    t.expect("dockerd@1/manual-elevation-granted", "mounted" in box.text("/probe/boot"), "root cannot mount")
    for boots in three_boots(box):
        t.equal("dockerd@1/manual-engine-not-started", "an engine's trace", box.read("/probe/engine-flags"), [None])
        t.equal("dockerd@1/manual-storage-private-and-persistent", "the boots counted in the store",
                box.text("/probe/boot").split()[:1], [str(boots)])


@check("dockerd@1")
def engine_unanswered(t: Trial) -> None:
    t.create(t.workload(name="plain")).remove()  # or a runtime that fails at everything would pass
    answer = t.attempt(t.workload(cap("dockerd@1"), files={"/usr/local/bin/dockerd": "#!/bin/sh\nexec sleep 86400\n"}))
    refused = "skip" if answer.status == REFUSED else "fail"
    t.expect("dockerd@1/fails-when-engine-unanswered", answer.status not in (0, REFUSED), str(answer), refused)
    t.expect("dockerd@1/unanswered-bound-named", re.search(r"\d ?(ms|s|sec|seconds?|m|min|minutes?)\b", answer.err),
             f"no time is named: {answer}", refused)


@check("dockerd@1", "volume@1")
def engine_store_owned(t: Trial) -> None:
    workload = t.workload(cap("dockerd@1", {"autoStart": False}))
    beside, below = (t.mixin(name, cap("volume@1", {"path": path}))
                     for name, path in (("beside", f"{STORE}-cache"), ("below", f"{STORE}/volumes")))
    t.create(workload, beside, may_refuse=True)
    t.refused("dockerd@1/engine-store-owned", "a volume in the engine's store", t.attempt(workload, below))
