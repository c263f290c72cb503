"""A program on a pseudo-terminal, as its controlling terminal."""

import contextlib
import os
import re
import select
import subprocess
import termios
import time
from collections.abc import Mapping, Sequence
from typing import Any

from support.cluster import STOP_TIMEOUT


class Terminal:
    def __init__(self, command: Sequence[object], env: Mapping[str, str]) -> None:
        self._master, self._slave = os.openpty()
        termios.tcsetwinsize(self._slave, (24, 80))
        self.first_settings = self.settings()
        self.unread = b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            stdin=self._slave,
            stdout=self._slave,
            stderr=self._slave,
            env={"PATH": os.environ["PATH"], "TERM": "xterm", **env},
        )

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait(STOP_TIMEOUT)
        os.close(self._master)
        os.close(self._slave)

    def settings(self) -> list[Any]:
        return termios.tcgetattr(self._slave)

    def type(self, keys: str) -> None:
        """Reads meanwhile, or a long text and its echo would wait for each other."""
        rest, deadline = keys.encode(), time.monotonic() + STOP_TIMEOUT
        os.set_blocking(self._master, False)
        while rest:
            assert time.monotonic() < deadline, "The program does not read."
            with contextlib.suppress(BlockingIOError):
                rest = rest[os.write(self._master, rest) :]
            self._read(0.01 if rest else 0)

    def expect(self, pattern: str) -> str:
        """Consumes the output up to the end of the regular expression, and returns it."""
        deadline = time.monotonic() + STOP_TIMEOUT
        while not (match := re.search(pattern.encode(), self.unread)):
            assert time.monotonic() < deadline, f"No {pattern!r} in {self.unread[-2000:]!r}"
            self._read(0.1)
        seen, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return seen.decode(errors="replace")

    def _read(self, seconds: float) -> None:
        if select.select([self._master], [], [], seconds)[0]:
            self.unread += os.read(self._master, 1 << 16)
