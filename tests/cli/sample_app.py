"""Agents that the command's tests run in other processes."""

import asyncio
import contextlib
import os
import sys
import time
from pathlib import Path

from tidemill.agents import AgentBase
from tidemill.errors import PermanentError
from tidemill.worker import App

app = App()
strays = set()


@app.agent("count")
class Count(AgentBase):
    def __init__(self):
        super().__init__()
        self.turns = 0
        self.register_state("turns")

    async def reply(self, msg):
        if msg.text == "fail":
            raise PermanentError("as asked\n\x1b[2J")
        if msg.text == "noise":
            print("noise from the agent")
        if msg.text == "slow":
            await asyncio.sleep(0.3)
        self.turns += 1
        return " ".join([f"#{self.turns}", msg.text, *(seen.text for seen in self.observed)])


@app.agent("gate")
class Gate(AgentBase):
    """Runs until the file that the message names exists."""

    async def reply(self, msg):
        await self.print(f"started in {os.getpid()}")
        while not Path(msg.text).exists():
            await asyncio.sleep(0.02)
        return "opened"


@app.agent("approve")
class Approve(AgentBase):
    async def reply(self, msg):
        await self.print("asking")
        return f"got {await self.turn.wait_for('ok', payload={'for': msg.text})!r}"


@app.agent("delegate")
class Delegate(AgentBase):
    async def reply(self, msg):
        return f"relayed: {(await self.turn.ask('approve', msg.text)).text}"


@app.agent("relay")
class Relay(AgentBase):
    """Creates the file that the message names, in a later task."""

    async def reply(self, msg):
        if self.turn.session is None:
            await self.turn.send("relay", msg.text, session="later")
        else:
            await asyncio.sleep(0.3)
            Path(msg.text).touch()
        return "sent"


@app.agent("litter")
class Litter(AgentBase):
    async def reply(self, msg):
        async def leave():
            sys.exit(3)

        async def stay():
            while True:
                with contextlib.suppress(BaseException):
                    await asyncio.sleep(60)

        left = {"exit": leave, "stay": stay, "thread": lambda: asyncio.to_thread(time.sleep, 600)}
        strays.add(asyncio.create_task(left[msg.text]()))
        await asyncio.sleep(0.01)
        return str(os.getpid())
