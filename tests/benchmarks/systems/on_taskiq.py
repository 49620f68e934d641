"""taskiq: the stream broker, large reads, orjson, and no validation of parameters."""

from taskiq.serializers import ORJSONSerializer
from taskiq_redis import RedisAsyncResultBackend, RedisStreamBroker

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

_OPTIONS = {"socket_timeout": None, "max_connection_pool_size": 1_000}
broker = (
    RedisStreamBroker(workloads.redis_url(), xread_count=500, **_OPTIONS)
    .with_serializer(ORJSONSerializer())
    .with_result_backend(
        RedisAsyncResultBackend(
            workloads.redis_url(),
            result_ex_time=RESULT_SECONDS,
            serializer=ORJSONSerializer(),
            **_OPTIONS,
        )
    )
)


@broker.task("echo")
async def echo(session, text):
    return workloads.echo(text)


@broker.task("window")
async def window(session, text):
    return await locked_window.turn(session, text)


class Taskiq(Queue):
    backlog = 3_000

    async def __aenter__(self):
        await broker.startup()
        return await super().__aenter__()

    def worker(self, workload):
        return WorkerProcess(
            *("-m", "taskiq", "worker", f"{__name__}:broker", "--workers=1", "--no-parse"),
            *(f"--max-async-tasks={CONCURRENCY}", f"--max-prefetch={CONCURRENCY}"),
            "--log-level=WARNING",
        )

    async def submit(self, workload, jobs):
        task = broker.find_task(workload)
        return await in_groups(lambda job: task.kiq(*job), jobs)

    async def ask(self, text):
        return await self.result(await echo.kiq(None, text))

    async def result(self, handle):
        return (await handle.wait_result(check_interval=POLL_SECONDS)).return_value

    def result_key(self, handle):
        return handle.task_id
