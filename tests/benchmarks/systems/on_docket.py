"""docket, with its pipelined `add_many`."""

from datetime import timedelta

import uvloop
from docket import Docket, ExecutionState, Worker

from tests.benchmarks import workloads
from tests.benchmarks.systems import locked_window
from tests.benchmarks.systems.queue import CONCURRENCY, RESULT_SECONDS, Queue, in_groups
from tests.benchmarks.worker_process import WorkerProcess


async def echo(session, text):
    return workloads.echo(text)


async def window(session, text):
    return await locked_window.turn(session, text)


def _docket():
    url = f"{workloads.redis_url()}?max_connections=1000"
    docket = Docket(url=url, execution_ttl=timedelta(seconds=RESULT_SECONDS))
    docket.register(echo)
    docket.register(window)
    return docket


async def _serve():
    async with _docket() as docket, Worker(docket, concurrency=CONCURRENCY) as worker:
        await worker.run_forever()


class DocketQueue(Queue):
    async def __aenter__(self):
        self._docket = await _docket().__aenter__()
        return await super().__aenter__()

    async def __aexit__(self, *exc_info):
        await super().__aexit__(*exc_info)
        await self._docket.__aexit__(*exc_info)

    def worker(self, workload):
        return WorkerProcess("-m", __name__)

    async def submit(self, workload, jobs):
        return await self._docket.add_many([self._docket.call(workload)(*job) for job in jobs])

    async def ask(self, text):
        return await self.result(await self._docket.add(echo)(None, text))

    async def result(self, handle):
        return await handle.get_result()

    async def results(self, handles):
        await in_groups(lambda handle: handle.sync(), handles)
        return await super().results(handles)

    async def all_done(self, handles):
        await in_groups(lambda handle: handle.sync(), handles[-20:])
        return all(handle.state == ExecutionState.COMPLETED for handle in handles[-20:])


if __name__ == "__main__":
    uvloop.run(_serve())
