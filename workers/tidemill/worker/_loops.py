"""Starts a worker's background loops, and winds them down in order."""

import asyncio
import contextlib
import logging
import os
import socket
import time
from collections.abc import Coroutine
from typing import Any

from tidemill.bus import _hosts, _notices
from tidemill.errors import TidemillError
from tidemill.worker._dispatcher import Dispatcher
from tidemill.worker._forwarder import forward_inbox
from tidemill.worker._heartbeat import Heartbeat
from tidemill.worker._host import Host
from tidemill.worker._reader import Reader
from tidemill.worker._sweeper import Sweeper

log = logging.getLogger("tidemill.worker")

# How long handing back may take. Only an unreachable Redis uses it up.
_HAND_BACK_TIME = 3.0
_BURST_POLL = 0.02


class Loops:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._bus = bus = host.bus
        self.dispatcher = Dispatcher(host)
        self._sweepers = {
            lane: Sweeper(self.dispatcher, lane) for name in host.agents for lane in bus.lanes(name)
        }
        self._readers: list[Reader] = []
        self._taking: list[asyncio.Task[None]] = []
        self._heartbeat = Heartbeat(self.dispatcher, self._describe)
        self._started_at = time.time()
        # Gets the error of a loop that died, which only a bug causes.
        self.broken: asyncio.Future[BaseException] = host.loop.create_future()

    async def start(self) -> None:
        bus, host = self._bus, self._host
        self._heartbeat.start()
        await _hosts.announce(bus, self._describe(), ttl=max(host.settings.lease, 3))
        await asyncio.gather(*(sweeper.sweep(first=True) for sweeper in self._sweepers.values()))
        _notices.Listener(bus, self._on_notice, self._sweep_soon, also=[bus.keys.timer_channel])
        uncapped = [spec for spec in host.agents.values() if spec.concurrency is None]
        groups = [[spec] for spec in host.agents.values() if spec not in uncapped] + [uncapped]
        for shard in range(len(bus.shards)):
            self._spawn(forward_inbox(bus, shard))
            for specs in filter(None, groups):
                sweepers = [self._sweepers[bus.lane(shard, spec.name)] for spec in specs]
                capped = None if specs is uncapped else specs[0]
                self._readers.append(Reader(self.dispatcher, sweepers, capped))
        self._taking = [self._spawn(reader.run()) for reader in self._readers]
        for sweeper in self._sweepers.values():
            self._spawn(sweeper.run())

    async def until_idle(self) -> None:
        """Two equal idle looks in a row, since work can move between shards during one."""
        before = None
        while True:
            await self.dispatcher.drained()
            now = await asyncio.gather(*(sweeper.sweep() for sweeper in self._sweepers.values()))
            if now == before:
                return
            before = None if None in now else now
            await asyncio.sleep(0 if before else _BURST_POLL)

    async def stop(self, hurry: asyncio.Event) -> None:
        """Takes no more work, and hands back what is unfinished after `grace`, or on `hurry`."""
        dispatcher = self.dispatcher
        try:
            dispatcher.stop_taking()
            for task in self._taking:
                task.cancel()
            draining = self._bus.spawn(self._drain())
            hurried = self._bus.spawn(hurry.wait())
            grace = self._host.settings.grace
            await asyncio.wait([draining, hurried], timeout=grace, return_when="FIRST_COMPLETED")
            dispatcher.hand_back_all()
            await asyncio.wait([draining], timeout=_HAND_BACK_TIME)
        finally:
            await dispatcher.abandon()
            await self._heartbeat.stop()
        await asyncio.wait([self._bus.spawn(self._withdraw())], timeout=1 if draining.done() else 0)

    async def _drain(self) -> None:
        if self._taking:
            await asyncio.wait(self._taking)
        # Again at the end: Redis may have served a cancelled read before it saw the disconnect.
        for _ in range(2):
            if not self._bus.outage.ongoing:  # else an idle worker would sit out its grace
                await asyncio.gather(*(reader.reconcile() for reader in self._readers))
            await self.dispatcher.drained()

    async def _withdraw(self) -> None:
        with contextlib.suppress(TidemillError):
            await _hosts.withdraw(self._bus)

    def _spawn(self, loop: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()) and not self.broken.done():
                log.critical("a loop of this worker has died", exc_info=error)
                self.broken.set_result(error)

        task = self._bus.spawn(loop)
        task.add_done_callback(ended)
        return task

    def _sweep_soon(self) -> None:
        for sweeper in self._sweepers.values():
            sweeper.nudge(0)

    def _on_notice(self, kind: int, task_id: bytes, data: bytes) -> None:
        if kind == _notices.TIMER:
            delay_ms, _, agent = data.decode().partition(" ")
            if agent in self._host.agents:
                self._sweepers[self._bus.task_lane(task_id, agent)].nudge(int(delay_ms) / 1000)
        elif kind in (_notices.CANCEL, _notices.EVICT):
            job = self.dispatcher.by_token.get(data.decode())
            if job and kind == _notices.CANCEL:
                job.interrupt()
            elif job:
                job.hand_back()

    def _describe(self) -> dict[str, Any]:
        return {
            "name": self._bus.name,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "agents": list(self._host.agents),
            "concurrency": self._host.settings.concurrency,
            "running": self.dispatcher.running,
            "stopping": self.dispatcher.stopping,
            "started_at": self._started_at,
        }
