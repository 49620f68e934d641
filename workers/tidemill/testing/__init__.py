"""Help for testing your own agents."""

from tidemill.testing._scripted_model import ScriptedModel

__all__ = ["ScriptedModel"]
