"""A group chat in which each agent observes the others.

    python group_chat.py

A room is one session id, which each member has a session under. A speaker notifies the others and
passes the floor. Both take effect with its commit, in order, so the next speaker has heard it all.
"""

import asyncio

from tidemill.agents import AgentBase
from tidemill.client import Client
from tidemill.models import Msg
from tidemill.state import MessageLog
from tidemill.worker import App, Worker

IDEAS = {
    "planner": ["Let's launch on Friday.", "Monday, then."],
    "engineer": ["The migration needs the weekend.", "Monday works."],
    "writer": ["I need a day for the release notes.", "They will be ready."],
}
MEMBERS = list(IDEAS)

app = App()


class Member(AgentBase):
    def __init__(self) -> None:
        super().__init__()
        self.history = MessageLog()
        self.spoken = 0
        self.register_state("history")
        self.register_state("spoken")

    async def reply(self, msg: Msg | None = None) -> Msg | str:
        room = self.turn.session
        if room is None:
            return "Give the room's name as the session."
        self.history.extend(self.observed)
        if self.spoken == len(IDEAS[self.name]):
            return "I have nothing to add."

        remark = Msg(self.name, IDEAS[self.name][self.spoken], "assistant")
        self.spoken += 1
        self.history.append(remark)
        for other in MEMBERS:
            if other != self.name:
                await self.turn.notify(other, remark, session=room)
        await self.turn.send(MEMBERS[(MEMBERS.index(self.name) + 1) % len(MEMBERS)], session=room)
        return remark


for name in MEMBERS:
    app.agent(name)(Member)


async def main() -> None:
    async with Client("memory://") as client:
        for member in MEMBERS:
            await client.observe(member, "When do we launch?", session="launch")
        await client.submit("planner", session="launch")

        await Worker(app, "memory://").run(burst=True)

        for msg in await client.history("planner", session="launch"):
            print(f"{msg.name}: {msg.text}")


if __name__ == "__main__":
    asyncio.run(main())
