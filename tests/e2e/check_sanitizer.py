"""Shows that `make e2e-sanitized` would see a fault. pytest collects this file only when it is named."""

import os
import signal

from world import oci, processes, sanitizer
from world.kitbox import Kitbox
from world.network import wait_for


def test_a_fault_in_the_confined_proxy_is_reported(sanitized: bool, kitbox: Kitbox) -> None:
    assert sanitized
    policy = oci.capability("network-policy@1", {"runtime": {"allow": ["site.test"]}})
    kitbox("run", "-d", *kitbox.options([kitbox.mixin(oci.descriptor(policy))]), "host", ".")
    proxy = processes.the_only("kitbox-proxy")
    os.kill(proxy, signal.SIGSEGV)
    wait_for(lambda: proxy not in processes.running("kitbox-proxy"))
    assert "AddressSanitizer: SEGV" in sanitizer.take_reports()
