"""Storable values, and a comparison that tells apart all that `==` does not."""

from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from tests.codec.samples import Access, Line, Order, Stage
from tidemill.models import Msg, TextBlock

quick = settings(
    max_examples=150,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

text = st.text(st.characters(), max_size=8) | st.sampled_from(
    ["\ud83d\ude00", "\udc80", "__module_class_name", "builtins.tuple", "value"]
)
zones = st.sampled_from(
    [None, timezone(timedelta(0)), timezone(timedelta(seconds=-61), "a)"), ZoneInfo("Asia/Tokyo")]
)
leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.sampled_from([2**63, 2**64, -(2**63) - 1, 7**900]),
    st.floats(),
    text,
    st.binary(max_size=8),
    st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=zones),
    st.dates(),
    st.times(timezones=zones),
    st.timedeltas(),
    st.decimals().filter(lambda number: not number.is_snan()),
    st.uuids(),
    st.sampled_from([*Stage, Access(0), Access(3)]),
    st.builds(Line, text, st.integers()),
)
keys = st.recursive(
    leaves, lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=3), max_leaves=4
)


def _containers(inner):
    named = st.dictionaries(st.sampled_from(["a", "id", "__module_class_name"]), inner, max_size=3)
    content = text | st.lists(st.builds(TextBlock, text=text), max_size=2)
    msgs = st.builds(Msg, st.just("ana"), content, st.just("user"), metadata=named)
    return st.one_of(
        st.lists(inner, max_size=4),
        st.lists(inner, max_size=4).map(tuple),
        st.sets(keys, max_size=4),
        st.dictionaries(keys, inner, max_size=3),
        named,
        msgs,
        msgs.map(Msg.to_dict),
        st.builds(Order, lines=st.just([]), stage=st.sampled_from(Stage), notes=named),
    )


values = st.recursive(leaves | keys, _containers, max_leaves=10)


def exact(value):
    """Equal only for the same types, NaNs, zones, folds and order of keys."""
    kind = type(value)
    if kind in (list, tuple):
        return kind.__name__, [exact(item) for item in value]
    if kind in (set, frozenset):
        return kind.__name__, sorted(repr(exact(item)) for item in value)
    if kind is dict:
        return "dict", [(exact(key), exact(item)) for key, item in value.items()]
    if isinstance(value, BaseModel):
        return kind.__name__, exact(dict(value))
    if kind is int:
        return "int", hex(value)
    return kind.__name__, repr(value)
