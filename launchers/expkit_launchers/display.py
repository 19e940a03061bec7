"""What the user sees of a job: a bar on a terminal, plain lines elsewhere, and a summary."""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from expkit.config.fields import AUTO
from expkit.config.schema import Config, leaves, to_tree
from expkit.config.secrets import scrub
from expkit.errors import count
from expkit.runs.assignment import Advance, Line
from expkit.runs.result import Result, Status

LINE_SECONDS = 30.0

# torch's C++ writes these past Python's warning filters. Its log level would hide NCCL's too.
_NOISE = re.compile(
    r"^(?:\[rank\d+]:)?\[W[^]\n]*] Warning: find_unused_parameters=True was specified.*\n"
    r"|^\[Gloo] Rank \d+ is connected to .*\n",
    re.MULTILINE,
)


class Display:
    """With a `prefix`, several jobs share the terminal, and none draws a bar."""

    def __init__(self, prefix: str = "", progress: bool = True) -> None:
        self._prefix, self._progress = prefix, progress
        self._bar: Any = None
        self._last_line = time.monotonic()

    def say(self, text: str) -> None:
        self._last_line = time.monotonic()
        self._print(text, sys.stdout)

    def complain(self, text: str) -> None:
        self._print(text, sys.stderr)

    def _print(self, text: str, stream: TextIO) -> None:
        try:
            print(self._prefix + scrub(text), file=stream, flush=True)
        except OSError:  # a closed pipe or terminal is no reason to lose the run
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

    def show(self, event: Any) -> None:
        quiet_for = time.monotonic() - self._last_line
        if isinstance(event, Line):
            self.say(event.text)
        elif isinstance(event, Advance) and self._bar:
            self._bar.update(
                self._bar.task_ids[0],
                description=event.label,
                completed=event.done,
                total=event.total,
                figures=event.figures,
            )
        elif isinstance(event, Advance) and self._progress and quiet_for > LINE_SECONDS:
            self.say(f"{event.label}  {event.done}/{event.total}  {event.figures}")

    @contextmanager
    def live(self) -> Iterator[None]:
        if self._prefix or not (self._progress and sys.stdout.isatty()):
            yield
            return
        from rich import progress

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[figures]}", markup=False),
        )
        try:
            with progress.Progress(*columns, transient=True, refresh_per_second=4) as self._bar:
                self._bar.add_task("starting", total=None, figures="")
                yield
        finally:
            self._bar = None


def without_noise(output: str) -> str:
    """A rank's output, less the lines about which users can do nothing."""
    return _NOISE.sub("", output)


def choices(request: Config, config: Config) -> str:
    """What each `auto` became."""
    chosen = dict(leaves(to_tree(config)))
    asked = [key for key, value in leaves(to_tree(request)) if value == AUTO]
    return " ".join(
        f"{key.removesuffix('.name')}={str(chosen[key]).replace(' ', '').lower()}"
        for key in asked
        if chosen.get(key, AUTO) != AUTO
    )


def summary(result: Result, config: Config) -> list[str]:
    from expkit.report.verdict import verdict

    lines = [f"{result.status} after {result.steps} steps, {result.seconds:.1f} s: {result.folder}"]
    if result.status != Status.COMPLETE:
        return lines
    if result.metrics:
        lines.append("  " + "  ".join(f"{k} {figure(v)}" for k, v in result.metrics.items()))
    if result.samples_per_second:
        emulated = " (emulated bucket)" * result.emulated
        lines.append(f"  {result.samples_per_second:,.1f} samples/s{emulated}")
    if found := verdict(result, to_tree(config)):
        lines.append(f"  Limited by {found.limit}. {found.advice}")
    if result.bad_samples:
        skipped = count(len(result.bad_samples), "damaged sample")
        lines.append(f"  Skipped {skipped} (see result.json):")
        lines += [f"    {name}: {why}" for name, why in list(result.bad_samples.items())[:5]]
    return lines


def figure(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.4f}"
