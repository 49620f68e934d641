"""Output in which users' text stays text: it cannot move the cursor or forge a line."""

import json
import re
import sys
from typing import Any

# Control characters, lone surrogates, line separators, and overrides of the writing direction.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_URL_LOGIN = re.compile(r"(://[^\s:/]*:)\S+@")
_URL_OPTION = re.compile(r"([?&]\w*password=)[^\s&]+", re.IGNORECASE)


def safe_text(text: str) -> str:
    """Control characters as escapes. Line breaks and tabs are kept."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def safe_line(text: str) -> str:
    """As `safe_text`, on one line."""
    return " ".join(line.strip() for line in safe_text(text).split("\n") if line.strip())


def json_line(value: Any) -> str:
    """JSON in which readable text is as it is, and the rest is escaped."""
    from pydantic_core import to_jsonable_python

    def plain(other: Any) -> Any:
        return to_jsonable_python(other, bytes_mode="base64", fallback=repr)

    is_utf8 = (sys.stdout.encoding or "utf-8").lower().startswith("utf")
    try:
        line = json.dumps(value, ensure_ascii=not is_utf8, allow_nan=False, default=plain)
    except (TypeError, ValueError):  # keys or numbers that JSON lacks
        value = to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="null", fallback=repr)
        line = json.dumps(value, ensure_ascii=not is_utf8)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


def show(text: str) -> None:
    """Writes a command's output."""
    print(safe_text(text), flush=True)


def show_json(value: Any) -> None:
    print(json_line(value), flush=True)


def note(text: str) -> None:
    """Writes one line for the person, on stderr, without any password that a URL in it holds."""
    print(safe_line(hide_passwords(text)), file=sys.stderr, flush=True)


def hide_passwords(text: str) -> str:
    # Options first: an @ in one would pass for the end of a login, and leave the rest in sight.
    return _URL_LOGIN.sub(r"\1***@", _URL_OPTION.sub(r"\1***", text))
