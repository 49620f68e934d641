"""One agent in one shard, and the batching of the scripts that act on its tasks."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

from tidemill.bus._keys import LaneKeys
from tidemill.bus._transport import Word
from tidemill.errors import RedisUnavailable

if TYPE_CHECKING:
    from tidemill.bus._bus import Bus

# One task's part of a script call: keys, arguments, and about how many bytes those are.
Item: TypeAlias = tuple[tuple[bytes, ...], tuple[Word, ...], int]

_BATCH_ITEMS = 500
_BATCH_BYTES = 1024 * 1024
_CLOSED = "the connection was closed while a call was under way"
_DURABLE = frozenset(
    {"submit", "forward", "commit", "record", "cancel", "signal", "retry", "write_session"}
    | {"fail", "evict", "erase"}
)


class Lane:
    def __init__(self, bus: Bus, shard: int, agent: str) -> None:
        self.bus = bus
        self.shard = shard
        self.agent = agent
        self.shard_keys = bus.shards[shard]
        self.keys = LaneKeys(self.shard_keys, agent)
        self.tag = self.shard_keys.tag
        limits = bus.limits
        # In the order in which lua/include/lane.lua takes them.
        self._common = tuple(
            str(value).encode()
            for value in (
                agent,
                bus.keys.channel("").decode(),
                bus.name,
                limits.max_feed_entries,
                round(limits.dead_letter_ttl * 1000),
                limits.max_session_tasks,
                limits.max_agent_tasks,
                limits.max_events,
            )
        )
        self._queues: dict[str, deque[tuple[Item, asyncio.Future[Any]]]] = {}

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    def item(
        self,
        task_id: bytes,
        session: bytes,
        args: Sequence[Word] = (),
        *,
        size: int = 0,
        extra_keys: tuple[bytes, ...] = (),
    ) -> Item:
        keys: tuple[bytes, ...] = self.shard_keys.of_task(task_id)
        if session:
            keys += self.keys.of_session(session)
        return keys + extra_keys, (task_id, session, len(args), *args), size

    def enqueue(self, script: str, item: Item) -> asyncio.Future[Any]:
        """The item's reply. It leaves at once if no call is in flight, else with the next one."""
        queue = self._queues.get(script)
        if queue is None:
            queue = self._queues[script] = deque()
            self.bus.runners.start(partial(self._drain, script, queue))
        future = self._loop.create_future()
        queue.append((item, future))
        return future

    async def run(self, script: str, items: Iterable[Item]) -> list[Any]:
        """One call for all of `items`."""
        keys = list(self.keys.all)
        args: list[Word] = list(self._common)
        for item_keys, item_args, _ in items:
            keys += item_keys
            args += item_args
        replies: list[Any] = await self.bus.run(
            self.tag, script, keys, args, durable=script in _DURABLE
        )
        return replies

    async def run_for_lane(self, script: str, *args: Word, keys: Sequence[bytes] = ()) -> Any:
        """Runs a script that acts on the lane, not on given tasks."""
        return await self.bus.run(self.tag, script, (*self.keys.all, *keys), (*self._common, *args))

    async def _drain(self, script: str, queue: deque[tuple[Item, asyncio.Future[Any]]]) -> None:
        futures: list[asyncio.Future[Any]] = []
        failure: Exception | None = None
        try:
            while queue:
                items: list[Item] = []
                futures, size = [], 0
                while queue and len(items) < _BATCH_ITEMS and size < _BATCH_BYTES:
                    item, future = queue.popleft()
                    if not future.cancelled():
                        items.append(item)
                        futures.append(future)
                        size += item[2]
                for future, reply in zip(futures, await self.run(script, items), strict=True):
                    if not future.done():
                        future.set_result(reply)
        except Exception as error:
            failure = error
        except asyncio.CancelledError:
            failure = RedisUnavailable(_CLOSED)
            raise
        finally:
            del self._queues[script]
            if failure:
                # What is queued fails too, so that it cannot overtake what was refused.
                _fail([*futures, *(future for _, future in queue)], failure)

    def close(self) -> None:
        """Fails the calls that the bus closed on before they could leave."""
        for queue in self._queues.values():
            _fail([future for _, future in queue], RedisUnavailable(_CLOSED))
        self._queues.clear()


def _fail(futures: Iterable[asyncio.Future[Any]], failure: Exception) -> None:
    for future in futures:
        if not future.done():
            future.set_exception(failure)
            future.exception()  # not every caller still waits


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Splits `items` into calls of a safe size, in order."""
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += item[2]
        if len(batch) >= _BATCH_ITEMS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
