"""Backoff while Redis is away, with one log line for the whole outage."""

import asyncio
import logging
import random
import time

log = logging.getLogger("tidemill.bus")

_LONGEST_PAUSE = 1.0


async def back_off(failures: int) -> None:
    """No pause after the first failure, which is often just a stale connection."""
    if failures > 1:
        await asyncio.sleep(
            min(0.02 * 2 ** min(failures, 10), _LONGEST_PAUSE) * random.uniform(0.5, 1)
        )


class Outage:
    def __init__(self, server: str, *, quiet: bool) -> None:
        self._server = server
        self._quiet = quiet
        self._failing: set[bytes] = set()
        self._logged = False
        self.last_failure = float("-inf")

    def failed(self, tag: bytes, failures: int, error: Exception) -> None:
        self._failing.add(tag)
        if failures < 2:
            return
        self.last_failure = time.monotonic()
        if not self._logged and not self._quiet:
            self._logged = True
            log.warning("Redis at %s is unavailable (%s); trying again", self._server, error)

    def answered(self, tag: bytes) -> None:
        if self._failing:
            self._failing.discard(tag)
            if self._logged and not self._failing:
                self._logged = False
                log.info("Redis at %s is back", self._server)
