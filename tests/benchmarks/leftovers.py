"""What 100,000 tasks leave in Redis and in their worker once they have expired.

python -m tests.benchmarks.leftovers
"""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.leftovers import measure_leftovers

ROUNDS, TASKS = 11, 10_000  # the first round is the baseline


def show(found):
    resident = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(found.worker_pid)]))
    print(
        f"{len(found.keys)} keys of {found.redis_bytes:,} bytes; "
        f"worker: {resident / 1024:.1f} MiB, {found.worker_objects:,} objects",
        flush=True,
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        run = measure_leftovers(Path(folder), rounds=ROUNDS, tasks=TASKS, on_round=show)
        first, *_, last = asyncio.run(run)
    growth = last.worker_objects / first.worker_objects
    print(f"same keys: {last.keys == first.keys}; worker objects: {growth:.3f} of the baseline")
    return last.keys != first.keys or growth > 1.05


if __name__ == "__main__":
    sys.exit(main())
