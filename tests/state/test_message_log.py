import copy

import pytest

from tidemill.errors import EncodeError
from tidemill.models import Msg
from tidemill.state import MessageLog


def texts(msgs):
    return [msg.text for msg in msgs]


def test_reads_like_a_list():
    log = MessageLog(list("abcde"))
    assert texts(log) == list("abcde")
    assert texts(log[-2:]) == ["d", "e"]
    assert texts(log[::-2]) == ["e", "c", "a"]
    assert texts(reversed(log)) == list("edcba")
    assert (log[0].role, log[-1].text, len(log)) == ("user", "e", 5)
    assert log == list(log) and log[2] in log
    with pytest.raises(IndexError, match="no message 5 in a log of 5"):
        log[5]


def test_entries_are_snapshots_and_reads_are_copies():
    msg = Msg("ann", "hello", "user", metadata={"tags": []})
    log = MessageLog([msg])
    msg.metadata["tags"].append("late")
    log[0].metadata["tags"].append("read")
    assert log[0].metadata == {"tags": []}


def test_trim_and_clear():
    log = MessageLog(list("abc"))
    log.trim(5)
    log.trim(2)
    assert texts(log) == ["b", "c"]
    with pytest.raises(ValueError, match="0 or more"):
        log.trim(-1)
    log.clear()
    assert not log


def test_extend_adds_all_or_nothing():
    log = MessageLog()
    with pytest.raises(TypeError, match="not int"):
        log.extend(["fine", 3])
    with pytest.raises(EncodeError):
        log.extend(["fine", Msg("a", "b", "user", metadata={"x": object()})])
    with pytest.raises(TypeError, match="append"):
        log.extend("one message")
    assert len(log) == 0


def test_extending_with_itself_and_copying():
    log = MessageLog(["a"])
    log.extend(log)
    copy.deepcopy(log).append("b")
    assert texts(log) == ["a", "a"]
