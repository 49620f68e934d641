"""From a value to a payload: it is lowered to what msgpack knows, then packed in one call."""

from functools import lru_cache
from typing import Any

from msgpack import ExtType, Packer, packb

from tidemill.codec._classes import Plan, resolver
from tidemill.codec._compile import NATIVE_TYPES, Write
from tidemill.codec._convert import Mismatch, convert
from tidemill.codec._definitions import ClassDef, FieldDef, Record, class_markers, pack_definition
from tidemill.codec._faults import checked_fields, explain
from tidemill.codec._frame import is_too_deep, seal, too_deep_message
from tidemill.codec._instances import kept_by
from tidemill.codec._plain import in_fixed_order
from tidemill.codec._scalars import COLLECTION_CODES, OBJECT_CODE, SCALAR_BY_TYPE
from tidemill.codec._types import TypeSpec

_COLLECTION_MARKERS = {kind: ExtType(code, b"") for kind, code in COLLECTION_CODES.items()}
_MAX_POOLED_BYTES = 1 << 20


class WriteMetaContext(dict[bytes, ExtType]):
    """For each packed definition in the payload so far, the marker that refers back to it.

    Values must be lowered in the order in which they are written.
    """

    __slots__ = ()

    def marker(self, definition: bytes) -> ExtType:
        if definition in self:
            return self[definition]
        first, self[definition] = _markers(len(self), definition)
        return first

    def lower(self, value: Any) -> Any:
        kind = type(value)
        if kind in NATIVE_TYPES:
            return value
        if plan := resolver.plans.get(kind):
            return plan.write(value, self)
        if kind is list:
            return self._lower_items(value)
        if kind is dict:
            return self._lower_dict(value)
        if kind in SCALAR_BY_TYPE:
            return _extension(value)
        if marker := _COLLECTION_MARKERS.get(kind):
            return [marker, *self._lower_items(value if kind is tuple else in_fixed_order(value))]
        if kind is Record:
            marker = self.marker(pack_definition(value.definition))
            return [marker, *self._lower_items(value.values)]
        return self.lower_object(value)

    def lower_object(self, obj: object) -> Any:
        """The general way, for an object that no compiled writer takes."""
        plan = resolver.plan_for(type(obj))
        if plan is None:
            raise TypeError(f"{type(obj).__name__} is not registered")
        return self.lower(_to_record(obj, plan))

    def admit(self, item: object, spec: TypeSpec, writers: dict[type, Write]) -> Write:
        """The writer for an item of a list of `spec`, noted in `writers` if its class fits."""
        convert(item, spec, subtypes=True)
        plan = resolver.plan_for(type(item))
        if plan is None or not isinstance(item, spec.cls):
            return lambda item, context: context.lower(item)
        writers[type(item)] = plan.write
        return plan.write

    def _lower_items(self, items: Any) -> Any:
        if NATIVE_TYPES.issuperset(map(type, items)):
            return items
        return [self.lower(item) for item in items]

    def _lower_dict(self, value: dict[Any, Any]) -> dict[Any, Any]:
        if not NATIVE_TYPES.issuperset(map(type, value)):
            return {_Key(self.lower(key)): self.lower(item) for key, item in value.items()}
        if NATIVE_TYPES.issuperset(map(type, value.values())):
            return value
        return {key: self.lower(item) for key, item in value.items()}


class _Key:
    """Lets a row, which is a list, be the key of a dict."""

    __slots__ = ("lowered",)

    def __init__(self, lowered: Any) -> None:
        self.lowered = lowered


def _extension(value: Any) -> ExtType:
    scalar = SCALAR_BY_TYPE[type(value)]
    return ExtType(scalar.code, scalar.to_bytes(value))


def _replace(value: "_Key | int") -> Any:
    """What msgpack writes for a key, and for an integer beyond 64 bits."""
    lowered = value.lowered if isinstance(value, _Key) else value
    too_large = type(lowered) is int and not -(2**63) <= lowered < 2**64
    return _extension(lowered) if too_large else lowered


@lru_cache(maxsize=512)
def _markers(class_id: int, definition: bytes) -> tuple[ExtType, ExtType]:
    first, later = class_markers(class_id)
    return ExtType(OBJECT_CODE, first + definition), ExtType(OBJECT_CODE, later)


def _to_record(obj: object, plan: Plan) -> Record:
    """The object's fields, its extras, and all that it kept from the payload that it came from."""
    values, kept = checked_fields(obj, plan), kept_by(obj)
    definition = plan.definition
    if kept or len(values) > len(plan.fields):
        fields = {name: FieldDef(name, "any") for name in values} | {**definition.fields_by_name}
        for field, value in kept.fields.items() if kept else ():
            if field.name in plan.fields or field.name not in values:
                fields[field.name], values[field.name] = field, value
        identity = (kept and kept.identity) or definition
        definition = _definition(identity.tag, identity.ancestors, tuple(fields.values()))
    return Record(definition, [values[field.name] for field in definition.fields])


_definition = lru_cache(maxsize=64)(ClassDef)

# A packer is taken out while in use, so that threads never share one.
_idle: list[Packer] = []


def dumps(value: object) -> bytes:
    """Encode a value. Raises `EncodeError`, with the path to any part that cannot be stored."""
    try:
        packer = _idle.pop()
    except IndexError:
        packer = Packer(default=_replace, strict_types=True)
    try:
        lowered = WriteMetaContext().lower(value)
        try:
            body = packer.pack(lowered)
        except UnicodeEncodeError:  # Lone surrogates are rare, and allowing them slows all text.
            body = packb(lowered, default=_replace, unicode_errors="surrogatepass")
    except (Mismatch, TypeError, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise explain(value, error) from None
    if len(body) <= _MAX_POOLED_BYTES:
        _idle.append(packer)
    if is_too_deep(body):
        raise explain(value, ValueError(f"it is {too_deep_message()}"))
    return seal(body)
