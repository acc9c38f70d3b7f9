"""Shows that `make e2e-sanitized` would see a fault. pytest collects this file only when it is named."""

import os
import signal

from world import processes, sanitizer
from world.kitbox import wait_for
from world.wire import Wire


def test_a_fault_in_the_confined_proxy_is_reported(sanitized: bool, wire: Wire) -> None:
    assert sanitized
    [proxy] = processes.running("kitbox-proxy")
    os.kill(proxy, signal.SIGSEGV)
    wait_for(lambda: proxy not in processes.running("kitbox-proxy"))
    assert "AddressSanitizer: SEGV" in sanitizer.take_reports()
