"""C: a turn appends two messages and reads the last ten, in a short history and in a long one."""

import contextlib
import itertools

from tests.benchmarks.meter import Meter
from tests.benchmarks.workloads import Conversation, WrongResult

SHORT, LONG = 20, 10_000
# A short conversation gets only a few turns, since each makes it longer.
BLOCKS, TURNS = 20, 10


async def long_history(system):
    if hasattr(system, "graphs"):
        return _in_process(system)
    return await _on_workers(system, "c", 1) | await _on_workers(system, "c.two", 2)


async def _on_workers(system, prefix, count):
    """One turn at a time, in blocks that alternate between the two lengths."""

    async def turn(conversation):
        reply = await system.client.ask("chat", conversation.question(), session=conversation.name)
        conversation.check(reply.text)
        return reply.name

    async def started(name, length):
        await system.client.ask("chat", str(length), session=name)
        conversation = Conversation(name, length)
        for _ in range(count):
            await turn(conversation)
        return conversation

    async with contextlib.AsyncExitStack() as stack:
        workers = [await stack.enter_async_context(system.worker("chat")) for _ in range(count)]
        meters = {SHORT: Meter(*workers), LONG: Meter(*workers)}
        long = await started(f"{prefix} long", LONG)
        handovers = []
        for block in range(BLOCKS):
            short = await started(f"{prefix} {block}", SHORT)
            for length, conversation in ((SHORT, short), (LONG, long)):
                with meters[length]:
                    hosts = [await turn(conversation) for _ in range(TURNS)]
                handovers += [one != other for one, other in itertools.pairwise(hosts)]
    # Redis serves blocked readers in turn, so idle workers alternate by themselves.
    alternation = sum(handovers) / len(handovers)
    if count > 1 and alternation < 0.9:
        raise WrongResult(f"only {alternation:.0%} of the turns changed worker")
    figures = {f"{prefix}.alternation_percent": alternation * 100}
    for length, meter in meters.items():
        figures[f"{prefix}.{length}.cpu_us"] = meter.cpu / (BLOCKS * TURNS) * 1e6
        figures[f"{prefix}.{length}.redis_us"] = meter.redis / (BLOCKS * TURNS) * 1e6
    return figures


def _in_process(system):
    figures = {}
    for (prefix, graph), length in itertools.product(system.graphs.items(), (SHORT, LONG)):
        conversation, meter = Conversation(str(length), length), Meter()
        system.fill(graph, conversation.name, length)
        conversation.check(system.turn(graph, conversation.name, conversation.question()))
        turns = TURNS if length == SHORT else 4
        with meter:
            for _ in range(turns):
                conversation.check(system.turn(graph, conversation.name, conversation.question()))
        figures[f"{prefix}.{length}.cpu_us"] = meter.client / turns * 1e6
    return figures
