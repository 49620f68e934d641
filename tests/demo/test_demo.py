import pytest

from tests.support.command import cli
from tidemill.demo import app as desk


async def test_the_demo_carries_state_through_a_restart(url, namespace, client):
    ran = await cli("demo", "--url", url, "--namespace", namespace)
    assert (ran.code, ran.err) == (0, "")
    after_restart = ran.out.partition("3. ")[2]
    assert "Order 1042: shipped (before: paid with card ****1111)." in after_restart
    assert await client.sessions("desk") == []


@pytest.mark.parametrize("card", ["4111111111111234", "4111-1111-1111-1234", "3782 822463 11234"])
async def test_card_numbers_are_never_stored(client, start_worker, card):
    await start_worker(desk)
    await client.observe("desk", [f"Order 7 paid with {card}", "Order 8 packed"], session="a")
    answer = await client.ask("desk", f"Was {card} used for #7?", session="a")
    assert answer.text == "Order 7: paid with ****1234."
    assert card not in str(await client.state("desk", session="a"))
