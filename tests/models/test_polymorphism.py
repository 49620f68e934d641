import abc
import copy
import sys
from datetime import date
from typing import Annotated, Generic, Literal, TypeVar

import pytest
from pydantic import (
    BaseModel,
    Field,
    TypeAdapter,
    ValidationError,
    computed_field,
    model_serializer,
    model_validator,
)

from tests.support.versions import version
from tidemill.models import BaseSerialization

TAG = "__module_class_name"
T = TypeVar("T")


class Pet(BaseSerialization, is_polymorphic_base=True):
    name: str


class Dog(Pet, type_tag="pets.dog", tag_aliases=["pets.hound"]):
    kind: Literal["dog"] = "dog"
    born: date = date(2026, 1, 2)


class Cat(Pet):
    kind: Literal["cat"] = "cat"
    friend: Pet | None = None
    kittens: list["Cat"] = Field(default_factory=list)


class Toy(BaseSerialization):
    name: str


class Box(BaseSerialization, Generic[T]):
    item: T


class Home(BaseModel):
    first: Pet
    maybe: Pet | None
    by_room: dict[str, list[Pet]]
    either: int | Toy | Pet
    chosen: Annotated[Dog | Cat, Field(discriminator="kind")]
    boxed: Box[Pet]
    anything: BaseSerialization


REX = Dog(name="Rex")
TOM = Cat(name="Tom", friend=REX, kittens=[Cat(name="Tim", friend=REX)])
HOME = Home(
    first=REX,
    maybe=TOM,
    by_room={"hall": [REX, TOM, Pet(name="?")]},
    either=REX,
    chosen=TOM,
    boxed=Box[Pet](item=TOM),
    anything=Box[date](item=date(2026, 1, 2)),
)


@pytest.mark.parametrize(("kind", "value"), [(Pet, TOM), (Home, HOME), (list[Pet], [REX, TOM])])
def test_subclasses_survive_every_kind_of_dump(kind, value):
    adapter = TypeAdapter(kind)
    assert adapter.validate_json(adapter.dump_json(value)) == value
    for options in [{}, {"mode": "json"}, {"round_trip": True}, {"serialize_as_any": True}]:
        assert adapter.validate_python(adapter.dump_python(value, **options)) == value


@pytest.mark.parametrize(
    "options", [{"exclude_unset": True}, {"exclude_defaults": True}, {"include": {"name"}}]
)
def test_the_tag_is_in_partial_dumps_too(options):
    assert REX.model_dump(**options) == {"name": "Rex", TAG: "pets.dog"}


def test_the_default_tag_is_module_and_qualname():
    assert TOM.model_dump()[TAG] == f"{__name__}.Cat"


def test_an_earlier_tag_still_loads():
    assert Pet.model_validate({"name": "Rex", TAG: "pets.hound"}) == REX


def test_only_a_polymorphic_base_needs_the_tag():
    with pytest.raises(ValueError, match="Pet is a polymorphic base"):
        Pet.model_validate({"name": "Rex"})
    assert Dog.model_validate({"name": "Rex"}) == Dog(**REX.model_dump()) == REX


def test_an_unknown_tag_says_what_to_import_and_imports_nothing():
    with pytest.raises(TypeError, match=r"import the module that defines it \(probably 'this'\)"):
        Pet.model_validate({TAG: "this.Zen"})
    assert "this" not in sys.modules


@pytest.mark.parametrize("data", [Toy(name="a").model_dump(), TOM.model_dump(), {TAG: [1]}])
def test_a_tag_outside_the_family_is_refused(data):
    with pytest.raises(ValidationError, match=r"is not a Dog|must be a string"):
        Dog.model_validate(data)


def test_calling_a_base_with_a_subclasss_dump_points_to_model_validate():
    with pytest.raises(TypeError, match=r"Pet\.model_validate"):
        Pet(**REX.model_dump())


def test_unknown_keys_are_refused():
    with pytest.raises(ValidationError, match="Extra inputs"):
        Pet.model_validate(REX.model_dump() | {"wings": 2})


def test_input_is_not_changed_and_an_instance_passes_through():
    data = HOME.model_dump()
    before = copy.deepcopy(data)
    Home.model_validate(data)
    assert data == before
    assert Pet.model_validate(REX) is REX


def test_a_subclass_defined_late_and_an_abstract_base():
    class Tool(BaseSerialization, abc.ABC, is_polymorphic_base=True):
        @abc.abstractmethod
        def run(self): ...

    adapter = TypeAdapter(list[Tool])

    class Saw(Tool):
        teeth: int

        def run(self):
            return self.teeth

    assert adapter.validate_json(adapter.dump_json([Saw(teeth=3)]))[0].run() == 3
    with pytest.raises(TypeError, match="abstract"):
        Tool()


def test_a_bases_validator_runs_once_with_the_context_and_a_serializer_keeps_the_tag():
    class Counted(BaseSerialization):
        runs: int = 0

        @model_validator(mode="after")
        def count(self, info):
            self.runs += info.context or 0
            return self

    class Custom(Counted):
        @model_serializer
        def dump(self):
            return {"runs": 0}

    loaded = Counted.model_validate(Custom().model_dump(), context=1)
    assert (type(loaded), loaded.runs) == (Custom, 1)


def test_a_recursive_polymorphic_base_inside_another_schema():
    class Node(BaseSerialization, is_polymorphic_base=True):
        next: "Node | None" = None

    class Leaf(Node):
        size: int

    adapter, chain = TypeAdapter(list[Node]), [Node(next=Leaf(size=1, next=Node()))]
    assert adapter.validate_json(adapter.dump_json(chain)) == chain


def test_a_strict_model_reads_its_own_json():
    class Stamp(BaseSerialization, strict=True):
        on: date
        pair: tuple[int, int]

    class Late(Stamp):
        by: date
        then: "Stamp | Late | None" = None

    late = Late(on=date(2026, 1, 2), pair=(1, 2), by=date(2026, 1, 3))
    late = late.model_copy(update={"then": late})
    for cls in (Stamp, Late):
        assert cls.model_validate_json(late.model_dump_json()) == late
    with pytest.raises(ValidationError):
        Late.model_validate(late.model_dump(mode="json"))


def test_one_tag_for_two_classes_is_an_error_but_a_reload_is_not():
    with pytest.raises(TypeError, match=r"both have the tag 'pets\.hound'"):

        class Wolf(Pet, type_tag="pets.hound"):
            pass

    source = "class Cart(BaseSerialization, type_tag='cart'): pass"
    with version(source) as shop:
        exec(source, vars(shop))
        assert type(BaseSerialization.model_validate({TAG: "cart"})) is shop.Cart


def test_a_cycle_is_a_clear_error():
    cat = Cat(name="Ouroboros")
    cat.friend = cat
    for dump in (cat.model_dump, cat.model_dump_json):
        with pytest.raises(ValueError, match="Circular reference") as caught:
            dump()
        assert len(str(caught.value)) < 500


@pytest.mark.parametrize("mode", ["validation", "serialization"])
def test_json_schemas_describe_the_fields_and_allow_the_tag(mode):
    definitions = Home.model_json_schema(mode=mode)["$defs"]
    assert definitions["Dog"]["properties"].keys() == {"name", "kind", "born", TAG}
    assert definitions["Dog"]["additionalProperties"] is False
    assert definitions["Pet"]["additionalProperties"] is True
    assert TAG in Cat.model_json_schema(mode=mode)["$defs"]["Cat"]["properties"]


def test_a_dump_with_computed_fields_validates():
    class Shape(BaseSerialization, is_polymorphic_base=True):
        side: int

    class Tile(Shape):
        @computed_field(alias="Area")
        @property
        def area(self) -> int:
            return self.side**2

    tile = Tile(side=3)
    assert Shape.model_validate(tile.model_dump()) == tile
    assert Tile.model_validate_json(tile.model_dump_json(by_alias=True)) == tile
    with pytest.raises(ValidationError, match="area"):
        Tile(side=3, area=4)
