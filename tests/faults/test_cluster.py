"""A real Redis Cluster. The tests share it, so each leaves three working primaries."""

import asyncio

import pytest

from tests.support.agents import texts
from tests.support.topologies import Cluster, block_until, has_replica, is_primary
from tests.support.traffic import Traffic
from tests.support.waiting import until
from tidemill.client import Client
from tidemill.errors import ConfigError

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as nodes:
        yield nodes.start()


@pytest.fixture
def url(cluster):
    return cluster.url


async def test_work_spreads_over_the_nodes_with_sends_and_asks_between_them(
    cluster, client, start_worker
):
    keys_before = {node: node.command("DBSIZE") for node in cluster.primaries}
    await start_worker(concurrency=2)
    sessions = [f"s{n}" for n in range(60)]
    async with asyncio.timeout(40):
        await asyncio.gather(*(client.ask("bot", f"send to-{s}", session=s) for s in sessions))
        await asyncio.gather(*(client.ask("bot", f"ask of-{s}", session=s) for s in sessions))
    for session in sessions:
        assert await until(lambda s=session: texts(client, f"to-{s}")) == [f"from {session}"]
        assert await texts(client, f"of-{session}") == [f"asked by {session}"]
    assert len(await client.sessions("bot")) == 180
    grown = [node for node, size in keys_before.items() if node.command("DBSIZE") > size]
    assert len(grown) == 3


async def test_a_killed_workers_turns_are_taken_over_in_every_shard(
    client, spawn, start_worker, stage
):
    doomed = await spawn().ready()
    handles = [
        await client.submit("bot", "gate", session=f"s{n}", context=stage.context)
        for n in range(40)
    ]
    await until(lambda: len(stage.pids("began")) >= 40)
    doomed.kill()
    stage.note("go")
    await start_worker()
    assert {result.status async for result in client.as_completed(handles, timeout=20)} == {"done"}
    assert [await texts(client, f"s{n}") for n in range(40)] == [["gate"]] * 40


async def test_work_goes_on_through_slot_migrations(cluster, client, namespace, start_worker):
    await start_worker()
    async with Traffic(client) as traffic:
        for shard in (0, 1, 0):
            await traffic.flows()
            tag = f"{{{namespace}:{shard}}}"
            target = await asyncio.to_thread(cluster.migrate, tag)
            assert target.command("EXISTS", f"{tag}:ready:bot")


async def test_work_goes_on_through_a_failover(cluster, url, namespace, start_worker):
    doomed = cluster.owner(f"{{{namespace}:0}}")
    await start_worker(min_replicas=1)
    async with Client(url, namespace=namespace, min_replicas=1, outage_timeout=90) as client:
        async with Traffic(client) as traffic:
            await traffic.flows()
            doomed.kill()
            heir = cluster.replicas[doomed]
            await asyncio.to_thread(block_until, lambda: is_primary(heir))
            await asyncio.to_thread(doomed.start)  # min_replicas needs it back, as a replica
            await asyncio.to_thread(block_until, lambda: has_replica(heir))
        assert cluster.owner(f"{{{namespace}:0}}") is heir


async def test_a_plain_url_for_a_cluster_node_says_what_to_use(cluster, namespace):
    owner = cluster.owner(f"{{{namespace}:0}}")
    other = next(node for node in cluster.primaries if node is not owner)
    with pytest.raises(ConfigError, match=r"use redis\+cluster://"):
        await Client(other.url, namespace=namespace).submit("bot", "hello")
