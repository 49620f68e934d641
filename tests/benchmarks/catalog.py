"""The systems and the scenarios, by name. Importing this loads none of them."""

from typing import NamedTuple


class System(NamedTuple):
    title: str
    adapter: str  # in systems/
    distribution: str
    environment: str | None = "peers"  # in requirements/; None is the running one


class Scenario(NamedTuple):
    function: str  # in scenarios/
    systems: tuple[str, ...] = ("tidemill",)


SYSTEMS = {
    "tidemill": System("Tidemill", "on_tidemill:Tidemill", "tidemill", None),
    "taskiq": System("taskiq", "on_taskiq:Taskiq", "taskiq"),
}
QUEUES = tuple(name for name in SYSTEMS if name != "langgraph")

SCENARIOS = {
    "a": Scenario("queues:stateless", QUEUES),
    "hot": Scenario("scaling:hot_session"),
    "b": Scenario("queues:stateful", QUEUES),
    "trip": Scenario("queues:round_trip", QUEUES),
}
