"""The order desk that `tidemill demo` runs. As MODULE:APP, it is `tidemill.demo:app`."""

from tidemill.demo._order_desk import app

__all__ = ["app"]
