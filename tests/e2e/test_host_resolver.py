"""Lookups follow the host's resolv.conf and hosts, wherever those link to and however they change."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

from world import oci, places, processes
from world.network import wait_for

RESOLV_CONF, HOSTS = Path("/etc/resolv.conf"), Path("/etc/hosts")
CURL = ["curl", "-s", "-m", "30", "-o", "/dev/null", "-w", "%{http_code}"]
numbers = itertools.count()


def replace(path, text):
    """As network managers do."""
    path.parent.mkdir(parents=True, exist_ok=True)
    new = path.with_suffix(".new")
    new.write_text(text)
    new.replace(path)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def settings(zone):
    """The resolver is first asked for each name below `zone`, which shows the file that a lookup has read."""
    return f"nameserver {places.RESOLVER_V4}\nsearch {zone}\noptions ndots:5 timeout:1 attempts:1\n"


@pytest.fixture
def elsewhere(origins, tmp_path):
    """A folder outside /etc. Afterwards the world's own files are put back."""
    before = {path: path.read_text() for path in (RESOLV_CONF, HOSTS)}
    yield tmp_path
    for path, text in before.items():
        replace(path, text)


@pytest.fixture
def start(kitbox):
    policy = oci.capability("network-policy@1", {"runtime": {"allow": ["*.site.test"]}})
    return lambda: kitbox.create(kits=[kitbox.mixin(oci.descriptor(policy))])


@pytest.fixture
def new_site(origins):
    """Each has a name of its own, so that no connection is used again."""
    def make():
        name = f"n{next(numbers)}.site.test"
        origins.host(name, dns=True)
        origins.http(name, tls_port=None)
        return name
    return make


@pytest.fixture
def zone_in_use(new_site, resolver):
    def look(sandbox):
        name = new_site()
        assert sandbox.exec(*CURL, f"http://{name}/").out == "200"
        [zone] = {query.removeprefix(name + ".") for query in resolver.queries if query.startswith(name + ".")}
        return zone
    return look


@pytest.mark.accounts("root", "user")
def test_lookups_follow_a_linked_resolv_conf(start, elsewhere, zone_in_use):
    netconfig = Path("/run/netconfig/resolv.conf")
    replace(netconfig, settings("first"))
    link(RESOLV_CONF, netconfig)
    sandbox = start()
    assert zone_in_use(sandbox) == "first"
    replace(netconfig, settings("renamed"))
    assert zone_in_use(sandbox) == "renamed"
    netconfig.write_text(settings("written"))
    assert zone_in_use(sandbox) == "written"
    shutil.rmtree(netconfig.parent)
    replace(netconfig, settings("remade"))
    assert zone_in_use(sandbox) == "remade"

    # Through a chain, into a folder that did not exist at the start.
    wsl = elsewhere / "wsl/resolv.conf"
    link(netconfig, wsl)
    assert sandbox.exec(*CURL, "http://dangling.site.test/", status=None).out == "502"
    replace(wsl, settings("chained"))
    assert zone_in_use(sandbox) == "chained"
    replace(RESOLV_CONF, settings("plain"))
    assert zone_in_use(sandbox) == "plain"
    link(RESOLV_CONF, wsl)
    assert zone_in_use(sandbox) == "chained"


@pytest.mark.parametrize("linked", [False, True], ids=["in-etc", "linked"])
def test_a_lookup_that_waits_for_the_old_resolver_moves_to_the_new_one(kitbox, start, elsewhere, new_site, linked):
    file = elsewhere / "resolv.conf" if linked else RESOLV_CONF
    sandbox = start()
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.53", 53))
        silent.settimeout(30)
        replace(file, "nameserver 127.0.0.53\n")
        if linked:
            link(RESOLV_CONF, file)
        request = kitbox.start("exec", sandbox.name, *CURL, f"http://{new_site()}/")
        silent.recv(512)
        replace(file, f"nameserver {places.RESOLVER_V4}\n")
        assert request.communicate(timeout=60)[0] == b"200"


def test_lookups_follow_a_linked_hosts_file(start, elsewhere, origins, resolver):
    first, second = (origins.http(origins.host(name), tls_port=None) for name in ("first.test", "second.test"))
    hosts = elsewhere / "hosts"
    replace(hosts, f"{first.address} a.site.test\n")
    link(HOSTS, hosts)
    sandbox = start()
    assert sandbox.exec(*CURL, "http://a.site.test/a").out == "200"
    replace(hosts, f"{second.address} b.site.test\n")
    assert sandbox.exec(*CURL, "http://b.site.test/b").out == "200"
    assert (first.seen, second.seen, resolver.queries) == (["GET /a"], ["GET /b"], [])


def test_a_linked_nsswitch_conf_costs_no_settings(start, elsewhere, zone_in_use):
    nsswitch = Path("/etc/nsswitch.conf")
    text = nsswitch.read_text()
    with contextlib.ExitStack() as afterwards:
        afterwards.callback(replace, nsswitch, text)
        replace(elsewhere / "nsswitch.conf", text)
        link(nsswitch, elsewhere / "nsswitch.conf")
        replace(RESOLV_CONF, settings("kept"))
        assert zone_in_use(start()) == "kept"


@pytest.mark.ns_only("a guest's commands are too slow to tell waiting from working")
def test_only_a_change_needs_the_supervisor_and_lookups_wait_for_it(kitbox, start, elsewhere, new_site, resolver):
    target = elsewhere / "resolv.conf"
    replace(target, settings("old"))
    link(RESOLV_CONF, target)
    sandbox = start()
    wait_for(lambda: time.time() - target.stat().st_ctime > 3)  # the proxy does not trust a time that is recent
    shell = kitbox.start("exec", "-i", sandbox.name, "sh")

    def ask():
        name = new_site()
        shell.stdin.write(f"curl -s -m30 http://{name}/ &\n".encode())
        shell.stdin.flush()
        return name

    ask()
    assert shell.stdout.readline() == b"ok\n"
    supervisor = processes.the_only("kitbox-supervisor")
    os.kill(supervisor, signal.SIGSTOP)
    try:
        name = ask()
        assert shell.stdout.readline() == b"ok\n" and f"{name}.old" in resolver.queries
        replace(target, settings("new"))
        names = [ask() for _ in range(5)]
        time.sleep(1)
        assert not set(names) & set(resolver.queries)
    finally:
        os.kill(supervisor, signal.SIGCONT)
    kitbox("network", "proxy", sandbox.name, "--allow-host", "other.test")
    assert [shell.stdout.readline() for _ in names] == [b"ok\n"] * len(names)
    assert {f"{name}.new" for name in names} <= set(resolver.queries)
