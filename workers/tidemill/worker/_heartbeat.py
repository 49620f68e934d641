"""The thread that renews leases, so that code which blocks the event loop keeps its task."""

import asyncio
import contextlib
import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from tidemill.bus import _hosts, _turns
from tidemill.bus._bus import Bus
from tidemill.bus._lane import Lane
from tidemill.errors import TidemillError
from tidemill.worker._dispatcher import Dispatcher
from tidemill.worker._job import Job

_EXIT_BLOCKED = 70
# How long past a turn's timeout the loop may stay blocked before the process ends.
_BLOCKED_SLACK = 1.0


class Heartbeat:
    """`describe` gives this worker's entry in the list of live workers."""

    def __init__(self, dispatcher: Dispatcher, describe: Callable[[], dict[str, Any]]) -> None:
        self._dispatcher = dispatcher
        self._host = dispatcher.host
        self._describe = describe
        self._loop = asyncio.new_event_loop()
        self._stopped = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="tidemill-heartbeat", daemon=True)
        self._answered = True
        self._asked_at = 0.0
        self._unanswered_looks = 0
        self._blocker: asyncio.Task[Any] | None = None

    def start(self) -> None:
        self._thread.start()

    async def stop(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._stopped.set)
        await asyncio.to_thread(self._thread.join)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._beat())

    async def _beat(self) -> None:
        main = self._host.bus
        lease = self._host.settings.lease
        # A renewal on a connection that has gone silent is sent again while the lease still holds.
        timeout = max(lease / 4, 0.5)
        bus = Bus(
            main.settings,
            main.limits,
            name=main.name,
            tireless=True,
            quiet=True,
            longest_timeout=timeout,
        )
        bus.shards = main.shards
        tick = min(lease / 3, 1)
        calls: dict[Lane | None, asyncio.Task[None]] = {}
        renew_at = 0.0
        try:
            while not self._stopped.is_set():
                self._check_loop()
                if time.monotonic() + tick / 2 >= renew_at:
                    renew_at = time.monotonic() + lease / 3
                    # A call for each lane, so that one node being down delays no other's leases.
                    calls = {lane: call for lane, call in calls.items() if not call.done()}
                    for lane, jobs in self._jobs_by_lane().items():
                        if lane not in calls:
                            own_lane = bus.lane(lane.shard, lane.agent)
                            calls[lane] = bus.spawn(self._renew(own_lane, jobs))
                    if None not in calls:
                        calls[None] = bus.spawn(self._announce(bus, lease))
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(tick):
                        await self._stopped.wait()
        finally:
            await bus.close()

    def _jobs_by_lane(self) -> dict[Lane, list[Job]]:
        jobs = defaultdict(list)
        for job in self._dispatcher.jobs.copy().values():
            jobs[job.claim.lane].append(job)
        return jobs

    async def _renew(self, lane: Lane, jobs: list[Job]) -> None:
        with contextlib.suppress(TidemillError, RuntimeError):  # or the main loop has closed
            replies = await _turns.renew(lane, [job.claim for job in jobs])
            for job, reply in zip(jobs, replies, strict=True):
                if reply != b"held":
                    act = job.interrupt if reply == b"cancel" else job.hand_back
                    self._host.loop.call_soon_threadsafe(act)

    async def _announce(self, bus: Bus, lease: float) -> None:
        with contextlib.suppress(TidemillError):
            await _hosts.announce(bus, self._describe(), ttl=max(lease, 3))

    def _check_loop(self) -> None:
        now, loop = time.monotonic(), self._host.loop
        if self._answered:
            self._answered = False
            self._asked_at, self._unanswered_looks = now, 0
            try:
                loop.call_soon_threadsafe(setattr, self, "_answered", True)
            except RuntimeError:  # the loop was closed under the worker: let its leases run out
                self._stopped.set()
            return
        # The same task at two looks tells a blocked loop from a busy or just resumed one.
        before, self._blocker = self._blocker, asyncio.current_task(loop)
        self._unanswered_looks += 1
        if self._unanswered_looks < 2 or self._blocker is not before or not loop.is_running():
            return
        jobs = list(self._dispatcher.jobs.copy().values())
        # If the blocker is a task or a callback that an agent started, any turn may own it.
        suspects = [
            job for job in jobs if (turn := job.turn) and turn.task is self._blocker
        ] or jobs
        if suspects and now > max(map(self._deadline, suspects)) + _BLOCKED_SLACK:
            suspects[0].log.critical(
                "the event loop is blocked past the turn's timeout, so this process ends; run "
                "blocking code with asyncio.to_thread"
            )
            os._exit(_EXIT_BLOCKED)

    def _deadline(self, job: Job) -> float:
        """A job whose clock is not running gets its timeout from when the loop stopped."""
        turn = job.turn
        if turn and turn.deadline < math.inf:
            return turn.deadline
        return self._asked_at + (job.spec.timeout or math.inf)
