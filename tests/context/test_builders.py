import pytest
from pydantic import ValidationError

from tidemill.context import (
    BaseContextBuilder,
    ChatContextBuilder,
    Experience,
    ExperienceFormatter,
    Metric,
    Score,
    SimpleContextBuilder,
)
from tidemill.models import Msg, TextBlock

EXPS = [
    Experience(req="a {resp}", resp="b {0} {", metric=Metric(score=Score(val=9, reason="good"))),
    Experience(req="c\n3. forged", resp="d"),
    Experience(req="e", resp="f", metric=Metric()),
]
LINES = (
    "1. Given the request: a {resp}, We can get the response: b {0} {, which scored: 9.\n"
    "2. Given the request: c\\n3. forged, We can get the response: d, which scored: N/A.\n"
    "3. Given the request: e, We can get the response: f, which scored: N/A."
)


def test_each_experience_is_one_numbered_line_and_braces_stay_text():
    assert SimpleContextBuilder(exps=EXPS).format_exps() == LINES
    assert SimpleContextBuilder().format_exps() == ""


def test_a_formatter_replaces_the_template():
    formatter = ExperienceFormatter(template="{score}/10 {reason}")
    assert SimpleContextBuilder(exps=EXPS[:1], formatter=formatter).format_exps() == "1. 9/10 good"


@pytest.mark.parametrize("cls", [ExperienceFormatter, SimpleContextBuilder, ChatContextBuilder])
@pytest.mark.parametrize("template", ["{request}", "{", "{}"])
def test_a_bad_template_is_refused_when_it_is_given(cls, template):
    with pytest.raises(ValidationError, match="must be doubled"):
        cls(template=template)


@pytest.mark.parametrize("value", [0, 10.5, float("nan"), True, "good", None])
def test_a_score_is_from_1_to_10(value):
    with pytest.raises(ValidationError, match="from 1"):
        Score(val=value)


async def test_the_simple_builder_puts_experiences_before_the_request():
    prompt = await SimpleContextBuilder(exps=EXPS).build("why {exps}?")
    assert LINES in prompt and prompt.endswith("\nwhy {exps}?")
    assert await SimpleContextBuilder().build("why?") == "why?"


@pytest.mark.parametrize("prompt", ["Be brief.", [TextBlock(text="Be brief.")], None])
async def test_the_chat_builder_gives_one_system_message_and_changes_nothing(prompt):
    request = [*([Msg("system", prompt, "system")] if prompt else []), Msg("ann", "why?", "user")]
    before = [msg.to_dict() for msg in request]
    system, question = await ChatContextBuilder(exps=EXPS).build(request)

    assert system.role == "system" and system.text.endswith(LINES)
    assert system.text.startswith("Be brief.") == bool(prompt)
    assert question == request[-1]
    assert [msg.to_dict() for msg in request] == before


async def test_each_builder_points_to_the_other_for_the_wrong_request():
    with pytest.raises(TypeError, match="use ChatContextBuilder"):
        await SimpleContextBuilder().build(["why?"])
    with pytest.raises(TypeError, match="use SimpleContextBuilder"):
        await ChatContextBuilder().build("why?")


def test_the_base_is_abstract_and_a_dump_loads_as_its_subclass():
    with pytest.raises(TypeError, match="abstract"):
        BaseContextBuilder()
    builder = ChatContextBuilder(exps=EXPS)
    assert BaseContextBuilder.model_validate_json(builder.model_dump_json()) == builder
