"""The systems and the scenarios, by name. Importing this loads none of them."""

from typing import NamedTuple


class System(NamedTuple):
    title: str
    adapter: str  # in systems/
    distribution: str
    environment: str | None = "peers"  # in requirements/; None is the running one
    note: str = ""  # what a reader needs to compare it fairly


class Scenario(NamedTuple):
    function: str  # in scenarios/
    systems: tuple[str, ...] = ("tidemill",)
    once: bool = False  # its figures barely vary, so only the first round runs it
    new_driver: bool = False  # it measures the client's memory, which earlier trials would raise


SYSTEMS = {
    "tidemill": System("Tidemill", "on_tidemill:Tidemill", "tidemill", None),
    "taskiq": System("taskiq", "on_taskiq:Taskiq", "taskiq"),
    "faststream": System("FastStream", "on_faststream:OneByOne", "faststream"),
    "faststream-batch": System(
        "FastStream batches",
        "on_faststream:Batches",
        "faststream",
        note="one handler call, one acknowledgement and one write of results for 500 tasks",
    ),
    "dramatiq": System("dramatiq", "on_dramatiq:Dramatiq", "dramatiq"),
    "celery": System("Celery", "on_celery:CeleryQueue", "celery"),
    "arq": System("arq", "on_arq:Arq", "arq", "arq"),
    "saq": System("saq", "on_saq:Saq", "saq"),
    "streaq": System("streaq", "on_streaq:Streaq", "streaq"),
    "docket": System("docket", "on_docket:DocketQueue", "pydocket"),
    "langgraph": System("LangGraph", "on_langgraph:LangGraph", "langgraph"),
}
QUEUES = tuple(name for name in SYSTEMS if name != "langgraph")

SCENARIOS = {
    "a": Scenario("queues:stateless", QUEUES),
    "hot": Scenario("scaling:hot_session"),
    "b": Scenario("queues:stateful", QUEUES),
    "trip": Scenario("queues:round_trip", QUEUES),
    "c": Scenario("history:long_history", ("tidemill", "langgraph")),
    "backlog": Scenario("scaling:backlog"),
    "sessions": Scenario("scaling:sessions"),
    "concurrency": Scenario("scaling:concurrency"),
    "idle": Scenario("footprint:idle", once=True),
    "waiting": Scenario("footprint:waiting", once=True),
    "start": Scenario("footprint:start", once=True),
    "token": Scenario("live:token_latency"),
    "cancel": Scenario("live:cancel_latency"),
    "length": Scenario("live:long_answer"),
    "crowd": Scenario("live:crowd", new_driver=True),
}
