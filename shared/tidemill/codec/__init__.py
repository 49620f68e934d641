"""The type-meta format: values as bytes that older and newer code can both read."""

from tidemill.codec._classes import register
from tidemill.codec._definitions import ClassDef, FieldDef
from tidemill.codec._reader import loads
from tidemill.codec._writer import dumps

__all__ = ["ClassDef", "FieldDef", "dumps", "loads", "register"]
