"""Changes and classes with which a value could go missing, or come back wrong, with no error."""

from decimal import Decimal

import pytest

from tests.support.versions import version
from tidemill.codec import dumps, loads
from tidemill.errors import DecodeError, EncodeError

KEY = "@register\n@dataclass(frozen=True)\nclass Key:\n    a: int\n"
CART = "@register\n@dataclass\nclass Cart:\n    cents: int\n"
MODEL = "class Cart(BaseSerialization):\n    cents: int\n"


@pytest.mark.parametrize("collect", [set, frozenset, dict.fromkeys])
def test_keys_that_only_an_unknown_field_tells_apart_are_not_merged(collect):
    with version(KEY + "    b: int") as shop:
        distinct = dumps(collect([shop.Key(1, 1), shop.Key(2, 1)]))
        alike = dumps(collect([shop.Key(1, 1), shop.Key(1, 2)]))
    with version(KEY):
        assert dumps(loads(distinct)) == distinct
        with pytest.raises(DecodeError, match="one would be lost"):
            loads(alike)


def test_a_conversion_does_not_merge_keys():
    size = "class Size(enum.Enum):\n    BIG = 'big'\n"
    with version(f"{size}class Box(BaseSerialization):\n    x: dict[Size | str, int]") as shop:
        payload = dumps(shop.Box(x={shop.Size.BIG: 1, "big": 2}))
    with (
        version(f"{size}class Box(BaseSerialization):\n    x: dict[Size, int]"),
        pytest.raises(DecodeError, match=r"Box\.x is declared"),
    ):
        loads(payload)


@pytest.mark.parametrize(
    "source",
    [
        "cart = Cart(1)\ncart.note = 'a'",
        "@register\nclass Gift(Cart):\n    note: str\ncart = Gift(1)\ncart.note = 'a'",
        "    text: dataclasses.InitVar[str]\n"
        "    def __post_init__(self, text): self.note = text\ncart = Cart(1, 'a')",
    ],
    ids=["set later", "undecorated subclass", "from an InitVar"],
)
def test_an_attribute_that_is_no_field_of_its_dataclass_is_refused(source):
    with version(CART + source) as shop:
        for value in (shop.cart, [shop.cart] * 2):
            with pytest.raises(EncodeError, match="'note' would be lost: make it a field"):
                dumps(value)


@pytest.mark.parametrize(
    ("old", "added"),
    [
        (CART, "    euros: float = field(init=False)\n    def __post_init__(self):"),
        (CART, "    euros: float = 0.0\n    def __post_init__(self):"),
        (MODEL, "    euros: float = 0.0\n    def model_post_init(self, context):"),
    ],
)
def test_post_init_fills_a_new_field_and_leaves_stored_ones(old, added):
    with version(old) as shop:
        payload = dumps(shop.Cart(cents=250))
    with version(f"{old}{added}\n        self.euros = self.cents / 100\n        self.cents = 0"):
        cart = loads(payload)
        assert (cart.cents, cart.euros) == (250, 2.5)
        cart.euros = 9.0
        assert loads(dumps(cart)).euros == 9.0


@pytest.mark.parametrize(
    "added",
    [
        "    tip: Decimal = Field('1.5', validate_default=True)",
        "    tip: Decimal = '1.5'\n    model_config = ConfigDict(validate_default=True)",
    ],
)
def test_a_new_fields_default_is_validated_if_the_model_asks(added):
    with version(MODEL) as shop:
        payload = dumps(shop.Cart(cents=1))
    with version(MODEL + added):
        assert repr(loads(payload).tip) == repr(Decimal("1.5"))


def test_a_model_that_revalidates_instances_takes_one_with_unknown_fields():
    new = MODEL + "    coupon: str"
    with version(new) as shop:
        payload = dumps(shop.Cart(cents=1, coupon="a"))
    old = MODEL + "    model_config = ConfigDict(revalidate_instances='always')"
    with version(old + "\nclass Order(BaseSerialization):\n    cart: Cart") as shop:
        payload = dumps(shop.Order(cart=loads(payload)).cart)
    with version(new):
        assert loads(payload).coupon == "a"
