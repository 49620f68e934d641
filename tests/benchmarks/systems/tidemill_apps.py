"""The agents that Tidemill's workers host: one app for each workload."""

from tests.benchmarks import workloads
from tidemill.agents import AgentBase
from tidemill.models import Msg
from tidemill.state import MessageLog
from tidemill.worker import App

echo, window, counter = (App() for _ in range(3))


@echo.agent("echo")
class Echo(AgentBase):
    async def reply(self, msg):
        return Msg(self.name, workloads.echo(msg.text), "assistant")


@window.agent("window")
class Window(AgentBase):
    def __init__(self):
        super().__init__()
        self.history = MessageLog()
        self.register_state("history")

    async def reply(self, msg):
        if not self.history:
            self.history.extend(workloads.first_window())
        self.history.append(msg)
        self.history.trim(workloads.WINDOW)
        texts = [entry.text for entry in self.history]
        return Msg(self.name, workloads.describe_window(texts), "assistant")


@counter.agent("counter")
class Counter(AgentBase):
    """Workload A with the least state that shows the order of turns."""

    def __init__(self):
        super().__init__()
        self.turns = 0
        self.register_state("turns")

    async def reply(self, msg):
        self.turns += 1
        return Msg(self.name, f"{self.turns} {workloads.echo(msg.text)}", "assistant")
