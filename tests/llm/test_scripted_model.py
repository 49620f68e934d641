import pytest

from tidemill.agents import ReActAgent
from tidemill.errors import PermanentError, Retry
from tidemill.llm import Toolkit
from tidemill.testing import ScriptedModel


async def test_gives_its_answers_in_order_and_records_the_calls():
    def double(n: int):
        return n * 2

    model = ScriptedModel(
        ["One moment.", ScriptedModel.tool_call("double", n=4)],
        lambda messages: f"It is {messages[-1].content[0].output}.",
        Retry(),
    )
    agent = ReActAgent(model=model, toolkit=Toolkit(double))
    assert (await agent("Double 4")).text == "It is 8."
    assert (model.calls[0].messages[0].text, model.calls[0].tools[0]["name"]) == (
        "Double 4",
        "double",
    )
    with pytest.raises(Retry):
        await agent("Again")
    with pytest.raises(PermanentError, match="has 3 answers but got call 4"):
        await agent("Again")
