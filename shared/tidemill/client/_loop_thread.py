"""An event loop in a thread, on which blocking callers run coroutines."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

# A child of a fork must never close or collect these: their sockets are still the parent's.
_inherited: list[object] = []
_starting = threading.Lock()


def _renew_lock() -> None:
    global _starting
    _starting = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class _Running:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self._run, name="tidemill-client", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        # On its way out the runner cancels every task, which closes the connections.
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.get_loop().run_forever()

    def stop(self) -> None:
        if self.pid == os.getpid():
            self.loop.call_soon_threadsafe(self.loop.stop)
        else:
            _inherited.append(self)


class LoopThread:
    """Starts on first use, and again after `stop` or a fork."""

    def __init__(self) -> None:
        self._running: _Running | None = None

    def __del__(self) -> None:
        if self._running:
            self._running.stop()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop())
        try:
            return future.result()
        finally:
            future.cancel()

    def iterate(self, start: Callable[[], AsyncGenerator[T, None]]) -> Iterator[T]:
        async def step() -> list[T]:
            return [item] if (item := await anext(source, None)) is not None else []

        source = start()  # the loop closes it, should the caller leave early
        while items := self.run(step()):
            yield items[0]

    def stop(self) -> None:
        with _starting:
            running, self._running = self._running, None
        if running:
            running.stop()
            if running.pid == os.getpid():
                running.thread.join()

    def _loop(self) -> asyncio.AbstractEventLoop:
        with _starting:
            if self._running and self._running.pid != os.getpid():
                self._running.stop()
                self._running = None
            if self._running is None:
                self._running = _Running()
            return self._running.loop
