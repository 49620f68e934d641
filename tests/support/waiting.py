"""Waits on conditions."""

import asyncio
import inspect
import time


async def until(condition, timeout=20):
    """Returns the first true value of `condition()`, which may be async."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"{condition} did not come true in {timeout} s"
        await asyncio.sleep(0.01)


async def until_status(handle, status, timeout=20):
    async def reached():
        return await handle.status() == status

    await until(reached, timeout)
