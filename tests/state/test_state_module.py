import json
from datetime import UTC, datetime
from fractions import Fraction

import pytest

from tidemill.agents import AgentBase
from tidemill.errors import ConfigError, EncodeError
from tidemill.models import BaseSerialization, Msg
from tidemill.state import JSONSession, MessageLog, StateModule


class Address(BaseSerialization):
    city: str = ""


class Memory(StateModule):
    def __init__(self):
        super().__init__()
        self.history = MessageLog()
        self.facts = {}
        self.register_state("facts")


class Desk(AgentBase):
    def __init__(self):
        super().__init__()
        self.memory = Memory()
        self.turns = 0
        self.share = Fraction(1, 2)
        self.address = Address()
        self.seen = datetime(2020, 1, 1, tzinfo=UTC)
        self.scratch = "not kept"
        self.register_state("turns", aliases=["count"])
        self.register_state("share", str, Fraction)
        self.register_state("address")
        self.register_state("seen")


async def used_desk():
    desk = Desk()
    desk.turns, desk.share, desk.address = 3, Fraction(2, 3), Address(city="Oslo")
    desk.seen = datetime(2024, 5, 6, tzinfo=UTC)
    desk.memory.history.append(Msg("ann", "hello", "user", metadata={"at": desk.seen}))
    desk.memory.facts["colour"] = "red"
    await desk.observe("shipped")
    return desk


async def test_state_survives_json():
    before, after = await used_desk(), Desk()
    after.load_state_dict(json.loads(json.dumps(before.state_dict())))
    assert after.state_dict() == before.state_dict()
    assert (after.share, after.address, after.seen) == (before.share, before.address, before.seen)
    assert after.memory.history == before.memory.history
    assert "scratch" not in after.state_dict()


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda state: state.pop("seen"), "'seen'"),
        (lambda state: state.update(extra=1), "'extra'"),
        (lambda state: state["memory"].pop("facts"), "'memory.facts'"),
        (lambda state: state["memory"].update(extra=1), "'memory.extra'"),
    ],
)
async def test_wrong_keys_change_nothing_unless_not_strict(damage, named):
    state = (await used_desk()).state_dict()
    damage(state)
    desk = Desk()
    with pytest.raises(KeyError, match=named):
        desk.load_state_dict(state)
    assert desk.state_dict() == Desk().state_dict()
    desk.load_state_dict(state, strict=False)
    assert desk.turns == 3


async def test_a_failing_converter_changes_nothing():
    desk = Desk()
    with pytest.raises(ValueError, match="Fraction"):
        desk.load_state_dict((await used_desk()).state_dict() | {"share": "half"})
    assert desk.state_dict() == Desk().state_dict()


def test_the_observed_buffer_is_always_required():
    with pytest.raises(KeyError, match="_observed_msgs"):
        Desk().load_state_dict({}, strict=False)


def test_an_alias_loads():
    desk = Desk()
    state = desk.state_dict()
    del state["turns"]
    desk.load_state_dict(state | {"count": 7})
    assert desk.turns == 7


def test_a_module_may_point_back_at_its_owner():
    desk = Desk()
    desk.memory.owner = desk
    assert desk.state_dict() == Desk().state_dict()
    desk.load_state_dict(desk.state_dict())


def test_mistakes_are_named():
    class Forgetful(StateModule):
        def __init__(self):
            self.memory = Memory()

    with pytest.raises(ConfigError, match=r"Forgetful.__init__ does not call super"):
        Forgetful()
    desk = Desk()
    with pytest.raises(ConfigError, match="set it before"):
        desk.register_state("missing")
    with pytest.raises(ConfigError, match="without dots"):
        desk.register_state("turns", aliases=["a.b"])
    desk.turns = object()
    with pytest.raises(EncodeError, match=r"Desk\.turns"):
        desk.state_dict()


async def test_json_session_round_trip(tmp_path):
    session, before, after = JSONSession(tmp_path / "new"), await used_desk(), Desk()
    before.memory.facts["name"] = "Åse 你好"
    assert await session.load_session_state("alice", desk=after) is False
    await session.save_session_state("alice", desk=before)
    assert await session.load_session_state("alice", desk=after) is True
    assert after.state_dict() == before.state_dict()
    assert [path.name for path in session.save_dir.iterdir()] == ["alice.json"]


async def test_session_ids_stay_in_the_folder_and_apart(tmp_path):
    ids = ["a", "A", "../a", "a/b", "a_b", "a\\b", "", ".", "..", "nul", "a\n", "\0", "é" * 999]
    ids += [str(tmp_path / "outside"), "\ud800"]
    session, desk = JSONSession(tmp_path / "in"), Desk()
    for desk.turns, session_id in enumerate(ids):
        await session.save_session_state(session_id, desk=desk)
    for number, session_id in enumerate(ids):
        await session.load_session_state(session_id, desk=desk)
        assert desk.turns == number
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    assert len({path.name.lower() for path in session.save_dir.iterdir()}) == len(ids)


async def test_a_failed_save_keeps_the_file(tmp_path):
    session, desk = JSONSession(tmp_path), await used_desk()
    await session.save_session_state("s", desk=desk)
    desk.turns = object()
    with pytest.raises(EncodeError):
        await session.save_session_state("s", desk=desk)
    desk = Desk()
    await session.load_session_state("s", desk=desk)
    assert desk.turns == 3


@pytest.mark.parametrize("hold", [lambda item: [item], lambda item: {"a": item}])
@pytest.mark.parametrize("kind", [StateModule, MessageLog])
def test_modules_in_a_container_are_refused_with_the_fix(hold, kind):
    module = StateModule()
    module.team = hold(kind())
    module.register_state("team")
    with pytest.raises(EncodeError, match=f"team: it holds a {kind.__name__}, .* attribute of its"):
        module.state_dict()
