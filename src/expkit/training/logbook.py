"""Rank 0's rows of metrics, one for each step: to metrics.csv and to the chosen logger."""

import csv
import io
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType

from lightning.pytorch.loggers import Logger

from expkit import targets
from expkit.config.records import LoggerConfig
from expkit.runs.folder import METRICS, RunFolder
from expkit.runs.journal import Journal, local_path, rewrite_journal

Row = dict[str, float]


class Logbook:
    _columns: list[str]
    _last_step: float
    _journal: Journal

    def __init__(self, folder: RunFolder, logger: LoggerConfig, first_step: int) -> None:
        self._folder, self._stack = folder, ExitStack()
        self._held: Row = {}  # the latest step's, which a validation may still add to
        self._rewrite([row for row in folder.metrics() if row["step"] < first_step])
        # Loggers append to files, so for a bucket they write here, and closed files are moved.
        self._spool = None if local_path(folder.store) else tempfile.TemporaryDirectory()
        self.loggers: list[Logger] = []
        if logger._target_:
            place = self._spool.name if self._spool else folder.url
            args = dict(logger.args)
            if logger._target_.endswith("TensorBoardLogger") and first_step:
                args["purge_step"] = first_step
            self.loggers.append(targets.call(logger._target_, "logger", args=args, save_dir=place))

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
        self._stack.close()
        rows = {old["step"]: old for old in self._folder.metrics()}
        self._rewrite(list((rows | {row["step"]: rows.get(row["step"], {}) | row}).values()))

    def persist(self) -> None:
        """Makes the written rows last. Any thread may call it."""
        self._journal.flush()

    def move_logger_files(self) -> None:
        if not self._spool:
            return
        for logger in self.loggers:
            if type(logger).__name__ == "TensorBoardLogger":  # its next row starts a new file
                logger.finalize("success")
                for path in Path(self._spool.name).rglob("events.*"):
                    self._folder.store.put(str(path.relative_to(self._spool.name)), path)
                    path.unlink()

    def _rewrite(self, rows: list[Row]) -> None:
        self._columns = list(
            dict.fromkeys(["step", "epoch", *(key for row in rows for key in row)])
        )
        self._last_step = rows[-1]["step"] if rows else -1
        header = self._text([dict(zip(self._columns, self._columns, strict=True))])
        rewrite_journal(self._folder.store, METRICS, (header + self._text(rows)).encode())
        self._journal = self._stack.enter_context(Journal(self._folder.store, METRICS))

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
        for logger in self.loggers:
            logger.finalize("failed" if error else "success")
        self.move_logger_files()
        if self._spool:
            self._spool.cleanup()


def _cell(value: float | str) -> str:
    return str(value).removesuffix(".0")
