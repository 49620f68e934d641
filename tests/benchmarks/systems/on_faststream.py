"""FastStream on a stream with a group, without logging or type casting.

It has no result store, so the handlers write their own: a key for each task, or in batch mode one
call for the whole batch. The batch handler gets up to 500 messages, which succeed or fail together.
"""

import asyncio
import os
import sys

import uvloop
from faststream.redis import RedisBroker, StreamSub
from redis.asyncio import Redis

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


def _broker():
    return RedisBroker(workloads.redis_url(), logger=None, apply_types=False, max_connections=1_000)


async def _serve(mode, workload):
    broker = _broker()
    store = Redis.from_url(workloads.redis_url(), socket_timeout=None, max_connections=1_000)

    async def reply_to(job):
        if workload == "echo":
            return workloads.echo(job["text"])
        return await locked_window.turn(job["session"], job["text"])

    async def handle_one(job):
        await store.set(job["id"], await reply_to(job), ex=RESULT_SECONDS)

    async def handle_batch(jobs):
        if workload == "echo":
            replies = [workloads.echo(job["text"]) for job in jobs]
        else:
            replies = await in_groups(reply_to, jobs, CONCURRENCY)
        await store.mset({job["id"]: reply for job, reply in zip(jobs, replies, strict=True)})

    options = {"group": "workers", "consumer": "one", "max_records": 500, "last_id": "0"}
    stream = StreamSub("jobs", polling_interval=1_000, batch=mode == "batches", **options)
    if stream.batch:
        broker.subscriber(stream=stream)(handle_batch)
    else:
        broker.subscriber(stream=stream, max_workers=CONCURRENCY)(handle_one)
    await broker.start()
    await asyncio.Event().wait()


class OneByOne(Queue):
    backlog = 3_000
    mode = "one-by-one"

    async def __aenter__(self):
        self._broker = _broker()
        await self._broker.connect()
        return await super().__aenter__()

    async def __aexit__(self, *exc_info):
        await self._broker.stop()
        await super().__aexit__(*exc_info)

    def worker(self, workload):
        return WorkerProcess("-m", __name__, self.mode, workload)

    async def submit(self, workload, jobs):
        bodies = [{"id": os.urandom(16).hex(), "session": s, "text": text} for s, text in jobs]
        async with self.redis.pipeline(transaction=False) as pipeline:
            for body in bodies:
                await self._broker.publish(body, stream="jobs", pipeline=pipeline)
            await pipeline.execute()
        return [body["id"] for body in bodies]

    async def result(self, handle):
        while (reply := await self.redis.get(handle)) is None:
            await asyncio.sleep(POLL_SECONDS)
        return reply.decode()

    def result_key(self, handle):
        return handle


class Batches(OneByOne):
    backlog = 6_000
    mode = "batches"


if __name__ == "__main__":
    uvloop.run(_serve(*sys.argv[1:]))
