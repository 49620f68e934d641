"""The ledger of model calls that all workers of a namespace share."""

import math

from tidemill.bus._bus import Bus
from tidemill.bus._keys import BudgetKeys


class BudgetLedger:
    """Implements `tidemill.llm`'s `Ledger`."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    async def reserve(
        self, name: str, call: str, tokens: int, max_calls: int, max_tokens: int, window: float
    ) -> float:
        keys = BudgetKeys(self._bus.keys, name)
        arguments = (call, tokens, max_calls, max_tokens, math.ceil(window * 1000))
        wait = await self._run("budget_reserve", [keys.pause, keys.calls, keys.tokens], *arguments)
        return wait / 1000

    async def settle(self, name: str, call: str, tokens: int) -> None:
        keys = BudgetKeys(self._bus.keys, name)
        await self._run("budget_settle", [keys.tokens], call, tokens)

    async def pause(self, name: str, seconds: float) -> None:
        keys = BudgetKeys(self._bus.keys, name)
        await self._run("budget_pause", [keys.pause], math.ceil(seconds * 1000))

    async def _run(self, script: str, keys: list[bytes], *arguments: str | int) -> int:
        return int(await self._bus.run(self._bus.keys.tag, script, keys, arguments))
