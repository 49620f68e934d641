"""The measurement that most scenarios share: a warm worker empties a backlog."""

import asyncio
from typing import NamedTuple

from tests.benchmarks.meter import Meter


class Drained(NamedTuple):
    replies: list[str]
    submitting: Meter
    working: Meter
    reading: Meter

    def figures(self, prefix):
        count, working = len(self.replies), self.working
        whole_life = self.submitting.redis + working.redis + self.reading.redis
        return {
            f"{prefix}.cpu_us": working.cpu / count * 1e6,
            f"{prefix}.per_s": count / working.seconds,
            f"{prefix}.redis_us": working.redis / count * 1e6,
            f"{prefix}.redis_life_us": whole_life / count * 1e6,
            f"{prefix}.submit_per_s": count / self.submitting.seconds,
        }


async def warm_up(system, workload, jobs):
    handles = await system.submit(workload, jobs)
    await system.finished(handles)
    return await system.results(handles)


async def drain(system, worker, workload, jobs):
    submitting, working, reading = Meter(), Meter(worker), Meter(worker)
    await asyncio.sleep(0.05)  # the worker ends what it was doing, and waits for more
    with worker.paused(), submitting:
        handles = await system.submit(workload, jobs)
    with working:
        await system.finished(handles)
    with reading:
        replies = await system.results(handles)
    if reading.worker > 0.01 + 0.05 * working.worker and not system.polls:
        raise RuntimeError("the worker was still busy when the measurement ended")
    return Drained(replies, submitting, working, reading)
