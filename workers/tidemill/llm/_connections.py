"""One HTTP connection pool per event loop, shared by every model and every turn."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

_pools: dict[asyncio.AbstractEventLoop, tuple[Any, AsyncGenerator[None, None]]] = {}


async def shared_http_client() -> Any:
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        from openai import DefaultAsyncHttpxClient

        client = DefaultAsyncHttpxClient()
        closer = _close_with_loop(loop, client)
        _pools[loop] = (client, closer)
        await anext(closer)
    return _pools[loop][0]


async def _close_with_loop(
    loop: asyncio.AbstractEventLoop, client: Any
) -> AsyncGenerator[None, None]:
    """A loop finalizes its open generators as it shuts down: asyncio's only hook for that."""
    try:
        yield
    finally:
        del _pools[loop]
        await client.aclose()
