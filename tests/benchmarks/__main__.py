"""Tidemill side by side with other task queues, and against its own targets. Needs Linux.

The peers are installed into .venv-bench-* on first use, and Redis is started on a free loopback
port. Every result is checked. The exit code is 1 if a trial fails, but not if a target is missed.
"""

import argparse
import json
import shutil
import signal
import sys
from pathlib import Path

from tests.benchmarks import report, runner
from tests.benchmarks.catalog import SCENARIOS, SYSTEMS


def names_from(known):
    def parse(text):
        names = list(dict.fromkeys(text.split(",")))
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"no {unknown[0]!r}; choose from {','.join(known)}")
        return names

    return {"type": parse, "default": list(known), "help": f"some of {','.join(known)}"}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--only", metavar="SCENARIOS", **names_from(SCENARIOS))
    parser.add_argument("--systems", **names_from(SYSTEMS))
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the raw figures")
    options = parser.parse_args()
    if not any(runner.schedule(options.only, options.systems, options.rounds)):
        parser.error("that leaves nothing to run; check --only, --systems and --rounds")
    if sys.platform != "linux" or not shutil.which("redis-server"):
        parser.error("the benchmark needs Linux, and redis-server on PATH")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    run = runner.run(options.only, options.systems, options.rounds)
    print(report.markdown(run))
    if options.json:
        options.json.write_text(json.dumps(run, indent=1) + "\n")
    return 1 if run["failures"] else 0


if __name__ == "__main__":
    sys.exit(main())
