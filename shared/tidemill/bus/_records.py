"""What goes into the scripts and comes out of them, with payloads still encoded."""

from typing import Literal, NamedTuple


class NewTask(NamedTuple):
    id: bytes
    agent: str
    session: bytes  # empty for none
    kind: str
    key: str
    digest: str  # of the content, for a keyed task
    body: bytes
    meta: bytes  # context, send depth and trace; empty for none
    delay_ms: int
    expires_ms: int | Literal[""]
    on_busy: str


class ResultRecord(NamedTuple):
    status: str
    attempts: int
    submitted_ms: int
    finished_ms: int
    agent: str
    session: str
    key: str
    error_type: str
    error_message: str
    traceback: str
    reply: bytes


def read_result(record: bytes) -> ResultRecord:
    """Reads what lua/include/finish.lua writes: a header line, six texts, and the reply."""
    at = record.index(b"\n")
    status, attempts, submitted, finished, _token, _digest, *sizes = record[:at].split(b" ")
    at += 1
    texts = []
    for size in sizes:
        if size == b"0":
            texts.append("")
        else:
            end = at + int(size)
            texts.append(record[at:end].decode(errors="replace"))
            at = end
    agent, session, key, error_type, message, traceback = texts
    return ResultRecord(
        status.decode(),
        int(attempts),
        int(submitted),
        int(finished),
        agent,
        session,
        key,
        error_type,
        message,
        traceback,
        record[at:],
    )


class TaskRecord(NamedTuple):
    """An unfinished task or a dead letter; `status` is empty for any other."""

    status: str
    agent: str
    session: str
    key: str
    kind: str
    submitted_ms: int
    failures: int
    begun: bool
    error_type: str
    error_message: str
    wait_name: str
    wait_payload: bytes
    asked: list[bytes]
    body: bytes
    result: ResultRecord | None


def plain_text(text: str) -> bytes:
    """UTF-8 that any language can read, even if `text` holds a lone surrogate."""
    return text.encode(errors="replace")
