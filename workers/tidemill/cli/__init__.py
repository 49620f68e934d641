"""The `tidemill` command."""

from tidemill.cli._main import main

__all__ = ["main"]
