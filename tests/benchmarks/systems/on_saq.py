"""saq on Redis, with orjson."""

import asyncio

import orjson
import uvloop
from redis.asyncio import Redis
from saq import Worker
from saq.queue.redis import RedisQueue

from tests.benchmarks import workloads
from tests.benchmarks.systems import locked_window
from tests.benchmarks.systems.queue import (
    CONCURRENCY,
    POLL_SECONDS,
    RESULT_SECONDS,
    Queue,
    in_groups,
)
from tests.benchmarks.worker_process import WorkerProcess


def _queue():
    redis = Redis.from_url(workloads.redis_url(), socket_timeout=None, max_connections=1_000)
    return RedisQueue(redis, dump=orjson.dumps, load=orjson.loads, max_concurrent_ops=CONCURRENCY)


async def echo(context, session, text):
    return workloads.echo(text)


async def window(context, session, text):
    return await locked_window.turn(session, text)


async def _serve():
    queue = _queue()
    await queue.sweep()  # defers the worker's first sweep, which would abort jobs as they begin
    await Worker(queue, [echo, window], concurrency=CONCURRENCY).start()


class Saq(Queue):
    backlog = 4_000  # its worker may go on for 40 ms after the last result, too much of a short run

    async def __aenter__(self):
        self._queue = _queue()
        return await super().__aenter__()

    async def __aexit__(self, *exc_info):
        await self._queue.disconnect()
        await super().__aexit__(*exc_info)

    def worker(self, workload):
        return WorkerProcess("-m", __name__)

    async def submit(self, workload, jobs):
        def enqueue(job):
            return self._queue.enqueue(workload, session=job[0], text=job[1], ttl=RESULT_SECONDS)

        return [job.key for job in await in_groups(enqueue, jobs)]

    async def result(self, handle):
        while not (job := await self._queue.job(handle)).completed:
            await asyncio.sleep(POLL_SECONDS)
        return job.result

    async def all_done(self, handles):
        return all(job.completed for job in await self._queue.jobs(handles[-CONCURRENCY:]))


if __name__ == "__main__":
    uvloop.run(_serve())
