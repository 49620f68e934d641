"""A steady flow of asks in many sessions, which is checked when it ends."""

import asyncio

from tests.support.agents import texts
from tests.support.waiting import until


class Traffic:
    """Needs a worker that hosts `fault_app`. Each session also sends to a partner session."""

    def __init__(self, client, sessions=32):
        self._client = client
        self._answered = {f"s{n}": 0 for n in range(sessions)}
        self._stopping = False

    async def __aenter__(self):
        self._talks = [asyncio.create_task(self._talk(session)) for session in self._answered]
        return self

    async def __aexit__(self, error_type, *_):
        try:
            if error_type is None:
                await self.flows()
                self._stopping = True
                await asyncio.wait_for(asyncio.gather(*self._talks), 60)
                await self._check()
        finally:
            for talk in self._talks:
                talk.cancel()

    async def flows(self):
        """Returns once every session has had two more answers."""
        before = dict(self._answered)

        def moved_on():
            for talk in self._talks:
                if talk.done():
                    talk.result()
            return all(self._answered[session] >= count + 2 for session, count in before.items())

        await until(moved_on, 60)

    async def _talk(self, session):
        while not self._stopping:
            reply = await self._client.ask("bot", f"send to-{session}", session=session)
            self._answered[session] += 1
            assert reply.text == f"#{self._answered[session]}"
            await asyncio.sleep(0.1)

    async def _check(self):
        for session, count in self._answered.items():

            async def all_arrived(session=session, count=count):
                return len(await texts(self._client, f"to-{session}")) >= count

            await until(all_arrived)
            assert len(await texts(self._client, session)) == count
            assert await texts(self._client, f"to-{session}") == [f"from {session}"] * count
