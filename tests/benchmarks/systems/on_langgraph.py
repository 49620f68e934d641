"""LangGraph for workload C: in this process, with the in-memory saver and one save a turn."""

import contextlib
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer

from tests.benchmarks.workloads import describe_tail, message


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


class LangGraph(contextlib.nullcontext):
    def __init__(self):
        super().__init__(self)
        self.graphs = {"c": _graph(MessagesState), "c.delta": _graph(DeltaState)}

    def fill(self, graph, thread, length):
        history = [HumanMessage(message(number), id=str(number)) for number in range(length)]
        graph.update_state(_config(thread), {"messages": history}, as_node="answer")

    def turn(self, graph, thread, text):
        state = graph.invoke({"messages": [HumanMessage(text)]}, _config(thread), durability="exit")
        return state["messages"][-1].content


def _answer(state):
    history = state["messages"]
    text = describe_tail(len(history), [entry.content for entry in history[-10:]])
    return {"messages": [AIMessage(text)]}


def _graph(schema):
    builder = StateGraph(schema).add_node("answer", _answer).add_edge(START, "answer")
    return builder.compile(checkpointer=InMemorySaver())


def _config(thread):
    return {"configurable": {"thread_id": thread}}
