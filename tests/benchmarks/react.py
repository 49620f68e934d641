"""What a chat agent's turn costs at 1,000 and at 10,000 stored messages, with an instant model.

    python -m tests.benchmarks.react --url redis://127.0.0.1:PORT [--turns N] [--rounds N]

The worker and the client share this process. Both sizes fill the same context budget, each turn
trims the history back to its size, and the sizes take turns. The sessions are erased afterwards.
"""

import argparse
import asyncio
import statistics
import time
import uuid

from tidemill.agents import ReActAgent
from tidemill.client import Client
from tidemill.models import Msg
from tidemill.worker import App, Worker

SIZES = (1_000, 10_000)
TARGET = 1.5
TEXT = "A message of about two hundred bytes. " * 5


async def instant_model(messages, **options):
    return Msg("assistant", TEXT, "assistant", metadata={"sent": len(messages)})


def make_app(context_tokens):
    app = App()
    for size in SIZES:
        options = {"model": instant_model, "context_tokens": context_tokens, "max_history": size}
        app.agent(f"chat{size}")(factory(options))
    return app


def factory(options):
    return lambda: ReActAgent(**options)


async def measure(client, size, turns):
    """CPU and wall milliseconds a turn, and how many messages the model was sent."""
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(turns):
        answer = await client.ask(f"chat{size}", TEXT, session="s")
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return 1000 * cpu / turns, 1000 * wall / turns, answer.metadata["sent"]


async def main(options):
    where = {"url": options.url, "namespace": f"bench-{uuid.uuid4().hex[:8]}"}
    runs = {size: [] for size in SIZES}
    async with Worker(make_app(options.context_tokens), **where), Client(**where) as client:
        for size in SIZES:
            await client.observe(f"chat{size}", [TEXT] * size, session="s")
            await measure(client, size, 5)
        for _ in range(options.rounds):
            for size in SIZES:
                runs[size].append(await measure(client, size, options.turns))
        for size in SIZES:
            assert len((await client.state(f"chat{size}", session="s"))["history"]) == size
            await client.forget(f"chat{size}", session="s")
    [sent] = {run[2] for size in SIZES for run in runs[size]}
    print(f"The model is sent {sent} messages. Medians of {options.rounds} rounds, ms a turn:")
    for column, name in enumerate(["CPU", "wall"]):
        small, large = (statistics.median(run[column] for run in runs[size]) for size in SIZES)
        verdict = "met" if large / small <= TARGET else "missed"
        print(
            f"{name:>4}: {small:.2f} at {SIZES[0]:,}, {large:.2f} at {SIZES[1]:,}, "
            f"ratio {large / small:.2f} (target {TARGET}: {verdict})"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url", required=True)
    parser.add_argument("--turns", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--context-tokens", type=int, default=16_000)
    asyncio.run(main(parser.parse_args()))
