"""Runs the `tidemill` command as a user does: in a pipe, or on a terminal."""

import asyncio
import contextlib
import json
import os
import pty
import subprocess
from typing import NamedTuple

from tests.support.processes import ROOT, TIDEMILL
from tests.support.waiting import until


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def error(self):
        """The only line of a failure."""
        assert self.code != 0
        assert self.err.startswith("error: ") and self.err.count("\n") == 1, self.err
        return self.err


async def cli(*arguments, stdin="", cwd=ROOT, env=None):
    done = await asyncio.to_thread(
        subprocess.run,
        [*TIDEMILL, *map(str, arguments)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        timeout=60,
    )
    return Ran(done.returncode, done.stdout.decode(), done.stderr.decode())


def json_lines(tasks):
    return "".join(json.dumps(task) + "\n" for task in tasks)


_TAKE_TERMINAL = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "


class Terminal:
    """A command on a pseudo-terminal, where typing "\\x03" signals its whole process group."""

    def __init__(self, *arguments):
        self._fd, theirs = pty.openpty()
        os.set_blocking(self._fd, False)
        self.process = subprocess.Popen(
            [*TIDEMILL[:-1], _TAKE_TERMINAL + TIDEMILL[-1], *map(str, arguments)],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            cwd=ROOT,
            env={**os.environ, "TERM": "xterm"},
            start_new_session=True,
        )
        os.close(theirs)
        self._shown = b""
        self._read_to = 0

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.process.kill()
        self.process.wait()
        print(self.screen)
        os.close(self._fd)

    @property
    def screen(self):
        with contextlib.suppress(OSError):
            while data := os.read(self._fd, 65536):
                self._shown += data
        return self._shown.decode(errors="replace")

    def type(self, keys):
        os.write(self._fd, keys.encode())

    async def expect(self, text):
        await until(lambda: text in self.screen[self._read_to :])
        self._read_to = self.screen.index(text, self._read_to) + len(text)

    async def exit_code(self):
        await until(lambda: self.screen and self.process.poll() is not None)
        return self.process.returncode
