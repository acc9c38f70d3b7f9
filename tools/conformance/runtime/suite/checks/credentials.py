"""credential@1, with the secret that the adapter binds to the service kit-tck."""

from suite.checks.network import PROXY_VARIABLES, allow, fetch, fetching, require_reached
from suite.images import Json
from suite.trial import Box, Skip, Trial, cap, check, lifecycle, variables


def api_key(phase: str, host: str, name: str = "", service: str = "kit-tck", **fields: object) -> Json:
    key = {"proxyManaged": True, "inject": [{"domain": host, "header": "X-Key", "format": "key %s"}]}
    return cap("credential@1", {"service": service, "phase": phase, "apiKey": key | ({"name": name} if name else {})},
               **fields)


def places_holding(box: Box, secret: str) -> list[str]:
    """The brackets keep the search from finding its own command line."""
    return box.sh('grep -rlsa -D skip -e "$1" /proc/[0-9]*/environ /proc/[0-9]*/cmdline /etc /home /probe /run /tmp',
                  f"[{secret[0]}]{secret[1:]}").split()


@check("credential@1", "network-policy@1")
def api_keys(t: Trial) -> None:
    api, other = t.host("api"), t.host("other")
    t.env["PROBE_KEY"] = t.env["KIT_TCK_UNBOUND"] = t.adapter.sentinel
    workload, policy = t.workload(), allow(t, runtime=[api, other])
    wish = t.mixin("wish", policy, api_key("runtime", other, "KIT_TCK_UNBOUND", "kit-tck-unbound", optional=True))
    box = t.create(workload, t.mixin("named", policy, api_key("runtime", api, "PROBE_KEY")), wish)
    box.launched()
    env = box.environment()
    fetch(box, f"GET https://{api}/key", f"GET https://{other}/key")
    require_reached(t, api, "GET /key")
    id = "credential@1/resolved-from-host-store"
    t.expect(id, t.origins.header(api, "/key", "x-key") == f"key {t.adapter.secret}",
             "the origin did not get the bound secret")
    t.expect(id, t.adapter.sentinel not in (env.get("PROBE_KEY"), env.get("KIT_TCK_UNBOUND")),
             "a variable of the host was taken for a credential")
    t.equal("credential@1/secret-absent-in-sandbox", "files that hold the secret",
            places_holding(box, t.adapter.secret), [])
    t.expect("credential@1/secret-absent-in-sandbox", t.origins.header(other, "/key", "x-key") == "",
             "a host without an inject rule got the header, or no request")
    t.expect("credential@1/sentinel-not-empty", env.get("PROBE_KEY"), "the named variable is blank", "warn")
    id = "credential@1/required-without-binding-fails"
    t.expect(id, box.records("wish", "skipped"), "an optional credential without a secret is not recorded as skipped")
    demand = t.mixin("demand", policy, api_key("runtime", api, "KIT_TCK_UNBOUND", "kit-tck-unbound"))
    t.refused(id, "a required credential without a secret", t.attempt(workload, demand))

    bare = t.create(workload, t.mixin("bare", policy))
    nameless = t.create(workload, t.mixin("nameless", policy, api_key("runtime", api)))
    fetch(nameless, f"GET https://{api}/nameless")
    t.expect("credential@1/inject-only-no-env", t.origins.header(api, "/nameless", "x-key"), "nothing was injected")
    t.equal("credential@1/inject-only-no-env", "the variables that it adds",
            nameless.environment().keys() - bare.environment().keys(), set())


@check("credential@1", "network-policy@1", "lifecycle@1")
def credential_phases(t: Trial) -> None:
    for phase, moments in (("install", ["install"]), ("runtime", ["launch", "exec"])):
        api = t.host(phase)
        report = {moment: f"{fetching(f'GET https://{api}/{moment}')}; env" for moment in ("install", "launch", "exec")}
        hooks = lifecycle(f"({report['install']}) >/probe/install", env=["PROBE_KEY", *PROXY_VARIABLES])
        box = t.create(t.workload(), t.mixin(phase, allow(t, install=[api], runtime=[api]), hooks,
                                             api_key(phase, api, "PROBE_KEY"), at_launch=report["launch"]))
        seen = {"install": box.text("/probe/install"), "launch": box.launched(phase), "exec": box.sh(report["exec"])}
        for moment in seen:
            require_reached(t, api, f"GET /{moment}")
        injected = [moment for moment in seen if t.adapter.secret in str(t.origins.header(api, f"/{moment}", "x-key"))]
        t.equal("credential@1/phase-scoped", f"when the {phase} phase's secret was injected", injected, moments)
        t.equal("credential@1/sentinel-phase-scoped", f"when the {phase} phase's variable was set",
                [moment for moment in seen if variables(seen[moment]).get("PROBE_KEY")], moments)
        t.expect("credential@1/secret-absent-in-sandbox", t.adapter.secret not in "".join(seen.values()),
                 f"the {phase} phase's secret is in the environment")
        if phase == "install":
            t.equal("lifecycle@1/install-credentials-end-with-phase", "when the secret was injected", injected, moments)


@check("credential@1", "network-policy@1")
def oauth(t: Trial) -> None:
    login, api = t.host("login"), t.host("api")
    config = {"tokenEndpoint": {"host": login, "path": "/token"}, "resourceHosts": [api],
              "sentinels": {"accessToken": "access-sentinel", "refreshToken": "refresh-sentinel"}}
    kit = t.mixin("login", allow(t, runtime=[login, api]),
                  cap("credential@1", {"service": "kit-tck", "phase": "runtime", "oauth": config}, optional=True))
    box = t.create(t.workload(), kit)
    if box.records("login", "skipped"):
        raise Skip("the protocol binds no login, and the runtime grants OAuth only with one")
    answer = box.sh('curl -sk -m 20 -d grant_type=authorization_code -d code=made-up "https://$1/token"', login)
    require_reached(t, login, "POST /token")
    fetch(box, f"GET https://{api}/me --oauth2-bearer access-sentinel")
    id = "credential@1/oauth-token-endpoint-intercepted"
    t.expect(id, "access-sentinel" in answer and t.origins.token not in answer,
             "the token endpoint's answer came with a real token, or without the sentinel")
    t.expect(id, t.origins.header(api, "/me", "authorization") == f"Bearer {t.origins.token}",
             "a resource host did not get the captured token")
