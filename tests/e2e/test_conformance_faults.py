"""The runtime suite can fail: each adapter with a fault is caught, under the ids that it breaks and no others."""

import pytest

from world import conformance, places
from world.conformance import ids

pytestmark = pytest.mark.ns_only("it judges the suite, by faults of an adapter, and not the back end")
FAULTS = {
    "ignores-deny": ("host-rules", {"network-policy@1/deny-precedence"}),
    "allows-every-host": ("host-rules", {"network-policy@1/deny-by-default", "network-policy@1/unbypassable-boundary"}),
    "ignores-methods": ("http-rules", {"network-policy@2/" + name for name in (
        "bounded-host-refused-outside-rules", "omitted-methods-paths-are-every", "refusal-is-403",
        "unbypassable-boundary", "fail-closed-on-uninspectable")}),
    "leaves-install-open": ("network-phases", {"network-policy@1/install-phase-scoped",
                                               "lifecycle@1/install-network-scope-held"}),
    "leaks-secret": ("api-keys", {"credential@1/secret-absent-in-sandbox"}),
    "keeps-install-credentials": ("credential-phases", {
        "credential@1/phase-scoped", "credential@1/sentinel-phase-scoped",
        "lifecycle@1/install-credentials-end-with-phase"}),
    "reruns-install": ("hooks-and-files", {"lifecycle@1/install-once"}),
    "installs-on-recreate": ("hooks-and-files", {"lifecycle@1/install-once"}),
    "passes-hooks-everything": ("hook-environment", {"lifecycle@1/hook-env-restricted"}),
    "follows-flag-order": ("dependency-order", {"SPEC-v3 §5.3/dependency-order", "lifecycle@1/hooks-dependency-order"}),
    "ignores-unknown-types": ("unknown-types", {"SPEC-v3 §7.3/unknown-required-refused"}),
    "grants-unclaimed": ("unclaimed-types", {"long-running@1/required-unsatisfiable-refused"}),
    "splits-groups": ("group-selection", {"SPEC-v3 §7.1.1/" + name for name in (
        "atomic-selection", "execution", "provenance", "lifetime")}),
    "loses-volume": ("volume-life", {"volume@1/" + name for name in (
        "delete-retains-storage", "retained-storage-listed", "name-and-path-identity", "persists-across-recreate")}),
    "signs-anything": ("ssh-bounds", {"ssh-agent@1/" + name for name in (
        "signatures-bounded", "logins-bounded", "binding-verified", "destination-keys-outside-sandbox")}),
    "mounts-skills-writable": ("shared-skills", {"agent-skills@1/readonly-default-honored"}),
    "only-restarts": ("verbs", {"protocol/recreate-discards-layer"}),
    "cannot-remove": ("hook-environment", {"protocol/cleanup"}),
}


def judge(kitbox, fault, *options):
    return conformance.judge(kitbox, *options, adapter=places.SOURCE / "tests/e2e/peers/faulty_adapter.py",
                             env={"FAULT": fault, "REAL_ADAPTER": str(conformance.ADAPTER)})


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_caught_under_its_ids(kitbox, fault):
    check, broken = FAULTS[fault]
    report = judge(kitbox, fault, "--only", check)
    assert ids(report, "error") == {}
    assert set(ids(report, "fail")) == broken


@pytest.mark.parametrize("fault", ["does-nothing", "fails-everything", "refuses-everything"])
def test_an_adapter_that_runs_nothing_passes_nothing(kitbox, fault):
    report = judge(kitbox, fault)
    assert not report["conforms"] and ids(report, "pass") == {}
    assert "lifecycle@1/install-once" in ids(report, "error")


def test_a_file_that_was_never_written_does_not_pass_for_cleared(kitbox):
    report = judge(kitbox, "ignores-tmpfs", "--only", "volume-life")
    assert set(ids(report, "fail")) == {"volume@1/tmpfs-ram-backed"}
    assert "could not be put" in ids(report, "error")["volume@1/tmpfs-cleared"]
