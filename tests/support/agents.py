"""Small agents for the integration tests."""

import asyncio
import random

from tidemill.agents import AgentBase
from tidemill.state import MessageLog
from tidemill.worker import App


class Recorder(AgentBase):
    """Keeps each input in `history`, and answers with what `act` returns."""

    def __init__(self):
        super().__init__()
        self.history = MessageLog()
        self.turns = 0
        self.register_state("history")
        self.register_state("turns")

    async def reply(self, msg):
        self.turns += 1
        if msg is not None:
            self.history.append(msg)
        return await self.act(msg)

    async def act(self, msg):
        return f"#{self.turns} {msg.text}"


def host(app, name="bot", **options):
    """Registers a `Recorder` whose `act` is the decorated function."""

    def register(act=Recorder.act):
        return app.agent(name, **options)(type("Bot", (Recorder,), {"act": act}))

    return register


async def texts(client, session="s", agent="bot"):
    return [msg.text for msg in await client.history(agent, session=session, limit=100_000)]


def shown(events):
    """What a reader shows after `events`, by the rules of the docs."""
    messages = {}
    for event in events:
        if event.kind == "reset":
            messages.clear()
        elif event.kind == "delta":
            messages[event.msg_id] = messages.get(event.msg_id, "") + event.text
        elif event.kind == "message":
            messages[event.msg_id] = event.msg.text
    return list(messages.values())


app = App()


@host(app)
async def jittery(self, msg):
    await asyncio.sleep(random.uniform(0, 0.005))
    return msg.text
