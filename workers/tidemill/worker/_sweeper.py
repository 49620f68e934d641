"""The loop that looks after one lane: due timers, expired leases, a lost stream."""

import asyncio
import contextlib
import logging
import time

from tidemill.bus import _ready
from tidemill.bus._lane import Lane
from tidemill.bus._turns import Claim
from tidemill.errors import TidemillError
from tidemill.worker._dispatcher import Dispatcher

log = logging.getLogger("tidemill.worker")

_TICK = 1.0
_LEAST_PAUSE = 0.005
# After an outage every lease looks expired. Its holder gets this long to reconnect and renew.
_RECONNECT_TIME = 1.5


class Sweeper:
    def __init__(self, dispatcher: Dispatcher, lane: Lane) -> None:
        self.lane = lane
        self._dispatcher = dispatcher
        self._spec = dispatcher.host.agents[lane.agent]
        self._due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._due_at = float("inf")
        self._repairing: asyncio.Task[None] | None = None

    def nudge(self, delay: float) -> None:
        """Has the next sweep come within `delay`."""
        due_at = time.monotonic() + delay
        if due_at < self._due_at:
            if self._timer:
                self._timer.cancel()
            self._due_at = due_at
            self._timer = self._dispatcher.host.loop.call_later(
                max(delay, _LEAST_PAUSE), self._due.set
            )

    async def run(self) -> None:
        failing = False
        while True:
            self.nudge(min(_TICK, self._dispatcher.host.settings.lease / 2))
            await self._due.wait()
            self._due.clear()
            self._due_at = float("inf")
            try:
                await self.sweep()
                failing = False
            except TidemillError as error:
                if not failing:
                    log.error(
                        "cannot look after agent %r, and keeps trying: %s", self._spec.name, error
                    )
                failing = True

    async def sweep(self, *, first: bool = False) -> int | None:
        """Returns the lane's activity, which is `None` while it has work."""
        lane, spec = self.lane, self._spec
        found = await _ready.sweep(
            lane, announce=first, result_ttl=spec.result_ttl, session_ttl=spec.session_ttl
        )
        if found.made_group and not first and await lane.bus.open():
            log.warning(
                "Redis was emptied, or restarted without its data: the tasks and sessions of "
                "namespace %r are gone, and it starts anew. To keep them, set appendonly yes",
                lane.bus.settings.namespace,
            )
        self._dispatcher.set_paused(lane, found.paused)
        if found.next_timer is not None:
            self.nudge(found.next_timer)
        if found.due:
            await _ready.wake(lane, found.due)
            self.nudge(0)
        if found.repair_mark and (self._repairing is None or self._repairing.done()):
            self._repairing = lane.bus.spawn(self._repair())
        if found.expired and not self._dispatcher.stopping:
            await self._take_over(found.expired)
        return found.activity

    async def _take_over(self, expired: list[tuple[Claim, int]]) -> None:
        dispatcher = self._dispatcher
        if self.lane.bus.outage.calm_for(self.lane.tag) < _RECONNECT_TIME:
            return
        expired = [(claim, lease) for claim, lease in expired if not dispatcher.holds(claim)]
        replies = await asyncio.gather(*(c.take_over(lease_ms=lease) for c, lease in expired))
        claims = [c for (c, _), reply in zip(expired, replies, strict=True) if reply == b"claimed"]
        if claims:
            log.warning(
                "took over %d task(s) of agent %r: their lease ran out",
                len(claims),
                self._spec.name,
            )
            dispatcher.take(claims, taken_over=True)
            self.nudge(0)

    async def _repair(self) -> None:
        with contextlib.suppress(TidemillError):  # the mark stays, so the next sweep tries again
            queued = await _ready.repair(self.lane)
            log.warning(
                "the ready stream or group of agent %r was deleted; queued %d task(s) again",
                self._spec.name,
                queued,
            )
