"""The subscription through which scripts wake a process.

A notice only saves time: what it tells is also stored, and is read again after a reconnect.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence

from tidemill.bus._bus import Bus
from tidemill.bus._outage import back_off
from tidemill.bus._transport import Interrupted, ServerError

log = logging.getLogger("tidemill.bus")

RESULT, EVENTS, DELTA, CANCEL, EVICT, TIMER = b"redcxt"


class Listener:
    """`on_notice` gets a kind, a task id and data. `on_ready` follows each new subscription."""

    def __init__(
        self,
        bus: Bus,
        on_notice: Callable[[int, bytes, bytes], None],
        on_ready: Callable[[], None],
        also: Sequence[bytes] = (),
    ) -> None:
        self._bus = bus
        self._channels = [bus.keys.channel(bus.name), *also]
        self._on_notice = on_notice
        self._on_ready = on_ready
        self._failures = 0
        self.subscriptions = 0
        self.live = False
        bus.spawn(self._listen())

    async def _listen(self) -> None:
        refused = False
        while True:
            try:
                await self._bus.transport.listen(self._channels, self._subscribed, self._deliver)
            except Interrupted:
                self.live = False
                self._failures += 1
                await back_off(self._failures)
            except ServerError as error:
                self.live = False
                if not refused:
                    refused = True
                    log.warning(
                        "%s; polling instead, which is slower. Give the Redis user '&%s:*'",
                        error,
                        self._bus.settings.namespace,
                    )
                await asyncio.sleep(10)

    def _subscribed(self) -> None:
        self._failures = 0
        self.subscriptions += 1
        self.live = True
        self._on_ready()

    def _deliver(self, message: bytes) -> None:
        at = 0
        while (newline := message.find(b"\n", at + 33)) > 0:
            size = message[at + 33 : newline]
            if not size.isdigit():
                return
            end = newline + 1 + int(size)
            self._on_notice(message[at], message[at + 1 : at + 33], message[newline + 1 : end])
            at = end
