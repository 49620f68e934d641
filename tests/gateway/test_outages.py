import asyncio

import pytest

from tests.support.gateway import SESSION, TASKS, refusal, submit
from tests.support.servers import RedisServer
from tests.support.waiting import until
from tidemill.gateway import create_app


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    monkeypatch.setenv("TIDEMILL_OUTAGE_TIMEOUT", "0")


async def test_redis_being_down_is_a_503_until_it_is_back(serve, tmp_path):
    with RedisServer(tmp_path) as redis:
        early, late = [await serve(create_app(redis.url)) for _ in range(2)]
        waiting = asyncio.create_task(submit(early, wait=1))
        await until(lambda: redis.command("KEYS", "*:task:*"))
        await early.get(f"{SESSION}/tasks")
        redis.kill()
        for http in early, late:
            assert (await http.get("/healthz")).status_code == 200
            assert (await http.head("/readyz")).status_code == 503
            for response in await http.get("/readyz"), await http.post(TASKS, json={}):
                assert refusal(response) == (503, "redis_unavailable")
                assert str(redis.port) not in response.text
        assert (await waiting)[
            "status"
        ] == "queued"  # it was accepted, so it must not be sent again
        redis.start()
        for http in early, late:
            assert (await http.get("/readyz")).status_code == 200
            await submit(http)


async def test_a_wrong_password_is_a_503_and_is_logged(serve, tmp_path, caplog):
    with RedisServer(tmp_path, password="right") as redis:
        early = await serve(create_app(redis.url.replace("//", "//:right@")))
        late = await serve(create_app(redis.url.replace("//", "//:hunter2@")))
        await submit(early)
        with redis.connect() as connection:
            connection.config_set("requirepass", "changed")
            connection.client_kill_filter(_type="normal")
        for http in early, late:
            assert refusal(await http.post(TASKS, json={})) == (503, "redis_unavailable")
    assert "refused the login" in caplog.text and "hunter2" not in caplog.text
