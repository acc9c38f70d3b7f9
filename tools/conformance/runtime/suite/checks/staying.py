"""long-running@1."""

from suite.trial import Trial, check


@check("long-running@1")
def long_running(t: Trial) -> None:
    box = t.create(t.workload())  # it declares the type wherever that is claimed
    box.sh("setsid sleep 86400 </dev/null >/dev/null 2>&1 & echo $! >/probe/pid")
    # The start time tells this process from a later one with its number.
    started = "cut -d' ' -f22 /proc/$(cat /probe/pid)/stat"
    before = box.sh(started)
    box.call("wait-idle").text()
    id = "long-running@1/survives-session-disconnect"
    t.equal(id, "the status after the grace period", box.call("status").text().strip(), "running")
    t.expect(id, before and box.sh(started) == before, "a background process ended while no client was attached")
    box.call("stop").text()
    t.equal("long-running@1/explicit-stop-honored", "the status after stop", box.call("status").text().strip(),
            "stopped")
