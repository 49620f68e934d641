"""The pytest plugin. Installing Tidemill activates it."""

import asyncio
import inspect
from collections.abc import Iterator

import pytest

from tidemill.testing._server import EmbeddedServer


@pytest.fixture
def tidemill() -> Iterator[EmbeddedServer]:
    """A fresh embedded server. `async with tidemill(app) as client` runs a worker on it."""
    server = EmbeddedServer()
    yield server
    server.close()


def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    """Runs an async test of the fixture, unless anyio or pytest-asyncio has taken it."""
    test = pyfuncitem.obj
    if "tidemill" not in pyfuncitem.fixturenames or not inspect.iscoroutinefunction(test):
        return None
    wanted = pyfuncitem._fixtureinfo.argnames
    asyncio.run(test(**{name: pyfuncitem.funcargs[name] for name in wanted}))
    return True
