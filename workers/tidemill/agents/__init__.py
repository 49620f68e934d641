"""Agents: the base class with its hooks, the turn, and the built-in agents."""

from tidemill.agents._a2a import A2AAgent
from tidemill.agents._a2a_formatter import A2AChatFormatter
from tidemill.agents._base import AgentBase
from tidemill.agents._hooks import AgentHookTypes, Intercept
from tidemill.agents._react import ReActAgent
from tidemill.agents._react_base import ReActAgentBase
from tidemill.agents._script_turn import current_turn
from tidemill.agents._turn import Turn

__all__ = [
    "A2AAgent",
    "A2AChatFormatter",
    "AgentBase",
    "AgentHookTypes",
    "Intercept",
    "ReActAgent",
    "ReActAgentBase",
    "Turn",
    "current_turn",
]
