"""Kits that ask for a credential, an OAuth provider, a desktop keyring, and a search for leaked secrets."""

import contextlib
import json
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import parse_qsl

from world import oci, processes
from world.kitbox import Kitbox
from world.network import wait_for
from world.origins import Origins
from world.web import Request, Response

SESSION_BUS = """<busconfig>
  <listen>unix:path={socket}</listen>
  <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
</busconfig>"""


def credential_kit(kitbox: Kitbox, hosts: Sequence[str], *configs: oci.Json, optional: bool = False) -> str:
    """A mixin that allows `hosts` and asks for these credentials, by default at runtime."""
    policy = oci.capability("network-policy@1", {phase: {"allow": list(hosts)} for phase in ("install", "runtime")})
    requests = [oci.capability("credential@1", {"phase": "runtime", **each}, optional=optional) for each in configs]
    return kitbox.mixin(oci.descriptor(policy, *requests))


def bearer_key(service: str = "github", host: str = "api.test", variable: str = "TOKEN") -> oci.Json:
    rule = {"domain": host, "header": "Authorization", "format": "Bearer %s"}
    return {"service": service, "apiKey": {"name": variable, "proxyManaged": True, "inject": [rule]}}


def stored(kitbox: Kitbox) -> list[tuple[str, str | None, str, str]]:
    """Each stored secret's service, sandbox, kind and source."""
    listed = kitbox("secret", "ls", "--json").json()["secrets"]
    return [(each["service"], each["sandbox"], each["kind"], each["source"]) for each in listed]


def places_holding(kitbox: Kitbox, secret: str) -> set[str]:
    """The files of the account's state and home, and the argument lists and environments of all processes."""
    files = [file for top in (kitbox.state, kitbox.home) for entry in top.iterdir() if entry.name != "layers"
             for file in [entry, *entry.rglob("*")]]
    found = set()
    for file in files:
        with contextlib.suppress(OSError):
            if file.is_file() and not file.is_symlink() and processes.holds(file, secret.encode()):
                found.add(str(file).removeprefix(f"{kitbox.state}/"))
    for file in [*Path("/proc").glob("[0-9]*/cmdline"), *Path("/proc").glob("[0-9]*/environ")]:
        with contextlib.suppress(OSError):
            if secret.encode() in file.read_bytes():
                found.add(str(file))
    return found


def start_keyring(kitbox: Kitbox) -> None:
    """Gives the account a session bus of its own with an unlocked gnome-keyring on it."""
    runtime = kitbox.mkdir(kitbox.home / "run")
    config = kitbox.write(runtime / "bus.conf", SESSION_BUS.format(socket=runtime / "bus"))
    kitbox.env |= {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={runtime}/bus", "XDG_RUNTIME_DIR": str(runtime)}
    kitbox.spawn("dbus-daemon", "--nofork", f"--config-file={config}")
    wait_for((runtime / "bus").exists, "the session bus")
    daemon = kitbox.spawn("gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets")
    assert daemon.stdin
    daemon.stdin.write(b"made-up password")
    daemon.stdin.close()
    ping = ["dbus-send", "--print-reply", "--dest=org.freedesktop.secrets", "/", "org.freedesktop.DBus.Peer.Ping"]
    wait_for(lambda: kitbox.host(*ping, status=None).status == 0, "the keyring")


class Provider:
    """auth.test issues tokens and api.test checks them. A refresh token works once, and ends its access token."""

    def __init__(self, origins: Origins):
        self.lifetime = 3600
        self.delay = 0.0
        self.is_down = False
        self.issued = 0
        self.live: set[int] = set()
        self.grants: list[dict[str, str]] = []
        self._lock = threading.Lock()
        self.auth = origins.http("auth.test", self._token)
        self.api = origins.http("api.test", self._resource)

    def _token(self, request: Request) -> Response:
        text = request.body.decode()
        grant = json.loads(text) if "json" in request.headers.get("Content-Type", "") else dict(parse_qsl(text))
        if self.is_down:
            return Response("try later", 503)
        with self._lock:
            self.grants.append(grant)
            if grant["grant_type"] == "refresh_token":
                used = {number for number in self.live if grant["refresh_token"] == f"real-refresh-{number}"}
                if not used or grant.get("client_id") != "cli":
                    return Response.json({"error": "invalid_grant"}, 400)
                self.live -= used
            number = self.issued = self.issued + 1
            self.live.add(number)
        time.sleep(self.delay)
        return Response.json({"access_token": f"real-access-{number}", "refresh_token": f"real-refresh-{number}",
                              "expires_in": self.lifetime, "token_type": "Bearer", "scope": "read write"})

    def _resource(self, request: Request) -> Response:
        for number in list(self.live):
            if request.headers["Authorization"] == f"Bearer real-access-{number}":
                return Response(f"token {number}")
        return Response("unauthorized", 401)
