"""Celery: the solo pool, a deep prefetch, early acknowledgement, and no events or gossip."""

from celery import Celery

from tests.benchmarks import workloads
from tests.benchmarks.systems import locked_window
from tests.benchmarks.systems.queue import CONCURRENCY, POLL_SECONDS, RESULT_SECONDS, Queue
from tests.benchmarks.worker_process import WorkerProcess

app = Celery(broker=workloads.redis_url(), backend=workloads.redis_url())
app.conf.update(
    result_expires=RESULT_SECONDS,
    worker_enable_remote_control=False,
    worker_prefetch_multiplier=CONCURRENCY,
)


@app.task(name="echo")
def echo(session, text):
    return workloads.echo(text)


@app.task(name="window")
def window(session, text):
    return locked_window.blocking_turn(session, text)


class CeleryQueue(Queue):
    def worker(self, workload):
        return WorkerProcess(
            *("-m", "celery", "--app", __name__, "worker", "--pool=solo", "--concurrency=1"),
            *("--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=WARNING"),
        )

    async def submit(self, workload, jobs):
        task = app.tasks[workload]
        with app.producer_or_acquire() as producer:
            return [task.apply_async(job, producer=producer) for job in jobs]

    async def result(self, handle):
        return handle.get(timeout=30, interval=POLL_SECONDS)

    def result_key(self, handle):
        return app.backend.get_key_for_task(handle.id)
