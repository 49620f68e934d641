"""arq: it polls, here every millisecond instead of twice a second."""

import uvloop
from arq import Worker, create_pool
from arq.connections import RedisSettings
from arq.constants import result_key_prefix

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

_SETTINGS = RedisSettings.from_dsn(workloads.redis_url())


async def echo(context, session, text):
    return workloads.echo(text)


async def window(context, session, text):
    return await locked_window.turn(session, text)


async def _serve():
    await Worker(
        [echo, window],
        redis_settings=_SETTINGS,
        max_jobs=CONCURRENCY,
        poll_delay=POLL_SECONDS,
        keep_result=RESULT_SECONDS,
        log_results=False,
    ).async_run()


class Arq(Queue):
    polls = True

    async def __aenter__(self):
        self._pool = await create_pool(_SETTINGS)
        return await super().__aenter__()

    async def __aexit__(self, *exc_info):
        await self._pool.aclose()
        await super().__aexit__(*exc_info)

    def worker(self, workload):
        return WorkerProcess("-m", __name__)

    async def submit(self, workload, jobs):
        return await in_groups(lambda job: self._pool.enqueue_job(workload, *job), jobs)

    async def result(self, handle):
        return await handle.result(poll_delay=POLL_SECONDS)

    def result_key(self, handle):
        return result_key_prefix + handle.job_id


if __name__ == "__main__":
    uvloop.run(_serve())
