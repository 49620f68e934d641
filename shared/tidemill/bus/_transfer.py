"""Copies whole sessions out of a namespace and into one, as the bytes that are stored."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import Literal, NamedTuple

from tidemill.bus import _sessions
from tidemill.bus._bus import Bus
from tidemill.bus._ids import new_token
from tidemill.bus._transport import Word

_PAGE, _READS_AT_ONCE = 1000, 20


class SessionCopy(NamedTuple):
    agent: str
    session: str
    values: dict[str, bytes]
    logs: dict[str, list[bytes]]
    ttl_ms: int | None = None  # the agent's `session_ttl` where the session came from


async def read_sessions(bus: Bus, agent: str, ids: Sequence[str]) -> AsyncIterator[SessionCopy]:
    """Those of `ids` that have state, each as it was between two turns."""
    lane = bus.lane(0, agent)
    ttl = await bus.command(lane.tag, "HGET", lane.keys.stats, "session_ttl")
    for first in range(0, len(ids), _READS_AT_ONCE):
        reads = (_read(bus, agent, session) for session in ids[first : first + _READS_AT_ONCE])
        for copy in filter(None, await asyncio.gather(*reads)):
            yield copy._replace(ttl_ms=int(ttl) if ttl else None)


async def read_all_sessions(bus: Bus, agent: str) -> AsyncIterator[SessionCopy]:
    after = None
    while ids := await _sessions.session_ids(bus, agent, after=after, limit=_PAGE):
        async for copy in read_sessions(bus, agent, ids):
            yield copy
        after = ids[-1]


async def write_session(
    bus: Bus, copy: SessionCopy, *, overwrite: bool
) -> Literal["imported", "same", "skipped"]:
    """Without `overwrite`, a session that has state is left alone."""
    version = new_token()
    args: list[Word] = [version, int(overwrite), copy.ttl_ms or ""]
    for name, payload in copy.values.items():
        args += "v", name, payload
    for name, entries in copy.logs.items():
        args += "l", name, len(entries), *entries
    lane = bus.session_lane(copy.agent, copy.session)
    item = lane.item(
        _sessions.NO_TASK,
        copy.session.encode(),
        args,
        size=sum(len(arg) for arg in args if isinstance(arg, bytes)),
        extra_keys=(lane.shard_keys.receipt(version),),
    )
    if await lane.enqueue("write_session", item) == b"written":
        return "imported"
    stored = await _read(bus, copy.agent, copy.session)
    return "same" if stored == copy._replace(ttl_ms=None) else "skipped"


async def _read(bus: Bus, agent: str, session: str) -> SessionCopy | None:
    stored = await _sessions.read_state(bus, agent, session)
    if stored is None:
        return None
    logs = {name: log.entries for name, log in stored.logs.items()}
    return SessionCopy(agent, session, stored.values, logs)
