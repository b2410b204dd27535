"""A program at a pseudo-terminal."""

import os
import pty
import select
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

PATIENCE = 300


class Terminal:
    def __init__(self, argv: list[str], cwd: Path, env: dict[str, str]) -> None:
        self.screen = ""
        self.own, other = pty.openpty()
        self.process = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=other, stdout=other, stderr=other, start_new_session=True
        )
        os.close(other)

    def wait_until(self, is_done: Callable[[], bool], keys: str = "") -> None:
        """Types `keys` whenever the program is quiet."""
        deadline = time.monotonic() + PATIENCE
        while not is_done():
            assert time.monotonic() < deadline, self.screen[-3000:]
            if select.select([self.own], [], [], 0.3)[0]:
                self.screen += os.read(self.own, 65536).decode(errors="replace")
            else:
                os.write(self.own, keys.encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.own)
