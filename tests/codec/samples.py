"""One value of every storable kind, for the golden payloads and as the fuzzer's seeds.

`python -m tests.codec.samples` adds the golden files that are missing. Never rewrite one: later
releases must open what earlier ones wrote.
"""

import enum
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import AliasChoices, Field, HttpUrl, SecretStr

from tidemill.codec import dumps, register
from tidemill.models import BaseSerialization, Event, Msg, Task, TaskError, TaskResult

GOLDEN = Path(__file__).parent / "golden"


@register(tag="golden.Stage")
class Stage(enum.Enum):
    PAID = "paid"
    SHIPPED = "shipped"


@register(tag="golden.Access")
class Access(enum.Flag):
    READ = 1
    WRITE = 2


@register(tag="golden.Line")
@dataclass(frozen=True, slots=True)
class Line:
    sku: str
    count: int = 1


class Order(BaseSerialization, type_tag="golden.Order", tag_aliases=["golden.Purchase"]):
    lines: list[Line]
    stage: Stage
    total: float = Field(0.0, ge=0, validation_alias=AliasChoices("total", "sum"))
    notes: dict[str, Any] = Field(default_factory=dict)


class RushOrder(Order, type_tag="golden.RushOrder"):
    due: tuple[date, int] | None = None


def _msg(content, **options):
    return Msg("desk", content, "assistant", id="m1", timestamp="2026-01-02T03:04:05Z", **options)


_BLOCKS = [
    {"type": "text", "text": "héllo"},
    {"type": "thinking", "thinking": "hm", "signature": "s"},
    {"type": "image", "source": {"type": "url", "url": "https://shop.test/a.png"}},
    {"type": "audio", "source": {"type": "base64", "media_type": "audio/wav", "data": "AA=="}},
    {"type": "video", "source": {"type": "url", "url": "https://shop.test/a.mp4"}},
    {"type": "tool_use", "id": "1", "name": "find", "input": {"n": 4}},
    {"type": "tool_result", "id": "1", "name": "find", "output": [{"type": "text", "text": "ok"}]},
]

SAMPLES = {
    "scalars": [None, True, -1, 2**64, -(2**100), 1.5, float("inf"), "a\ud800", b"\x00\xff"],
    "collections": {(1, "a"): {3, 1, 2}, frozenset({"b", 1, None}): [(), {}], 7: {b"k": ()}},
    "times": [
        datetime(2026, 1, 2, 3, 4, 5, 6),
        datetime(2026, 1, 2, tzinfo=UTC),
        datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
        time(1, 2, tzinfo=timezone(timedelta(hours=-5), "EST")),
        date(2026, 1, 2),
        timedelta(days=-1, microseconds=1),
    ],
    "numbers": [Decimal("1.10"), UUID(int=7), Access.READ | Access.WRITE],
    "orders": [
        Order(lines=[Line("a"), Line("b", 2)], stage=Stage.PAID, notes={"by": {Line("c")}}),
        RushOrder(lines=[], stage=Stage.SHIPPED, total=2.5, due=(date(2026, 1, 2), 9)),
    ],
    "named": [Path("a/b"), HttpUrl("https://shop.test/a"), ip_address("::1"), SecretStr("a"), 1j],
    "containers": [
        deque([1, Line("a")], maxlen=3),
        Counter("aab"),
        OrderedDict(b=1, a=2),
        defaultdict(list, a=[1]),
        defaultdict(Line),
    ],
    "text": _msg("hello"),
    "blocks": _msg(_BLOCKS, metadata={"at": date(2026, 1, 2)}, data={"n": [1]}),
    "task": Task("desk", [_msg("a"), "b"], session="s", kind="observe", delay=timedelta(1)),
    "event": Event(
        id="1-0",
        kind="finished",
        result=TaskResult(task_id="t", status="failed", error=TaskError("E", "no"), attempts=3),
    ),
}

if __name__ == "__main__":
    GOLDEN.mkdir(exist_ok=True)
    for name, value in SAMPLES.items():
        if not (path := GOLDEN / f"{name}.bin").exists():
            path.write_bytes(dumps(value))
