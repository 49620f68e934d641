"""What only shows with many experiences, or with a second process's index."""

import asyncio
import random

import pytest

from tidemill.context import Experience, ExperiencePool, Metric, Score


@pytest.fixture
async def pool(redis_url, namespace):
    async with ExperiencePool(url=redis_url, namespace=namespace) as opened:
        yield opened


def scored(req, resp, score):
    return Experience(req=req, resp=resp, metric=Metric(score=Score(val=score)))


def pool_keys(server, namespace):
    with server.connect() as connection:
        return {
            key.decode().rpartition(":")[2]: key
            for key in connection.scan_iter(f"{{{namespace}:*:pool:*", count=10_000)
        }


async def test_common_words_still_find_and_rank(pool):
    await pool.add("late parcel berlin", "rare and common", score=2)
    await pool.add("late parcel", "common", score=2)
    await pool.add("berlin is a city", "rare", score=2)
    await pool.add("late again", "well scored", score=10)
    await pool.add_many(scored(f"{['late', 'parcel'][n % 2]} n{n}", "", 5) for n in range(3000))

    async def found(req, **options):
        return [exp.resp for exp in await pool.query(req, **options)]

    assert await found("late parcel in berlin") == ["rare and common", "rare", "common"]
    assert await found("late parcel") == ["common", "rare and common", "well scored"]
    assert await found("late berlin", min_score=6) == ["well scored"]
    assert (await found(" ".join(f"x{n}" for n in range(9000)) + " city"))[0] == "rare"
    assert len(await found("parcel", limit=1000)) == 1000


async def test_an_index_left_behind_by_many_removals_starts_again(
    redis_url, redis_server, namespace
):
    async with ExperiencePool(url=redis_url, namespace=namespace, max_size=300) as pool:
        await pool.add_many(scored("old", str(n), 1) for n in range(300))
        assert await pool.query("old")
        await pool.add_many(scored(f"new n{n}", str(n), 5) for n in range(10_500))

        assert await pool.query("old") == []
        assert len(await pool.query("new", limit=999)) == 300
    with redis_server.connect() as connection:
        assert connection.zcard(pool_keys(redis_server, namespace)["log"]) == 300 + 10_000


async def test_it_follows_a_server_that_lost_its_data(pool, redis_server, namespace):
    await pool.add("refund", "kept")
    with redis_server.connect() as connection:
        keys = pool_keys(redis_server, namespace).values()
        snapshot = {key: connection.dump(key) for key in keys}
        await pool.add("refund", "lost")
        assert len(await pool.query("refund")) == 2

        for key, value in snapshot.items():
            connection.restore(key, 0, value, replace=True)
        await pool.add("a refund please", "later")
        assert [exp.resp for exp in await pool.query("refund", limit=2)] == ["kept", "later"]

        connection.delete(*keys)
        assert await pool.query("refund") == []


async def test_another_index_agrees_after_random_changes(pool, redis_server, namespace):
    """Each event loop has its own index, as each worker does."""
    chance, expected = random.Random(6), {}
    for step in range(400):
        id, score = str(chance.randrange(25)), chance.randint(1, 10)
        action = chance.choice(["add", "score", "delete"])
        if action == "add":
            await pool.add(f"word {step}", "a", id=id, score=score)
            expected[id] = score
        elif action == "score":
            assert await pool.score(id, score) == (id in expected)
            expected |= {id: score} if id in expected else {}
        else:
            assert await pool.delete(id) == bool(expected.pop(id, None))
        if step % 7 == 0:
            found = await pool.query("word", limit=99, min_score=score)
            assert {e.id: e.score.val for e in found} == {
                i: s for i, s in expected.items() if s >= score
            }

    elsewhere = await asyncio.to_thread(asyncio.run, pool.query("word", limit=99))
    assert elsewhere == await pool.query("word", limit=99) != []
    await pool.clear(tag="")
    assert pool_keys(redis_server, namespace) == {}
