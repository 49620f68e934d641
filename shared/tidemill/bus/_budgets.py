"""The ledger of model calls that all workers of a namespace share.

Its keys are `budget:<name>:pause`, `:calls` and `:tokens` in the first shard, and all expire.
"""

import math

from tidemill.bus._bus import Bus


class BudgetLedger:
    """Implements `tidemill.llm`'s `Ledger`."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    async def reserve(
        self, name: str, call: str, tokens: int, max_calls: int, max_tokens: int, window: float
    ) -> float:
        arguments = (call, tokens, max_calls, max_tokens, math.ceil(window * 1000))
        wait = await self._run("budget_reserve", name, ["pause", "calls", "tokens"], *arguments)
        return wait / 1000

    async def settle(self, name: str, call: str, tokens: int) -> None:
        await self._run("budget_settle", name, ["tokens"], call, tokens)

    async def pause(self, name: str, seconds: float) -> None:
        await self._run("budget_pause", name, ["pause"], math.ceil(seconds * 1000))

    async def _run(self, script: str, name: str, parts: list[str], *arguments: str | int) -> int:
        tag = self._bus.keys.tag
        keys = [tag + f":budget:{name}:{part}".encode() for part in parts]
        return int(await self._bus.run(tag, script, keys, arguments))
