"""Tidemill with everything in one session, and with ten times the load."""

from tests.benchmarks.scenarios.drain import drain, warm_up
from tests.benchmarks.workloads import echo, expect, message


async def hot_session(system):
    return (await _count_in_sessions(system, tasks=3_000, sessions=1)).figures("hot")


async def _count_in_sessions(system, *, tasks, sessions):
    jobs = [(f"{number % sessions} of {sessions}", message(number)) for number in range(tasks)]
    with system.worker("counter") as worker:
        await warm_up(system, "counter", [("warm", message(0))] * 100)
        drained = await drain(system, worker, "counter", jobs)
    in_order = [f"{n // sessions + 1} {echo(text)}" for n, (_, text) in enumerate(jobs)]
    expect("order", drained.replies, in_order)
    return drained
