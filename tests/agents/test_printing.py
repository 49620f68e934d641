"""A growing message stays one message, however it is given."""

import pytest

from tidemill.agents import AgentBase
from tidemill.models import Msg


class Talker(AgentBase):
    async def reply(self):
        for text in ("one", "one two"):
            await self.print(text, last=False)
        await self.print(msg="one two three")
        await self.print("one more")
        return ""


class Relay(Talker):
    async def print(self, msg, *args, **kwargs):
        await super().print(msg, *args, **kwargs)


@pytest.mark.parametrize("cls", [Talker, Relay])
async def test_strings_carry_on_until_the_last(cls, capsys):
    await cls("t")()
    assert capsys.readouterr().out == "t: one two three\nt: one more\n"


@pytest.mark.parametrize("make", [str, lambda text: Msg("t", text, "assistant")])
async def test_a_hook_that_replaces_the_message_keeps_it_one(make, capsys):
    agent = Talker("t")
    agent.register_instance_hook(
        "pre_print", "shout", lambda self, kw: {**kw, "msg": make(kw["msg"].text.upper())}
    )
    await agent()
    assert capsys.readouterr().out == "t: ONE TWO THREE\nt: ONE MORE\n"
