"""Workload B for queues that keep no state: one script locks and loads, one saves and unlocks.

Messages are pydantic models with the fields of Tidemill's, stored as JSON. The lock keeps turns
from overlapping, but does not keep their order.
"""

import asyncio
import functools
import os
import time
from typing import Any, Literal

import redis
import redis.asyncio
from pydantic import BaseModel, TypeAdapter

from tests.benchmarks.workloads import WINDOW, describe_window, first_window, redis_url

_LOAD = """
if not redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', 15000) then return false end
return redis.call('GET', KEYS[2]) or '[]'
"""
_SAVE = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return redis.error_reply('the lock was lost') end
redis.call('SET', KEYS[2], ARGV[2])
return redis.call('DEL', KEYS[1])
"""


class Message(BaseModel):
    name: str
    content: str
    role: Literal["user", "assistant", "system"]
    metadata: dict[str, Any]
    id: str
    timestamp: float


_History = TypeAdapter(list[Message])


async def turn(session, text):
    load, save = _scripts(redis.asyncio)
    keys, token = (f"lock:{session}", f"state:{session}"), os.urandom(8)
    while (stored := await load(keys, [token])) is None:
        await asyncio.sleep(0.001)
    state, reply = _advance(stored, text)
    await save(keys, [token, state])
    return reply


def blocking_turn(session, text):
    load, save = _scripts(redis)
    keys, token = (f"lock:{session}", f"state:{session}"), os.urandom(8)
    while (stored := load(keys, [token])) is None:
        time.sleep(0.001)
    state, reply = _advance(stored, text)
    save(keys, [token, state])
    return reply


@functools.cache
def _scripts(flavour):
    client = flavour.Redis.from_url(redis_url(), socket_timeout=None, max_connections=1_000)
    return client.register_script(_LOAD), client.register_script(_SAVE)


def _advance(stored, text):
    history = _History.validate_json(stored) or [_message(old) for old in first_window()]
    history = [*history, _message(text)][-WINDOW:]
    return _History.dump_json(history), describe_window([msg.content for msg in history])


def _message(text):
    id_, now = os.urandom(11).hex(), time.time()
    return Message(name="user", content=text, role="user", metadata={}, id=id_, timestamp=now)
