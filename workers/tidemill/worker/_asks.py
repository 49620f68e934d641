"""`turn.ask`: submits a task once, and waits for it without a slot."""

from __future__ import annotations

import asyncio
import random
from typing import TYPE_CHECKING, Any

from tidemill.bus import _sessions, _tasks
from tidemill.bus._bus import Bus
from tidemill.bus._records import NewTask, ResultRecord
from tidemill.client._info import reply_of, task_result
from tidemill.errors import PermanentError, QueueFull
from tidemill.models import Msg
from tidemill.worker._outcomes import HandedBack

if TYPE_CHECKING:
    from tidemill.worker._turn import WorkerTurn


async def ask(turn: WorkerTurn, task: NewTask) -> Msg:
    """`task.id` is the same on every attempt, so a replay finds the task that it asked before."""
    job = turn.job
    bus = job.claim.lane.bus
    await _refuse_deadlock(bus, job.claim.task_id, task)
    await turn.write(job.claim.record_ask(task.id))
    try:
        await turn.write(_tasks.submit(bus, task))
        # Again, now that others can see this ask: of two that cross, at least one is refused.
        await _refuse_deadlock(bus, job.claim.task_id, task)
        parked = job.park()
    except QueueFull:  # Redis is at its maxmemory, which is no fault of this task
        parked = False
    if not parked:
        turn.end(HandedBack(delay=random.uniform(1, 5)))
        await turn.until_ended()
    try:
        with turn.clock_stopped():
            try:
                record = await _result_within(turn, task.id)
            finally:  # also if the agent gives up on the ask, and goes on
                if not (job.cancelled or turn.outcome.done()):
                    await job.unpark()
    finally:
        job.parked -= 1
    return reply_of(task_result(task.id.decode(), record))


async def _result_within(turn: WorkerTurn, task_id: bytes) -> ResultRecord:
    """Ends with the turn, which an ask in another asyncio task could outlive."""
    result = turn.job.host.waiters.result(task_id)
    either: list[asyncio.Future[Any]] = [result, turn.outcome]
    try:
        await asyncio.wait(either, return_when="FIRST_COMPLETED")
        turn.check_running()
        return result.result()
    finally:
        result.cancel()


async def _refuse_deadlock(bus: Bus, asker: bytes, task: NewTask) -> None:
    session = task.session.decode()
    if await _leads_to(bus, asker, task.agent, session):
        if submitted := await _tasks.look(bus, task.id):
            await _tasks.cancel(bus, task.id, submitted)
        raise PermanentError(
            f"session {session!r} of agent {task.agent!r} is waiting on this turn, so asking it "
            "would never end; use send(), or ask without a session"
        )


async def _leads_to(bus: Bus, asker: bytes, agent: str, session: str) -> bool:
    """Whether a task in that session could not run until `asker` has ended."""
    head = await _sessions.head_id(bus, agent, session) if session else None
    unvisited, seen = [head] if head else [], set()
    while unvisited:
        task_id = unvisited.pop()
        if task_id == asker:
            return True
        task = None if task_id in seen else await _tasks.look(bus, task_id)
        seen.add(task_id)
        if task is None or task.result:
            continue
        unvisited += task.asked
        if task.session and (head := await _sessions.head_id(bus, task.agent, task.session)):
            unvisited.append(head)
    return False
