"""Straight-line readers and writers for the usual case, where every value has its exact type.

The source is built from local classes only, and even their names enter it only as `repr`s.
Each function gives up on anything unusual, and the general code then deals with it.
"""

from collections.abc import Callable
from dataclasses import is_dataclass
from enum import Enum
from inspect import isabstract
from typing import Any

import msgpack
from pydantic import BaseModel

from tidemill.codec._fields import LocalField
from tidemill.codec._instances import KEPT_KEY, assemble, find_member, take_apart
from tidemill.codec._types import TypeSpec
from tidemill.models._copy import set_dict, set_extra, set_fields_set, set_private

Read = Callable[[list[Any]], Any]
Write = Callable[[Any, msgpack.ExtType], list[Any] | None]

# msgpack writes these by itself, as something that would not come back the same.
IMPOSTORS = frozenset({msgpack.ExtType, msgpack.Timestamp, bytearray, memoryview})
NEEDS_LOOK = IMPOSTORS | {list, dict}


class Unusual(Exception):
    """The payload needs the general reader."""


def has_no_impostor(value: Any) -> bool:
    """For a value whose type is in `NEEDS_LOOK`. Other containers are seen by the pack hook."""
    if type(value) is dict:
        if not IMPOSTORS.isdisjoint(map(type, value)):
            return False
        value = value.values()
    elif type(value) is not list:
        return False
    for item in value:  # noqa: SIM110 (a generator costs twice as much)
        if type(item) in NEEDS_LOOK and not has_no_impostor(item):
            return False
    return True


class _Source:
    def __init__(self, *, writing: bool) -> None:
        self._writing = writing
        self._scope: dict[str, Any] = {}

    def constant(self, value: object) -> str:
        name = f"c{len(self._scope)}"
        self._scope[name] = value
        return name

    def function(self, parameters: str, *lines: str) -> Any:
        exec("\n    ".join([f"def function({parameters}):", *lines]), self._scope)
        return self._scope["function"]

    def test_fields(self, fields: list[LocalField]) -> str:
        tests = [self.test(field.spec, f"v{i}") for i, field in enumerate(fields)]
        tests += [f"{self.constant(f.in_bounds)}(v{i})" for i, f in enumerate(fields) if f.bounds]
        return " and ".join(tests) or "True"

    def test(self, spec: TypeSpec, v: str) -> str:
        """An expression that is true if the variable `v` is exactly a `spec`."""
        cls = self.constant(spec.cls)
        match spec.kind:
            case "any" if self._writing:
                look, clean = self.constant(NEEDS_LOOK), self.constant(has_no_impostor)
                return f"(type({v}) not in {look} or {clean}({v}))"
            case "any":
                return "True"
            case "leaf":
                return f"{v} is None" if spec.cls is type(None) else f"type({v}) is {cls}"
            case "class":
                return f"{cls} in type({v}).__mro__"
            case "literal":
                kind = type(spec.values[0]) if spec.values else object
                same = tuple(value for value in spec.values if type(value) is kind)
                return f"(type({v}) is {self.constant(kind)} and {v} in {self.constant(same)})"
            case "union":
                return f"({' or '.join(self.test(arg, v) for arg in spec.args)})"
            case "fixed":
                places = [self.test(arg, f"{v}[{i}]") for i, arg in enumerate(spec.args)]
                return (
                    f"(type({v}) is tuple and len({v}) == {len(places)} and {' and '.join(places)})"
                )
        loop = "for a, b in v.items():" if spec.kind == "dict" else "for a in v:"
        tests = " and ".join(map(self.test, spec.args, "ab"))
        each = self.function("v", loop, f"    if not ({tests}): return False", "return True")
        return f"(type({v}) is {cls} and (not {v} or {self.constant(each)}({v})))"


def compile_writer(cls: type, fields: tuple[LocalField, ...]) -> Write:
    """A function from an object and its marker to its row, or to `None` if it is unusual."""
    if issubclass(cls, Enum):
        return lambda member, marker: [marker, *take_apart(member, ()).values()]
    source = _Source(writing=True)
    stored = sorted(fields, key=lambda field: field.name)
    if issubclass(cls, BaseModel):
        extras = " or obj.__pydantic_extra__" if cls.model_config.get("extra") == "allow" else ""
        lines = ["d = obj.__dict__", f"if len(d) != {len(stored)}{extras}: return None"]
        lines += [f"v{i} = d[{field.name!r}]" for i, field in enumerate(stored)]
    elif is_dataclass(cls):
        lines = [f"if {KEPT_KEY!r} in getattr(obj, '__dict__', ()): return None"]
        lines += [f"v{i} = getattr(obj, {field.name!r})" for i, field in enumerate(stored)]
    else:
        return lambda obj, marker: None
    row = "".join(f", v{i}" for i in range(len(stored)))
    lines.append(f"if {source.test_fields(stored)}: return [marker{row}]")
    write: Write = source.function("obj, marker", *lines)
    return write


def compile_reader(cls: type, fields: tuple[LocalField, ...]) -> Read:
    """A function from a row with this class's own definition to the object."""
    if issubclass(cls, Enum):
        return _enum_reader(cls)
    source = _Source(writing=False)
    c = source.constant
    stored = sorted(fields, key=lambda field: field.name)
    values = "{" + ", ".join(f"{f.name!r}: v{stored.index(f)}" for f in fields) + "}"
    lines = [
        "_, " + "".join(f"v{i}, " for i in range(len(stored))) + "= row",
        f"if not ({source.test_fields(stored)}): raise {c(Unusual)}",
    ]
    if issubclass(cls, BaseModel) and not (cls.__pydantic_post_init__ or isabstract(cls)):
        lines += [
            f"obj = {c(object.__new__)}({c(cls)})",
            f"{c(set_dict)}(obj, {values})",
            f"{c(set_fields_set)}(obj, {c({field.name for field in fields})}.copy())",
            f"{c(set_extra)}(obj, {'{}' if cls.model_config.get('extra') == 'allow' else None})",
            f"{c(set_private)}(obj, None)",
            "return obj",
        ]
    else:
        lines.append(f"return {c(assemble)}({c(cls)}, {values})")
    read: Read = source.function("row", *lines)
    return read


def _enum_reader(cls: type[Enum]) -> Read:
    def read(row: list[Any]) -> Enum:
        _, name, value = row
        member = find_member(cls, name, value)
        if member is None:
            raise Unusual
        return member

    return read
