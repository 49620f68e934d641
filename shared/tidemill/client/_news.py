"""What notices have told one reader of events since it last asked Redis."""

import asyncio
from collections import deque

from tidemill.client._info import delta_event
from tidemill.models import Event

# A reader that falls further behind reads from Redis instead.
_MOST_DELTAS = 64


class News:
    def __init__(self) -> None:
        self._deltas: deque[bytes] = deque()
        self._must_ask = False
        self._arrived = asyncio.Event()

    def look_again(self) -> None:
        self._must_ask = True
        self._deltas.clear()
        self._arrived.set()

    def add_delta(self, notice: bytes) -> None:
        if self._must_ask or len(self._deltas) >= _MOST_DELTAS:
            self.look_again()
        else:
            self._deltas.append(notice)
            self._arrived.set()

    def clear(self) -> None:
        self._must_ask = False
        self._deltas.clear()

    async def next_after(self, cursor: str) -> Event | None:
        """Waits for the event after `cursor`. `None` means that Redis has to be asked."""
        while not self._must_ask:
            if not self._deltas:
                self._arrived.clear()
                await self._arrived.wait()
                continue
            before, event_id, name_size, rest = self._deltas.popleft().split(b" ", 3)
            if before.decode() == cursor:
                return delta_event(event_id, rest[: int(name_size)], rest[int(name_size) :])
            if _position(event_id.decode()) > _position(cursor):
                break  # a notice was missed
        return None


def _position(event_id: str) -> tuple[int, ...]:
    return tuple(map(int, event_id.split("-")))
