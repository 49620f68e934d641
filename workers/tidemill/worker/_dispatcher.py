"""The entries that this worker holds, and the slots in which they run."""

import asyncio
import contextlib
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator

from tidemill.bus._lane import Lane
from tidemill.bus._runners import Runners
from tidemill.bus._turns import Claim
from tidemill.worker._app import AgentSpec
from tidemill.worker._host import Host
from tidemill.worker._job import Job

# An entry that gets no slot goes back for other workers after so long. One that was taken over
# would go to the end of the backlog, so it waits longer.
_HOLD, _HOLD_TAKEN_OVER = 0.05, 1.0
# Turns that wait in `ask` hold memory, though no slot. Past this many they wait in Redis.
_MOST_PARKED = 10_000
# After this, other reads may fill the slots: a node that is silent must not stall the rest.
_LONGEST_RESERVATION = 0.5


class Dispatcher:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.jobs: dict[tuple[Lane, bytes], Job] = {}
        self.by_token: dict[str, Job] = {}  # of the jobs that have started
        self.committing: dict[tuple[Lane, bytes], Job] = {}  # by session
        self.paused: set[Lane] = set()
        self.changed = asyncio.Event()  # a slot or a lane has opened, or a job has ended
        self.stopping = False
        self._free = host.settings.concurrency
        self._reserved = 0
        self._running: Counter[str] = Counter()
        self._queue: deque[Job] = deque()
        self._started: set[Job] = set()
        self._runners = Runners()
        self._release_timer: asyncio.TimerHandle | None = None

    @property
    def running(self) -> int:
        return self.host.settings.concurrency - self._free

    def room(self, capped: AgentSpec | None) -> int:
        """How many more entries could start now, of the agent `capped` if given."""
        room = self._free - self._reserved
        if capped is not None and capped.concurrency is not None:
            return min(room, capped.concurrency - self._running[capped.name])
        return room

    @contextlib.contextmanager
    def reserving(self, slots: int) -> Iterator[None]:
        """Promises slots to a read that is under way."""

        def withdraw() -> None:
            nonlocal slots
            self._reserved -= slots
            slots = 0
            self.changed.set()

        self._reserved += slots
        timer = self.host.loop.call_later(_LONGEST_RESERVATION, withdraw)
        try:
            yield
        finally:
            timer.cancel()
            withdraw()

    def holds(self, claim: Claim) -> bool:
        return (claim.lane, claim.entry) in self.jobs

    def take(self, claims: Iterable[Claim], *, taken_over: bool = False) -> None:
        for claim in claims:
            key = claim.lane, claim.entry
            if key in self.jobs:
                continue
            job = self.jobs[key] = Job(self, self.host.agents[claim.lane.agent], claim)
            if self.stopping:
                self._release(job)
            elif self._fits(job):
                self._start(job)
            else:
                job.release_at = time.monotonic() + (_HOLD_TAKEN_OVER if taken_over else _HOLD)
                self._queue.insert(0 if taken_over else len(self._queue), job)
                self._release_later()

    def finished(self, job: Job) -> Job | None:
        """Returns the job that has taken over the slot, if any, for the caller to run."""
        claim, successor = job.claim, job.successor
        del self.jobs[claim.lane, claim.entry]
        del self.by_token[job.token]
        self._started.remove(job)
        if claim.session and self.committing.get((claim.lane, claim.session)) is job:
            del self.committing[claim.lane, claim.session]
        # A reader that reconciles may have found the successor's entry, and begins it anew.
        if successor is None or self.holds(successor.claim):
            self._free_slot(job)
            self.changed.set()
            return None
        self.jobs[claim.lane, successor.claim.entry] = successor
        self._vacate(job)
        self._admit(successor)
        if self.stopping:
            successor.hand_back()
        return successor

    def may_carry_on(self, job: Job) -> bool:
        """Whether the session's next task may have `job`'s slot, ahead of no other task."""
        return job.has_slot and not self.stopping and not self._queue and self.room(None) > 0

    def lend_slot(self, job: Job) -> bool:
        self._free_slot(job)
        self.changed.set()
        return len(self._started) - self.running <= _MOST_PARKED

    async def regain_slot(self, job: Job) -> None:
        if job.has_slot:
            return
        if self._fits(job):
            self._occupy(job)
            return
        if job.slot_wanted is None:
            job.slot_wanted = self.host.loop.create_future()
            self._queue.appendleft(job)
        await asyncio.shield(job.slot_wanted)

    def set_paused(self, lane: Lane, paused: bool) -> None:
        if paused:
            self.paused.add(lane)
        elif lane in self.paused:
            self.paused.remove(lane)
            self.changed.set()

    def stop_taking(self) -> None:
        self.stopping = True
        self._release_overdue()

    def hand_back_all(self) -> None:
        for job in list(self._started):
            job.hand_back()

    async def drained(self) -> None:
        while self.jobs:
            self.changed.clear()
            await self.changed.wait()

    async def abandon(self) -> None:
        """Leaves what is still held to its lease."""
        self.hand_back_all()
        if self._release_timer:
            self._release_timer.cancel()
        await self._runners.close()

    def _fits(self, job: Job) -> bool:
        cap = job.spec.concurrency
        return self._free > 0 and (cap is None or self._running[job.spec.name] < cap)

    def _occupy(self, job: Job) -> None:
        job.has_slot = True
        self._free -= 1
        self._running[job.spec.name] += 1

    def _vacate(self, job: Job) -> None:
        job.has_slot = False
        self._free += 1
        self._running[job.spec.name] -= 1

    def _admit(self, job: Job) -> None:
        self._occupy(job)
        self.by_token[job.token] = job
        self._started.add(job)

    def _start(self, job: Job) -> None:
        self._admit(job)
        self._runners.start(job.run)

    def _free_slot(self, job: Job) -> None:
        if job.slot_wanted is not None:
            job.slot_wanted.set_result(None)  # it goes on beside the ask that lends the slot
            job.slot_wanted = None
            self._queue.remove(job)
        if not job.has_slot:
            return
        self._vacate(job)
        while self._queue and self._free:
            waiting = next((queued for queued in self._queue if self._fits(queued)), None)
            if waiting is None:
                return
            self._queue.remove(waiting)
            if waiting.slot_wanted is None:
                self._start(waiting)
            else:
                self._occupy(waiting)
                waiting.slot_wanted.set_result(None)
                waiting.slot_wanted = None

    def _release_later(self) -> None:
        if self._release_timer is None:
            self._release_timer = self.host.loop.call_later(_HOLD, self._release_overdue)

    def _release_overdue(self) -> None:
        if self._release_timer:
            self._release_timer.cancel()
            self._release_timer = None
        now, queue, self._queue = time.monotonic(), self._queue, deque()
        for job in queue:
            if job.slot_wanted is None and (self.stopping or job.release_at <= now):
                self._release(job)
            else:
                self._queue.append(job)
                self._release_later()

    def _release(self, job: Job) -> None:
        def released(_: object) -> None:
            del self.jobs[job.claim.lane, job.claim.entry]
            self.changed.set()

        job.claim.release().add_done_callback(released)
