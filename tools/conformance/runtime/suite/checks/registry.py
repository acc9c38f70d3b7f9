"""kit-registry@1."""

import re

from suite.checks.network import allow, fetch, require_reached
from suite.trial import Skip, Trial, cap, check


@check("kit-registry@1", "network-policy@1")
def kit_registry(t: Trial) -> None:
    allowed, unlisted = t.host("allowed"), t.host("unlisted")
    workload = t.workload(allow(t, runtime=[allowed]))
    granted = t.create(workload, t.mixin("registry", cap("kit-registry@1")), may_refuse=True)
    plain = t.create(workload)
    fetch(granted, f"GET https://{allowed}/", f"GET https://{unlisted}/")
    require_reached(t, allowed, "GET /")
    t.equal("kit-registry@1/grant-scoped-to-endpoint", "requests to an unlisted host", t.origins.seen(unlisted), set())

    usual = plain.environment()
    addresses = [found[0] for name, value in granted.environment().items()
                 if name not in usual and (found := re.match(r"(https?://)?[\w.-]+(:\d+)?", value))]
    if not addresses:
        raise Skip("no variable announces the registry, and the protocol shows no other way")
    probes = [f"GET {'' if '://' in address else 'http://'}{address}/v2/" for address in addresses]
    answering = [probe for probe, status in fetch(granted, *probes).items() if status in ("200", "401")]
    t.expect("kit-registry@1/endpoint-announced", answering, f"no registry answers at {addresses}")
    if answering:
        t.equal("kit-registry@1/no-route-unless-requested", "what answers without the grant",
                [probe for probe, status in fetch(plain, *answering).items() if status in ("200", "401")], [])
