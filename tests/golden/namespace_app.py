"""The app whose namespace is in namespace_v1.json. Run this file only for a new format version."""

import asyncio
import base64
import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

from tests.support.agents import host
from tests.support.servers import RedisServer
from tidemill.client import Client
from tidemill.errors import PermanentError
from tidemill.worker import App, Worker

NAMESPACE = "golden"


def make_app(*, mended):
    app = App()

    @host(app, backoff=3600, result_ttl=10**9)
    async def act(self, msg):
        notes = [m.text for m in self.observed]
        if msg.text == "approve":
            step = await self.turn.step("quote", lambda: "made again" if mended else "recorded")
            await self.print(step)
            return f"{step} {await self.turn.wait_for('ok', payload={'amount': 30})}"
        if not mended and msg.text in ("dead", "retrying"):
            raise (PermanentError if msg.text == "dead" else ValueError)("broken")
        return f"#{self.turns} {msg.text} {notes} {dict(self.turn.context)}"

    return app


async def fill(server):
    async with Client(server.url, namespace=NAMESPACE) as client:
        submit = client.submit
        handles = {"done": await submit("bot", "hello", session="chat", key="k")}
        await client.observe("bot", "note", session="chat")
        handles["waiting"] = await submit("bot", "approve", session="refund")
        await client.observe("bot", "poison", session="dead")
        handles["dead"] = await submit("bot", "dead", session="dead")
        handles["retrying"] = await submit("bot", "retrying", session="retrying")
        async with Worker(make_app(mended=False), server.url, namespace=NAMESPACE):
            await asyncio.sleep(1)
        handles["queued"] = await submit("bot", "again", session="chat", context={"tenant": 1})
        handles["behind"] = await submit("bot", "behind", session="refund")
        handles["delayed"] = await submit("bot", "later", session="chat", delay=3 * 10**9)
    server.command("XADD", "{golden:0}:inbox", "*", "agent", "bot", "session", "in", "text", "x")
    return {name: handle.id for name, handle in handles.items()}


def as_commands(server):
    """Plain commands, since a DUMP payload does not move between Redis and Valkey."""
    with server.connect() as redis:
        for key in sorted(redis.keys()):
            match redis.type(key):
                case b"string":
                    yield ["SET", key, redis.get(key)]
                case b"hash":
                    yield ["HSET", key, *(x for pair in redis.hgetall(key).items() for x in pair)]
                case b"list":
                    yield ["RPUSH", key, *redis.lrange(key, 0, -1)]
                case b"set":
                    yield ["SADD", key, *redis.smembers(key)]
                case b"zset":
                    for member, score in redis.zrange(key, 0, -1, withscores=True):
                        yield ["ZADD", key, f"{score:.0f}", member]
                case b"stream":
                    for entry, fields in redis.xrange(key):
                        yield ["XADD", key, entry, *(x for pair in fields.items() for x in pair)]
                    for group in redis.xinfo_groups(key):
                        yield ["XGROUP", "CREATE", key, group["name"], group["last-delivered-id"]]


def to_json(word):
    try:
        text = word if isinstance(word, str) else word.decode()
    except UnicodeDecodeError:
        text = "\0"
    return text if text.isprintable() else [base64.b64encode(word).decode()]


def from_json(word):
    return word if isinstance(word, str) else base64.b64decode(word[0])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        with mock.patch("traceback.format_exception", return_value=["a traceback"]):  # no paths
            ids = asyncio.run(fill(server))
        lines = [ids, *([to_json(word) for word in command] for command in as_commands(server))]
    Path(sys.argv[1]).write_text("[\n" + ",\n".join(map(json.dumps, lines)) + "\n]\n")
