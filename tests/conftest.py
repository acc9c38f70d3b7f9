"""The fixtures of the closed test world. docs/testing.md describes them."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from world import oci, places, sanitizer
from world.kitbox import Kitbox
from world.origins import Origins
from world.places import ISOLATION
from world.registry import Registry
from world.resolver import Resolver
from world.wire import Wire

pytest.register_assert_rewrite("world.stage")


def pytest_collectstart() -> None:
    if not places.inside():
        raise pytest.UsageError("These tests run only in the test world: use scripts/e2e.")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--all-faults", action="store_true", help="also run the tests that are marked all_faults")
    parser.addoption("--all-agents", action="store_true", help="also run the tests that are marked all_agents")
    parser.addoption("--all-clients", action="store_true", help="also run the tests that are marked all_clients")


def applies_to_a_vm(item: pytest.Item) -> bool:
    fixtures = getattr(item, "fixturenames", ())
    # `wire` makes its sockets in the sandbox's network namespace, which a guest does not have on the host.
    if item.get_closest_marker("ns_only") or item.get_closest_marker("no_sandbox") or "wire" in fixtures:
        return False
    named = item.get_closest_marker("isolations")
    return "vm" in named.args if named else True


def repeats_a_vm_test(item: pytest.Item) -> bool:
    """Whether it boots a VM only to try one more account."""
    given = item.callspec.params if hasattr(item, "callspec") else {}
    accounts = item.get_closest_marker("accounts")
    if not accounts or given.get("isolation") != "vm":
        return False
    return bool(given["account"] != ("user" if "user" in accounts.args else accounts.args[0]))


def keep_those_for_the_back_end(config: pytest.Config, items: list[pytest.Item]) -> None:
    others = [item for item in items if (not applies_to_a_vm(item) if ISOLATION == "vm" else repeats_a_vm_test(item))]
    config.hook.pytest_deselected(items=others)
    items[:] = [item for item in items if item not in others]


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for slow in ("all_agents", "all_clients", "all_faults"):
        if not config.getoption(slow, default=False):
            config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(slow)])
            items[:] = [item for item in items if not item.get_closest_marker(slow)]
    keep_those_for_the_back_end(config, items)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    for fixture in ("account", "isolation"):
        if marker := metafunc.definition.get_closest_marker(fixture + "s"):
            metafunc.parametrize(fixture, marker.args)


@pytest.fixture(scope="session", autouse=True)
def sanitized() -> bool:
    if built_in := sanitizer.is_built_in():
        sanitizer.start()
    return built_in


@pytest.fixture(autouse=True)
def no_sanitizer_report(sanitized: bool) -> Iterator[None]:
    yield
    if sanitized and (reports := sanitizer.take_reports()):
        pytest.fail(reports, pytrace=False)


@pytest.fixture
def account() -> str:
    return "user"


@pytest.fixture
def isolation() -> str:
    return ISOLATION


@pytest.fixture
def kitbox(account: str, isolation: str) -> Iterator[Kitbox]:
    with Kitbox(account, isolation) as runner:
        yield runner


@pytest.fixture
def tmp_path() -> Path:
    """Replaces pytest's, which only root could enter."""
    folder = Path(tempfile.mkdtemp(prefix="test-"))
    folder.chmod(0o777)
    return folder


@pytest.fixture(scope="session", autouse=True)
def name_server() -> Iterator[Resolver]:
    server = Resolver()
    yield server
    server.close()


@pytest.fixture
def resolver(name_server: Resolver) -> Resolver:
    name_server.queries.clear()
    return name_server


@pytest.fixture
def origins(resolver: Resolver) -> Iterator[Origins]:
    with Origins(resolver) as internet:
        yield internet


@pytest.fixture
def wire(kitbox: Kitbox) -> Iterator[Wire]:
    with Wire(kitbox) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def registry() -> Iterator[Registry]:
    with Origins() as servers:
        yield Registry(servers)


@pytest.fixture(scope="session")
def debian(registry: Registry) -> str:
    """The reference of a Debian workload that asks for nothing but sbx@1."""
    return registry.push_workload("shell:1.0.0", oci.descriptor(oci.capability("sbx@1"), kind="workload"))


@pytest.fixture(scope="session")
def corpus() -> Path:
    if "KITBOX_CORPUS" not in os.environ:
        pytest.skip("KITBOX_CORPUS does not name a folder of descriptors")
    return Path(os.environ["KITBOX_CORPUS"])
