"""Log records on stderr."""

import logging
import sys

from tidemill.cli._terminal import note, safe_line, safe_text


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            cause = record.exc_info[1] if record.exc_info else None
            detail = f" ({type(cause).__name__}: {cause})" if cause else ""
            note(f"{record.levelname.lower()}: {record.getMessage()}{detail}")
        except Exception:
            self.handleError(record)


class _SafeFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return safe_line(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        return safe_text(super().format(record))


def log_warnings() -> None:
    """One line for each warning. Does nothing if logging is set up already."""
    logging.basicConfig(level=logging.WARNING, handlers=[_Notes()])


def log_as_service(level: str = "info") -> None:
    """Lines with time and process id, and tracebacks. An app that set up logging keeps its own."""
    handler = logging.StreamHandler(sys.stderr)
    layout = "%(asctime)s %(levelname)s [%(process)d] %(name)s: %(message)s"
    handler.setFormatter(_SafeFormatter(layout))
    logging.basicConfig(level=level.upper(), handlers=[handler])
