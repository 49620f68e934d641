"""Worker processes of two releases of one app, on the same sessions."""

import asyncio
import signal
from itertools import pairwise

import pytest

from tests.support.releases import NEW, OLD, write_release
from tidemill.client import Client
from tidemill.errors import TaskFailed

TAG = "__module_class_name"


@pytest.fixture
def deploy(spawn_worker, redis_url, tmp_path):
    def start(name):
        folder = write_release(tmp_path / name, {"old": OLD, "new": NEW}[name])
        return spawn_worker("shop:app", redis_url, cwd=folder).ready()

    return start


@pytest.fixture
async def client(redis_url, namespace):
    async with Client(redis_url, namespace=namespace) as opened:
        yield opened


async def stop(worker):
    worker.signal(signal.SIGTERM)
    await worker.exit_code()


async def test_two_releases_alternate_on_a_session_and_every_field_survives(deploy, client):
    await asyncio.gather(deploy("old"), deploy("new"))
    ran = []
    while sum(a != b for a, b in pairwise(ran)) < 8 or ran[-1] != "new":
        assert len(ran) < 300, "one worker took every turn"
        ran.append((await client.ask("desk", str(len(ran)), session="ana", timeout=20)).text)

    state = await client.state("desk", session="ana")
    turns = list(enumerate(ran, 1))
    assert (state["old_only"], state["new_only"]) == (ran.count("old"), ran.count("new"))
    assert [msg["content"] for msg in state["history"]] == [str(n) for n in range(len(ran))]
    cart = state["cart"]
    assert (cart[TAG], cart["turns"]) == ("shop.Basket", len(ran))
    assert cart["old_turns"] == [turn for turn, by in turns if by == "old"]
    assert cart["new_turns"]["value"] == [turn for turn, by in turns if by == "new"]
    assert [(item[TAG], item["turn"], item["seen"], "due" in item) for item in cart["items"]] == [
        ("shop.Gift" if by == "new" else "shop.Item", turn, len(ran) - turn, by == "new")
        for turn, by in turns
    ]


async def test_state_that_a_rollback_cannot_read_fails_alone_and_is_kept(deploy, client):
    new = await deploy("new")
    await client.ask("desk", "pay", session="ana", timeout=20)
    await client.ask("desk", "browse", session="bo", timeout=20)
    before = await client.state("desk", session="ana")
    await stop(new)

    await deploy("old")
    with pytest.raises(TaskFailed, match=r"'cart'.*Stage has no member 'PAID'"):
        await client.ask("desk", "hello", session="ana", timeout=20)
    assert (await client.ask("desk", "hello", session="bo", timeout=20)).text == "old"
    assert await client.state("desk", session="ana") == before
