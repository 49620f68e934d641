"""The scenarios that every task queue runs."""

import asyncio
import statistics
import time

from tests.benchmarks.meter import family, resident_mb
from tests.benchmarks.scenarios.drain import drain, warm_up
from tests.benchmarks.workloads import SESSIONS, echo, expect, expect_windows, message

ROUND_TRIPS = 200


def stateless_jobs(count):
    return [(None, message(number)) for number in range(count)]


async def stateless(system):
    """A: no state, a 200-byte message, and the result stored. Also times the bulk enqueue."""
    jobs = stateless_jobs(system.backlog)
    async with system.worker("echo") as worker:
        await warm_up(system, "echo", jobs[:200])
        before = await _stored_bytes(system)
        drained = await drain(system, worker, "echo", jobs)
        kept = await _stored_bytes(system) - before
    expect("A", drained.replies, [echo(text) for _, text in jobs])
    return drained.figures("a") | {"a.redis_bytes": kept / len(jobs)}


async def stateful(system):
    """B: load 20 messages, append one, drop one, read them all, and save."""
    count = SESSIONS + system.backlog // 2
    jobs = [(f"s{number % SESSIONS}", message(number)) for number in range(count)]
    async with system.worker("window") as worker:
        first = await warm_up(system, "window", jobs[:SESSIONS])
        drained = await drain(system, worker, "window", jobs[SESSIONS:])
    expect_windows(first + drained.replies, ordered=system.ordered)
    return drained.figures("b")


async def round_trip(system):
    """From submit to the reply in hand, one task at a time, with the worker idle in between."""
    texts, replies, times = [text for _, text in stateless_jobs(ROUND_TRIPS)], [], []
    async with system.worker("echo") as worker:
        await warm_up(system, "echo", stateless_jobs(1))
        memory = max(map(resident_mb, family(worker.pid)))
        for text in texts[:20]:
            await system.ask(text)
        deadline = time.perf_counter() + 1
        for text in texts:
            await asyncio.sleep(0.002)
            began = time.perf_counter()
            replies.append(await system.ask(text))
            times.append((time.perf_counter() - began) * 1e3)
            if began > deadline and len(times) >= 20:
                break
    expect("round trip", replies, [echo(text) for text in texts[: len(replies)]])
    return {
        "trip.p50_ms": statistics.median(times),
        "trip.p95_ms": statistics.quantiles(times, n=20)[-1],
        "trip.worker_mb": memory,
    }


async def _stored_bytes(system):
    """Redis's memory, without the buffers of its connections."""
    buffers = sum(int(client["tot-mem"]) for client in await system.redis.client_list())
    return (await system.redis.info("memory"))["used_memory"] - buffers
