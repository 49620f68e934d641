"""Reads and erases sessions."""

import asyncio
from typing import NamedTuple

from tidemill.bus import _tasks
from tidemill.bus._bus import Bus

STAMP_SIZE = 8
# Stands in for the task id in scripts that act on a session alone.
NO_TASK = b"0" * 32
# The score of a delayed task in `aside`, as in lua/include/mailbox.lua.
_FOREVER = 99_999_999_999_999


class StoredLog(NamedTuple):
    start: int
    entries: list[bytes]


class StoredSession(NamedTuple):
    values: dict[str, bytes]
    logs: dict[str, StoredLog]


async def read_state(
    bus: Bus,
    agent: str,
    session: str,
    *,
    only_log: str = "",
    limit: int | None = None,
    before: int | None = None,
) -> StoredSession | None:
    lane = bus.session_lane(agent, session)
    args = only_log, "" if limit is None else limit, "" if before is None else before
    [found] = await lane.run("read_state", [lane.item(NO_TASK, session.encode(), args)])
    if not found:
        return None
    return StoredSession(
        {name.decode(): payload for name, payload in found[0]},
        {
            name.decode(): StoredLog(start, [entry[STAMP_SIZE:] for entry in entries])
            for name, start, entries in found[1]
        },
    )


async def task_ids(bus: Bus, agent: str, session: str, *, with_dead: bool = False) -> list[bytes]:
    """The mailbox in order, then the delayed tasks."""
    lane = bus.session_lane(agent, session)
    mailbox, _, _, aside = lane.keys.of_session(session.encode())
    # A delayed task moves to the mailbox, so this order of reading cannot miss one.
    set_aside, items = await bus.pipeline(
        lane.tag,
        ("ZRANGEBYSCORE", aside, 0 if with_dead else _FOREVER, "+inf"),
        ("LRANGE", mailbox, 0, -1),
    )
    return list(dict.fromkeys([*(item[:-1] for item in items), *set_aside]))


async def head_id(bus: Bus, agent: str, session: str) -> bytes | None:
    lane = bus.session_lane(agent, session)
    item = await bus.command(lane.tag, "LINDEX", lane.keys.of_session(session.encode())[0], 0)
    return item[:-1] if item else None


async def forget(bus: Bus, agent: str, session: str) -> None:
    doomed = await task_ids(bus, agent, session, with_dead=True)
    # Last first, so that no task is promoted only to be evicted.
    await asyncio.gather(
        *(_tasks.evict(bus, id_, agent, session, only_dead=False) for id_ in reversed(doomed))
    )
    await _tasks.run_once(bus.session_lane(agent, session), "erase", NO_TASK, session)


async def session_ids(bus: Bus, agent: str, *, after: str | None, limit: int | None) -> list[str]:
    """Sessions with stored state, in the order of their UTF-8 bytes."""
    start = b"-" if after is None else b"(" + after.encode()
    found: list[bytes] = []
    for lane in bus.lanes(agent):
        found += await bus.command(
            lane.tag, "ZRANGEBYLEX", lane.keys.sessions, start, "+", "LIMIT", 0, limit or -1
        )
    return [session.decode() for session in sorted(found)[:limit]]
