"""`Operator`: the views and repairs behind the commands, the metrics and the dashboard."""

import asyncio
from collections.abc import Sequence

from tidemill.bus import _fleet, _hosts, _tasks
from tidemill.bus._bus import Bus
from tidemill.client._client import Client, _count
from tidemill.client._info import TaskInfo, _time, task_info
from tidemill.client._status import Status, WorkerStatus, agent_status
from tidemill.errors import ConfigError


class Operator:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def status(self) -> Status:
        return await read_status(await self._client._bus())

    async def waiting(self, agent: str | None = None, limit: int = 100) -> list[TaskInfo]:
        """Turns that wait for a signal, the longest wait first."""
        bus, agents = await self._agents(agent)
        return await _infos(bus, await _fleet.waiting_ids(bus, agents, _count(limit)), "waiting")

    async def dead(self, agent: str | None = None, limit: int = 100) -> list[TaskInfo]:
        """Dead letters, newest first. A malformed inbox entry has no `kind`, and is its `msg`."""
        bus, agents = await self._agents(agent)
        return await _infos(bus, await _fleet.dead_ids(bus, agents, _count(limit)), "failed")

    async def all_dead_ids(self, agent: str | None = None) -> list[str]:
        """The oldest first."""
        bus, agents = await self._agents(agent)
        return [id_.decode() for id_ in reversed(await _fleet.dead_ids(bus, agents, 10**9))]

    async def has_session(self, agent: str, session: str) -> bool:
        """Whether it has state, unfinished tasks or dead letters."""
        return await _fleet.has_session(await self._client._bus_for(agent, session), agent, session)

    async def drop_dead(self, task_id: str) -> bool:
        """Deletes a dead letter, but not its result. `False` if the task is no dead letter."""
        bus, task = await self._client.task(task_id)._look()
        if task.status != "failed":
            return False
        return await _tasks.evict(bus, task_id.encode(), task.agent, task.session, only_dead=True)

    async def pause(self, agent: str) -> None:
        """No more of the agent's turns begin. Running ones finish, and submits are taken."""
        await self._set_paused(agent, True)

    async def resume(self, agent: str) -> None:
        await self._set_paused(agent, False)

    async def check_known(self, agent: str) -> None:
        """Raises `ConfigError` for a name that no worker or task has had: most likely a typo."""
        bus = await self._client._bus_for(agent)
        known = [name for name in await _fleet.agent_names(bus) if name]
        if agent not in known:
            names = ", ".join(map(repr, known[:20]))
            raise ConfigError(
                f"namespace {bus.settings.namespace!r} has no agent {agent!r}; "
                + (f"it has {names}" if known else "check the URL and the namespace")
            )

    async def _set_paused(self, agent: str, paused: bool) -> None:
        await self.check_known(agent)
        bus = await self._client._bus()
        await asyncio.gather(*(_fleet.set_paused(lane, paused) for lane in bus.lanes(agent)))

    async def _agents(self, agent: str | None) -> tuple[Bus, list[str]]:
        bus = await (self._client._bus_for(agent) if agent else self._client._bus())
        return bus, [name for name in await _fleet.agent_names(bus) if agent in (None, name)]


async def read_status(bus: Bus) -> Status:
    workers = [WorkerStatus.model_validate(worker) for worker in await _hosts.live_workers(bus)]
    inboxes = await asyncio.gather(*(_fleet.inbox_status(bus, n) for n in range(len(bus.shards))))
    agents = []
    for name in await _fleet.agent_names(bus):
        lanes = await asyncio.gather(*map(_fleet.lane_status, bus.lanes(name)))
        agents.append(agent_status(name, lanes, workers))
    inbox_waits = [inbox.now_ms - inbox.oldest_ms for inbox in inboxes if inbox.depth]
    return Status(
        time=_time(inboxes[0].now_ms),
        namespace=bus.settings.namespace,
        agents=[agent for agent in agents if agent.agent or agent.dead],
        inbox=sum(inbox.depth for inbox in inboxes),
        inbox_oldest_wait=max([0, *inbox_waits]) / 1000,
        workers=sorted(workers, key=lambda worker: (worker.host, worker.pid, worker.name)),
    )


async def _infos(bus: Bus, ids: Sequence[bytes], status: str) -> list[TaskInfo]:
    records = await asyncio.gather(*(_tasks.look(bus, id_, with_body=True) for id_ in ids))
    return [
        task_info(task_id.decode(), record)
        for task_id, record in zip(ids, records, strict=True)
        if record and record.status == status
    ]
