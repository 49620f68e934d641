"""Runs the trials one at a time, interleaved, against a Redis of its own."""

import contextlib
import json
import os
import platform
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.catalog import SCENARIOS, SYSTEMS
from tests.benchmarks.driver import TRIAL_SECONDS
from tests.benchmarks.environments import ROOT, python_of, version_in
from tests.support.servers import RedisServer


class Driver:
    """Started on first use. It and its workers are one process group, and end together."""

    def __init__(self, system, python, server):
        self._command = [python, "-m", "tests.benchmarks.driver", system]
        # No setting of the caller's reaches a system: defaults hold, and nothing is traced.
        foreign = ("TIDEMILL_", "CELERY_", "DOCKET_", "LANGCHAIN_", "LANGSMITH_", "OTEL_")
        self._variables = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        self._variables |= {
            "BENCH_REDIS_URL": server.url,
            "BENCH_REDIS_PID": str(server.process.pid),
        }
        self._process = None

    def trial(self, scenario):
        self._process = self._process or subprocess.Popen(
            self._command,
            cwd=ROOT,
            env=self._variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self._process.stdin.write(f"{scenario}\n".encode())
        answered, _, _ = select.select([self._process.stdout], [], [], TRIAL_SECONDS + 15)
        line = self._process.stdout.readline() if answered else b""
        answer = json.loads(line) if line else {"error": "the driver died, or did not answer"}
        if "error" in answer:
            self.close()
        return answer

    def close(self):
        if self._process:
            with self._process, contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process = None


def schedule(scenarios, systems, rounds):
    """Each round runs every trial once; every other round takes the systems backwards."""
    for number in range(rounds):
        for scenario in scenarios:
            taking_part = [name for name in systems if name in SCENARIOS[scenario].systems]
            for system in taking_part[:: -1 if number % 2 else 1]:
                yield number + 1, scenario, system


def run(scenarios, systems, rounds):
    """The run as JSON data. `figures[system][figure]` holds a value for each round."""
    trials = list(schedule(scenarios, systems, rounds))
    pythons = {system: python_of(SYSTEMS[system].environment) for _, _, system in trials}
    figures = {system: {} for system in pythons}
    failures = {}
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(
            RedisServer(stack.enter_context(tempfile.TemporaryDirectory()))
        )
        drivers = {system: Driver(system, python, server) for system, python in pythons.items()}
        for driver in drivers.values():
            stack.callback(driver.close)
        machine = _machine(server)
        for number, scenario, system in trials:
            if (name := f"{scenario} on {system}") in failures:
                continue
            server.command("FLUSHALL", "SYNC")
            started = time.monotonic()
            answer = drivers[system].trial(scenario)
            took = time.monotonic() - started
            print(f"round {number}/{rounds}: {name}, {took:.1f} s", file=sys.stderr)
            if "error" in answer:
                failures[name] = answer["error"]
                print(answer["error"], file=sys.stderr)
            for figure, value in answer.get("figures", {}).items():
                figures[system].setdefault(figure, []).append(value)
    return {
        "machine": machine,
        "versions": {s: version_in(p, SYSTEMS[s].distribution) for s, p in pythons.items()},
        "rounds": rounds,
        "seconds": round(time.monotonic() - began),
        "figures": figures,
        "failures": failures,
    }


def _machine(server):
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    info = server.command("INFO")
    valkey = info.get("valkey_version")
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"Python {platform.python_version()}, "
        f"{f'Valkey {valkey}' if valkey else 'Redis ' + info['redis_version']} on loopback"
    )
