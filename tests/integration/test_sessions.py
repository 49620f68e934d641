"""Stored state: what a turn writes, what clients read, and `forget`."""

import asyncio
import random

import pytest

from tests.support.agents import Recorder, host, texts
from tests.support.waiting import until_status
from tidemill.client import Client
from tidemill.errors import ConfigError, PermanentError
from tidemill.models import Task
from tidemill.settings import Limits
from tidemill.state import MessageLog, StateModule
from tidemill.worker import App, Worker


async def test_client_state_is_the_agents_state_dict(app, client, start_worker):
    dumps = []

    class Profile(StateModule):
        def __init__(self):
            super().__init__()
            self.tags = {"a"}
            self.register_state("tags")

    @app.agent("bot")
    class Bot(Recorder):
        def __init__(self):
            super().__init__()
            self.profile = Profile()

        async def act(self, msg):
            self.profile.tags.add(msg.text)
            dumps.append(self.state_dict())
            return ""

    await start_worker()
    assert await client.state("bot", session="s") is None
    for text in "bc":
        await client.ask("bot", text, session="s")
    assert await client.state("bot", session="s") == dumps[-1]


@pytest.mark.parametrize("cache", [0, 10**6])
async def test_a_log_is_right_whichever_worker_had_it_last(app, client, url, namespace, cache):
    @host(app)
    async def act(self, msg):
        before = [m.text for m in self.history][:-1]
        if msg.text.startswith("trim"):
            self.history.trim(int(msg.text[4]))
        return " ".join(before)

    rng, model = random.Random(1), []
    limits = Limits(state_cache_bytes=cache)
    async with (
        Worker(app, url, namespace=namespace, limits=limits),
        Worker(app, url, namespace=namespace, limits=limits),
        Worker(app, url, namespace=namespace, limits=limits),
    ):
        for n in range(60):
            if rng.random() < 0.05:
                await client.forget("bot", session="s")
                model = []
            text = f"trim{rng.randrange(6)}-{n}" if rng.random() < 0.2 else f"m{n}"
            assert (await client.ask("bot", text, session="s")).text == " ".join(model)
            model.append(text)
            if text.startswith("trim"):
                model = model[len(model) - min(int(text[4]), len(model)) :]
    assert await texts(client) == model


async def test_a_turn_moves_only_what_is_new(app, redis_server, redis_url, namespace):
    @host(app)
    async def act(self, msg):
        if msg.text == "fill":
            self.history.extend("x" * 100 for _ in range(10_000))
        return self.history[-2].text[:5]

    def traffic():
        stats = redis_server.command("INFO", "stats")
        return stats["total_net_input_bytes"] + stats["total_net_output_bytes"]

    options = {"namespace": namespace}
    async with (
        Worker(app, redis_url, **options),
        Worker(app, redis_url, **options),
        Client(redis_url, **options) as client,
    ):
        await client.ask("bot", "fill", session="s")
        before = traffic()
        for n in range(20):
            reply = await client.ask("bot", str(n), session="s")
        assert reply.text == "18"
        # The log is some 2.5 MB. The second worker fetches it once.
        assert traffic() - before < 2 * redis_server.command(
            "MEMORY USAGE", f"{{{namespace}:0}}:log:bot:s"
        )


@pytest.mark.parametrize("concurrency", [1, 100])
async def test_back_to_back_turns_load_the_state_once(
    app, redis_server, redis_url, namespace, concurrency
):
    host(app)()

    def loads_of_state():
        return redis_server.command("INFO", "commandstats").get("cmdstat_hgetall", {"calls": 0})

    async with Client(redis_url, namespace=namespace) as client:
        await client.submit_many(Task("bot", str(n), session="s") for n in range(200))
        before = loads_of_state()["calls"]
        await Worker(app, redis_url, namespace=namespace, concurrency=concurrency).run(burst=True)
        assert loads_of_state()["calls"] - before < 50
        assert await texts(client) == [str(n) for n in range(200)]


async def test_a_busy_session_lets_others_have_their_turn(app, client, start_worker):
    order = []

    @host(app)
    async def act(self, msg):
        order.append(self.turn.session)
        if msg.text == "3":
            await client.submit_many(Task("bot", "x", session=s) for s in "abc")
        return ""

    handles = await client.submit_many(Task("bot", str(n), session="busy") for n in range(60))
    await start_worker(concurrency=2)
    await handles[-1].result()
    assert set(order[:30]) == {"busy", "a", "b", "c"}


async def test_messages_read_from_a_log_are_the_readers_own(app, client, start_worker):
    @host(app)
    async def act(self, msg):
        seen = str([(m.text, m.metadata) for m in self.history])
        for earlier in self.history:
            earlier.content = "edited"
            earlier.metadata["edited"] = True
        return seen

    await start_worker()
    await client.ask("bot", "a", session="s")
    assert (await client.ask("bot", "b", session="s")).text == "[('a', {}), ('b', {})]"


async def test_a_list_and_a_log_turn_into_each_other(client, url, namespace):
    def version(container):
        app = App()

        @app.agent("bot")
        class Bot(Recorder):
            def __init__(self):
                super().__init__()
                self.history = container()

        return app

    for n, container in enumerate([list, MessageLog, list, MessageLog]):
        await client.submit("bot", str(n), session="s")
        await Worker(version(container), url, namespace=namespace).run(burst=True)
        assert await texts(client) == [str(i) for i in range(n + 1)]


async def test_an_unregistered_attribute_is_warned_of_once(app, client, start_worker, caplog):
    @host(app)
    async def act(self, msg):
        self.mood = "fine"
        return ""

    await start_worker()
    for _ in range(2):
        await client.ask("bot", "x", session="s")
    assert caplog.text.count("'mood' is set but not registered") == 1


async def test_history_and_sessions_come_in_pages(app, client, start_worker):
    @host(app)
    async def act(self, msg):
        self.history.extend(str(n) for n in range(int(msg.text)))
        return ""

    await start_worker()
    await client.ask("bot", "250", session="s")
    pages, before = [], None
    while page := await client.history("bot", session="s", limit=60, before=before):
        pages, before = page + pages, page[0].id
    assert [msg.text for msg in pages] == ["250", *map(str, range(250))]
    with pytest.raises(ConfigError, match="no message 'x'"):
        await client.history("bot", session="s", before="x")
    assert await client.history("bot", session="nobody") == []
    for session in "cab":
        await client.ask("bot", "0", session=session)
    assert await client.sessions("bot", after="a", limit=2) == ["b", "c"]


async def test_forget_cancels_fences_and_erases(app, client, start_worker):
    @host(app)
    async def act(self, msg):
        if msg.text == "bad":
            raise PermanentError
        if msg.text == "slow":
            await asyncio.sleep(3600)
        return str(self.turns)

    await start_worker(concurrency=1)
    await client.ask("bot", "x", session="kept")
    handles = [await client.submit("bot", t, session="s") for t in ("x", "bad", "slow", "x")]
    handles.append(await client.submit("bot", "x", session="s", delay=3600))
    await until_status(handles[2], "running")
    await client.forget("bot", session="s")
    assert [(await handle.result()).status for handle in handles[2:]] == ["cancelled"] * 3
    assert await client.state("bot", session="s") is None
    assert await client.dead_letters("bot") == await client.tasks("bot", session="s") == []
    assert await client.sessions("bot") == ["kept"]
    assert (await client.ask("bot", "x", session="s")).text == "1"
