"""Registers agents in an `App`, and runs their tasks in a `Worker`."""

from tidemill.worker._app import App
from tidemill.worker._worker import Worker

__all__ = ["App", "Worker"]
