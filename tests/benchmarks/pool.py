"""Pool queries at full size: latency, how long the event loop is held, and what pruning misses.

    python -m tests.benchmarks.pool --url redis://127.0.0.1:PORT [--size N] [--queries N]

Requests are 6 to 24 words drawn by Zipf's law, as in natural text. A query is a stored request
with a third of its words replaced. The pool has a new name, and is deleted afterwards.
"""

import argparse
import asyncio
import itertools
import random
import sqlite3
import statistics
import time
import uuid

from tidemill.context import Experience, ExperiencePool, Metric, Score
from tidemill.context._words import words

TARGET_MS = 10
COMPARED = 40


class Language:
    def __init__(self, vocabulary, space):
        self.random = random.Random(1)
        self._vocabulary, self._space = vocabulary, space
        self._weights = list(itertools.accumulate(1 / (n + 1) for n in range(len(vocabulary))))

    def draw(self, count):
        return self.random.choices(self._vocabulary, cum_weights=self._weights, k=count)

    def reworded(self, request):
        return [self.draw(1)[0] if self.random.random() < 1 / 3 else word for word in request]

    def write(self, request):
        return self._space.join(request)


def languages():
    han = Language([chr(0x4E00 + n) for n in range(3000)], "")
    yield "spaced words", Language([f"w{n}" for n in range(30_000)], " ")
    yield (
        "Chinese",
        Language(list(dict.fromkeys(han.write(han.draw(2)) for _ in range(60_000))), ""),
    )


async def longest_stall(work):
    """The result of `work`, and the longest that a 1 ms timer was late meanwhile, in ms."""
    task, worst = asyncio.ensure_future(work), 0
    while not task.done():
        start = time.perf_counter()
        await asyncio.sleep(0.001)
        worst = max(worst, time.perf_counter() - start - 0.001)
    return task.result(), worst * 1000


async def timed(call):
    start = time.perf_counter()
    await call
    return (time.perf_counter() - start) * 1000


def exhaustive(texts, queries):
    """The best match of each query by BM25 over every word, and the median time in ms."""
    db = sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE t USING fts5(words, tokenize='porter ascii')")
    rows = enumerate(" ".join(words(text)) for text in texts)
    db.executemany("INSERT INTO t (rowid, words) VALUES (?, ?)", rows)
    best, times = [], []
    for query in queries:
        match = " OR ".join(f'"{word}"' for word in set(words(query)))
        start = time.perf_counter()
        row = db.execute("SELECT rowid FROM t(?) ORDER BY rank LIMIT 1", [match]).fetchone()
        times.append((time.perf_counter() - start) * 1000)
        best.append(str(row[0]))
    db.close()
    return best, statistics.median(times)


def report(label, times):
    median, p99 = statistics.median(times), statistics.quantiles(times, n=100)[98]
    verdict = "met" if p99 < TARGET_MS else "met at the median" if median < TARGET_MS else "MISSED"
    print(f"  {label:<22} median {median:5.2f} ms, p99 {p99:5.2f} ms  ({TARGET_MS} ms: {verdict})")


async def measure(pool, language, size, count):
    requests = [language.draw(language.random.randint(6, 24)) for _ in range(size)]
    texts = [language.write(request) for request in requests]
    queries = [
        language.write(language.reworded(r)) for r in language.random.choices(requests, k=count)
    ]
    del requests
    loading = await timed(
        pool.add_many(
            Experience(
                id=str(n), req=text, resp="x" * 300, metric=Metric(score=Score(val=n % 10 + 1))
            )
            for n, text in enumerate(texts)
        )
    )
    print(f"  add_many               {size / loading * 1000:,.0f} a second")
    first, stall = await longest_stall(timed(pool.query(queries[0])))
    print(f"  first query            {first:,.0f} ms; longest stall of the loop {stall:.1f} ms")

    async def run(**options):
        return [await timed(pool.query(query, **options)) for query in queries]

    plain = await run()
    report("query", plain)
    report("with min_score=8", await run(min_score=8))
    print(f"  longest stall of the loop while querying: {(await longest_stall(run()))[1]:.1f} ms")

    compared = queries[:COMPARED]
    best, slow = exhaustive(texts, compared)
    found = [[exp.id for exp in await pool.query(query)] for query in compared]
    agreed = sum(id in ids for id, ids in zip(best, found, strict=True))
    print(
        f"  {slow / statistics.median(plain):.0f}x as fast as exhaustive BM25 ({slow:.0f} ms), "
        f"whose best match is among the 3 results for {agreed} of {len(compared)} queries"
    )
    after_add = []
    for query in queries:
        await pool.add(language.write(language.draw(15)), "x" * 300, score=5)
        after_add.append(await timed(pool.query(query)))
    report("each after an add", after_add)


async def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--url", required=True, help="a Redis server")
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=500)
    options = parser.parse_args()
    for name, language in languages():
        print(f"{name}, {options.size:,} experiences")
        async with ExperiencePool(uuid.uuid4().hex, url=options.url, max_size=options.size) as pool:
            try:
                await measure(pool, language, options.size, options.queries)
            finally:
                await pool.clear(tag="")


if __name__ == "__main__":
    asyncio.run(main())
