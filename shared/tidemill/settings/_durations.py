"""Durations, which every public call takes as seconds or as a `timedelta`."""

from datetime import timedelta
from typing import TypeAlias

from tidemill.errors import ConfigError

Duration: TypeAlias = float | timedelta

# Keeps times in milliseconds within the 14 digits that Lua prints exactly.
_LONGEST = 100 * 365 * 86_400


def seconds(duration: Duration, name: str) -> float:
    """`duration` in seconds; `name` is the option that an error blames."""
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= _LONGEST:
        raise ConfigError(
            f"{name} is {duration!r}; give seconds or a timedelta, from 0 to 100 years"
        )
    return value


def milliseconds(duration: Duration, name: str) -> int:
    return round(seconds(duration, name) * 1000)
