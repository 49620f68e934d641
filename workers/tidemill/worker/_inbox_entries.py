"""Reads an inbox entry: one that a turn committed, or one that another program wrote."""

import contextlib
import json
from typing import Any

from tidemill.bus import _ids
from tidemill.bus._bus import Bus
from tidemill.bus._inbox import Delivery
from tidemill.bus._records import NewTask
from tidemill.client._new_task import check_name, prepare
from tidemill.client._task_json import task_from_json
from tidemill.codec import dumps
from tidemill.errors import ConfigError, TidemillError

_JSON_FIELDS = ("msg", "context", "delay", "expires")


def delivery(bus: Bus, source: int, entry: bytes, fields: dict[bytes, bytes]) -> Delivery:
    """Every forwarder makes the same delivery, with the same ids, from one entry."""
    unique = _ids.digest("inbox", str(source), entry)
    problem = ""
    try:
        if fields.get(b"op") == b"send":
            task = _committed(bus, fields)
        else:
            task = prepare(task_from_json(_decoded(fields)), bus.limits, len(bus.shards), unique)
    except (TidemillError, TypeError, ValueError, KeyError) as error:
        task, problem = _malformed(bus, fields, unique), str(error)[:1000]
    return Delivery(entry, task, task.id[:2] + unique.encode(), problem)


def _committed(bus: Bus, fields: dict[bytes, bytes]) -> NewTask:
    task_id, session = fields[b"task"], fields[b"session"]
    agent, kind = fields[b"agent"].decode(), fields[b"kind"].decode()
    shard = _ids.session_shard(agent, session.decode(), len(bus.shards)) if session else None
    if (
        not _ids.TASK_ID.fullmatch(task_id.decode())
        or _ids.shard_of(task_id) not in (range(len(bus.shards)) if shard is None else [shard])
        or kind not in ("reply", "observe")
    ):
        raise ConfigError("the field 'op' is for Tidemill's own entries; leave it out")
    body, meta, delay = fields[b"body"], fields[b"meta"], int(fields[b"delay"])
    return NewTask(task_id, agent, session, kind, "", "", body, meta, delay, "", "always")


def _decoded(fields: dict[bytes, bytes]) -> dict[str, Any]:
    decoded: dict[str, Any] = {}
    for raw_name, raw in fields.items():
        name = raw_name.decode(errors="replace")
        try:
            text = raw.decode()
            decoded[name] = json.loads(text) if name.lower() in _JSON_FIELDS else text
        except UnicodeDecodeError:
            raise ConfigError(f"the field {name!r:.60} is not UTF-8; encode it so") from None
        except (ValueError, RecursionError) as error:
            fix = "; plain text goes in 'text'" if name.lower() == "msg" else ""
            raise ConfigError(f"the field {name!r} is not JSON ({error}){fix}") from None
    return decoded


def _malformed(bus: Bus, fields: dict[bytes, bytes], unique: str) -> NewTask:
    """A task that keeps the entry's fields, under those of its names that are usable."""
    texts = {k.decode(errors="replace"): v.decode(errors="replace") for k, v in fields.items()}
    names = {"agent": "", "session": "", "key": ""}
    for name in names:
        with contextlib.suppress(TidemillError):
            names[name] = check_name(texts.get(name), name, bus.limits).decode()
    kept = {name: text for name, text in texts.items() if name.lower() not in ("context", "meta")}
    body = dumps(json.dumps(kept, ensure_ascii=False)[: bus.limits.max_task_bytes])
    agent, session, key = names.values()
    task_id = _ids.task_id(agent, session, len(bus.shards), unique)
    return NewTask(task_id, agent, session.encode(), "reply", key, "", body, b"", 0, "", "queue")
