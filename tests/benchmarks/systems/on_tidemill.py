"""Tidemill: the public client and `tidemill worker`, with defaults apart from concurrency."""

from tests.benchmarks.systems.queue import CONCURRENCY, Queue
from tests.benchmarks.worker_process import WorkerProcess
from tests.benchmarks.workloads import SESSIONS, WrongResult, redis_url
from tidemill.client import Client
from tidemill.models import Task


class Tidemill(Queue):
    backlog = 10_000
    ordered = True

    async def __aenter__(self):
        self.client = await Client(redis_url()).__aenter__()
        return await super().__aenter__()

    async def __aexit__(self, *exc_info):
        await self.client.aclose()
        await super().__aexit__(*exc_info)

    def worker(self, workload, concurrency=CONCURRENCY):
        return WorkerProcess(
            *("-m", "tidemill.cli", "worker", f"tests.benchmarks.systems.tidemill_apps:{workload}"),
            *("--url", redis_url(), "--concurrency", concurrency),
            ready="worker ready",
        )

    async def submit(self, workload, jobs):
        tasks = [Task(workload, text, session=session) for session, text in jobs]
        return await self.client.submit_many(tasks)

    async def ask(self, text):
        return (await self.client.ask("echo", text)).text

    async def result(self, handle):
        return _reply(await handle.result())

    async def finished(self, handles):
        await handles[-1].result()
        await self.results(handles[-SESSIONS:])

    async def results(self, handles):
        ended = {result.task_id: result async for result in self.client.as_completed(handles)}
        return [_reply(ended[handle.id]) for handle in handles]


def _reply(result):
    if (result.status, result.attempts) != ("done", 1):
        raise WrongResult(f"a task is {result.status} at attempt {result.attempts}: {result.error}")
    return result.text
