"""An experience pool's data in Redis. lua/include/pool.lua says what each key holds."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple

from tidemill.bus._bus import Bus
from tidemill.bus._ids import digest, session_shard
from tidemill.bus._keys import PoolKeys
from tidemill.bus._transport import Word
from tidemill.errors import KeyConflict

DEFAULT_MAX_SIZE = 100_000
DEFAULT_MAX_BYTES = 256 * 1024 * 1024
_PAGE = 250
_RECORDS_PAGE = 50


class NewRecord(NamedTuple):
    id: str
    tag: str
    req: str
    resp: str
    score: float | None
    record: bytes
    text: str


class Change(NamedTuple):
    id: bytes
    score: float | None
    text: bytes | None  # None if the experience was removed


class Cursor(NamedTuple):
    """How far a local index has read, in the pool's clock."""

    after: bytes = b""
    began: bytes = b""


class Page(NamedTuple):
    changes: list[Change]
    cursor: Cursor
    restart: bool  # what was read before this page is void
    more: bool


def _digest(text: str) -> str:
    """20 characters, as the scripts expect."""
    return digest(text, size=10)


class PoolStore:
    def __init__(self, bus: Bus, name: str) -> None:
        self._bus = bus
        self._keys = PoolKeys(bus.shards[session_shard("", name, len(bus.shards))], name)

    async def add(
        self,
        new: Sequence[NewRecord],
        *,
        overwrite: bool,
        max_size: int | None,
        max_bytes: int | None,
    ) -> tuple[int, int]:
        """Returns how many were stored, which leaves out repeats, and how many were dropped."""
        args: list[Word] = [max_size or "", max_bytes or "", DEFAULT_MAX_SIZE, DEFAULT_MAX_BYTES]
        args.append(int(overwrite))
        for item in new:
            score = "" if item.score is None else repr(item.score)
            digests = _digest(item.tag), _digest(item.req), _digest(item.resp)
            args += item.id, *digests, score, item.record, item.text
        reply = await self._run("pool_add", args, durable=True)
        if reply[0] == b"conflict":
            raise KeyConflict(
                f"the id {reply[1].decode()!r} belongs to an experience with another tag; ids are "
                "unique in a pool, so give another or none"
            )
        return reply[1], reply[2]

    async def rescore(self, id: str, *, read: bytes, record: bytes, score: float) -> bool:
        """False if the stored record is no longer `read`."""
        return bool(await self._run("pool_score", [id, read, record, repr(score)], durable=True))

    async def delete(self, ids: Sequence[Word]) -> None:
        await self._run("pool_delete", ids, durable=True)

    async def read(self, ids: Sequence[Word]) -> list[bytes | None]:
        return await self._command("HMGET", self._keys.records, *ids) if ids else []

    async def perfect(self, tag: str, req: str) -> bytes | None:
        return await self._run("pool_perfect", [_digest(tag) + _digest(req)]) or None

    async def changes(self, tag: str, cursor: Cursor) -> Page:
        now, restart, *lines = await self._run("pool_changes", [_digest(tag), *cursor, _PAGE])
        changes = [
            Change(id, float(score) if score else None, text) for _, id, score, text in lines
        ]
        more = len(lines) == _PAGE
        reached = Cursor(lines[-1][0] if more else now, now if restart else cursor.began)
        return Page(changes, reached, bool(restart), more)

    async def ids(self, tag: str | None) -> AsyncIterator[list[bytes]]:
        """Pages of the ids under `tag`, or under all. One that changes meanwhile comes again."""
        scope = b"" if tag is None else _digest(tag).encode()
        start, end = b"(" + scope, b"+" if tag is None else b"(" + scope + b"~"
        while lines := await self._command(
            "ZRANGEBYLEX", self._keys.log, start, end, "LIMIT", 0, _RECORDS_PAGE
        ):
            start = b"(" + lines[-1]
            if present := [line[37:] for line in lines if line[36:37] == b"+"]:
                yield present

    async def _command(self, *words: Word) -> list[Any]:
        return list(await self._bus.command(self._keys.tag, *words))

    async def _run(self, script: str, args: Sequence[Word], *, durable: bool = False) -> Any:
        return await self._bus.run(self._keys.tag, script, self._keys.all, args, durable=durable)
