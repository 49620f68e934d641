"""From a value to a payload."""

from functools import lru_cache
from typing import Any

from msgpack import ExtType, Packer

from tidemill.codec._classes import Plan, resolver
from tidemill.codec._compile import NEEDS_LOOK, Write, has_no_impostor
from tidemill.codec._definitions import ClassDef, FieldDef, Record, class_markers, pack_definition
from tidemill.codec._faults import checked_fields, explain
from tidemill.codec._frame import is_too_deep, seal, too_deep_message
from tidemill.codec._instances import kept_by
from tidemill.codec._plain import in_fixed_order
from tidemill.codec._scalars import COLLECTION_CODES, OBJECT_CODE, SCALAR_BY_TYPE

_COLLECTION_MARKERS = {kind: ExtType(code, b"") for kind, code in COLLECTION_CODES.items()}
_MAX_POOLED_BYTES = 1 << 20


class WriteMetaContext:
    """The class ids of the payload being written, and the packer that writes it."""

    __slots__ = ("_ids", "_pack", "_writers")

    def __init__(self, unicode_errors: Any = None) -> None:
        self._ids: dict[bytes, int] = {}
        self._writers: dict[type, tuple[Write, ExtType]] = {}
        self._pack = Packer(
            default=self._replace, strict_types=True, unicode_errors=unicode_errors
        ).pack

    def pack(self, value: object) -> bytes:
        if type(value) in NEEDS_LOOK:
            _refuse_impostors(value)
        body = self._pack(value)
        self._ids.clear()
        self._writers.clear()
        return body

    def _replace(self, value: Any) -> Any:
        """What msgpack writes in place of a value that it does not know."""
        kind = type(value)
        if kind in self._writers:
            write, marker = self._writers[kind]
            return write(value, marker) or self._unusual_row(value)
        plan = resolver.plans.get(kind)
        if plan is None:
            return self._replace_other(value)
        if not self._ids:
            row = plan.write(value, plan.opening_marker)
            if row:
                self._ids[plan.packed] = 0
        elif row := plan.write(value, plan.opening_marker):
            row[0] = self._marker(plan.packed)
        if not row:
            return self._unusual_row(value)
        self._writers[kind] = (plan.write, _later_marker(self._ids[plan.packed]))
        return row

    def _replace_other(self, value: Any) -> Any:
        kind = type(value)
        if scalar := SCALAR_BY_TYPE.get(kind):
            return ExtType(scalar.code, scalar.to_bytes(value))
        if marker := _COLLECTION_MARKERS.get(kind):
            items = list(value) if kind is tuple else in_fixed_order(value)
            _refuse_impostors(items)
            return [marker, *items]
        if kind is Record:
            return [self._marker(pack_definition(value.definition)), *value.values]
        return self._unusual_row(value)

    def _unusual_row(self, obj: object) -> list[Any]:
        plan = resolver.plan_for(type(obj))
        if plan is None:
            raise TypeError(f"{type(obj).__name__} is not registered")
        record = _to_record(obj, plan)
        _refuse_impostors(record.values)
        return [self._marker(pack_definition(record.definition)), *record.values]

    def _marker(self, definition: bytes) -> ExtType:
        if definition in self._ids:
            return _later_marker(self._ids[definition])
        class_id = self._ids[definition] = len(self._ids)
        return ExtType._make((OBJECT_CODE, class_markers(class_id)[0] + definition))


@lru_cache(maxsize=1024)
def _later_marker(class_id: int) -> ExtType:
    return ExtType(OBJECT_CODE, class_markers(class_id)[1])


def _refuse_impostors(value: object) -> None:
    if not has_no_impostor(value):
        raise TypeError("it holds a buffer or a msgpack extension")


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

# Taken and put back whole, so that threads and nested calls never share a context.
_idle: list[WriteMetaContext] = []


def dumps(value: object) -> bytes:
    """Encode a value. Raises `EncodeError`, with the path to any part that cannot be stored."""
    try:
        context = _idle.pop()
    except IndexError:
        context = WriteMetaContext()
    try:
        try:
            body = context.pack(value)
        except UnicodeEncodeError:  # Lone surrogates are rare, and allowing them slows all text.
            body = WriteMetaContext("surrogatepass").pack(value)
        else:
            if len(body) <= _MAX_POOLED_BYTES:
                _idle.append(context)
    except (TypeError, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise explain(value, error) from None
    if is_too_deep(body):
        raise explain(value, ValueError(f"it is {too_deep_message()}"))
    return seal(body)
