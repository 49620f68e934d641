"""Reads a shard's inbox, and moves its entries to their sessions."""

from collections.abc import Sequence
from typing import NamedTuple

from tidemill.bus._bus import Bus
from tidemill.bus._lane import Lane, batches
from tidemill.bus._ready import BLOCK_SECONDS
from tidemill.bus._records import NewTask, plain_text
from tidemill.bus._tasks import task_item


class Delivery(NamedTuple):
    entry: bytes
    task: NewTask
    spare_id: bytes  # of the failed result, should the task be refused
    problem: str  # why the entry is malformed; empty if it is not


async def read(bus: Bus, shard: int) -> list[tuple[bytes, dict[bytes, bytes]]]:
    """Waits for the oldest entries, which stay until `delete`."""
    keys = bus.shards[shard]
    streams = await bus.command(
        keys.tag,
        *("XREAD", "COUNT", 200, "BLOCK", BLOCK_SECONDS * 1000, "STREAMS", keys.inbox, "0-0"),
        block=BLOCK_SECONDS,
        # Else a send could reach another shard, and a failover then undo its commit.
        durable=len(bus.shards) > 1,
    )
    entries = streams[0][1] if streams else ()
    return [(entry, dict(zip(flat[::2], flat[1::2], strict=True))) for entry, flat in entries]


async def forward(lane: Lane, source: int, deliveries: Sequence[Delivery]) -> None:
    """One call after another, so that the lane's cursor never passes an entry that failed."""
    items = (
        task_item(
            lane,
            task,
            *(source, entry, spare_id, plain_text(problem)),
            extra_keys=lane.shard_keys.of_task(spare_id),
        )
        for entry, task, spare_id, problem in deliveries
    )
    for batch in batches(items):
        await lane.run("forward", batch)


async def delete(bus: Bus, shard: int, entries: Sequence[bytes]) -> None:
    keys = bus.shards[shard]
    await bus.command(keys.tag, "XDEL", keys.inbox, *entries)
