"""streaq, with its pipelined `enqueue_many`."""

import asyncio

import uvloop
from streaq import Worker

from tests.benchmarks import workloads
from tests.benchmarks.systems import locked_window
from tests.benchmarks.systems.queue import CONCURRENCY, POLL_SECONDS, RESULT_SECONDS, Queue
from tests.benchmarks.worker_process import WorkerProcess


async def _echo(session, text):
    return workloads.echo(text)


def _app():
    app = Worker(workloads.redis_url(), concurrency=CONCURRENCY)
    functions = {"echo": _echo, "window": locked_window.turn}
    return app, {name: app.task(name=name, ttl=RESULT_SECONDS)(f) for name, f in functions.items()}


class Streaq(Queue):
    async def __aenter__(self):
        self._app, self._tasks = _app()
        await self._app.__aenter__()
        return await super().__aenter__()

    async def __aexit__(self, *exc_info):
        await super().__aexit__(*exc_info)
        await self._app.__aexit__(*exc_info)

    def worker(self, workload):
        return WorkerProcess("-m", __name__)

    async def submit(self, workload, jobs):
        tasks = [self._tasks[workload].enqueue(*job) for job in jobs]
        await self._app.enqueue_many(tasks)
        return tasks

    async def ask(self, text):
        return await self.result(await self._tasks["echo"].enqueue(None, text))

    async def result(self, handle):
        """Polls, which is quicker than the subscription that `handle.result` opens each time."""
        while (stored := await self.redis.get(self.result_key(handle))) is None:
            await asyncio.sleep(POLL_SECONDS)
        return (await self._app.deserialize(stored))["r"]

    def result_key(self, handle):
        return self._app.results_key + handle.id


if __name__ == "__main__":
    uvloop.run(_app()[0].run_async())
