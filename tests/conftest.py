import gc
import signal
from pathlib import Path

import pytest

import tests.support.clock  # noqa: F401, since it must be imported before the product
from tests.postgres import Server, programs

# A shell starts its background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

TESTS = Path(__file__).parent
TIERS = {"journeys": pytest.mark.slow, "chaos": pytest.mark.chaos}
"""Each test in these folders gets that marker. A test elsewhere is in the fast tier unless it is marked."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if tier := TIERS.get(item.path.relative_to(TESTS).parts[0]):
            item.add_marker(tier)
        elif _needs_postgres(item):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """The service does likewise. Tracing all that was imported would otherwise take a tenth of the fast tier."""
    gc.freeze()
    gc.set_threshold(50_000)


def _needs_postgres(item):
    """A test asks for it as a fixture, or is run once more with it as a parameter."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return "postgres" in (*item.fixturenames, *(value for value in parameters if isinstance(value, str)))


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        pytest.skip("PostgreSQL's server is not installed")
    with Server.running() as server:
        yield server
