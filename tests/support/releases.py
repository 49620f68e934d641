"""Two releases of one app, each written to a folder as the module `shop`."""

_APP = """
import enum
from datetime import date
from pydantic import AliasChoices, Field
from tidemill.agents import AgentBase
from tidemill.models import BaseSerialization, Msg
from tidemill.state import MessageLog
from tidemill.worker import App

app = App()

class Item(BaseSerialization, is_polymorphic_base=True):
    turn: int
    seen: int = 0
"""

OLD = f"""{_APP}
class Stage(enum.Enum):
    OPEN = "open"

class Cart(BaseSerialization):
    items: list[Item] = []
    stage: Stage = Stage.OPEN
    count: int = 0
    old_turns: list[int] = []

@app.agent("desk", backoff=0)
class Desk(AgentBase):
    def __init__(self):
        super().__init__()
        self.cart, self.old_only, self.history = Cart(), 0, MessageLog()
        self.register_state("cart")
        self.register_state("old_only")

    async def reply(self, msg):
        self.cart.count += 1
        self.old_only += 1
        self.cart.old_turns.append(self.cart.count)
        for item in self.cart.items:
            item.seen += 1
        self.cart.items.append(Item(turn=self.cart.count))
        self.history.append(msg)
        return "old"
"""

NEW = f"""{_APP}
class Stage(enum.Enum):
    OPEN = "open"
    PAID = "paid"

class Gift(Item):
    due: date

class Basket(BaseSerialization, tag_aliases=["shop.Cart"]):
    items: list[Item] = []
    stage: Stage = Stage.OPEN
    turns: float = Field(0.0, validation_alias=AliasChoices("turns", "count"))
    new_turns: set[int] = set()

@app.agent("desk", backoff=0)
class Desk(AgentBase):
    def __init__(self):
        super().__init__()
        self.cart, self.new_only, self.history = Basket(), 0, MessageLog()
        self.register_state("cart")
        self.register_state("new_only")

    async def reply(self, msg):
        self.cart.turns += 1
        self.new_only += 1
        turn = int(self.cart.turns)
        self.cart.new_turns.add(turn)
        for item in self.cart.items:
            item.seen += 1
        self.cart.items.append(Gift(turn=turn, due=date(2026, 1, 2)))
        if msg.text == "pay":
            self.cart.stage = Stage.PAID
        self.history.append(msg)
        return "new"
"""


def write_release(folder, source):
    folder.mkdir(exist_ok=True)
    (folder / "shop.py").write_text(source)
    return folder
