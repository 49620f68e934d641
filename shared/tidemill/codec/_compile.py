"""Straight-line readers and writers for the usual case, where every value has its exact type.

The source is built from local classes only, and even their names enter it only as `repr`s.
Anything unusual is handed to the general code.
"""

from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from enum import Enum
from inspect import isabstract
from typing import Any

from pydantic import BaseModel

from tidemill.codec._fields import LocalField
from tidemill.codec._instances import KEPT_KEY, assemble, find_member, take_apart
from tidemill.codec._types import TypeSpec
from tidemill.models._copy import set_dict, set_extra, set_fields_set, set_private
from tidemill.models._registry import registry

Read = Callable[[list[Any]], Any]
Write = Callable[[Any, Any], Any]  # Of a value and the `WriteMetaContext`.

NATIVE_TYPES = frozenset({type(None), bool, int, float, str, bytes})


class Unusual(Exception):
    """The payload needs the general reader."""


class _Source:
    def __init__(self) -> None:
        self._scope: dict[str, Any] = {}

    def constant(self, value: object) -> str:
        name = f"c{len(self._scope)}"
        self._scope[name] = value
        return name

    def function(self, parameters: str, lines: Iterable[str]) -> Any:
        exec("\n    ".join([f"def function({parameters}):", *lines]), self._scope)
        return self._scope["function"]

    def test(self, spec: TypeSpec, v: str, *, native: bool = False) -> str:
        """An expression: is `v` exactly a `spec`, and if `native`, ready for msgpack as it is?"""
        if native and not _may_be_native(spec):
            return "False"
        c = self.constant
        match spec.kind:
            case "any":
                return f"type({v}) in {c(NATIVE_TYPES)}" if native else "True"
            case "leaf":
                return f"{v} is None" if spec.cls is type(None) else f"type({v}) is {c(spec.cls)}"
            case "class":
                family = {cls for cls in list(registry.names) if spec.cls in cls.__mro__}
                return f"type({v}) in {c(family)}"
            case "literal":
                kind = type(spec.values[0]) if spec.values else object
                same = {value for value in spec.values if type(value) is kind}
                return f"(type({v}) is {c(kind)} and {v} in {c(same)})"
            case "union":
                return f"({' or '.join(self.test(arg, v, native=native) for arg in spec.args)})"
            case "fixed":
                tests = [f"type({v}) is tuple", f"len({v}) == {len(spec.args)}"]
                tests += [self.test(arg, f"{v}[{i}]") for i, arg in enumerate(spec.args)]
                return f"({' and '.join(tests)})"
        if spec.kind == "dict" and spec.args[1].kind == "any" and not native:
            loop, parts = "for a in v:", spec.args[:1]
        else:
            loop, parts = "for a, b in v.items():" if spec.cls is dict else "for a in v:", spec.args
        tests = [self.test(arg, "ab"[i], native=native) for i, arg in enumerate(parts)]
        body = [loop, f"    if not ({' and '.join(tests)}): return False", "return True"]
        return f"(type({v}) is {c(spec.cls)} and (not {v} or {c(self.function('v', body))}({v})))"

    def test_field(self, field: LocalField, v: str, *, native: bool = False) -> str:
        test = self.test(field.spec, v, native=native)
        return f"{test} and {self.constant(field.in_bounds)}({v})" if field.bounds else test


def _may_be_native(spec: TypeSpec) -> bool:
    if spec.kind == "literal":
        return bool(spec.values) and type(spec.values[0]) in NATIVE_TYPES
    if spec.kind in ("items", "dict"):
        return spec.cls in (list, dict) and all(map(_may_be_native, spec.args))
    return spec.kind in ("any", "union") or spec.cls in NATIVE_TYPES


def compile_writer(cls: type, fields: Iterable[LocalField], packed: bytes) -> Write:
    """A function from an object to its row. `packed` is the class's definition."""
    if issubclass(cls, Enum):
        return lambda member, context: [context.marker(packed), *take_apart(member, ()).values()]
    source = _Source()
    stored = sorted(fields, key=lambda field: field.name)
    if issubclass(cls, BaseModel):
        extras = " or obj.__pydantic_extra__" if cls.model_config.get("extra") == "allow" else ""
        lines = ["d = obj.__dict__", f"if len(d) != {len(stored)}{extras}:"]
        get = "d[{!r}]"
    elif is_dataclass(cls):
        lines = [f"if {KEPT_KEY!r} in getattr(obj, '__dict__', ()):"]
        get = "getattr(obj, {!r})"
    else:
        return lambda obj, context: context.lower_object(obj)
    lines += [
        "    return context.lower_object(obj)",
        f"marker = context.get({packed!r}) or context.marker({packed!r})",
    ]
    for i, field in enumerate(stored):
        lines += [f"v{i} = {get.format(field.name)}", *_lower_field(source, field, f"v{i}")]
    lines.append(f"return [marker{''.join(f', v{i}' for i in range(len(stored)))}]")
    write: Write = source.function("obj, context", lines)
    return write


def _lower_field(source: _Source, field: LocalField, v: str) -> list[str]:
    general = [
        f"if not ({source.test_field(field, v)}): {source.constant(field)}.fit({v}, subtypes=True)",
        f"{v} = context.lower({v})",
    ]
    if field.spec.kind == "dict" and not field.bounds:
        keys = source.test(field.spec.args[0], "a", native=True)
        items = source.test(field.spec.args[1], "b", native=True)
        return [
            f"if type({v}) is not dict:",
            *_indent(general),
            f"elif {v}:",
            f"    for a in {v}:",
            f"        b = {v}[a]",
            f"        if not ({keys} and {items}):",
            *_indent([*general, "break"], 3),
        ]
    members = field.spec.args if field.spec.kind == "union" else (field.spec,)
    match [member.args[0] for member in members if member.cls is list]:
        case [TypeSpec(kind="class") as item] if not field.bounds:
            # Only classes that fit enter `writers`, so finding a writer is the type check too.
            writers, spec = source.constant({}), source.constant(item)
            return [
                f"if type({v}) is list:",
                f"    items, {v} = {v}, []",
                "    for a in items:",
                f"        try: write = {writers}[type(a)]",
                f"        except KeyError: write = context.admit(a, {spec}, {writers})",
                f"        {v}.append(write(a, context))",
                f"elif not ({source.test_field(field, v, native=True)}):",
                *_indent(general),
            ]
    return [f"if not ({source.test_field(field, v, native=True)}):", *_indent(general)]


def _indent(lines: list[str], levels: int = 1) -> list[str]:
    return ["    " * levels + line for line in lines]


def compile_reader(cls: type, fields: Iterable[LocalField]) -> Read:
    """A function from a row with this class's own definition to the object."""
    if issubclass(cls, Enum):
        return _enum_reader(cls)
    source = _Source()
    c = source.constant
    fields = list(fields)
    variables = {name: f"v{i}" for i, name in enumerate(sorted(field.name for field in fields))}
    values = "{" + ", ".join(f"{f.name!r}: {variables[f.name]}" for f in fields) + "}"
    lines = ["_, " + "".join(f"{v}, " for v in variables.values()) + "= row"]
    for field in fields:
        v = variables[field.name]
        lines.append(f"if not ({source.test_field(field, v)}): {c(field)}.fit({v}, subtypes=True)")
    if issubclass(cls, BaseModel) and not (cls.__pydantic_post_init__ or isabstract(cls)):
        lines += [
            f"obj = {c(object.__new__)}({c(cls)})",
            f"{c(set_dict)}(obj, {values})",
            f"{c(set_fields_set)}(obj, {c(set(variables))}.copy())",
            f"{c(set_extra)}(obj, {'{}' if cls.model_config.get('extra') == 'allow' else None})",
            f"{c(set_private)}(obj, None)",
            "return obj",
        ]
    else:
        lines.append(f"return {c(assemble)}({c(cls)}, {values})")
    read: Read = source.function("row", lines)
    return read


def _enum_reader(cls: type[Enum]) -> Read:
    def read(row: list[Any]) -> Enum:
        _, name, value = row
        member = find_member(cls, name, value)
        if member is None:
            raise Unusual
        return member

    return read
