"""What Tidemill costs while nothing happens, and what it loads at start."""

import asyncio
import re
import subprocess
import sys
import time

from tests.benchmarks.meter import Meter, resident_mb
from tests.benchmarks.scenarios.drain import warm_up
from tests.benchmarks.scenarios.queues import stateless_jobs
from tests.benchmarks.systems.queue import in_groups
from tests.benchmarks.workloads import expect

QUIET_SECONDS = 5  # a third of the default lease, so that it includes a heartbeat
WAITING_TURNS = 10_000
_OPTIONAL = {"a2a", "fakeredis", "fastapi", "httpx", "lupa", "openai", "prometheus_client"}
_OPTIONAL |= {"sse_starlette", "starlette", "uvicorn", "opentelemetry"}


async def idle(system):
    async with system.worker("echo") as worker:
        await warm_up(system, "echo", stateless_jobs(200))
        return await _at_rest(worker, "idle")


async def waiting(system):
    async def until_waiting(handle):
        while (status := await handle.status()) in ("queued", "running"):
            await asyncio.sleep(0.02)
        return status

    jobs = [(f"s{number}", str(number)) for number in range(WAITING_TURNS)]
    async with system.worker("approval") as worker:
        handles = await system.submit("approval", jobs)
        statuses = await in_groups(until_waiting, handles)
        expect("status", statuses, ["waiting"] * WAITING_TURNS)
        figures = await _at_rest(worker, "waiting")
        await in_groups(lambda handle: handle.signal("verdict", "yes"), handles[::100])
        replies = await system.results(handles[::100])
    expect("after the signal", replies, [f"{text} yes" for _, text in jobs[::100]])
    return figures


async def start(system):
    """Counts the packages of extras, and fakeredis, among those that each command imports.

    What redis-py loads by itself is left out: it imports OpenTelemetry wherever that is installed.
    """
    not_ours = _optional_imports("-c", "import redis.asyncio")
    commands = {
        "help": ["-m", "tidemill.cli", "--help"],
        "client": ["-c", "import tidemill.client"],
    }
    figures = {}
    for name, arguments in commands.items():
        loaded = _optional_imports(*arguments) - not_ours
        if loaded:
            print(f"python {' '.join(arguments)} loads {sorted(loaded)}", file=sys.stderr)
        began = time.perf_counter()
        _python(*arguments)
        figures[f"start.{name}.ms"] = (time.perf_counter() - began) * 1e3
        figures[f"start.{name}.optional"] = len(loaded)
    return figures


def _optional_imports(*arguments):
    return set(re.findall(r"\| +(\w+)", _python("-X", "importtime", *arguments))) & _OPTIONAL


def _python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=30).stderr


async def _at_rest(worker, prefix):
    await asyncio.sleep(0.1)
    meter = Meter(worker)
    with meter:
        await asyncio.sleep(QUIET_SECONDS)
    return {
        f"{prefix}.worker_mb": resident_mb(worker.pid),
        f"{prefix}.worker_percent": meter.worker / meter.seconds * 100,
        f"{prefix}.redis_percent": meter.redis / meter.seconds * 100,
    }
