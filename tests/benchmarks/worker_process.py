"""A system's own worker command, run for the length of one trial."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import tempfile

from tests.benchmarks.meter import family


class WorkerProcess:
    """`arguments` are Python's. If the trial fails, its error carries the worker's last words."""

    def __init__(self, *arguments):
        self._command = [sys.executable, *map(str, arguments)]

    def __enter__(self):
        self._log = tempfile.TemporaryFile("w+")
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log
        )
        self.pid = self._process.pid
        return self

    def __exit__(self, kind, error, traceback):
        self._signal(signal.SIGKILL)
        self._process.wait()
        if error:
            error.add_note(f"the worker's log ends:\n{self._output()[-2000:]}")
        self._log.close()

    async def logged(self, text):
        while text not in self._output():
            if self._process.poll() is not None:
                raise RuntimeError(f"the worker exited with code {self._process.returncode}")
            await asyncio.sleep(0.02)

    @contextlib.contextmanager
    def paused(self):
        """Lets a backlog build up in front of a worker that has started and is warm."""
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    def _output(self):
        log = self._log.fileno()
        return os.pread(log, os.fstat(log).st_size, 0).decode(errors="replace")

    def _signal(self, number):
        if self._process.poll() is None:
            for pid in family(self.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
