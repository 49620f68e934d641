"""Long-lived tasks for short pieces of work, since waking one costs less than starting one."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from typing import Any

# It may return more work, which the same task then does at once.
Work = Callable[[], Awaitable["Work | None"]]

_MOST_IDLE = 1000


async def cancel_all(tasks: set[asyncio.Task[Any]]) -> None:
    """Cancels again and again until `tasks`, which each leaves as it ends, is empty."""
    while tasks:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=0.1)


class Runners:
    """The work must leave context variables as it found them, so users' code has no place in it."""

    def __init__(self) -> None:
        self._context = contextvars.copy_context()
        self._tasks: set[asyncio.Task[None]] = set()
        self._idle: list[asyncio.Future[Work]] = []
        self._most_idle = _MOST_IDLE

    def start(self, work: Work) -> None:
        if self._idle and not (idle := self._idle.pop()).cancelled():
            idle.set_result(work)
        else:
            task = asyncio.create_task(self._serve(work), context=self._context.copy())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        self._most_idle = 0
        self._idle.clear()
        await cancel_all(self._tasks)

    async def _serve(self, work: Work) -> None:
        loop = asyncio.get_running_loop()
        while True:
            if more := await work():
                work = more
                continue
            if len(self._idle) >= self._most_idle:
                return
            del work
            self._idle.append(loop.create_future())
            work = await self._idle[-1]
