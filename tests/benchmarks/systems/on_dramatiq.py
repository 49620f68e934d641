"""dramatiq: one process, a deep prefetch, orjson, and only the middleware that the work needs."""

import dramatiq
import orjson
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import Retries
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

from tests.benchmarks import workloads
from tests.benchmarks.systems import locked_window
from tests.benchmarks.systems.queue import CONCURRENCY, RESULT_SECONDS, Queue
from tests.benchmarks.worker_process import WorkerProcess

THREADS = 2  # its handlers block, and more threads only contend for the interpreter


class _Orjson(dramatiq.Encoder):
    encode = staticmethod(orjson.dumps)
    decode = staticmethod(orjson.loads)


dramatiq.set_encoder(_Orjson())
backend = RedisBackend(url=workloads.redis_url())
_results = Results(backend=backend, store_results=True, result_ttl=RESULT_SECONDS * 1_000)
broker = RedisBroker(url=workloads.redis_url(), middleware=[Retries(), _results])
dramatiq.set_broker(broker)


@dramatiq.actor
def echo(session, text):
    return workloads.echo(text)


@dramatiq.actor
def window(session, text):
    return locked_window.blocking_turn(session, text)


class Dramatiq(Queue):
    backlog = 2_000
    polls = True

    def worker(self, workload):
        return WorkerProcess(
            *("-m", "dramatiq", __name__, "--processes=1", f"--threads={THREADS}"),
            variables={"dramatiq_queue_prefetch": str(CONCURRENCY)},
        )

    async def submit(self, workload, jobs):
        actor = broker.get_actor(workload)
        return [actor.send(*job) for job in jobs]

    async def result(self, handle):
        return handle.get_result(backend=backend, block=True, timeout=4_000)

    def result_key(self, handle):
        return backend.build_message_key(handle)
