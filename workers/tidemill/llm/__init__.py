"""Chat models, and the tools that they can call."""

from tidemill.llm._model import ChatModel
from tidemill.llm._openai import OpenAIChatModel
from tidemill.llm._toolkit import Toolkit

__all__ = ["ChatModel", "OpenAIChatModel", "Toolkit"]
