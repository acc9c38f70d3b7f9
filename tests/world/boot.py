"""PID 1 of the world: furnishes the new namespaces, runs one command, and exits with its status.

Everything that the world makes hangs on its namespaces: the scratch disk is an unlinked file, /etc is
an overlay and /run a tmpfs. When this process ends, for whatever reason, the kernel kills the others
and takes it all down.

An emulated guest is closed and disposable as it is. There the whole machine becomes the world, so that its systemd and
its devices are the tests' too.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from world import debian, kernel, places, pki, systemd
from world.places import ACCOUNTS, CHECKOUT, SCRATCH

HOST_LINKS = f"""
link set lo up
netns add origins
link add uplink type veth peer name downlink netns origins
address add {places.HOST_V4}/30 dev uplink
address add {places.HOST_V6}/64 dev uplink nodad
link set uplink up
route add {places.PUBLIC_V4} via {places.ROUTER_V4}
route add {places.PRIVATE_V4} via {places.ROUTER_V4}
route add {places.PUBLIC_V6} via {places.ROUTER_V6}
"""
ORIGIN_LINKS = f"""
link set lo up
address add {places.ROUTER_V4}/30 dev downlink
address add {places.ROUTER_V6}/64 dev downlink nodad
link set downlink up
route add local {places.PUBLIC_V4} dev lo
route add local {places.PRIVATE_V4} dev lo
route add local {places.PUBLIC_V6} dev lo
"""
# Duplicate address detection would hold IPv6 back for a second.
NO_DAD = "echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad"
BIND_ANYWHERE = "echo 1 >/proc/sys/net/ipv6/ip_nonlocal_bind"


def run(*argv: str | Path, stdin: str = "") -> None:
    subprocess.run(argv, input=stdin, text=True, check=True)


def mount_scratch(binds: list[tuple[Path, Path]]) -> None:
    """Mounts a real file system, since overlayfs needs user xattrs, which tmpfs lacks before Linux 6.6."""
    sources = [os.open(source, os.O_PATH) for source, _ in binds]
    with tempfile.TemporaryFile(dir=SCRATCH) as disk:
        disk.truncate(64 << 30)
        image = f"/proc/{os.getpid()}/fd/{disk.fileno()}"
        run("mkfs.ext4", "-q", "-m0", "-O", "^has_journal", "-E", "nodiscard,lazy_itable_init", image)
        run("mount", "--no-canonicalize", "-o", "loop,noinit_itable,nobarrier", image, SCRATCH)
    SCRATCH.chmod(0o1777)
    for source, (_, target) in zip(sources, binds):
        target.mkdir(parents=True, exist_ok=True)
        run("mount", "--no-canonicalize", "--bind", f"/proc/{os.getpid()}/fd/{source}", target)
        os.close(source)


def mount_private_folders() -> None:
    programs = Path(os.environ.get("KITBOX_BUILD") or CHECKOUT / "build").resolve()
    if not (programs / "kitbox").exists():
        sys.exit(f"There is no kitbox in {programs}: run `make` first.")
    needed = [CHECKOUT, debian.cache_folder(), Path(os.environ.get("KITBOX_CORPUS", "/")).resolve()]
    covered = [(path, path) for path in needed if SCRATCH in path.parents and path.exists()]
    tools = [(debian.cache_folder() / place.name, place) for place in (places.TOOLS, places.CLIENTS)
             if (debian.cache_folder() / place.name / "installed").exists()]
    if (debian.cache_folder() / "releases").exists():
        covered.append((debian.cache_folder() / "releases", places.RELEASES))
    if kernel.folder().exists():
        covered.append((kernel.folder(), kernel.IN_WORLD))
    mount_scratch([(programs, places.PROGRAMS), (CHECKOUT, places.SOURCE), *tools, *covered])

    upper, work = SCRATCH / ".etc", SCRATCH / ".etc-work"
    upper.mkdir()
    work.mkdir()
    run("mount", "-t", "overlay", "-o", f"lowerdir=/etc,upperdir={upper},workdir={work}", "overlay", "/etc")


def hide_the_hosts_services() -> None:
    # That is where the sockets of its daemons are, such as its resolver's.
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    # Root's skopeo would make this folder private, and every other account's would then fail to look for its logins.
    Path("/run/containers").mkdir(mode=0o755)
    # The world's own nodes, with the mode that udev gives them on an ordinary host.
    if Path("/dev/net").exists():
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/dev/net")
        run("mknod", "-m", "666", "/dev/net/tun", "c", "10", "200")
    if Path("/dev/fuse").exists():
        run("mknod", "-m", "666", places.FUSE_NODE, "c", "10", "229")
        run("mount", "--bind", places.FUSE_NODE, "/dev/fuse")


def system_entries(database: str) -> list[str]:
    """The lines of passwd or group for the accounts that servers run as."""
    lines = Path("/etc", database).read_text().splitlines()
    entries = [(line, line.split(":")) for line in lines if line.count(":") >= 3]
    return [line for line, (name, _, number, *_) in entries
            if name not in ACCOUNTS and not 1000 <= int(number) < 65534]


def write_etc() -> None:
    accounts = ACCOUNTS.values()
    ranges = [f"{account.name}:{account.subids}:65536" for account in accounts if account.subids]
    files = {
        "passwd": [f"{a.name}:x:{a.uid}:{a.uid}::{a.home}:/bin/bash" for a in accounts] + system_entries("passwd"),
        "group": [f"{a.name}:x:{a.uid}:" for a in accounts] + system_entries("group"),
        "shadow": [f"{a.name}:*:1::::::" for a in accounts],
        "subuid": ranges,
        "subgid": ranges,
        "hosts": ["127.0.0.1 localhost", "::1 localhost"],
        "resolv.conf": [f"nameserver {places.RESOLVER_V4}", "options timeout:1 attempts:1"],
        "nsswitch.conf": ["passwd: files", "group: files", "shadow: files", "hosts: files dns"],
    }
    for name, lines in files.items():
        path = Path("/etc", name)
        path.unlink(missing_ok=True)
        path.write_text("".join(line + "\n" for line in lines))
    for account in accounts:
        account.home.mkdir(parents=True)
        os.chown(account.home, account.uid, account.uid)


def link_networks() -> None:
    in_origins = ("nsenter", f"--net={places.ORIGINS_NETNS}")
    run("sh", "-c", NO_DAD)
    run("ip", "-batch", "-", stdin=HOST_LINKS)
    run(*in_origins, "sh", "-c", f"{NO_DAD.replace('default', 'downlink')} && {BIND_ANYWHERE}")
    run(*in_origins, "ip", "-batch", "-", stdin=ORIGIN_LINKS)


def environment() -> dict[str, str]:
    """None of the caller's tokens or proxy settings come in."""
    passed = ("KITBOX_", "PYTEST_", "PYTHON", "TERM", "NO_COLOR", "COLUMNS")
    return {name: value for name, value in os.environ.items() if name.startswith(passed)} | {
        "KITBOX_WORLD": "1",
        "PATH": places.SEARCH_PATH,
        "HOME": str(ACCOUNTS["root"].home),
        "LANG": "C.UTF-8",
        "TMPDIR": str(SCRATCH),
        "SSL_CERT_FILE": str(places.CA_CERTIFICATE),
        "XDG_CACHE_HOME": str(debian.cache_folder().parent),
    }


def main(command: list[str]) -> int:
    if os.getpid() != 1 and not places.IN_GUEST:
        sys.exit("Start the world with scripts/world.")
    os.umask(0o022)
    os.environ["PATH"] = places.SEARCH_PATH
    mount_private_folders()
    write_etc()
    if places.IN_GUEST:
        systemd.log_in(ACCOUNTS["user"])
    else:
        hide_the_hosts_services()
    link_networks()
    pki.create_authority()

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell ignores it for a job in the background
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # as nohup does this one
    child = subprocess.Popen(command, env=environment())
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the command too
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    while True:
        pid, status = os.wait()
        if pid == child.pid:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
