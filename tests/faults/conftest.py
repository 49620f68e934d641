"""Each test here has a Redis of its own, which it may harm."""

import pytest

from tests.support import fault_app
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path / "redis", "--appendonly", "yes", "--appendfsync", "no") as started:
        yield started


@pytest.fixture
def url(server):
    return server.url


@pytest.fixture
async def proxy(server):
    async with Proxy(server) as started:
        yield started


@pytest.fixture
def app():
    return fault_app.app


@pytest.fixture
def stage(tmp_path):
    return fault_app.Stage(tmp_path)


@pytest.fixture
def spawn(spawn_worker, url):
    """Starts a process that hosts the misbehaving agents."""

    def start(*options, url=url, lease=1, **more):
        return spawn_worker("tests.support.fault_app:app", url, "--lease", lease, *options, **more)

    return start
