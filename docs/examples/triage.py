"""Triage hands a ticket to a specialist, and has a reviewer check the draft.

    python triage.py
    tidemill chat triage --app triage.py       # say: I was charged twice

`turn.ask` runs another agent's task once, however often the asking turn is replayed. The asker
holds no slot meanwhile, so this works even on a worker with a concurrency of 1.
"""

import asyncio

from tidemill.agents import AgentBase
from tidemill.client import Client
from tidemill.models import Msg
from tidemill.worker import App, Worker

BILLING_WORDS = ("charge", "invoice", "refund")
MAX_DRAFTS = 3

app = App()


@app.agent("triage")
class Triage(AgentBase):
    async def reply(self, msg: Msg) -> str:
        is_billing = any(word in msg.text.lower() for word in BILLING_WORDS)
        specialist = "billing" if is_billing else "technical"
        request = msg
        for _ in range(MAX_DRAFTS):
            draft = await self.turn.ask(specialist, request, session=self.turn.session)
            review = await self.turn.ask("reviewer", draft)
            if review.data["approved"]:
                return f"[{specialist}] {draft.text}"
            request = review
        return "A person will look at your ticket."


@app.agent("billing")
class Billing(AgentBase):
    async def reply(self, msg: Msg) -> str:
        if msg.name == "reviewer":
            return "We will check the charge, and write to you within two days."
        return "We guarantee that you get your money back today."


@app.agent("technical")
class Technical(AgentBase):
    async def reply(self, msg: Msg) -> str:
        return "Please update the app, then sign in again."


@app.agent("reviewer")
class Reviewer(AgentBase):
    async def reply(self, msg: Msg) -> Msg:
        approved = "guarantee" not in msg.text
        verdict = "Fine." if approved else "Promise nothing that we have not checked."
        return Msg(self.name, verdict, "assistant", data={"approved": approved})


async def main() -> None:
    async with Worker(app, "memory://", concurrency=1), Client("memory://") as client:
        for customer, ticket in [
            ("alice", "I was charged twice"),
            ("bob", "The app will not open"),
        ]:
            answer = await client.ask("triage", ticket, session=customer)
            print(f"{customer}: {ticket}\n  {answer.text}")


if __name__ == "__main__":
    asyncio.run(main())
