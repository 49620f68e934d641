"""The scripts that a worker runs for one ready entry, from `begin` to the end of its turn."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tidemill.bus._lane import Lane
from tidemill.bus._records import NewTask, plain_text
from tidemill.bus._transport import Word


class Wait(NamedTuple):
    slot: str
    name: str
    payload: bytes
    deadline: bytes


class NextTurn(NamedTuple):
    """The turn that a commit may begin."""

    task_id: bytes
    token: str
    streams: int


class Writes:
    """What a commit changes besides the result; see lua/commit.lua."""

    __slots__ = ("args", "size")

    def __init__(self) -> None:
        self.args: list[Word] = []
        self.size = 0

    def set(self, name: str, payload: bytes) -> None:
        self.args += (b"set", name, payload)
        self.size += len(payload)

    def remove(self, name: str) -> None:
        self.args += (b"remove", name)

    def log(
        self, name: str, *, start: int, new_start: int, stop: int, entries: list[bytes]
    ) -> None:
        self.args += (b"log", name, start, new_start, stop, len(entries), *entries)
        self.size += sum(map(len, entries))

    def send(self, task: NewTask) -> None:
        self.args += (b"send", task.id, task.agent, task.session, task.kind)
        self.args += (task.body, task.meta, task.delay_ms)
        self.size += len(task.body) + len(task.meta)


class Claim:
    """A ready entry that this worker holds. Each method's reply is that of its script."""

    __slots__ = ("entry", "lane", "session", "task_id", "token")

    def __init__(self, lane: Lane, entry: bytes, task_id: bytes, session: bytes) -> None:
        self.lane = lane
        self.entry = entry
        self.task_id = task_id
        self.session = session
        self.token = ""  # set once `begin` has taken it

    def _send(self, script: str, args: Sequence[Word], size: int = 0) -> asyncio.Future[Any]:
        return self.lane.enqueue(
            script, self.lane.item(self.task_id, self.session, args, size=size)
        )

    def begin(
        self,
        token: str,
        *,
        cached_version: bytes,
        cached_logs: Sequence[Word],
        alone: bool,
        streams: bool,
    ) -> asyncio.Future[Any]:
        flags = b"1" if alone else b"0", b"1" if streams else b"0"
        return self._send("begin", (self.entry, token, cached_version, *flags, *cached_logs))

    def commit(
        self,
        *,
        status: str,
        reply: bytes,
        text: str,
        loaded_version: bytes,
        writes: Writes,
        then: NextTurn | None = None,
    ) -> asyncio.Future[Any]:
        own = self.token, status, reply, plain_text(text), loaded_version
        next_turn = f"{then.task_id.decode()} {then.token} {then.streams}" if then else b""
        item = self.lane.item(
            self.task_id,
            self.session,
            (next_turn, *own, *writes.args),
            size=2 * len(reply) + writes.size,
            extra_keys=self.lane.shard_keys.of_task(then.task_id) if then else (),
        )
        return self.lane.enqueue("commit", item)

    def fail(
        self,
        *,
        retry_in: float | None,
        error_type: str,
        message: str,
        traceback: str,
        keep_observed: bool,
    ) -> asyncio.Future[bytes]:
        delay = "" if retry_in is None else round(retry_in * 1000)
        texts = map(plain_text, (error_type, message, traceback))
        return self._send("fail", (self.token, delay, *texts, int(keep_observed)), len(traceback))

    def release(self, *, delay: float = 0) -> asyncio.Future[bytes]:
        return self._send("release", (self.entry, round(delay * 1000)))

    def suspend(self, waits: Sequence[Wait]) -> asyncio.Future[bytes]:
        args = (self.token, *(part for wait in waits for part in wait))
        return self._send("suspend", args, sum(len(wait.payload) for wait in waits))

    def wait(
        self, *, wait_id: str, slot: str, digest: str, timeout_ms: int | None
    ) -> asyncio.Future[list[bytes]]:
        timeout = "" if timeout_ms is None else timeout_ms
        return self._send("wait", (self.token, wait_id, slot, digest, timeout))

    def record_step(self, step_id: str, value: bytes) -> asyncio.Future[bytes]:
        return self._send("record", (self.token, step_id, value, b""), len(value))

    def record_ask(self, asked: bytes) -> asyncio.Future[bytes]:
        return self._send("record", (self.token, b"", b"", asked))

    def print(self, sequence: int, events: Sequence[Word], size: int) -> asyncio.Future[bytes]:
        args = (self.token, sequence, *events)
        return self.lane.enqueue("print", self.lane.item(self.task_id, b"", args, size=size))

    def take_over(self, *, lease_ms: int) -> asyncio.Future[bytes]:
        return self._send("take_over", (self.entry, lease_ms, self.lane.bus.limits.max_crashes))


async def renew(lane: Lane, claims: Iterable[Claim]) -> list[bytes]:
    """`lane` is the claims' lane on the caller's own bus."""
    replies: list[bytes] = await asyncio.gather(
        *(lane.enqueue("renew", lane.item(c.task_id, b"", (c.entry, c.token))) for c in claims)
    )
    return replies
