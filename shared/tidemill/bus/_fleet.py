"""What an operator reads and sets. No call here grows with the number of tasks or sessions."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tidemill.bus._bus import Bus
from tidemill.bus._keys import LaneKeys
from tidemill.bus._lane import Lane


class LaneStatus(NamedTuple):
    now_ms: int
    ready: int  # entries, of which a few may belong to tasks that have been cancelled
    held: int
    oldest_ms: int  # 0 for none
    waiting: int
    retrying: int
    dead: int
    sessions: int
    stats: dict[bytes, bytes]


class InboxStatus(NamedTuple):
    now_ms: int
    depth: int
    oldest_ms: int  # 0 for none


async def agent_names(bus: Bus) -> list[str]:
    """Every agent that has had a task or a worker. "" holds inbox entries that named none."""
    found = await asyncio.gather(*(bus.command(s.tag, "SMEMBERS", s.agents) for s in bus.shards))
    return sorted({name.decode() for names in found for name in names})


async def lane_status(lane: Lane) -> LaneStatus:
    *counts, stats = await lane.run_for_lane("status")
    return LaneStatus._make([*map(int, counts), dict(zip(stats[::2], stats[1::2], strict=True))])


async def inbox_status(bus: Bus, shard: int) -> InboxStatus:
    keys = bus.shards[shard]
    (seconds, microseconds), depth, first = await bus.pipeline(
        keys.tag, ("TIME",), ("XLEN", keys.inbox), ("XRANGE", keys.inbox, "-", "+", "COUNT", 1)
    )
    oldest = int(first[0][0].partition(b"-")[0]) if first else 0
    return InboxStatus(int(seconds) * 1000 + int(microseconds) // 1000, depth, oldest)


async def set_paused(lane: Lane, paused: bool) -> None:
    await lane.run_for_lane("pause", int(paused), f"{lane.shard:02x}".ljust(32, "0"))


async def has_session(bus: Bus, agent: str, session: str) -> bool:
    lane = bus.session_lane(agent, session)
    return bool(await bus.command(lane.tag, "EXISTS", *lane.keys.of_session(session.encode())))


async def waiting_ids(bus: Bus, agents: Sequence[str], limit: int) -> list[bytes]:
    """The longest wait first."""
    return (await _by_time(bus, agents, "ZRANGE", lambda keys: keys.waiting, limit))[:limit]


async def dead_ids(bus: Bus, agents: Sequence[str], limit: int) -> list[bytes]:
    """The newest first."""
    return (await _by_time(bus, agents, "ZREVRANGE", lambda keys: keys.dead, limit))[::-1][:limit]


async def _by_time(
    bus: Bus, agents: Sequence[str], command: str, key: Callable[[LaneKeys], bytes], limit: int
) -> list[bytes]:
    found: list[tuple[float, bytes]] = []
    for shard, shard_keys in enumerate(bus.shards if agents else ()):
        keys = (key(bus.lane(shard, agent).keys) for agent in agents)
        reads = ((command, one, 0, limit - 1, "WITHSCORES") for one in keys)
        for flat in await bus.pipeline(shard_keys.tag, *reads):
            found += zip(map(float, flat[1::2]), flat[::2], strict=True)
    return [task_id for _, task_id in sorted(found)]
