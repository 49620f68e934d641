"""Options and limits, from arguments and `TIDEMILL_*` environment variables."""

from tidemill.settings._options import Limits

__all__ = ["Limits"]
