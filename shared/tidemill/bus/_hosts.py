"""The list of live workers, and of the agents that each hosts."""

import json
from typing import Any

from tidemill.bus._bus import Bus


async def announce(bus: Bus, description: dict[str, Any], *, ttl: float) -> None:
    args = bus.name, round(ttl * 1000), json.dumps(description)
    await bus.run(bus.keys.tag, "hosts", [bus.keys.workers], args)


async def withdraw(bus: Bus) -> None:
    await announce(bus, {}, ttl=0)


async def live_workers(bus: Bus) -> list[dict[str, Any]]:
    return [
        json.loads(text) for text in await bus.run(bus.keys.tag, "hosts", [bus.keys.workers], ())
    ]
