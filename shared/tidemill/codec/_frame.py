"""The envelope of a payload, and the limit on its nesting."""

from bisect import bisect
from functools import cache
from zlib import crc32

import msgpack

from tidemill.errors import DecodeError
from tidemill.settings import Limits

MAGIC = 0xC1  # Unused by msgpack and invalid in UTF-8, so nothing else is taken for a payload.
VERSION = 1
_PREFIX = bytes((MAGIC, VERSION))
_HEADER_SIZE = 6

_SMALL_BODY = 2048
_OPENS_CONTAINER = bytes(0x80 <= byte <= 0x9F or 0xDC <= byte <= 0xDF for byte in range(256))


def seal(body: bytes) -> bytes:
    return _PREFIX + crc32(body).to_bytes(4) + body


def unseal(payload: bytes | bytearray | memoryview) -> bytes:
    """The body, once its checksum, nesting and lengths are known to be sound."""
    if type(payload) is not bytes:
        if not isinstance(payload, bytes | bytearray | memoryview):
            raise DecodeError(f"a payload is bytes, not {type(payload).__name__}")
        payload = bytes(payload)
    body = payload[_HEADER_SIZE:]
    if not body or not payload.startswith(_PREFIX + crc32(body).to_bytes(4)):
        raise DecodeError(_explain_header(payload))
    try:
        if is_too_deep(body):
            raise DecodeError(f"the payload is {too_deep_message()}")
    except (ValueError, msgpack.UnpackException):
        raise DecodeError("the payload is malformed: it is not one whole msgpack value") from None
    return body


def _explain_header(payload: bytes) -> str:
    if not payload:
        return "the payload is empty"
    if payload[0] != MAGIC:
        return f"this is not a Tidemill payload: it starts with {payload[:8]!r}"
    if len(payload) <= _HEADER_SIZE:
        return "the payload is cut short"
    if payload[1] > VERSION:
        return (
            f"the payload has format version {payload[1]}, and this release reads {VERSION}: "
            "upgrade Tidemill"
        )
    return "the payload is damaged or cut short: its checksum does not match"


@cache
def max_nesting() -> int:
    return min(Limits().max_nesting, _unpacker_depth() - 1)


def too_deep_message() -> str:
    return f"nested more than {max_nesting()} deep (TIDEMILL_MAX_NESTING)"


def is_too_deep(body: bytes) -> bool:
    """Also raises if a large body's lengths are forged, before anything is allocated for them."""
    limit = max_nesting()
    if len(body) <= _SMALL_BODY and body.translate(_OPENS_CONTAINER).count(1) <= limit:
        return False
    # msgpack's own limit is fixed, so the levels that ours forbids are used up beforehand.
    return _overflows(_unpacker_depth() - limit, body)


def _overflows(levels: int, body: bytes) -> bool:
    size = levels + len(body)
    unpacker = msgpack.Unpacker(read_size=size, max_buffer_size=size)
    unpacker.feed(b"\x91" * levels)
    unpacker.feed(body)
    try:
        unpacker.skip()
    except msgpack.StackError:
        return True
    return False


@cache
def _unpacker_depth() -> int:
    return bisect(range(1, 4096), False, key=lambda levels: _overflows(levels, b"\xc0"))
