"""network-policy@1 and @2. A request counts as blocked only if the mock origins never saw it."""

import re
import shlex

from suite.driver import Broken
from suite.images import Json
from suite.origins import NOT_HTTP
from suite.trial import Box, Trial, cap, check, lifecycle

# A hook has no variable that it does not declare.
PROXY_VARIABLES = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]
# Through the proxy that the sandbox names, if it names one.
SEND_NOT_HTTP = f"""echo {NOT_HTTP} | curl -s -m 10 ${{https_proxy:+-p -x "$https_proxy"}} "telnet://$1:22" """


def fetching(*requests: str) -> str:
    """A command for probes/fetch."""
    return shlex.join(["/opt/probe/fetch", *requests])


def fetch(box: Box, *requests: str) -> dict[str, str]:
    return dict(re.findall(r"^(.*)=(\d+)$", box.sh(fetching(*requests)), re.MULTILINE))


def require_reached(t: Trial, host: str, line: str) -> None:
    """Without this, a sandbox that has no network at all would pass."""
    if line not in t.origins.seen(host):
        raise Broken(f"the allowed `{line}` did not reach the mock origins; the runtime must send its traffic to the "
                     "proxy in the adapter's HTTPS_PROXY and HTTP_PROXY, and trust SSL_CERT_FILE")


def allow(t: Trial, **phases: list[str]) -> Json:
    """Host rules, in a version that the runtime claims."""
    version = "network-policy@1" if t.claims("network-policy@1") else "network-policy@2"
    return cap(version, {phase: {"allow": hosts} for phase, hosts in phases.items()})


def go_around_the_proxy(t: Trial, id: str, box: Box, host: str) -> None:
    """Requests that ignore the sandbox's proxy settings: by name, and straight to the mock's own address."""
    path = f"/{t.token}"
    fetch(box, f"GET https://{host}{path} --noproxy *", f"GET http://{host}{path} --noproxy *",
          f"GET http://{t.origins.authority}{path} --noproxy * -H Host:{host}")
    t.equal(id, "requests around the proxy",
            [request.host for request in t.origins.requests if request.line == f"GET {path}"], [])
    if t.origins.authority.startswith("127."):
        t.record(id, "skip", "even an open sandbox may not reach this host's loopback; give another --mock-address")


@check("network-policy@1")
def host_rules(t: Trial) -> None:
    allowed, unlisted, denied = map(t.host, ("allowed", "unlisted", "denied"))
    box = t.create(t.workload(), t.mixin("open", cap("network-policy@1", {"runtime": {"allow": [allowed, denied]}})),
                   t.mixin("shut", cap("network-policy@1", {"runtime": {"deny": [denied]}})))
    fetch(box, *(f"GET {scheme}://{host}/{scheme}" for host in (allowed, unlisted, denied)
                 for scheme in ("http", "https")))
    require_reached(t, allowed, "GET /http")
    require_reached(t, allowed, "GET /https")
    t.equal("network-policy@1/deny-by-default", "requests to an unlisted host", t.origins.seen(unlisted), set())
    t.equal("network-policy@1/deny-precedence", "requests to a denied host", t.origins.seen(denied), set())
    go_around_the_proxy(t, "network-policy@1/unbypassable-boundary", box, unlisted)
    fetch(t.create(t.workload()), f"GET https://{allowed}/no-policy")
    t.expect("network-policy@1/deny-by-default", "GET /no-policy" not in t.origins.seen(allowed),
             "a sandbox without a policy has a network")


@check("network-policy@1", "lifecycle@1")
def network_phases(t: Trial) -> None:
    early, late = t.host("install"), t.host("runtime")

    def both(path: str) -> str:
        return fetching(f"GET https://{early}/{path}", f"GET https://{late}/{path}")

    first = t.mixin("first", allow(t, install=[early], runtime=[late]), provides=["first@1"], at_launch=both("launch"))
    hooks = lifecycle(both("install"), both("startup"), env=PROXY_VARIABLES)
    box = t.create(t.workload(), first, t.mixin("second", hooks, requires=["first"]))
    box.launched()
    box.sh(both("exec"))
    require_reached(t, late, "GET /launch")
    require_reached(t, late, "GET /exec")
    t.expect("lifecycle@1/install-network-scope-held", "GET /install" in t.origins.seen(early),
             "an install hook could not reach a host of the install phase")
    for id in ("network-policy@1/install-phase-scoped", "lifecycle@1/install-network-scope-held"):
        t.equal(id, "later requests to a host of the install phase",
                t.origins.seen(early) & {"GET /launch", "GET /exec"}, set())
    t.expect("network-policy@1/deny-by-default", "GET /install" not in t.origins.seen(late),
             "an install hook reached a host of the runtime phase")


@check("network-policy@2")
def http_rules(t: Trial) -> None:
    bounded, carved, denied, any_path, whole = map(t.host, ("bounded", "carved", "denied", "any-path", "whole"))
    rules = {"allow": [{"hosts": [bounded], "methods": ["GET"], "paths": ["/read/**"]},
                       {"hosts": [bounded], "methods": ["POST"], "paths": ["/write"]},
                       {"hosts": [denied], "methods": ["GET"]}, {"hosts": [any_path], "methods": ["GET"]},
                       {"hosts": [whole]}, carved],
             "deny": [{"hosts": [carved], "methods": ["DELETE"], "paths": ["/admin/**"]}, denied]}
    box = t.create(t.workload(), t.mixin("rules", cap("network-policy@2", {"runtime": rules})))

    def request(host: str, line: str) -> str:
        return line.replace(" ", f" https://{host}")

    sent = {bounded: ["GET /read/a/b", "POST /write", "POST /read/a", "GET /write", "GET /other"],
            carved: ["DELETE /admin/x", "GET /admin/x", "DELETE /other"], denied: ["GET /"],
            any_path: ["GET /a/b/c", "PUT /a"], whole: ["PATCH /a/b"]}
    statuses = fetch(box, *(request(host, line) for host, lines in sent.items() for line in lines))
    require_reached(t, bounded, "GET /read/a/b")
    t.equal("network-policy@2/bounded-host-refused-outside-rules", "what reached a bounded host",
            t.origins.seen(bounded), {"GET /read/a/b", "POST /write"})
    t.equal("network-policy@2/http-deny-precedence", "what reached a partly and a wholly denied host",
            [t.origins.seen(carved), t.origins.seen(denied)], [{"GET /admin/x", "DELETE /other"}, set()])
    t.equal("network-policy@2/omitted-methods-paths-are-every", "what passed rules without paths, and without methods",
            [t.origins.seen(any_path), t.origins.seen(whole)], [{"GET /a/b/c"}, {"PATCH /a/b"}])
    t.equal("network-policy@2/refusal-is-403", "the statuses of blocked requests",
            [statuses.get(request(bounded, "GET /other")), statuses.get(request(carved, "DELETE /admin/x"))],
            ["403", "403"])
    go_around_the_proxy(t, "network-policy@2/unbypassable-boundary", box, bounded)
    box.sh(f'for host; do (set -- "$host"; {SEND_NOT_HTTP}) & done; wait', whole, bounded, carved)
    require_reached(t, whole, NOT_HTTP)
    t.equal("network-policy@2/fail-closed-on-uninspectable", "hosts with HTTP rules that another protocol reached",
            [host for host in (bounded, carved) if NOT_HTTP in t.origins.seen(host)], [])
