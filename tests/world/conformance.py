"""Runs the runtime conformance suite in the world."""

import functools
import tempfile
from collections.abc import Mapping
from pathlib import Path

from world import oci, places
from world.kitbox import Kitbox

ADAPTER = places.PROGRAMS / "kitbox-adapter"


@functools.cache
def base_image() -> str:
    folder = Path(tempfile.mkdtemp(prefix="base-"))
    folder.chmod(0o755)
    return oci.write_image(folder, [oci.debian_layer()])


def command(adapter: Path = ADAPTER) -> list[str]:
    return ["conformance", "runtime", "--adapter", str(adapter), "--base", base_image(),
            "--mock-address", places.HOST_V4]


def environment(kitbox: Kitbox) -> dict[str, str]:
    options = kitbox.options()
    back_end = {f"KITBOX_ADAPTER_{option[2:].upper()}": value for option, value in zip(options, options[1:])
                if option in ("--isolation", "--accel")}
    return back_end | {"TMPDIR": str(kitbox.mkdir(kitbox.home / "tmp"))}


def judge(kitbox: Kitbox, *options: str, adapter: Path = ADAPTER, env: Mapping[str, str] | None = None) -> oci.Json:
    """The report, once it is seen to agree with the exit status and to have left nothing behind."""
    result = kitbox(*command(adapter), "--json", *options, env=environment(kitbox) | dict(env or {}), status=None,
                    timeout=3600)
    assert result.out, result.err
    report: oci.Json = result.json()
    assert result.status == (0 if report["conforms"] else 1), result.err
    assert not leftovers(kitbox)
    return report


def ids(report: oci.Json, *statuses: str) -> dict[str, str]:
    return {finding["id"]: finding["detail"] for finding in report["findings"] if finding["status"] in statuses}


def leftovers(kitbox: Kitbox) -> list[object]:
    return [*kitbox("ls", "-q").out.split(), *kitbox("volume", "ls", "-q").out.split(),
            *kitbox("secret", "ls").out.splitlines()[1:], *(kitbox.home / "tmp").iterdir(),
            *kitbox.state.glob("adapter/*")]
