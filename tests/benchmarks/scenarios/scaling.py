"""Tidemill with everything in one session, and with ten times the load."""

from tests.benchmarks.scenarios.drain import drain, warm_up
from tests.benchmarks.scenarios.queues import stateless_jobs
from tests.benchmarks.workloads import echo, expect, message


async def hot_session(system):
    return (await _count_in_sessions(system, tasks=3_000, sessions=1)).figures("hot")


async def backlog(system):
    figures = {}
    for size in (4_000, 40_000):
        jobs = stateless_jobs(size)
        async with system.worker("echo") as worker:
            await warm_up(system, "echo", jobs[:200])
            drained = await drain(system, worker, "echo", jobs)
        expect("A", drained.replies, [echo(text) for _, text in jobs])
        figures |= drained.figures(f"backlog.{size}")
    return figures


async def sessions(system):
    figures = {}
    for count in (1_000, 10_000):
        drained = await _count_in_sessions(system, tasks=2 * count, sessions=count)
        figures |= drained.figures(f"sessions.{count}")
    return figures


async def concurrency(system):
    """Turns come in waves that fill every slot, and none ends before its whole wave is asleep."""
    figures = {}
    for slots, waves in ((100, 30), (1_000, 3), (10_000, 1)):
        jobs = [(None, f"{slots} {slots / 10_000}")] * (slots * waves)
        async with system.worker("sleeper", slots) as worker:
            await warm_up(system, "sleeper", [(None, "1 0")] * 200)
            drained = await drain(system, worker, "sleeper", jobs)
        places = sorted([*range(1, slots + 1)] * waves)
        expect("places in the waves", sorted(map(int, drained.replies)), places)
        figures[f"concurrency.{slots}.cpu_us"] = drained.working.cpu / len(jobs) * 1e6
    return figures


async def _count_in_sessions(system, *, tasks, sessions):
    jobs = [(f"{number % sessions} of {sessions}", message(number)) for number in range(tasks)]
    async with system.worker("counter") as worker:
        await warm_up(system, "counter", [("warm", message(0))] * 100)
        drained = await drain(system, worker, "counter", jobs)
    in_order = [f"{n // sessions + 1} {echo(text)}" for n, (_, text) in enumerate(jobs)]
    expect("order", drained.replies, in_order)
    return drained
