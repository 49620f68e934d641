"""Worker processes, started with the `tidemill` command."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
TIDEMILL = [sys.executable, "-c", "from tidemill.cli import main; main()"]


class WorkerProcess:
    def __init__(self, app, url, namespace, log_path, *options, env=None, cwd=ROOT):
        self._log_path = log_path
        command = [*TIDEMILL, "worker", app, "--url", url, "--namespace", namespace]
        with open(log_path, "wb") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, options)],
                cwd=cwd,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.pid = self.process.pid

    @property
    def log(self):
        return Path(self._log_path).read_text()

    @property
    def alive(self):
        return self.process.poll() is None

    async def ready(self):
        await until(lambda: "worker ready" in self.log or not self.alive, timeout=60)
        assert "worker ready" in self.log, self.log
        return self

    async def exit_code(self, timeout=30):
        await until(lambda: not self.alive, timeout)
        return self.process.returncode

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.wait()
