"""What a failed attempt leaves in its result and in the log, and whether it is tried again."""

import math
import traceback
from typing import NamedTuple

from tidemill.errors import (
    ConfigError,
    DecodeError,
    EncodeError,
    LimitExceeded,
    PermanentError,
    Retry,
)
from tidemill.worker._app import AgentSpec

# Tidemill's own errors that another attempt would only repeat. They quote no message text.
_MISUSE = (ConfigError, DecodeError, EncodeError, LimitExceeded)
_LONGEST_MESSAGE, _LONGEST_TRACEBACK = 4_000, 16_000
_LONGEST_DELAY = 365 * 86_400


class Failure(NamedTuple):
    error_type: str
    message: str
    traceback: str
    retry_in: float | None
    summary: str  # for the log: an agent's own error may quote what users wrote


def describe(error: BaseException, spec: AgentSpec, attempt: int) -> Failure:
    retry_in = None
    if attempt < spec.max_attempts and not isinstance(error, (PermanentError, *_MISUSE)):
        after = error.after if isinstance(error, Retry) else None
        given = isinstance(after, int | float) and not math.isnan(after)
        retry_in = min(max(after or 0, 0), _LONGEST_DELAY) if given else spec.retry_delay(attempt)
    try:
        message = str(error)[:_LONGEST_MESSAGE]
    except Exception:
        message = "(its message cannot be shown)"
    name = type(error).__name__
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, _MISUSE) or not frames:
        summary = f"{name}: {message}"
    else:
        summary = f"{name} at {frames[-1].filename}:{frames[-1].lineno}"
    trace = "".join(traceback.format_exception(error))[-_LONGEST_TRACEBACK:]
    return Failure(name, message, trace, retry_in, summary)
