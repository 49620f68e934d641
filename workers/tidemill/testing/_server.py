"""`EmbeddedServer`: what the `tidemill` fixture gives a test."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import uuid
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from tidemill.errors import ConfigError

# pytest loads this file in every run, so the worker is imported only once a test needs it.
if TYPE_CHECKING:
    from tidemill.client import Client
    from tidemill.worker import App


class EmbeddedServer:
    """An in-process Redis that nothing else uses. Its data lasts until `close`."""

    def __init__(self) -> None:
        self._name = f"test-{uuid.uuid4().hex}"
        self.url = f"memory://{self._name}"

    @contextlib.asynccontextmanager
    async def __call__(self, app: App, **options: Any) -> AsyncIterator[Client]:
        """Runs a worker of `app`, with `Worker`'s options, and gives a client.

        Turns still running at the end of the block are handed back at once. Waiting for an agent
        that no worker hosts raises `ConfigError`.
        """
        from tidemill.client import Client
        from tidemill.worker import Worker

        client = Client(self.url, namespace=options.get("namespace"), limits=options.get("limits"))
        async with Worker(app, self.url, **{"grace": 0, **options}), client, _fail_if_unhosted():
            yield client

    async def drain(self, app: App, **options: Any) -> None:
        """Runs a worker until nothing is queued or retrying, including what turns have sent."""
        from tidemill.worker import Worker

        await Worker(app, self.url, **options).run(burst=True)

    def close(self) -> None:
        from tidemill.bus._embedded import discard_server

        discard_server(self._name)


@contextlib.asynccontextmanager
async def _fail_if_unhosted() -> AsyncIterator[None]:
    """The client's warning would go unseen in a test that hangs, since pytest captures it."""
    log = logging.getLogger("tidemill.client")
    loop = asyncio.get_running_loop()
    deadline = asyncio.timeout(None)
    reasons: list[str] = []

    def notice(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if message.startswith("no worker hosts") and not reasons:
            reasons.append(message.partition(";")[0])
            loop.call_soon_threadsafe(deadline.reschedule, 0)
        return True

    log.addFilter(notice)
    try:
        async with deadline:
            yield
    except TimeoutError:
        if not deadline.expired():
            raise
        raise ConfigError(f"{reasons[0]}; check the name, and the app") from None
    finally:
        log.removeFilter(notice)
