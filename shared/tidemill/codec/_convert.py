"""Fitting a value to a declared type, when that loses nothing."""

from decimal import Decimal
from enum import Enum
from typing import Any

from tidemill.codec._types import TypeSpec, type_name
from tidemill.models._registry import registry

# Order matters in a list or tuple, so neither becomes a set.
_SOURCES: dict[type, tuple[type, ...]] = {
    list: (list, tuple, set, frozenset),
    tuple: (list, tuple, set, frozenset),
    set: (set, frozenset),
    frozenset: (set, frozenset),
}
_NUMBER_SOURCES: dict[type, tuple[type, ...]] = {
    int: (bool, float, Decimal),
    float: (bool, int),
    Decimal: (int,),
}
_MAX_DIGITS = 4300


class Mismatch(Exception):
    """`value`, which may be a part of what was asked about, does not fit."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __str__(self) -> str:
        name, value = type_name(type(self.value)), self.value
        if isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 256):
            return f"the {name} {value!r}"
        return "None" if value is None else f"a value of type {name}"


def convert(value: Any, spec: TypeSpec, *, subtypes: bool = False) -> Any:
    """`value` as a `spec`. With `subtypes`, what a type checker would accept is left as it is."""
    match spec.kind:
        case "any":
            return value
        case "leaf":
            return _to_leaf(value, spec.cls, subtypes)
        case "literal":
            return _to_choice(value, spec.values)
        case "class":
            return _to_class(value, spec.cls)
        case "union":
            return _to_union(value, spec.args, subtypes)
        case "dict" if type(value) is dict:
            keys, items = spec.args
            return {
                convert(key, keys, subtypes=subtypes): convert(item, items, subtypes=subtypes)
                for key, item in value.items()
            }
        case "items" if type(value) in _SOURCES[spec.cls]:
            return spec.cls([convert(item, spec.args[0], subtypes=subtypes) for item in value])
        case "fixed" if type(value) in (list, tuple) and len(value) == len(spec.args):
            pairs = zip(value, spec.args, strict=True)
            return tuple(convert(item, arg, subtypes=subtypes) for item, arg in pairs)
    raise Mismatch(value)


def _to_leaf(value: Any, cls: type, subtypes: bool) -> Any:
    if type(value) is cls:
        return value
    if subtypes and isinstance(value, (int, float) if cls is float else cls):
        return value
    if isinstance(value, Enum) and type(value.value) is cls:
        return value.value
    if type(value) in _NUMBER_SOURCES.get(cls, ()):
        try:
            if not (isinstance(value, Decimal) and value.adjusted() > _MAX_DIGITS):
                converted = cls(value)
                if converted == value:
                    return converted
        except (ArithmeticError, ValueError):
            pass
    raise Mismatch(value)


def _to_choice(value: Any, choices: tuple[Any, ...]) -> Any:
    bare = value.value if isinstance(value, Enum) else value
    for choice in choices:
        if choice is value:
            return choice
    for choice in choices:
        if isinstance(choice, Enum) and isinstance(value, Enum):
            continue
        wanted = choice.value if isinstance(choice, Enum) else choice
        if type(wanted) is type(bare) and wanted == bare:
            return choice
    raise Mismatch(value)


def _to_class(value: Any, cls: type) -> Any:
    if isinstance(value, cls):
        return value
    # After a reload, or in a script that is also imported, two classes stand for one.
    tag = registry.names[cls].tag
    if any(base in registry.names and type_name(base) == tag for base in type(value).__mro__):
        return value
    if issubclass(cls, Enum):
        return _to_choice(value, tuple(cls))
    raise Mismatch(value)


def _to_union(value: Any, members: tuple[TypeSpec, ...], subtypes: bool) -> Any:
    converted = []
    culprit = Mismatch(value)
    for member in members:
        try:
            converted.append(convert(value, member, subtypes=subtypes))
        except Mismatch as mismatch:
            if mismatch.value is not value:
                culprit = mismatch
    if not converted:
        raise culprit
    return next((result for result in converted if _same_types(result, value)), converted[0])


def _same_types(left: Any, right: Any) -> bool:
    if left is right:
        return True
    if type(left) is not type(right):
        return False
    if type(left) is dict:
        return _same_types(list(left.items()), list(right.items()))
    if type(left) in (list, tuple):
        return all(map(_same_types, left, right))
    if type(left) in (set, frozenset):
        return set(map(type, left)) == set(map(type, right))
    return True
