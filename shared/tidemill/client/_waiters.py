"""Everyone in this process who waits on a task, behind one subscription."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from tidemill.bus import _hosts, _notices, _tasks
from tidemill.bus._bus import Bus
from tidemill.bus._records import NewTask, ResultRecord, read_result
from tidemill.client._info import not_found
from tidemill.client._new_task import refusal
from tidemill.client._news import News
from tidemill.errors import RedisUnavailable, TidemillError

log = logging.getLogger("tidemill.client")

# A notice can be lost without a broken connection, as in a Cluster failover.
_FIRST_RECHECK, _RECHECK = 1.5, 10.0
_TICK = 0.5

# Told why, beside the warning, when a wait that began in this context finds no worker.
on_unhosted: ContextVar[Callable[[str], None] | None] = ContextVar("tidemill_hosts", default=None)


class Watched:
    """One task. `results` get its result; `readers` hear of its events."""

    __slots__ = ("agent", "check_at", "checks", "readers", "results")

    def __init__(self) -> None:
        self.agent = ""
        self.check_at = time.monotonic() + _FIRST_RECHECK
        self.checks = 0  # under way
        self.results: list[asyncio.Future[ResultRecord]] = []
        self.readers: list[News] = []


class Waiters:
    def __init__(self, bus: Bus) -> None:
        self.bus = bus
        self._watched: dict[bytes, Watched] = {}
        self._submitting: set[bytes] = set()
        self._listener: _notices.Listener | None = None
        self._unhosted: set[str] = set()

    def result(self, task_id: bytes) -> asyncio.Future[ResultRecord]:
        """Cancel the future to stop waiting."""
        future = self._expect(task_id)
        self._check(task_id)
        return future

    async def submit(self, task: NewTask) -> asyncio.Future[ResultRecord]:
        """As `result`, with a call saved: the script that enqueues also registers this process."""
        future = self._expect(task.id)
        self._watched[task.id].agent = task.agent
        listener = self._listening()
        subscription = listener.subscriptions if listener.live else -1
        self._submitting.add(task.id)
        try:
            outcome = await _tasks.submit(self.bus, task, watch=True)
            if outcome not in _tasks.TAKEN:
                raise refusal(outcome, task, self.bus.limits)
        except BaseException:
            future.cancel()
            raise
        finally:
            self._submitting.discard(task.id)
        if outcome == b"same" or listener.subscriptions != subscription:
            self._check(task.id)
        return future

    def add_reader(self, task_id: bytes, news: News) -> Watched:
        watched = self._watch(task_id)
        watched.readers.append(news)
        return watched

    def remove_reader(self, task_id: bytes, news: News) -> None:
        self._watched[task_id].readers.remove(news)
        self._tidy(task_id)

    async def why_unhosted(self, agent: str) -> str:
        """What to tell the user if no worker hosts `agent`; else empty."""
        workers = await _hosts.live_workers(self.bus)
        hosted = {name for worker in workers for name in worker["agents"]}
        if agent in hosted:
            return ""
        others = f"workers host {sorted(hosted)}" if hosted else "none is running"
        return (
            f"no worker hosts agent {agent!r} ({others}); check the name, or start one with "
            "`tidemill worker MODULE:APP`"
        )

    def _listening(self) -> _notices.Listener:
        if self._listener is None:
            self._listener = _notices.Listener(self.bus, self._on_notice, self._check_all)
            self.bus.spawn(self._recheck(self._listener))
        return self._listener

    def _watch(self, task_id: bytes) -> Watched:
        self._listening()
        watched = self._watched.get(task_id)
        if watched is None:
            watched = self._watched[task_id] = Watched()
        return watched

    def _expect(self, task_id: bytes) -> asyncio.Future[ResultRecord]:
        future: asyncio.Future[ResultRecord] = asyncio.get_running_loop().create_future()
        self._watch(task_id).results.append(future)
        future.add_done_callback(partial(self._forget, task_id))
        return future

    def _forget(self, task_id: bytes, future: asyncio.Future[ResultRecord]) -> None:
        self._watched[task_id].results.remove(future)
        self._tidy(task_id)

    def _tidy(self, task_id: bytes) -> None:
        watched = self._watched[task_id]
        if not watched.results and not watched.readers:
            del self._watched[task_id]

    def _on_notice(self, kind: int, task_id: bytes, data: bytes) -> None:
        watched = self._watched.get(task_id)
        if watched is None:
            return
        for news in watched.readers:
            if kind == _notices.DELTA:
                news.add_delta(data)
            else:
                news.look_again()
        if kind == _notices.RESULT and watched.results:
            if data:
                _settle(watched.results, read_result(data))
            else:
                self._check(task_id, even_if_submitting=True)

    def _check_all(self) -> None:
        for task_id, watched in self._watched.items():
            self._refresh(task_id, watched)

    def _refresh(self, task_id: bytes, watched: Watched) -> None:
        for news in watched.readers:
            news.look_again()
        if watched.results:
            self._check(task_id)

    def _check(self, task_id: bytes, *, even_if_submitting: bool = False) -> None:
        watched = self._watched.get(task_id)
        if watched and (even_if_submitting or task_id not in self._submitting):
            watched.checks += 1
            checked = partial(self._checked, task_id, watched, list(watched.results))
            _tasks.watch(self.bus, task_id).add_done_callback(checked)

    def _checked(
        self,
        task_id: bytes,
        watched: Watched,
        results: list[asyncio.Future[ResultRecord]],
        call: asyncio.Future[list[Any]],
    ) -> None:
        watched.checks -= 1
        if error := call.exception():
            if not isinstance(error, RedisUnavailable):
                _settle(results, error)
            return
        state, *details = call.result()
        if state == b"result":
            _settle(results, read_result(details[0]))
        elif state == b"unknown":
            _settle(results, not_found(task_id.decode()))
        else:
            watched.agent = details[0].decode()

    async def _recheck(self, listener: _notices.Listener) -> None:
        """Never waits for Redis, since one node that is down must not delay the others' tasks."""
        warning: asyncio.Task[None] | None = None
        try:
            while True:
                await asyncio.sleep(_TICK)
                now = time.monotonic()
                overdue = set()
                for task_id, watched in self._watched.items():
                    if watched.check_at <= now:
                        watched.check_at = now + _RECHECK
                        overdue.add(watched.agent)
                    elif listener.live:
                        continue
                    if not watched.checks:  # else they would pile up during an outage
                        self._refresh(task_id, watched)
                if (agents := overdue - {""}) and (warning is None or warning.done()):
                    warning = self.bus.spawn(self._warn_of_unhosted(agents))
        finally:
            for watched in self._watched.values():
                _settle(watched.results, RedisUnavailable("the client was closed during the wait"))
                for news in watched.readers:
                    news.look_again()

    async def _warn_of_unhosted(self, agents: set[str]) -> None:
        with contextlib.suppress(TidemillError):
            for agent in agents:
                await self._warn_if_unhosted(agent)

    async def _warn_if_unhosted(self, agent: str) -> None:
        reason = await self.why_unhosted(agent)
        if not reason:
            self._unhosted.discard(agent)
        elif agent not in self._unhosted:
            self._unhosted.add(agent)
            log.warning("%s. The task stays queued", reason)
            if tell := on_unhosted.get():
                tell(reason)


def _settle(
    futures: list[asyncio.Future[ResultRecord]], outcome: ResultRecord | BaseException
) -> None:
    for future in futures:
        if future.done():
            continue
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
            future.exception()
        else:
            future.set_result(outcome)
