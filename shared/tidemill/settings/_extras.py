"""The error for an optional dependency that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from tidemill.errors import ConfigError


class MissingExtra(ConfigError, ImportError):
    pass


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wraps the imports that `feature` takes from the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{feature} needs the '{extra}' extra ({error.name} is not installed); "
            f"install Tidemill with it: pip install '.[{extra}]' in its checkout"
        ) from None
