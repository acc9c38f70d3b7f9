"""What lies where in the world: its folders, addresses and accounts."""

import os
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]

# Whether this machine is an emulated guest of scripts/host, which has no network and is thrown away afterwards.
GUEST_MARK = "kitbox.test-guest"
IN_GUEST = GUEST_MARK in Path("/proc/cmdline").read_text().split()

# The back end of the tests that name none, and how many times longer they wait before they give up.
ISOLATION = os.environ.get("KITBOX_TEST_ISOLATION", "ns")
SLOWNESS = 15 if IN_GUEST else 5 if ISOLATION == "vm" else 1

# A file system of the world's own. Every account can reach what is below it.
SCRATCH = Path("/var/tmp")
FUSE_NODE = SCRATCH / ".fuse"
PROGRAMS = SCRATCH / "bin"
SOURCE = SCRATCH / "source"
TOOLS = SCRATCH / "tools"  # what scripts/install-tools installed, if anything
CLIENTS = SCRATCH / "clients"  # the same, with its argument `clients`
RELEASES = SCRATCH / "releases"  # what scripts/build-releases built, if anything
CA_CERTIFICATE = SCRATCH / "ca.pem"
CA_KEY = SCRATCH / "ca.key"
ORIGINS_NETNS = Path("/run/netns/origins")

# The two ends of the link. The first is the address of the host that kitbox runs on.
HOST_V4, ROUTER_V4 = "198.51.100.1", "198.51.100.2"
HOST_V6, ROUTER_V6 = "2001:db8:ffff::1", "2001:db8:ffff::2"
# The origins' namespace answers at every address of these.
PUBLIC_V4 = "203.0.113.0/24"
PUBLIC_V6 = "2001:db8::/64"
PRIVATE_V4 = "10.99.0.1"
RESOLVER_V4 = "203.0.113.253"

SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    subids: int | None = None  # the start of its range in /etc/subuid and /etc/subgid

    @property
    def home(self) -> Path:
        return SCRATCH / "home" / self.name


ACCOUNTS = {
    "root": Account("root", 0),
    "user": Account("user", 1500, subids=300000),
    "nosubid": Account("nosubid", 1600),
}


def inside() -> bool:
    return "KITBOX_WORLD" in os.environ


def require_world() -> None:
    """Guards code that rewrites /etc or sends traffic, which must never run on the real host."""
    if not inside():
        raise SystemExit("This runs only in the test world: use scripts/e2e or scripts/world.")
