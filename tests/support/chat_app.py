"""Chat agents for tests with real worker processes. The environment names the model's server."""

import asyncio
from pathlib import Path

from tidemill.agents import ReActAgent, current_turn
from tidemill.llm import OpenAIChatModel, Toolkit
from tidemill.worker import App

app = App()


async def work(name: str, hang_once: bool = False) -> str:
    effects = Path(current_turn().context["effects"])
    first = name not in effects.read_text().split()
    with effects.open("a") as file:
        print(name, file=file)
    if hang_once and first:
        await asyncio.Event().wait()
    return f"{name} done"


@app.agent("worker")
def tool_user():
    return ReActAgent(model=OpenAIChatModel("tools"), toolkit=Toolkit(work))


@app.agent("thrifty", concurrency=4)
def thrifty():
    return ReActAgent(model=OpenAIChatModel("budget", requests_per_minute=6))
