import json

import pytest

from tidemill.cli._signal_waits import signal_value
from tidemill.cli._terminal import json_line, note, safe_text
from tidemill.cli._transcript import Transcript
from tidemill.errors import ConfigError
from tidemill.models import Event, Msg, TaskResult

HOSTILE = "a\x1b]0;title\x07\x9b2J\rb\u202ec\ud800 é\tz"


def test_control_characters_become_escapes():
    assert safe_text(HOSTILE) == "a\\x1b]0;title\\x07\\x9b2J\\rb\\u202ec\\ud800 é\tz"


def test_json_is_printable_and_loses_nothing():
    line = json_line({"text": HOSTILE})
    assert line.isprintable()
    assert json.loads(line) == {"text": HOSTILE}


def test_values_that_json_lacks():
    assert json.loads(json_line([float("nan"), {1}, b"\xff"])) == [None, [1], "_w=="]


def test_a_note_is_one_line_without_passwords(capsys):
    note("no redis://me:s3@cret@host:1/0\n  nor unix:///s?password=s3cret&db=1")
    assert capsys.readouterr().err == "no redis://me:***@host:1/0 nor unix:///s?password=***&db=1\n"


@pytest.mark.parametrize(
    "url",
    [
        "redis://ann@corp.example:{}@host:1/0",
        "redis+sentinel://:{}@a:1,b:2/main?sentinel_password={}",
        "rediss://host:1?db=0&ssl_password={}",
        "unix:///s?PASSWORD={}",
        "redis://host:1?password={}",
    ],
)
@pytest.mark.parametrize("password", ["s3cret", "s3@cret"])
def test_every_place_for_a_password_in_a_url_is_hidden(url, password, capsys):
    note(url.replace("{}", password))
    assert capsys.readouterr().err == url.replace("{}", "***") + "\n"


@pytest.mark.parametrize(
    ("typed", "value"),
    [("Yes", True), ("False", False), ("no", False), ('"no"', "no"), ("7", 7), ("ok?", "ok?")],
)
def test_signal_values(typed, value):
    assert (signal_value(typed), type(signal_value(typed))) == (value, type(value))


def test_mistyped_json_is_not_sent_as_text():
    with pytest.raises(ConfigError, match="not valid JSON"):
        signal_value("{approved: false}")


def delta(text, msg_id="a"):
    return Event(id="1-0", kind="delta", msg_id=msg_id, text=text)


def finished(text):
    result = TaskResult(task_id="t", status="done", msg=Msg("bot", text, "assistant"))
    return Event(id="1-0", kind="finished", result=result)


RESET, WAITING = Event(id="1-0", kind="reset"), Event(id="1-0", kind="waiting", name="ok")
MARK = "[corrected; the text above is replaced from here]"


@pytest.mark.parametrize(
    ("events", "lines"),
    [
        ([finished("hi")], ["hi"]),
        ([delta("h"), delta("i"), finished("hi")], ["hi"]),
        ([delta("ask"), WAITING, RESET, delta("ask", "b"), finished("ok")], ["ask", "ok"]),
        ([delta("on"), RESET, delta("o", "b"), delta("ne", "b"), finished("one")], ["one"]),
        ([delta("one"), RESET, delta("two"), finished("two")], ["one", MARK, "two"]),
        ([delta("one two"), RESET, finished("one")], ["one two", MARK, "one"]),
    ],
)
def test_a_transcript_shows_each_thing_once(capsys, events, lines):
    transcript = Transcript()
    for event in events:
        transcript.take(event)
    assert capsys.readouterr().out == "\n".join(lines) + "\n"
