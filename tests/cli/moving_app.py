"""An agent with every kind of state, for the tests of export and import."""

import asyncio

from tidemill.agents import AgentBase
from tidemill.models import BaseSerialization
from tidemill.state import MessageLog, StateModule
from tidemill.worker import App

app = App()


class Address(BaseSerialization, type_tag="tests.moving.Address"):
    city: str


class Memory(StateModule):
    def __init__(self):
        super().__init__()
        self.facts = {}
        self.register_state("facts")


@app.agent("plain")
class Plain(AgentBase):
    gate: asyncio.Event

    def __init__(self):
        super().__init__()
        self.turns = 0
        self.history = MessageLog()
        self.register_state("turns")

    async def reply(self, msg):
        if msg.text == "hold":
            await self.print("holding")
            await self.gate.wait()
        self.turns += 1
        self.history.append(msg)
        texts = [one.text for one in (*self.observed, *self.history)]
        return f"#{self.turns} {' '.join(texts)}"


@app.agent("rich", session_ttl=600)
class Rich(Plain):
    def __init__(self):
        super().__init__()
        self.memory = Memory()
        self.address = None
        self.register_state("address")

    async def reply(self, msg):
        self.memory.facts[msg.text] = (1, 2)
        self.address = self.address or Address(city=msg.text)
        return f"{(await super().reply(msg)).text} {self.address.city} {self.memory.facts}"
