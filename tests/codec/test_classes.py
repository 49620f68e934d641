import subprocess
import sys

import pytest

from tests.support.versions import version
from tidemill.codec import dumps, loads, register
from tidemill.errors import EncodeError


def round_trip(value):
    """Twice, as the first use of a class takes the general path and the second the compiled."""
    first, second = loads(dumps(value)), loads(dumps(value))
    assert type(first) is type(second) is type(value)
    assert dumps(first) == dumps(second) == dumps(value)
    return second


def test_classes_named_in_annotations_come_along():
    source = """
        from typing_extensions import TypedDict
        class Size(enum.IntEnum):
            S = 1
        class Point(NamedTuple):
            x: int
            y: int = 0
        class Note:
            text: str
            kind: ClassVar[str] = "note"
            def __init__(self, text): self.text = text
        class Extra(TypedDict):
            at: Point
        @dataclass
        class Box:
            size: "Size | None"
            notes: Sequence[Note]
            extra: Extra
        @register
        class Cart(BaseModel):
            boxes: dict[str, list[Box]]
            model_config = ConfigDict(arbitrary_types_allowed=True)
    """
    with version(source) as shop:
        box = shop.Box(shop.Size.S, [shop.Note("a")], {"at": shop.Point(1)})
        payload, alone = dumps(shop.Cart(boxes={"k": [box]})), dumps(shop.Size.S)
    with version(source) as shop:
        assert loads(alone) is shop.Size.S
        [box] = round_trip(loads(payload)).boxes["k"]
        assert (box.size, box.notes[0].text, box.extra["at"].x) == (shop.Size.S, "a", 1)


def test_an_unregistered_class_says_how_to_register_it():
    with version("class Cart(BaseModel): n: int = 1") as shop:
        with pytest.raises(EncodeError, match=r"call tidemill.codec.register\(Cart\)"):
            dumps(shop.Cart())
        assert round_trip(register(shop.Cart)()).n == 1


@pytest.mark.parametrize("cls", [int, object, "Cart", type("Bare", (), {}), ValueError])
def test_register_refuses_what_it_cannot_store(cls):
    with pytest.raises(TypeError, match="cannot be registered"):
        register(cls)


def test_an_attribute_with_no_annotation_is_not_dropped_in_silence():
    with version("@register\nclass Note: text: str") as shop:
        note = shop.Note()
        with pytest.raises(EncodeError, match="'text' is not set"):
            dumps(note)
        note.text, note.other = "a", 1
        with pytest.raises(EncodeError, match="'other' would be lost"):
            dumps(note)


def test_validators_and_post_init_do_not_change_a_value_again():
    with version("""
        class Login(BaseSerialization):
            secret: str = Field(max_length=3)
            trail: list[str] = []
            _length: int = PrivateAttr(0)
            @field_validator("secret")
            @classmethod
            def hashed(cls, value): return f"hash({value})"
            @model_validator(mode="after")
            def measured(self):
                self._length = len(self.secret)
                self.trail.append("checked")
                return self
        @register
        @dataclass
        class Price:
            cents: int
            def __post_init__(self):
                self.cents *= 100
                self.ready = True
    """) as shop:
        login = round_trip(shop.Login(secret="abc"))
        assert (login.secret, login.trail, login._length) == ("hash(abc)", ["checked"], 9)
        price = round_trip(shop.Price(2))
        assert (price.cents, price.ready) == (200, True)


def test_pydantic_features_keep_their_values():
    with version("""
        import functools
        class Mode(enum.Enum):
            ON = "on"
        class Row(BaseSerialization):
            model_config = ConfigDict(extra="allow", use_enum_values=True, frozen=True)
            user_id: int = Field(0, alias="userId")
            parsed: Json[list[int]]
            mode: Mode
            hidden: str = Field("", exclude=True)
            ratio: float = 0
            sloppy: int = None
            @functools.cached_property
            def doubled(self): return self.user_id * 2
        Ids = register(RootModel[list[int]])
    """) as shop:
        row = shop.Row(userId=7, parsed="[1]", mode="on", hidden="h", more={1, 2})
        assert row.doubled == 14
        assert round_trip(row) == row
        assert (round_trip(row).more, type(round_trip(row).ratio)) == ({1, 2}, int)
        assert round_trip(shop.Ids([1])).root == [1]


def test_dataclass_features_keep_their_values():
    with version("""
        import pydantic
        T = TypeVar("T")
        Id = NewType("Id", int)
        class Tone(enum.StrEnum):
            WARM = "warm"
        @pydantic.dataclasses.dataclass(frozen=True)
        class Checked:
            n: int = Field(1, ge=0)
        @register
        @dataclass(kw_only=True)
        class Page(Generic[T]):
            items: list[T]
            seed: dataclasses.InitVar[int] = 0
            limit: Final[int] = 5
            owner: Id = Id(1)
            counts: dict[Tone, Checked] = field(default_factory=dict)
            size: int = field(init=False, default=0)
            later: "NotImported | None" = None
            def __post_init__(self, seed): self.size = seed
    """) as shop:
        page = shop.Page[str](items=["a"], seed=3, counts={shop.Tone.WARM: shop.Checked(2)})
        assert repr(round_trip(page)) == repr(page)


def test_generic_and_recursive_models():
    source = """
        T = TypeVar("T")
        class Box(BaseSerialization, Generic[T]):
            item: T
        class Node(BaseSerialization):
            children: list["Node"] = []
            box: Box[date] | None = None
    """
    with version(source) as shop:
        tree = shop.Node(children=[shop.Node(box={"item": "2026-01-02"})])
        assert round_trip(tree) == tree
        payload = dumps(round_trip(shop.Box[bytes](item=b"a")))
    with version(source) as shop:
        assert loads(payload) == shop.Box(item=b"a")


def test_more_classes_than_one_byte_of_marker_holds():
    with version(
        "\n".join(f"@register\n@dataclass\nclass C{n}: x: int" for n in range(70))
    ) as shop:
        objects = [getattr(shop, f"C{n}")(n) for n in range(70)] * 2
        assert round_trip(objects) == objects


SCRIPT = """
import sys
from dataclasses import dataclass
from tidemill.codec import dumps, loads, register
from tidemill.models import BaseSerialization

@dataclass
class Line:
    sku: str

class Order(BaseSerialization):
    line: Line

def main():
    order = Order(line=Line("a"))
    if len(sys.argv) > 1:
        assert loads(bytes.fromhex(sys.argv[1])) == order
    print(dumps(order).hex())

if __name__ == "__main__":
    main()
"""


@pytest.mark.parametrize("module", ["desk", "store.desk"])
def test_a_class_of_a_script_is_found_when_the_file_is_imported(tmp_path, module):
    file = tmp_path / f"{module.replace('.', '/')}.py"
    file.parent.mkdir(exist_ok=True)
    file.write_text(SCRIPT)

    def python(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True)

    imported = python("-c", f"import {module}; {module}.main()", python(file))
    assert python(file, imported)
