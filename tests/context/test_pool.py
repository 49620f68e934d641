import asyncio

import pytest

from tidemill.agents import AgentBase
from tidemill.context import BaseContextBuilder, Experience, ExperiencePool, ModelScorer, Score
from tidemill.errors import ConfigError, KeyConflict, LimitExceeded
from tidemill.models import Msg
from tidemill.testing import ScriptedModel


@pytest.fixture
def make_pool(url, namespace):
    return lambda name="main", **options: ExperiencePool(
        name, url=url, namespace=namespace, **options
    )


@pytest.fixture
async def pool(make_pool):
    async with make_pool() as opened:
        yield opened


async def found(pool, req, **options):
    return [exp.resp for exp in await pool.query(req, **options)]


async def held(pool, **options):
    return sorted([exp.resp async for exp in pool.scan(**options)])


async def test_the_nearest_request_comes_first_in_any_script(pool):
    for req, resp in {
        "How do I get a refund for my order?": "refund",
        "How do I change my password?": "password",
        "Where is my order?": "tracking",
        "Le café est fermé": "café",
        "我的订单怎么申请退款": "退款",
        "如何修改登录密码": "密码",
        "iPhone15什么时候发货": "发货",
        "パスワードを忘れました": "ja",
        "मेरा ऑर्डर कहाँ है": "hi",
    }.items():
        await pool.add(req, resp)

    for req, resp in {
        "REFUNDS of orders": "refund",
        "cafe": "café",
        "退款要多久": "退款",
        "忘记密码了": "密码",
        "ｉｐｈｏｎｅ15": "发货",  # noqa: RUF001
        "パスワード": "ja",
        "ऑर्डर": "hi",
    }.items():
        assert (await found(pool, req))[0] == resp
    assert await found(pool, "zebra") == await found(pool, "?!") == []


async def test_search_syntax_in_a_request_is_text(pool):
    await pool.add('NOT "near" OR \0 \ud800', "kept")
    for req in ('"NOT', "near(", "words: OR *", "or\0", "\ud800"):
        assert await found(pool, req) == ["kept"]


async def test_among_equals_the_best_scored_wins_and_min_score_filters_before_the_limit(pool):
    for resp, score in (("good", 8), ("bad", 2), ("unscored", None)):
        await pool.add("reset my password", resp, score=score)
    await pool.add("a long question that mentions a password once", "far", score=9.5)

    assert await found(pool, "reset password") == ["good", "bad", "unscored"]
    assert await found(pool, "reset password", min_score=8) == ["good", "far"]
    assert await found(pool, "reset password", min_score=9, limit=1) == ["far"]


async def test_tags_and_pools_see_nothing_of_each_other(pool, make_pool):
    await pool.add_many(Experience(req="refund", resp=f"{n}", tag="big") for n in range(20))
    mine = await pool.add("a late refund", "mine", tag="}{:small", score=10)

    assert await found(pool, "refund", tag="}{:small", limit=1) == ["mine"]
    assert await found(pool, "refund") == await found(make_pool("other"), "refund", tag="big") == []
    assert await pool.find_perfect("a late refund", tag="big") is None
    assert await pool.get(mine.id, tag="big") is None
    assert not await pool.score(mine.id, 1, tag="big")
    assert not await pool.delete(mine.id, tag="big")
    with pytest.raises(KeyConflict, match="another tag"):
        await pool.add("x", "y", id=mine.id, tag="big")

    await pool.clear(tag="big")
    assert await held(pool) == ["mine"]
    assert await found(pool, "refund", tag="big") == []


async def test_a_repeated_add_neither_duplicates_nor_undoes_feedback(pool):
    for options in ({}, {"id": "task-1"}):
        first = await pool.add("q", "a", score=3, **options)
        assert await pool.score(first.id, 9, reason="solved it")
        again = await pool.add("q", "a", score=3, **options)
        assert again.score == Score(val=9, reason="solved it")
    assert await held(pool) == ["a", "a"]

    replaced = await pool.add("other", "b", id="task-1")
    assert replaced.score is None
    assert (await found(pool, "q"), await found(pool, "other")) == (["a"], ["b"])


async def test_queries_follow_scores_and_deletes(pool):
    exp = await pool.add("refund", "a")
    assert await found(pool, "refund", min_score=5) == []
    await pool.score(exp.id, 7)
    assert await found(pool, "refund", min_score=5) == ["a"]
    assert await pool.delete(exp.id)
    assert await found(pool, "refund") == []
    assert not await pool.delete(exp.id) and not await pool.score(exp.id, 7)


async def test_a_perfect_answer_needs_the_very_same_request_and_a_standing_10(pool):
    old = await pool.add("2+2?", "four", score=10)
    new = await pool.add("2+2?", "4", score=9.9)
    assert await pool.find_perfect("2+2") is None
    assert await pool.find_perfect("2+2?") == old
    await pool.score(new.id, 10)
    assert (await pool.find_perfect("2+2?")).resp == "4"
    await pool.score(new.id, 4)
    await pool.delete(old.id)
    assert await pool.find_perfect("2+2?") is None


async def test_a_full_pool_drops_the_lowest_scored_then_the_oldest(make_pool):
    async with make_pool(max_size=3) as pool:
        for resp, score in (("old", None), ("best", 9), ("worst", 2), ("new", None)):
            await pool.add("q", resp, score=score)
        assert await held(pool) == ["best", "new", "old"]
        await make_pool().add("q", "fair", score=6)
        assert await found(pool, "q", limit=9) == ["best", "fair", "new"]


async def test_it_is_bounded_in_bytes_too(make_pool):
    async with make_pool(max_bytes=25_000) as pool:
        for score in (7, 3, 9, 8):
            await pool.add("q", str(score) * 10_000, score=score)
        assert [resp[0] for resp in await held(pool)] == ["8", "9"]
        with pytest.raises(LimitExceeded, match="shorten"):
            await pool.add("q", "x" * 2**20)


async def test_a_subclass_and_its_metadata_come_back(pool):
    class Cited(Experience):
        source: str

    stored = await pool.add(Cited(req="q", resp="a", source="manual"), metadata={"page": 3})
    await pool.score(stored.id, 8)
    [exp] = await pool.query("q")
    assert (type(exp), exp.source, exp.metadata) == (Cited, "manual", {"page": 3})


async def test_a_scorer_runs_once_and_its_failure_loses_nothing(make_pool):
    model = ScriptedModel("no idea", '```json\n{"reason": "right", "score": 8}\n```')
    async with make_pool(scorer=ModelScorer(model)) as pool:
        with pytest.raises(ValueError, match="no score"):
            await pool.add("q", "a")
        assert await held(pool) == ["a"]
        for _ in range(2):
            assert (await pool.add("q", "a")).score == Score(val=8, reason="right")
        assert (await pool.add("q", "b", score=2)).score.val == 2
        assert len(model.calls) == 2


async def test_feedback_that_comes_while_the_scorer_works_wins(make_pool):
    async def slow(exp):
        await pool.score(exp.id, 2)
        return 9

    async with make_pool(scorer=slow) as pool:
        assert (await pool.add("q", "a")).score.val == 2


async def test_a_builder_gets_copies(pool):
    class Careless(BaseContextBuilder):
        async def build(self, req):
            req[0].content = self.format_exps()
            return req

    await pool.add("refund", "in 3 days")
    builder, request = Careless(), [Msg("ann", "refund?", "user"), Msg("bot", "well", "assistant")]
    assert "in 3 days" in (await pool.build_context(request, builder))[0].text
    assert request[0].text == "refund?" and builder.exps == []
    assert "in 3 days" in await pool.build_context("refund?")
    assert "in 3 days" in (await pool.build_context(request))[0].text


async def test_concurrent_callers_each_read_their_own_write(pool):
    async def add_and_find(number):
        await pool.add(f"case{number}", str(number))
        return await found(pool, f"case{number}")

    assert await asyncio.gather(*map(add_and_find, range(30))) == [[str(n)] for n in range(30)]


async def test_closing_one_pool_leaves_the_others_open(pool, make_pool):
    async with make_pool("other"):
        adding = asyncio.gather(*(pool.add("q", str(n)) for n in range(5)))
        await asyncio.sleep(0)
    assert len(await adding) == 5


async def test_without_a_url_it_uses_the_workers_server(pool, app, client, start_worker):
    @app.agent("learner")
    class Learner(AgentBase):
        async def reply(self, msg):
            return (await ExperiencePool("main").add(msg, "learnt")).id

    await start_worker()
    assert (await pool.get((await client.ask("learner", "q")).text)).resp == "learnt"


def test_one_pool_serves_one_event_loop_after_another(namespace):
    pool = ExperiencePool(url=f"memory://{namespace}")
    asyncio.run(pool.add("q", "a"))
    assert asyncio.run(found(pool, "q")) == ["a"]


@pytest.mark.parametrize(
    "options",
    [{"name": "memory://"}, {"name": 7}, {"max_size": 0}, {"scorer": "gpt"}, {"url": "x"}],
)
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(ConfigError):
        ExperiencePool(**options)
