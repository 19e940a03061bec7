"""Rank 0's rows of metrics, one for each step: to metrics.csv and to the chosen logger."""

import csv
import io
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from types import TracebackType

from expkit.config.records import LoggerConfig
from expkit.runs.folder import METRICS, RunFolder
from expkit.runs.journal import Journal, rewrite_journal
from expkit.training.dashboard import Dashboard

Row = dict[str, float]


class Logbook:
    _columns: list[str]
    _last_step: float
    _journal: Journal

    def __init__(self, folder: RunFolder, logger: LoggerConfig, first_step: int) -> None:
        self._folder, self._stack = folder, ExitStack()
        self._rewriting = threading.Lock()
        self._held: Row = {}  # the latest step's, which a validation may still add to
        self._rewrite([row for row in folder.metrics() if row["step"] < first_step])
        self._dashboard = Dashboard(folder, logger, first_step)
        self.loggers = self._dashboard.loggers
        self.describe, self.move_logger_files = self._dashboard.describe, self._dashboard.move_files

    def add(self, step: int, epoch: int, values: Row) -> None:
        if self._held.get("step") != step:
            self.write_held()
        self._held |= {"step": step, "epoch": epoch, **values}
        for logger in self.loggers:
            logger.log_metrics(values, step)

    def write_held(self) -> None:
        row, self._held = self._held, {}
        if not row:
            return
        if row["step"] > self._last_step and set(row) <= set(self._columns):
            self._journal.write(self._text([row]))
            self._last_step = row["step"]
            return
        with self._rewriting:
            self._stack.close()
            rows = {old["step"]: old for old in self._folder.metrics()}
            self._rewrite(list((rows | {row["step"]: rows.get(row["step"], {}) | row}).values()))

    def persist(self) -> None:
        """Makes the written rows last. Any thread may call it."""
        with self._rewriting:
            self._journal.flush()

    def _rewrite(self, rows: list[Row]) -> None:
        self._columns = list(
            dict.fromkeys(["step", "epoch", *(key for row in rows for key in row)])
        )
        self._last_step = rows[-1]["step"] if rows else -1
        header = self._text([dict(zip(self._columns, self._columns, strict=True))])
        rewrite_journal(self._folder.store, METRICS, (header + self._text(rows)).encode())
        self._journal = self._stack.enter_context(Journal(self._folder.store, METRICS))
        self._journal.flush()  # a checkpoint may rely on the rows that were replaced

    def _text(self, rows: Iterable[dict[str, float] | dict[str, str]]) -> str:
        text = io.StringIO()
        cells = ([_cell(row.get(name, "")) for name in self._columns] for row in rows)
        csv.writer(text, lineterminator="\n").writerows(cells)
        return text.getvalue()

    def __enter__(self) -> "Logbook":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.write_held()
        self._stack.close()
        self._dashboard.close(failed=error is not None)


def _cell(value: float | str) -> str:
    return str(value).removesuffix(".0")
