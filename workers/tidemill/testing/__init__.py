"""Help for testing your own agents. The pytest fixture `tidemill` needs no import."""

from tidemill.testing._scripted_model import ScriptedModel
from tidemill.testing._server import EmbeddedServer

__all__ = ["EmbeddedServer", "ScriptedModel"]
