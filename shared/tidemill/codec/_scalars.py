"""The values that msgpack lacks, each as an extension type and as text."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

OBJECT_CODE = 0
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

    def to_bytes(self, value: Any) -> bytes:
        return self.to_text(value).encode("utf-8", "surrogatepass")

    def from_bytes(self, data: bytes) -> Any:
        return self.from_text(data.decode("utf-8", "surrogatepass"))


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
        try:
            return value.replace(tzinfo=ZoneInfo(key))
        except (LookupError, OSError, ImportError):
            raise ValueError(f"the time zone {key[:80]!r} is unknown: install tzdata") from None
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
SCALAR_BY_TYPE = {scalar.type: scalar for scalar in _SCALARS}
SCALAR_BY_CODE = {scalar.code: scalar for scalar in _SCALARS}
LEAF_TYPES = frozenset({type(None), bool, float, str, bytes, *SCALAR_BY_TYPE})
