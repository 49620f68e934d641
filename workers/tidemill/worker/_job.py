"""A ready entry in this worker's hands: begins its task, runs a turn, and writes the outcome."""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING, Any

from tidemill.bus._ids import new_token
from tidemill.bus._runners import Work
from tidemill.bus._turns import Claim, NextTurn
from tidemill.errors import TidemillError
from tidemill.models import Msg
from tidemill.worker import _failures
from tidemill.worker._app import AgentSpec
from tidemill.worker._outcomes import Failed, Finished, HandedBack, Outcome, Suspended
from tidemill.worker._printer import Printer
from tidemill.worker._state_cache import Snapshot
from tidemill.worker._telemetry import is_watched, watch_turn
from tidemill.worker._turn import Begun, WorkerTurn

if TYPE_CHECKING:
    from tidemill.worker._dispatcher import Dispatcher

_log = logging.getLogger("tidemill.worker")

_PLAIN_BEGIN = 3  # the length of the short reply of lua/include/begin.lua


class Job:
    def __init__(self, dispatcher: Dispatcher, spec: AgentSpec, claim: Claim) -> None:
        self._dispatcher = dispatcher
        self.host = dispatcher.host
        self.spec = spec
        self.claim = claim
        self.token = new_token()
        self.turn: WorkerTurn | None = None
        self.state: Snapshot | None = None
        self.cancelled = False
        self.commit_refused = False
        self.has_slot = False
        self.parked = 0  # how many of its asks are waiting
        self.slot_wanted: asyncio.Future[None] | None = None
        self.release_at = 0.0  # when it goes back to Redis, if it has got no slot by then
        self.successor: Job | None = None  # the session's next task, if the commit has begun it
        self._next_id = b""
        self._first_reply: Any = None  # from `begin`, if the commit before has run that
        self._printer: Printer | None = None
        self._ended: asyncio.Event | None = None
        self._suspect = False
        self._handed_back = False
        self._blocked: asyncio.Future[Any] | None = None

    @property
    def log(self) -> logging.LoggerAdapter[logging.Logger]:
        claim = self.claim
        fields = {
            "task": claim.task_id.decode(errors="replace"),
            "agent": self.spec.name,
            "session": claim.session.decode(errors="replace") or None,
        }
        return _TaskLog(_log, fields)

    async def run(self) -> Work | None:
        claim = self.claim
        try:
            if claim.session:
                # The ready entry may outrun the reply to the commit that made it.
                if before := self._dispatcher.committing.get((claim.lane, claim.session)):
                    await before._gives_up_state()
                self.state = self.host.cache.take(self.spec.name, claim.session)
            if begun := await self._begin():
                if is_watched():
                    await watch_turn(self, begun, self._play)
                else:
                    await self._play(begun)
        except Exception as error:
            self.state = None
            if not claim.lane.bus.closed:
                # The entry stays pending, and is taken over once its lease has run out.
                trace = not isinstance(error, TidemillError)
                self.log.error("the turn could not be settled: %s", error, exc_info=trace)
        finally:
            if self.state is not None:
                self.host.cache.put(self.spec.name, claim.session, self.state)
            if self._ended:
                self._ended.set()
            self._end_suspicion()
            self.turn = self._printer = None
            successor = self._dispatcher.finished(self)
        return successor.run if successor else None

    def interrupt(self) -> None:
        if not self.cancelled:
            self.cancelled = True
            if self.turn:
                self.turn.interrupt()

    def hand_back(self) -> None:
        """Stops the turn, unless it has already ended."""
        self._handed_back = True
        if self._blocked:
            self._blocked.cancel()
        self._end_turn(HandedBack())

    def show(self, msg: Msg, last: bool) -> None:
        if self._printer is None:
            self._printer = Printer(self.claim, self._end_turn)
        self._printer.show(msg, last)

    def park(self) -> bool:
        """Gives up the slot during an ask. Returns `False` if too many turns already have."""
        if not self._dispatcher.lend_slot(self):
            return False
        self.parked += 1
        self._end_suspicion()  # what it asked may be a suspect too
        return True

    async def unpark(self) -> None:
        if self.parked == 1:
            await self._dispatcher.regain_slot(self)

    def warn_unkept(self, names: set[str]) -> None:
        for name in sorted(names):
            if (self.spec.name, name) not in self.host.warned_unkept:
                self.host.warned_unkept.add((self.spec.name, name))
                self.log.warning(
                    "the attribute %r is set but not registered, so the next turn will not have "
                    "it; call self.register_state(%r) in __init__",
                    name,
                    name.rpartition(".")[2],
                )

    async def _gives_up_state(self) -> None:
        self._ended = self._ended or asyncio.Event()
        await self._ended.wait()

    async def _begin(self) -> Begun | None:
        claim, state, token = self.claim, self.state, self.token
        while True:
            reply, self._first_reply = self._first_reply, None
            reply = reply or await claim.begin(
                token,
                cached_version=state.version if state else b"",
                cached_logs=state.known_logs() if state else (),
                alone=self._suspect,
                streams=self.spec.stream,
            )
            if type(reply) is list:
                break
            if reply == b"gone":
                return None
            if reply == b"paused":
                self._dispatcher.set_paused(claim.lane, True)
            if reply == b"paused" or (reply == b"suspect" and not await self._wait_to_run_alone()):
                await claim.release()
                return None

        claim.token = token
        if len(reply) == _PLAIN_BEGIN:
            return Begun(reply[0], reply[1], b"", 1, int(reply[2]), {}, False)
        kind, body, submitted, meta, failures, cancel, steps, self._next_id, *stored = reply
        if state and len(stored) > 1:
            state.load(*stored)
        if cancel:
            self.cancelled = True
        recorded = {step_id.decode(): value for step_id, value in steps} if steps else {}
        return Begun(
            kind, body, meta, int(failures) + 1, int(submitted or 0), recorded, bool(cancel)
        )

    async def _wait_to_run_alone(self) -> bool:
        """Returns `False` if the job was handed back first."""

        async def take_lock() -> None:
            await self.host.suspect_lock.acquire()
            self._suspect = True
            await self._dispatcher.regain_slot(self)

        if self._handed_back:
            return False
        self._dispatcher.lend_slot(self)
        self._blocked = self.claim.lane.bus.spawn(take_lock())
        await asyncio.wait([self._blocked])
        return not self._handed_back

    def _end_suspicion(self) -> None:
        if self._suspect:
            self._suspect = False
            self.host.suspect_lock.release()

    async def _play(self, begun: Begun) -> Outcome:
        outcome = await self._run_turn(begun)
        if not await self._write(begun, outcome, may_interrupt=begun.kind == b"reply"):
            # The cancel came too late for the turn, or the agent ignored it. What the turn did is
            # dropped, so that the state agrees with the status.
            self.cancelled = True
            answer = await self._run_turn(begun, only_interrupt=True)
            await self._write(begun, answer, may_interrupt=False)
        return outcome

    async def _run_turn(self, begun: Begun, *, only_interrupt: bool = False) -> Outcome:
        if self._handed_back:
            return HandedBack()
        only_interrupt = only_interrupt or (self.cancelled and not begun.cancelled_in_wait)
        turn = self.turn = WorkerTurn(self, begun, only_interrupt=only_interrupt)
        await asyncio.sleep(0)  # a turn that never waits has ended by now, and needs no timer
        outcome = turn.outcome.result() if turn.outcome.done() else await turn.wait()
        if turn.unsettled:
            await turn.settle()
        if self._printer:
            await self._printer.flush()
        return outcome

    def _end_turn(self, outcome: Outcome) -> None:
        if self.turn:
            self.turn.end(outcome)

    async def _write(self, begun: Begun, outcome: Outcome, *, may_interrupt: bool) -> bool:
        """Returns `False`, with nothing written, if `handle_interrupt` has yet to run."""
        claim, state = self.claim, self.state
        if isinstance(outcome, Finished):
            reply = await self._commit(outcome)
            self.commit_refused = reply != b"committed"
            if reply == b"committed":
                if state and outcome.changes is not None:
                    state.commit(outcome.changes, claim.token)
            elif reply == b"stale":
                self.log.warning(
                    "the turn's result is dropped: its task was taken over or forgotten"
                )
            elif reply == b"cancel" and may_interrupt:
                return False
            else:
                await claim.release()
        elif isinstance(outcome, HandedBack):
            await claim.release(delay=outcome.delay)
        elif self.cancelled and may_interrupt:
            return False
        elif isinstance(outcome, Suspended) and not self.cancelled:
            await claim.suspend(outcome.waits)
        elif isinstance(outcome, Failed):
            await self._fail(begun, outcome)
        else:
            await claim.release()
        return True

    async def _commit(self, outcome: Finished) -> bytes:
        claim, dispatcher = self.claim, self._dispatcher
        successor = then = None
        if claim.session:
            dispatcher.committing[claim.lane, claim.session] = self
        if self._next_id and dispatcher.may_carry_on(self):
            successor = Job(
                dispatcher, self.spec, Claim(claim.lane, b"", self._next_id, claim.session)
            )
            dispatcher.by_token[successor.token] = successor  # a cancel may outrun the reply
            then = NextTurn(self._next_id, successor.token, int(self.spec.stream))
        try:
            reply = await claim.commit(
                status=outcome.status,
                reply=outcome.reply,
                text=outcome.text,
                loaded_version=self.state.version if self.state else b"",
                writes=outcome.writes,
                then=then,
            )
        finally:
            if successor:
                del dispatcher.by_token[successor.token]
        if isinstance(reply, bytes):
            return reply
        assert successor is not None
        successor.claim.entry, successor._first_reply = reply
        self.successor = successor
        return b"committed"

    async def _fail(self, begun: Begun, failed: Failed) -> None:
        interrupted = self.cancelled and begun.kind == b"reply"
        failure = _failures.describe(failed.error, self.spec, begun.attempt)
        reply = await self.claim.fail(
            retry_in=failure.retry_in,
            error_type=failure.error_type,
            message=failure.message,
            traceback=failure.traceback,
            keep_observed=failed.keep_observed,
        )
        attempt = f"attempt {begun.attempt} of {self.spec.max_attempts}"
        if reply == b"retrying":
            self.log.warning("%s failed, and another follows: %s", attempt, failure.summary)
        elif reply == b"cancelled" and interrupted:
            self.log.warning("handle_interrupt failed, so no state is kept: %s", failure.summary)
        elif reply == b"failed":
            self.log.error("%s failed, and the task is a dead letter: %s", attempt, failure.summary)


class _TaskLog(logging.LoggerAdapter[logging.Logger]):
    """Names the task in the text, and in the record's `task`, `agent` and `session`."""

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        fields = self.extra or {}
        super().log(
            level, f"{msg} [task=%s agent=%r session=%r]", *args, *fields.values(), **kwargs
        )
