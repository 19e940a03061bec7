"""Progress of long set-up work, on stderr. Work that ends quickly shows nothing."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 1.5
LINE_SECONDS = 15.0


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function that any thread may call with the amount of work it has just done."""
    meter = _Meter(label, total)
    # A thread draws, so that work which is stuck in one long call still shows.
    painter = threading.Thread(target=meter.show, daemon=True)
    painter.start()
    try:
        yield meter.advance
    finally:
        meter.ended.set()
        painter.join()


class _Meter:
    def __init__(self, label: str, total: int | None) -> None:
        self.label, self.total, self.done = label, total, 0
        self.ended = threading.Event()
        self._lock = threading.Lock()

    def advance(self, amount: int) -> None:
        with self._lock:
            self.done += amount

    def show(self) -> None:
        if self.ended.wait(QUIET_SECONDS):
            return
        if sys.stderr.isatty():
            self._show_bar()
            return
        while not self.ended.is_set():
            print(self._text(), file=sys.stderr, flush=True)
            self.ended.wait(LINE_SECONDS)

    def _text(self) -> str:
        if self.total:
            return f"{self.label}: {self.done / self.total:.0%}"
        return f"{self.label}: {self.done:,}" if self.done else self.label

    def _show_bar(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

        with Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(self._text(), total=self.total, completed=self.done)
            while not self.ended.wait(0.1):
                bar.update(task, description=self._text(), completed=self.done)
