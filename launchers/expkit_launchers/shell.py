"""Users' shell commands, which end with their job or with this process."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from expkit_launchers.lines import Lines

PATIENCE_SECONDS = 20.0  # between SIGTERM and SIGKILL


class Shell:
    """Runs commands in one process group, whose leader kills it when our pipe to it closes."""

    def __init__(self, env: Mapping[str, str], on_output: Callable[[str], None]) -> None:
        self._env, self._lines = env, Lines(on_output)

    def __enter__(self) -> "Shell":
        self._leader = subprocess.Popen(
            ["bash", "-c", "trap '' TERM; echo; read -r; kill -KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        assert self._leader.stdout
        self._leader.stdout.readline()  # its trap is set
        self._output, self._sink = os.pipe()
        return self

    def __exit__(self, *_: object) -> None:
        self._leader.communicate()
        os.close(self._output)
        os.close(self._sink)

    def run(
        self,
        script: str,
        cwd: Path | None,
        should_end: Callable[[], bool],
        should_kill: Callable[[], bool],
    ) -> int:
        """The exit code of the first command that fails, or 0."""
        process = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            stdin=subprocess.DEVNULL,
            stdout=self._sink,
            stderr=self._sink,
            cwd=cwd,
            env=self._env,
            process_group=self._leader.pid,
        )
        told = None
        while process.poll() is None:
            self._relay(0.05)
            if told is None and should_end():
                told = time.monotonic()
                os.killpg(self._leader.pid, signal.SIGTERM)
            elif told and (should_kill() or time.monotonic() - told > PATIENCE_SECONDS):
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._leader.pid, signal.SIGKILL)
        self._relay(0)  # one read takes all that a pipe holds
        self._lines.flush(b"\n")
        return process.returncode

    def _relay(self, seconds: float) -> None:
        if select.select([self._output], [], [], seconds)[0]:
            self._lines.add(os.read(self._output, 1 << 20))
