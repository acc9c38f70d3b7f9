"""How the programs are built, and what they keep of a secret."""

import base64
import re
import subprocess

import pytest

from world import github, places, processes
from world.credentials import credential_kit
from world.web import Response

PROGRAMS = sorted(path.name for path in places.PROGRAMS.glob("kitbox*")
                  if path.is_file() and path.read_bytes().startswith(b"\x7fELF"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_hardened(name):
    shown = subprocess.check_output(["readelf", "-W", "-l", "-d", "-s", places.PROGRAMS / name], text=True)
    assert "Position-Independent Executable" in shown
    assert "GNU_RELRO" in shown and "BIND_NOW" in shown
    assert re.search(r"GNU_STACK.* RW ", shown)
    assert "__stack_chk_fail" in shown and re.search(r"__\w*printf_chk", shown)


def outlast_masking(kitbox, service):
    """The proxy keeps a service's last 32 values, to mask them."""
    for number in range(32):
        kitbox.set_secret(service, f"made-up-successor-{number}")


def test_a_replaced_secret_is_wiped_and_none_can_reach_a_core_dump(kitbox, origins):
    api = origins.http(github.API, github.api)
    kitbox.set_secret("github", github.TOKEN)
    box = kitbox.create(kits=[str(github.MIXIN.parent)])
    box.exec("curl", "-fs", f"https://{api.name}/user")
    supervisor, proxy = processes.the_only("kitbox-supervisor"), processes.the_only("kitbox-proxy")
    # The allocator writes over the start of a freed block, so the end is what would remain.
    remnant = github.TOKEN[-12:].encode()
    assert processes.memory_holds(proxy, remnant)
    for pid in (supervisor, proxy):
        assert int((processes.PROC / str(pid) / "coredump_filter").read_text(), 16) == 0
        assert re.search(r"core file size +0 +0", (processes.PROC / str(pid) / "limits").read_text())

    kitbox.set_secret("github", "made-up-successor")
    assert not processes.memory_holds(supervisor, remnant)
    outlast_masking(kitbox, "github")
    assert not processes.memory_holds(proxy, remnant)


def test_a_long_basic_value_is_wiped(kitbox, origins):
    api, secret = origins.http("api.test"), "made-up-" + "qzj" * 600
    kitbox.set_secret("long", secret)
    key = {"inject": [{"domain": "api.test", "scheme": "basic", "username": "me"}]}
    box = kitbox.create(kits=[credential_kit(kitbox, ["api.test"], {"service": "long", "apiKey": key})])
    box.exec("curl", "-fs", "https://api.test/")
    encoded = base64.b64encode(f"me:{secret}".encode())
    assert api.requests[0].headers["Authorization"] == f"Basic {encoded.decode()}"

    outlast_masking(kitbox, "long")
    proxy = processes.the_only("kitbox-proxy")
    assert not processes.memory_holds(proxy, b"qzj" * 30)
    assert not processes.memory_holds(proxy, encoded[100:200])


def test_the_proxy_keeps_only_half_of_a_refresh_token(kitbox, origins):
    access, refresh = "made-up-access-token", "qzj" * 50 + "xkw" * 50
    origins.http("auth.test", lambda _: Response.json({"access_token": access, "refresh_token": refresh}))
    oauth = {"tokenEndpoint": {"host": "auth.test"}, "sentinels": {"accessToken": "a", "refreshToken": "r"}}
    box = kitbox.create(kits=[credential_kit(kitbox, ["auth.test"], {"service": "ai", "oauth": oauth}, optional=True)])
    box.exec("curl", "-fs", "-d", "grant_type=authorization_code", "https://auth.test/token")
    proxy = processes.the_only("kitbox-proxy")
    assert processes.memory_holds(proxy, access.encode())
    assert not processes.memory_holds(proxy, refresh[60:150].encode())
