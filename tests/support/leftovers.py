"""Runs rounds of tasks through a worker process, and measures what each leaves once expired."""

import gc
import os
import sys
from typing import NamedTuple

from tests.support.agents import host
from tests.support.keys import kind_of
from tests.support.processes import WorkerProcess
from tests.support.servers import RedisServer
from tests.support.waiting import until
from tidemill.client import Client
from tidemill.errors import PermanentError
from tidemill.models import Msg, Task
from tidemill.worker import App

app = App()
# Small bounds, which the first round fills.
_SETTINGS = {
    "TIDEMILL_MAX_FEED_ENTRIES": "200",
    "TIDEMILL_STATE_CACHE_BYTES": "100000",
    "TIDEMILL_DEAD_LETTER_TTL": "1",
}
_EXPIRING = {"task", "result", "events", "state", "log", "sessions", "expiring", "dead", "aside"}


@host(app, result_ttl=0.2, session_ttl=0.2, backoff=0)
async def mixed(self, msg):
    match msg.text:
        case "0":
            raise PermanentError("as planned")
        case "1" if self.turn.attempt == 1:
            raise ValueError("as planned")
        case "2":
            await self.turn.step("step", os.getpid)
        case "3":
            await self.print(Msg(self.name, "printed", "assistant"))
        case "4":
            await self.turn.send("bot", "sent", session=self.turn.task_id)
    return "ok"


@host(app, "probe", result_ttl=1)
async def probe(self, msg):
    gc.collect()
    return f"{os.getpid()} {sys.getallocatedblocks()}"


class Leftovers(NamedTuple):
    keys: list[bytes]
    redis_bytes: int  # of those keys
    worker_pid: int
    worker_objects: int


async def measure_leftovers(folder, *, rounds, tasks, on_round=lambda leftovers: None):
    measured = []
    with RedisServer(folder) as server, server.connect() as redis:
        name = "tests.support.leftovers:app"
        worker = WorkerProcess(name, server.url, "mill", folder / "worker.log", env=_SETTINGS)

        def all_expired():
            unfinished = int(redis.hget("{mill:0}:stats:bot", "unfinished"))
            return not unfinished and not _EXPIRING & set(map(kind_of, redis.keys()))

        try:
            await worker.ready()
            async with Client(server.url, namespace="mill") as client:
                for number in range(rounds):
                    await client.submit_many(
                        Task("bot", str(n % 23), session=f"{number}-{n // 4}" if n % 3 else None)
                        for n in range(tasks)
                    )
                    await until(lambda: not redis.xlen("{mill:0}:ready:bot"), 100)
                    await until(all_expired, 60)
                    found = (await client.ask("probe", "", timeout=30)).text.split()
                    await until(all_expired)
                    keys = sorted(redis.keys())
                    size = sum(redis.memory_usage(key, samples=0) for key in keys)
                    measured.append(Leftovers(keys, size, *map(int, found)))
                    on_round(measured[-1])
        finally:
            worker.kill()
    return measured
