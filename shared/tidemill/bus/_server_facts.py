"""What the servers say about themselves. Managed ones often refuse to, in whole or in part."""

import contextlib

from tidemill.bus._bus import Bus
from tidemill.bus._transport import ServerError


async def primaries(bus: Bus) -> list[dict[str, str]]:
    """The INFO fields, and the settings that INFO lacks, of each node that holds a shard."""
    nodes: dict[str | None, dict[str, str]] = {}
    for shard in bus.shards:
        facts: dict[str, str] = {}
        with contextlib.suppress(ServerError):
            lines = (await bus.command(shard.tag, "INFO")).decode(errors="replace").splitlines()
            facts = dict(line.split(":", 1) for line in lines if ":" in line)
        if facts.get("run_id") in nodes:
            continue
        nodes[facts.get("run_id")] = facts
        for name in ("save", "appendfsync"):
            with contextlib.suppress(ServerError):
                if found := await bus.command(shard.tag, "CONFIG", "GET", name):
                    facts[name] = found[1].decode()
    return list(nodes.values())


async def may_publish(bus: Bus) -> bool:
    try:
        await bus.command(bus.keys.tag, "PUBLISH", bus.keys.channel(bus.name), "")
    except ServerError:
        return False
    return True
