"""The world's internet: names, and the servers behind them."""

import contextlib
import ipaddress
import itertools
import os
import signal
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from world import pki, places
from world.network import ConnectionHandler, TcpServer, is_listening, side_of, wait_for
from world.resolver import Resolver
from world.web import Handler, Origin, say_ok

HOSTS = Path("/etc/hosts")
_host_numbers = itertools.cycle(range(1, 250))


class Origins(contextlib.ExitStack):
    """Names and servers that last until this context is left."""

    def __init__(self, resolver: Resolver | None = None):
        super().__init__()
        places.require_world()
        self._resolver = resolver
        self._addresses: dict[str, str] = {}

    def host(self, name: str, address: str | None = None, *, ipv6: bool = False, dns: bool = False) -> str:
        """The address of `name`. The first call chooses it, and enters it in /etc/hosts or else in DNS."""
        with contextlib.suppress(ValueError):
            return str(ipaddress.ip_address(name))
        if name in self._addresses:
            return self._addresses[name]
        public = ipaddress.ip_network(places.PUBLIC_V6 if ipv6 else places.PUBLIC_V4)
        address = self._addresses[name] = address or str(public[next(_host_numbers)])
        if dns:
            assert self._resolver, "names in DNS need a resolver"
            self._resolver.records[name] = [address]
            self.callback(self._resolver.records.pop, name)
        else:
            line = f"{address} {name}\n"
            with HOSTS.open("a") as hosts:
                hosts.write(line)
            self.callback(lambda: HOSTS.write_text(HOSTS.read_text().replace("\n" + line, "\n", 1)))
        return address

    def tcp(self, name: str, port: int, handler: ConnectionHandler, tls: ssl.SSLContext | None = None) -> TcpServer:
        server = TcpServer(self.host(name), port, handler, tls)
        self.callback(server.close)
        return server

    def http(self, name: str, handler: Handler = say_ok, *, port: int | None = 80, tls_port: int | None = 443,
             identity: pki.Identity | None = None) -> Origin:
        """A recording origin that speaks HTTP/1.1, in the clear and over TLS."""
        origin = Origin(name, self.host(name), handler)
        if port is not None:
            origin.servers.append(self.tcp(name, port, origin.serve))
        if tls_port is not None:
            context = (identity or pki.issue(name)).server_context()
            origin.servers.append(self.tcp(name, tls_port, origin.serve, context))
        return origin

    def process(self, name: str, port: int, argv: Sequence[str | Path], *, user: str | None = None,
                env: Mapping[str, str] | None = None) -> "subprocess.Popen[bytes]":
        """Starts any server, and waits until it listens at `name` and `port`."""
        address = self.host(name)
        with side_of(address):
            server = subprocess.Popen(argv, stdin=subprocess.DEVNULL, env={**os.environ, **(env or {})}, user=user,
                                      cwd="/", start_new_session=True)
        self.callback(_end_group, server)
        wait_for(lambda: server.poll() is not None or is_listening(address, port), f"{argv[0]} to listen", 30)
        assert server.poll() is None, f"{argv[0]} exited with status {server.returncode}"
        return server


def _end_group(leader: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()
