import asyncio
import inspect

import pytest

from tidemill.agents import AgentBase, Intercept
from tidemill.models import Msg


@pytest.fixture
def Echo():
    class Echo(AgentBase):
        async def reply(self, msg: Msg, times: int = 1) -> str:
            await asyncio.sleep(0)
            return msg.text * times

    return Echo


def note(seen, label):
    return lambda *_: seen.append(label)


async def test_order_is_instance_then_base_then_subclass(Echo):
    class Child(Echo):
        pass

    agent, seen = Child(), []
    for when in ("pre", "post"):
        Child.register_class_hook(f"{when}_reply", "same", note(seen, f"{when} child"))
        Echo.register_class_hook(f"{when}_reply", "same", note(seen, f"{when} base"))
        agent.register_instance_hook(f"{when}_reply", "z", note(seen, "replaced"))
        agent.register_instance_hook(f"{when}_reply", "a", note(seen, f"{when} 2"))
        agent.register_instance_hook(f"{when}_reply", "z", note(seen, f"{when} 1"))
    await agent("x")
    assert seen == [f"{w} {who}" for w in ("pre", "post") for who in ("1", "2", "base", "child")]


async def test_class_hooks_reach_only_subclasses(Echo):
    class Left(Echo):
        pass

    class Right(Echo):
        pass

    Left.register_class_hook("post_reply", "mark", lambda *_: "marked")

    class Later(Left):
        pass

    answers = [(await cls()("x")).text for cls in (Echo, Left, Right, Later)]
    assert answers == ["x", "marked", "x", "marked"]
    with pytest.raises(ValueError, match="'mark'"):
        Later.remove_class_hook("post_reply", "mark")
    Left.clear_class_hooks()
    assert (await Later()("x")).text == "x"


async def test_edits_count_only_when_returned(Echo):
    def discarded(self, kwargs, output=None):
        (output or kwargs["msg"]).content = "lost"

    async def doubled(self, kwargs):
        assert kwargs["times"] == 1
        return kwargs | {"times": 2, "msg": kwargs["msg"].text + "!"}

    agent, msg = Echo(), Msg("u", "a", "user")
    agent.register_instance_hook("pre_reply", "discarded", discarded)
    agent.register_instance_hook("pre_reply", "doubled", doubled)
    agent.register_instance_hook("post_reply", "discarded", discarded)
    agent.register_instance_hook("post_reply", "role", lambda _, kw, out: f"{out.role} {out.text}")
    assert ((await agent(msg)).text, msg.text) == ("assistant a!a!", "a")


async def test_arguments_are_copied_only_after_pre_hooks():
    class Keeper(AgentBase):
        async def reply(self, msg):
            return msg

    agent, msg = Keeper(), Msg("u", "a", "user")
    assert await agent(msg) is msg
    agent.register_instance_hook("pre_reply", "nothing", lambda *_: None)
    answer = await agent(msg)
    assert answer == msg and answer is not msg


async def test_any_signature_is_bound_by_name():
    class Wide(AgentBase):
        async def reply(self, a, /, b=2, *rest, c=3, **more):
            return repr((a, b, rest, c, more))

    agent, seen = Wide(), []
    agent.register_instance_hook("pre_reply", "see", lambda _, kw: seen.append(kw) or kw)
    assert (await agent("a", 5, 6, d=7)).text == "('a', 5, (6,), 3, {'d': 7})"
    assert seen == [{"a": "a", "b": 5, "args": (6,), "c": 3, "kwargs": {"d": 7}}]
    assert list(inspect.signature(agent.reply).parameters) == ["a", "b", "rest", "c", "more"]


async def test_hooks_fire_once_per_outer_call(Echo):
    class Loud:
        async def reply(self, *args, **kwargs):
            return (await super().reply(*args, **kwargs)).text.upper()

    class Middle(Loud, Echo):
        pass

    class Outer(Middle):
        async def reply(self, msg):
            return (await super().reply(msg)).text + (await Echo("inner")("i")).text

    seen = []
    Echo.register_class_hook("pre_reply", "see", lambda self, _: seen.append(self.name))
    agent = Outer("outer")
    answers = await asyncio.gather(agent("a"), agent("b"))
    assert [answer.text for answer in answers] == ["Ai", "Bi"]
    assert sorted(seen) == ["inner", "inner", "outer", "outer"]


async def test_print_and_observe_hooks_fire_once_through_super(Echo, capsys):
    class Child(Echo):
        async def print(self, msg, last=True, speech=None):
            await super().print(msg, last, speech)

        async def observe(self, msg):
            await super().observe(msg)

    agent = Child("c")
    for kind in ("pre_print", "pre_observe"):
        agent.register_instance_hook(kind, "x", lambda _, kw: kw | {"msg": kw["msg"].text + "!"})
    await agent.print("hi")
    await agent.observe("ho")
    assert (capsys.readouterr().out, agent.observed[0].text) == ("c: hi!\n", "ho!")


async def test_intercept_skips_the_method_and_leaves_the_buffer(Echo):
    def refuse(self, kwargs):
        raise Intercept("no")

    agent, seen = Echo(), []
    await agent.observe("waiting")
    agent.register_instance_hook("pre_reply", "refuse", refuse)
    agent.register_instance_hook("pre_reply", "later", note(seen, "later"))
    agent.register_instance_hook("post_reply", "see", lambda _, kw, out: seen.append(out.text))
    assert ((await agent("x")).text, seen, len(agent.observed)) == ("no", ["no"], 1)


async def test_mistakes_reach_the_caller(Echo):
    agent = Echo()
    for hook, error, match in [
        (lambda *_: "text", TypeError, "'bad' returned a str"),
        (lambda *_: {}, TypeError, "without 'msg'"),
        (lambda *_: 1 / 0, ZeroDivisionError, "zero"),
    ]:
        agent.register_instance_hook("pre_reply", "bad", hook)
        with pytest.raises(error, match=match):
            await agent("x")
    agent.remove_instance_hook("pre_reply", "bad")
    assert (await agent("x")).text == "x"
    with pytest.raises(ValueError, match="'bad'"):
        agent.remove_instance_hook("pre_reply", "bad")
    with pytest.raises(ValueError, match="no hook type 'pre_acting'"):
        agent.register_instance_hook("pre_acting", "x", print)
    with pytest.raises(ValueError, match="no hook type"):
        Echo.clear_class_hooks("reply")


async def test_a_hook_may_remove_itself(Echo):
    agent, seen = Echo(), []
    agent.register_instance_hook("pre_reply", "once", lambda self, _: self.clear_instance_hooks())
    agent.register_instance_hook("pre_reply", "next", note(seen, "next"))
    await agent("x")
    await agent("x")
    assert seen == ["next"]
