"""The loop that takes ready entries from one shard, as slots allow."""

import contextlib
import logging
from collections import deque
from collections.abc import Sequence

from tidemill.bus import _ready
from tidemill.bus._lane import Lane
from tidemill.bus._outage import back_off
from tidemill.bus._transport import Interrupted, ServerError
from tidemill.bus._turns import Claim
from tidemill.errors import TidemillError
from tidemill.worker._app import AgentSpec
from tidemill.worker._dispatcher import Dispatcher
from tidemill.worker._sweeper import Sweeper

log = logging.getLogger("tidemill.worker")


class Reader:
    """An agent with a `concurrency` of its own is `capped`, and has a reader to itself."""

    def __init__(
        self, dispatcher: Dispatcher, sweepers: Sequence[Sweeper], capped: AgentSpec | None
    ) -> None:
        self._dispatcher = dispatcher
        self._sweepers = sweepers
        self._lanes = deque(sweeper.lane for sweeper in sweepers)
        self._capped = capped
        self._bus = dispatcher.host.bus
        self._only_stream = len(self._bus.shards) == len(dispatcher.host.agents) == 1
        self._backlogged = not self._only_stream
        # Half of the slots a read, so that Redis works on one half while the other runs here.
        self._most = min(max(dispatcher.host.settings.concurrency // 2, 16), 500)

    async def run(self) -> None:
        dispatcher, failures = self._dispatcher, 0
        while True:
            room = min(dispatcher.room(self._capped), self._most)
            lanes = [lane for lane in self._lanes if lane not in dispatcher.paused]
            if room <= 0 or not lanes:
                dispatcher.changed.clear()
                await dispatcher.changed.wait()
                continue
            try:
                dispatcher.take(await self._read(lanes, room))
                failures = 0
            except (Interrupted, TidemillError) as error:
                failures += 1
                # In an outage, `reconcile` waits and has it logged.
                if failures == 6:
                    log.error("cannot read tasks, and keeps trying: %s", error)
                await back_off(failures)
                if isinstance(error, ServerError):  # most likely its group is gone
                    for sweeper in self._sweepers:
                        sweeper.nudge(0)
                await self.reconcile()

    async def reconcile(self) -> None:
        """Picks up the entries that a broken or cancelled read was given, and never saw."""
        for lane in list(self._lanes):
            with contextlib.suppress(TidemillError):
                self._dispatcher.take(await _ready.pending(lane))

    async def _read(self, lanes: list[Lane], room: int) -> list[Claim]:
        if not self._backlogged:
            claims = await _ready.read(lanes, room)
            self._backlogged = len(claims) >= room and not self._only_stream
            return claims
        # With a backlog, blocking reads would take `room` from every stream at once.
        self._lanes.rotate()
        with self._dispatcher.reserving(room):
            claims = await _ready.take(lanes, room)
        self._backlogged = len(claims) >= room
        return claims
