"""The worker processes, and what is done to them, to their connections and to Redis."""

import asyncio
import itertools
import signal
from collections import Counter

from tests.support.processes import WorkerProcess

NAMESPACE = "chaos"
LEASE = 1
KINDS = ("kill", "pause", "restart_redis", "cut", "lose_replies", "flush_scripts", "terminate")
_CALLS = ("submit", "begin", "commit", "forward", "record", "suspend", "signal", "cancel", "print")


class Fleet:
    """Each of `KINDS` is a method that inflicts one fault."""

    def __init__(self, server, proxy, folder, env, random):
        self._server, self._proxy, self._folder, self._env = server, proxy, folder, env
        self._random = random
        self._numbers = itertools.count()
        self._started, self._running = [], []
        self.inflicted = Counter()
        self.traps = []

    async def start(self, workers):
        self._running = [self._spawn() for _ in range(workers)]
        for worker in self._running:
            await worker.ready()

    def stop(self):
        for worker in self._started:
            worker.kill()

    def logged(self, text):
        return sum(worker.log.count(text) for worker in self._started)

    async def inflict(self, kind):
        await getattr(self, kind)()
        self.inflicted[kind] += 1
        await self.revive()

    async def revive(self):
        """As a supervisor would: a worker that starts during an outage exits."""
        for place, worker in enumerate(self._running):
            if not worker.alive:
                assert "worker ready" not in worker.log, f"a worker died by itself:\n{worker.log}"
                self._running[place] = self._spawn()

    async def kill(self):
        (await self._replace()).kill()

    async def terminate(self):
        (await self._replace()).signal(signal.SIGTERM)

    async def pause(self):
        worker = await self._victim()
        worker.signal(signal.SIGSTOP)
        await asyncio.sleep(LEASE + self._random.uniform(0.5, 1.5))
        worker.signal(signal.SIGCONT)

    async def restart_redis(self):
        self._server.kill()
        await asyncio.sleep(self._random.uniform(0, 1.5 * LEASE))
        await asyncio.to_thread(self._server.start)

    async def cut(self):
        self._proxy.cut()

    async def lose_replies(self):
        self.traps += [self._proxy.trap(call) for call in (*_CALLS, b"XREADGROUP")]

    async def flush_scripts(self):
        await asyncio.to_thread(self._server.command, "SCRIPT FLUSH")

    async def _victim(self):
        """A worker that is at work."""
        draw = self._random.random()
        while not (ready := [worker for worker in self._running if "worker ready" in worker.log]):
            await self.revive()
            await asyncio.sleep(0.05)
        return ready[int(draw * len(ready))]

    async def _replace(self):
        victim = await self._victim()
        self._running[self._running.index(victim)] = self._spawn()
        return victim

    def _spawn(self):
        log = self._folder / f"worker-{next(self._numbers)}.log"
        options = "--lease", LEASE, "--grace", 0.05
        app = "tests.faults.chaos.agents:app"
        worker = WorkerProcess(app, self._proxy.url, NAMESPACE, log, *options, env=self._env)
        self._started.append(worker)
        return worker
