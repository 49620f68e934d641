"""Agents: the base class with its hooks, the turn, and the built-in agents."""

from tidemill.agents._base import AgentBase
from tidemill.agents._hooks import AgentHookTypes, Intercept
from tidemill.agents._script_turn import current_turn
from tidemill.agents._turn import Turn

__all__ = [
    "AgentBase",
    "AgentHookTypes",
    "Intercept",
    "Turn",
    "current_turn",
]
