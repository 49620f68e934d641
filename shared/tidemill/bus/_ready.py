"""Reads and looks after the ready streams."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from tidemill.bus import _tasks
from tidemill.bus._ids import TASK_ID
from tidemill.bus._keys import GROUP
from tidemill.bus._lane import Lane
from tidemill.bus._scripts import load_script
from tidemill.bus._transport import Command
from tidemill.bus._turns import Claim

# Bounds how long a reader that the server has not yet found dead can take entries.
BLOCK_SECONDS = 2


def consumer_name(worker: str, lease: float) -> str:
    """lua/sweep.lua reads the lease back from the name."""
    return f"{worker}/{round(lease * 1000)}"


async def read(lanes: Sequence[Lane], count: int) -> list[Claim]:
    """Waits for up to `count` entries from each of a shard's `lanes`.

    It is sent once: after a failure, entries may be pending that nobody has seen.
    """
    bus = lanes[0].bus
    command: Command = ("XREADGROUP", "GROUP", GROUP, bus.name, "COUNT", count)
    command += ("BLOCK", BLOCK_SECONDS * 1000, "STREAMS", *(lane.keys.ready for lane in lanes))
    command += (">",) * len(lanes)
    [streams] = await bus.transport.execute(lanes[0].tag, command, block=BLOCK_SECONDS)
    return _claims(lanes, streams)


async def take(lanes: Sequence[Lane], budget: int) -> list[Claim]:
    """As `read`, but without waiting, and at most `budget` entries in all."""
    bus = lanes[0].bus
    keys = [lane.keys.ready for lane in lanes]
    command: Command = ("EVAL", load_script("take").source, len(keys), *keys, bus.name, budget)
    [streams] = await bus.transport.execute(lanes[0].tag, command)
    return _claims(lanes, streams)


async def pending(lane: Lane) -> list[Claim]:
    """Every entry that Redis counts as this worker's."""
    claims: list[Claim] = []
    after: bytes = b"0"
    while True:
        streams = await lane.bus.command(
            lane.tag,
            *("XREADGROUP", "GROUP", GROUP, lane.bus.name, "COUNT", 1000),
            *("STREAMS", lane.keys.ready, after),
        )
        if not streams or not streams[0][1]:
            return claims
        claims += _claims([lane], streams)
        after = streams[0][1][-1][0]


def _claims(lanes: Sequence[Lane], streams: Any) -> list[Claim]:
    claims = []
    for stream, entries in streams or ():
        lane = next(lane for lane in lanes if lane.keys.ready == stream)
        claims += [_claim(lane, entry, fields) for entry, fields in entries]
    return claims


def _claim(lane: Lane, entry: bytes, fields: Sequence[bytes] | None) -> Claim:
    if fields and len(fields) == 4:
        return Claim(lane, entry, fields[1], fields[3])
    return Claim(lane, entry, b"", b"")  # not ours: `begin` finds no task, and drops it


class Sweep(NamedTuple):
    made_group: bool
    repair_mark: bytes
    paused: bool
    activity: int | None  # None while there is work; else a number that work would change
    next_timer: float | None
    due: list[bytes]
    expired: list[tuple[Claim, int]]  # with the lease of each, in milliseconds


async def sweep(
    lane: Lane, *, announce: bool, result_ttl: float, session_ttl: float | None
) -> Sweep:
    ttls = round(result_ttl * 1000), "" if session_ttl is None else round(session_ttl * 1000)
    made, repair_mark, paused, activity, next_ms, due, expired = await lane.run_for_lane(
        "sweep", int(announce), *ttls
    )
    return Sweep(
        bool(made),
        repair_mark,
        bool(paused),
        None if activity < 0 else activity,
        None if next_ms < 0 else next_ms / 1000,
        due,
        [(Claim(lane, entry, id_, session), lease) for entry, id_, session, lease in expired],
    )


async def wake(lane: Lane, due: Sequence[bytes]) -> None:
    await asyncio.gather(*(lane.enqueue("wake", lane.item(m[:32], m[32:])) for m in due))


async def repair(lane: Lane) -> int:
    """Finds the lane's tasks again after its stream was deleted, and returns how many it queued.

    The mark is cleared last, so that another worker carries on if this one dies.
    """
    bus, prefix = lane.bus, lane.shard_keys.task_prefix

    async def repair_one(task_id: bytes) -> bool:
        task = await _tasks.look(bus, task_id) if TASK_ID.fullmatch(task_id.decode()) else None
        if task is None or task.agent != lane.agent:
            return False
        item = lane.item(task_id, task.session.encode())
        return bool(await lane.enqueue("repair", item) == b"repaired")

    cursor, repaired = b"0", 0
    while True:
        cursor, keys = await bus.command(
            lane.tag, "SCAN", cursor, "MATCH", prefix + b"*", "COUNT", 2000
        )
        repaired += sum(await asyncio.gather(*(repair_one(key[len(prefix) :]) for key in keys)))
        if int(cursor) == 0:
            await bus.command(lane.tag, "HDEL", lane.keys.stats, "repair")
            return repaired
