import copy

import pytest

from tests.faults.chaos.checker import Accepted, History, check
from tests.faults.chaos.faults import KINDS
from tests.faults.chaos.run import run

SOUND = History(
    tasks=[
        Accepted(0, "s", "send", "a", "done", "1 -"),
        Accepted(1, "s", "cancel", "b", "cancelled", cancelled=True),
        Accepted(2, "s", "wait", "c", "done", "2 2"),
    ],
    feed=[("a", "done"), ("b", "cancelled"), ("c", "done")],
    logs={"s": [0, 2]},
    asked={},
    arrived=[("s", 0)],
    step_values=[(2, "x"), (2, "x")],
)


async def test_a_short_chaos_run_keeps_the_guarantees(tmp_path):
    history, fleet = await run(tmp_path, tasks=1400, faults=len(KINDS), seed=1)
    assert check(history) == {}
    assert len(history.tasks) == 1400
    assert set(fleet.inflicted) == set(KINDS)


@pytest.mark.parametrize(
    ("damage", "verdict"),
    [
        (lambda history: history.feed.pop(), "lost"),
        (lambda history: history.logs["s"].pop(), "lost"),
        (lambda history: history.arrived.clear(), "lost"),
        (lambda history: history.feed.append(("a", "done")), "doubled"),
        (lambda history: history.logs["s"].append(2), "doubled"),
        (lambda history: history.arrived.append(("s", 0)), "doubled"),
        (lambda history: history.step_values.append((2, "y")), "doubled"),
        (lambda history: history.logs["s"].reverse(), "out of order"),
        (lambda history: history.arrived.append(("s", 1)), "wrong"),
        (lambda history: setattr(history.tasks[0], "cancelled", True), "wrong"),
        (lambda history: setattr(history.tasks[2], "reply", "1 2"), "wrong"),
    ],
)
def test_the_checker_finds_each_kind_of_damage(damage, verdict):
    history = copy.deepcopy(SOUND)
    assert check(history) == {}
    damage(history)
    assert list(check(history)) == [verdict]
