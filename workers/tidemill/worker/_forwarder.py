"""The loop that moves one shard's inbox to the sessions. Every worker runs it, for every agent."""

import asyncio
import logging
from collections import defaultdict

from tidemill.bus import _ids, _inbox, _tasks
from tidemill.bus._bus import Bus
from tidemill.bus._lane import Lane
from tidemill.errors import TidemillError
from tidemill.worker._inbox_entries import delivery

log = logging.getLogger("tidemill.worker")

_PAUSE_AFTER_REFUSAL = 0.5


async def forward_inbox(bus: Bus, shard: int) -> None:
    failing = False
    while True:
        try:
            await _forward_some(bus, shard)
            failing = False
        except TidemillError as error:
            if not failing:
                log.warning("the inbox is held up, and nothing in it is lost: %s", error)
            failing = True
            await asyncio.sleep(_PAUSE_AFTER_REFUSAL)


async def _forward_some(bus: Bus, shard: int) -> None:
    by_lane: defaultdict[Lane, list[_inbox.Delivery]] = defaultdict(list)
    cancels = {}
    for entry, fields in await _inbox.read(bus, shard):
        task_id = fields.get(b"task", b"")
        if fields.get(b"op") in (b"cancel", b"interrupt") and _is_task_id(task_id):
            cancels[entry] = _cancel(bus, shard, entry, task_id, fields[b"op"] == b"interrupt")
        else:
            found = delivery(bus, shard, entry, fields)
            by_lane[bus.task_lane(found.task.id, found.task.agent)].append(found)

    groups = [[entry] for entry in cancels] + [[d.entry for d in ds] for ds in by_lane.values()]
    failures = await asyncio.gather(
        *cancels.values(),
        *(_inbox.forward(lane, shard, deliveries) for lane, deliveries in by_lane.items()),
        return_exceptions=True,
    )
    done = [
        e for group, failure in zip(groups, failures, strict=True) if not failure for e in group
    ]
    if done:
        await _inbox.delete(bus, shard, done)
    for failure in failures:
        if failure:
            raise failure


def _is_task_id(text: bytes) -> bool:
    return bool(_ids.TASK_ID.fullmatch(text.decode(errors="replace")))


async def _cancel(bus: Bus, shard: int, entry: bytes, task_id: bytes, only_begun: bool) -> None:
    if task := await _tasks.look(bus, task_id):
        token = _ids.digest("inbox", str(shard), entry)
        await _tasks.cancel(bus, task_id, task, only_begun=only_begun, token=token)
