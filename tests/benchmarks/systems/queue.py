"""What a scenario needs from a task queue."""

import asyncio
from abc import ABC, abstractmethod

from redis.asyncio import Redis

from tests.benchmarks.workloads import redis_url

CONCURRENCY = 100
RESULT_SECONDS = 86_400
POLL_SECONDS = 0.001


class Queue(ABC):
    """A workload is "echo" or "window". A job is a pair of a session, or `None`, and a text."""

    backlog = 1_000  # of workload A: enough to keep the worker busy for a second or two
    ordered = False
    polls = False  # whether its worker is busy when there is no work

    async def __aenter__(self):
        self.redis = Redis.from_url(redis_url(), socket_timeout=None)
        return self

    async def __aexit__(self, *exc_info):
        await self.redis.aclose()

    @abstractmethod
    def worker(self, workload):
        """A `WorkerProcess` that runs the system's worker."""

    @abstractmethod
    async def submit(self, workload, jobs):
        """Enqueues in the fastest way that the system offers, and returns a handle for each."""

    @abstractmethod
    async def result(self, handle):
        """Waits for a task's reply, as promptly as the system can."""

    def result_key(self, handle):
        """The key that exists once the task has finished. Only `all_done` needs it."""
        raise NotImplementedError

    async def ask(self, text):
        (handle,) = await self.submit("echo", [(None, text)])
        return await self.result(handle)

    async def finished(self, handles):
        """Waits for a backlog to drain, at next to no cost to Redis."""
        for watched in (handles[-1:], handles[-5 * CONCURRENCY :]):
            while not await self.all_done(watched):
                await asyncio.sleep(0.005)

    async def all_done(self, handles):
        return await self.redis.exists(*map(self.result_key, handles)) == len(handles)

    async def results(self, handles):
        return await in_groups(self.result, handles)


async def in_groups(function, items, size=50):
    """`function` of each item, with `size` calls in flight."""
    outputs = []
    for start in range(0, len(items), size):
        outputs += await asyncio.gather(*map(function, items[start : start + size]))
    return outputs
