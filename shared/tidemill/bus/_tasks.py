"""The scripts with which producers enqueue, follow and steer tasks."""

import asyncio
from collections.abc import Sequence
from typing import Any

from tidemill.bus._bus import Bus
from tidemill.bus._ids import digest, new_token, shard_of
from tidemill.bus._lane import Item, Lane, batches
from tidemill.bus._records import NewTask, TaskRecord, read_result
from tidemill.bus._transport import Word

TAKEN = (b"accepted", b"same")
_DEFAULTS = "", "", b"", 0, "", "queue"


def task_item(lane: Lane, task: NewTask, *more: Word, extra_keys: tuple[bytes, ...] = ()) -> Item:
    """Kind, body, `more`, and the options of lua/include/accept.lua unless all are defaults."""
    id_, _, session, kind, key, digest, body, meta, delay_ms, expires_ms, on_busy = task
    options = key, digest, meta, delay_ms, expires_ms, on_busy
    args = (kind, body, *more) if options == _DEFAULTS else (kind, body, *more, *options)
    return lane.item(id_, session, args, size=len(body) + len(meta), extra_keys=extra_keys)


def submit(bus: Bus, task: NewTask, *, watch: bool = False) -> asyncio.Future[bytes]:
    lane = bus.task_lane(task.id, task.agent)
    return lane.enqueue("submit", task_item(lane, task, b"watch" if watch else b""))


async def submit_in_order(lane: Lane, tasks: Sequence[NewTask], outcomes: list[bytes]) -> None:
    """Appends each task's outcome, and sends nothing more after a refusal."""
    for batch in batches(task_item(lane, task, b"chained") for task in tasks):
        outcomes += await lane.run("submit", batch)
        if outcomes[-1] not in TAKEN:
            return


def watch(bus: Bus, task_id: bytes, *, events_after: str = "") -> asyncio.Future[list[Any]]:
    lane = bus.task_lane(task_id)
    return lane.enqueue("watch", lane.item(task_id, b"", (events_after,)))


async def look(bus: Bus, task_id: bytes, *, with_body: bool = False) -> TaskRecord | None:
    if shard_of(task_id) >= len(bus.shards):
        return None
    lane = bus.task_lane(task_id)
    result, fields, body = await lane.enqueue("look", lane.item(task_id, b"", (int(with_body),)))
    if not result and not fields[0]:
        return None
    *texts, wait_payload, asked = fields
    status, agent, session, key, kind, submitted, failures, begun, error_type, error, wait_name = (
        text.decode(errors="replace") for text in texts
    )
    return TaskRecord(
        status,
        agent,
        session,
        key,
        kind,
        int(submitted or 0),
        int(failures or 0),
        bool(begun),
        error_type,
        error,
        wait_name,
        wait_payload,
        asked.split(),
        body,
        read_result(result) if result else None,
    )


async def run_once(
    lane: Lane, script: str, task_id: bytes, session: str, *args: Word, token: str | None = None
) -> bytes:
    """Runs a script that keeps a receipt under `token`."""
    receipt = lane.shard_keys.receipt(token or new_token())
    item = lane.item(task_id, session.encode(), args, extra_keys=(receipt,), size=_size(args))
    outcome: bytes = await lane.enqueue(script, item)
    return outcome


def _size(args: Sequence[Word]) -> int:
    return sum(len(arg) for arg in args if isinstance(arg, bytes))


async def cancel(
    bus: Bus,
    task_id: bytes,
    task: TaskRecord,
    *,
    only_begun: bool = False,
    token: str | None = None,
) -> bool:
    if not task.status:
        return False
    lane = bus.task_lane(task_id, task.agent)
    outcome = await run_once(lane, "cancel", task_id, task.session, int(only_begun), token=token)
    return outcome == b"cancelled"


def signal_slot(name: str) -> str:
    return digest(name, size=12)


async def signal(
    bus: Bus, task_id: bytes, task: TaskRecord, *, name: str, value: bytes, key: str
) -> bytes:
    lane = bus.task_lane(task_id, task.agent)
    args = signal_slot(name), value, key, bus.limits.max_signals
    return await run_once(lane, "signal", task_id, task.session, *args)


async def retry(bus: Bus, task_id: bytes, task: TaskRecord) -> bytes:
    return await run_once(bus.task_lane(task_id, task.agent), "retry", task_id, task.session)


async def evict(bus: Bus, task_id: bytes, agent: str, session: str, *, only_dead: bool) -> bool:
    lane = bus.task_lane(task_id, agent)
    item = lane.item(task_id, session.encode(), (int(only_dead),))
    return bool(await lane.enqueue("evict", item) == b"evicted")


async def discard_results(bus: Bus, task_ids: Sequence[bytes]) -> None:
    """Deletes all that is kept of finished tasks."""
    for shard, keys in enumerate(bus.shards):
        doomed = [key for id_ in task_ids if shard_of(id_) == shard for key in keys.of_task(id_)]
        if doomed:
            await bus.command(keys.tag, "DEL", *doomed)


async def dead_letter_ids(bus: Bus, agent: str, limit: int) -> list[bytes]:
    """The newest first."""
    found: list[tuple[float, bytes]] = []
    for lane in bus.lanes(agent):
        flat = await bus.command(lane.tag, "ZREVRANGE", lane.keys.dead, 0, limit - 1, "WITHSCORES")
        found += zip(map(float, flat[1::2]), flat[::2], strict=True)
    return [task_id for _, task_id in sorted(found, reverse=True)[: limit or None]]
