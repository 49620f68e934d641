"""The values that msgpack lacks, each as an extension type and as text."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

from tidemill.codec._named_scalars import find_zone, named_scalars

OBJECT_CODE = 0
NAMED_CODE = 11
COLLECTION_CODES: dict[type, int] = {tuple: 1, set: 2, frozenset: 3}

_Clock = TypeVar("_Clock", datetime, time)
_CLOCK = re.compile(r"([^~\[(]+)(~?)(?:\[([\w+/-]+)\]|\((.*)\))?", re.DOTALL | re.ASCII)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class Scalar:
    type: type
    code: int
    to_text: Callable[[Any], str]
    from_text: Callable[[str], Any]
    stored_name: str = ""

    @property
    def name(self) -> str:
        return self.stored_name or f"{self.type.__module__}.{self.type.__name__}"

    def to_bytes(self, value: Any) -> bytes:
        text = self.to_text(value)
        if self.stored_name:
            text = f"{self.stored_name} {text}"
        return text.encode("utf-8", "surrogatepass")


def _clock_to_text(value: datetime | time) -> str:
    text = value.isoformat() + "~" * value.fold
    zone = value.tzinfo
    if zone is None:
        return text
    if isinstance(zone, ZoneInfo) and zone.key and _CLOCK.fullmatch(f"0[{zone.key}]"):
        return f"{text}[{zone.key}]"
    offset = zone.utcoffset(None)
    if offset is None:
        raise ValueError(
            f"its time zone is a {type(zone).__name__} with no name to store: "
            "use zoneinfo.ZoneInfo(name) or datetime.timezone"
        )
    if type(zone) is timezone and zone.tzname(None) != timezone(offset).tzname(None):
        return f"{text}({zone.tzname(None)})"
    return text


def _clock_from_text(kind: type[_Clock], text: str) -> _Clock:
    match = _CLOCK.fullmatch(text)
    if match is None:
        raise ValueError(f"{text[:80]!r} is not a {kind.__name__}")
    iso, fold, key, name = match.groups()
    value = kind.fromisoformat(iso).replace(fold=len(fold))
    if key:
        return value.replace(tzinfo=find_zone(key))
    if name is not None:
        return value.replace(tzinfo=timezone(value.utcoffset() or timedelta(), name))
    return value


_SCALARS = (
    Scalar(int, 4, "{:x}".format, lambda text: int(text, 16)),
    Scalar(datetime, 5, _clock_to_text, lambda text: _clock_from_text(datetime, text)),
    Scalar(date, 6, date.isoformat, date.fromisoformat),
    Scalar(time, 7, _clock_to_text, lambda text: _clock_from_text(time, text)),
    Scalar(timedelta, 8, lambda v: str(v // _MICROSECOND), lambda text: int(text) * _MICROSECOND),
    Scalar(Decimal, 9, str, Decimal),
    Scalar(UUID, 10, str, UUID),
)
_BY_CODE = {scalar.code: scalar for scalar in _SCALARS}
NAMED_SCALARS = {
    name: Scalar(cls, NAMED_CODE, to_text, from_text, name)
    for name, cls, to_text, from_text in named_scalars()
}
SCALAR_BY_TYPE = {scalar.type: scalar for scalar in (*_SCALARS, *NAMED_SCALARS.values())}
SCALAR_CODES = frozenset({*_BY_CODE, NAMED_CODE})
LEAF_TYPES = frozenset({type(None), bool, float, str, bytes, *SCALAR_BY_TYPE})


def read_scalar(code: int, data: bytes) -> Any:
    text = data.decode("utf-8", "surrogatepass")
    if code != NAMED_CODE:
        return _BY_CODE[code].from_text(text)
    name, _, text = text.partition(" ")
    if name not in NAMED_SCALARS:
        raise ValueError(f"the type {name[:80]!r} is unknown: upgrade Tidemill")
    return NAMED_SCALARS[name].from_text(text)
