"""The chosen Lightning logger, kept as one record through resumes, also for a bucket."""

import os
import tempfile
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, MLFlowLogger, TensorBoardLogger, WandbLogger

from expkit import targets
from expkit.config.records import LoggerConfig
from expkit.config.schema import Tree
from expkit.config.secrets import conceal
from expkit.errors import InputError
from expkit.runs.folder import RunFolder
from expkit.runs.journal import local_path

IDS = "logger.json"  # the run's name in each service

Make = Callable[..., Any]  # builds the logger from `args`


class Dashboard:
    def __init__(self, folder: RunFolder, logger: LoggerConfig, first_step: int) -> None:
        self._folder, self._fresh = folder, not first_step
        # Loggers append to files, so for a bucket they write here, and closed files are moved.
        self._spool = None if local_path(folder.store) else tempfile.TemporaryDirectory()
        self.loggers: list[Logger] = []
        if logger._target_:
            place = self._spool.name if self._spool else folder.url
            make = partial(targets.call, logger._target_, "logger", save_dir=place)
            # By the very class, since a subclass may take other arguments.
            kind = _KINDS.get(targets.locate(logger._target_, "logger"), _Kind())
            self.loggers.append(kind.open(make, dict(logger.args), folder, first_step))

    def describe(self, config: Tree) -> None:
        """At the first start only, since MLflow lets no parameter change."""
        for logger in self.loggers if self._fresh else []:
            _kind_of(logger).describe(logger, conceal("", config))

    def move_files(self) -> None:
        for logger in self.loggers:
            if self._spool and (pattern := _kind_of(logger).close_files(logger)):
                self._upload(self._spool.name, pattern)

    def close(self, failed: bool) -> None:
        for logger in self.loggers:
            _kind_of(logger).close(logger, failed)
        if self._spool:
            self._upload(self._spool.name, "*")
            self._spool.cleanup()

    def _upload(self, spool: str, pattern: str) -> None:
        for path in list(Path(spool).rglob(pattern)):
            if path.is_file() and not path.is_symlink():
                self._folder.store.put(str(path.relative_to(spool)), path)
                path.unlink()


class _Kind:
    """How any logger is treated. A subclass holds what differs for one of Lightning's."""

    def open(self, make: Make, args: dict[str, Any], folder: RunFolder, first_step: int) -> Logger:
        return make(args=args)

    def describe(self, logger: Any, config: Tree) -> None:
        logger.log_hyperparams(config)

    def close_files(self, logger: Any) -> str | None:
        """In mid-run. Gives a pattern of the files that may then be moved."""
        return None

    def close(self, logger: Any, failed: bool) -> None:
        logger.finalize("failed" if failed else "success")


class _TensorBoard(_Kind):
    def open(self, make: Make, args: dict[str, Any], folder: RunFolder, first_step: int) -> Logger:
        logger = make(args=args | ({"purge_step": first_step} if first_step else {}))
        logger.save = lambda: None  # it would import gcsfs, for 0.4 s, to write an empty file
        return logger

    def describe(self, logger: Any, config: Tree) -> None:
        """config.yaml lies beside its events."""

    def close_files(self, logger: Any) -> str:
        logger.finalize("success")  # its next row starts a new file
        return "events.*"


class _Wandb(_Kind):
    def open(self, make: Make, args: dict[str, Any], folder: RunFolder, first_step: int) -> Logger:
        ids = {"wandb": uuid.uuid4().hex[:12]} | _ids(folder, first_step)
        logger = make(args={"id": ids["wandb"]} | args)
        folder.write_json(IDS, ids)
        return logger

    def close(self, logger: Any, failed: bool) -> None:
        super().close(logger, failed)
        logger.experiment.finish(int(failed))  # left to an exit handler, which ranks skip


class _MLflow(_Kind):
    def open(self, make: Make, args: dict[str, Any], folder: RunFolder, first_step: int) -> Logger:
        ids, store = _ids(folder, first_step), _mlflow_store(folder, args)
        logger = make(args={"run_id": ids.get("mlflow"), "tracking_uri": store} | args)
        folder.write_json(IDS, ids | {"mlflow": logger.run_id})
        return logger


_KINDS = {TensorBoardLogger: _TensorBoard(), WandbLogger: _Wandb(), MLFlowLogger: _MLflow()}


def _kind_of(logger: Logger) -> _Kind:
    return next((kind for cls, kind in _KINDS.items() if isinstance(logger, cls)), _Kind())


def _ids(folder: RunFolder, first_step: int) -> dict[str, str]:
    return (first_step and folder.read_json(IDS)) or {}


def _mlflow_store(folder: RunFolder, args: dict[str, Any]) -> str:
    """MLflow refuses the folder of files that Lightning's logger would give it."""
    if named := args.get("tracking_uri") or os.environ.get("MLFLOW_TRACKING_URI"):
        return named
    if not (database := local_path(folder.store, "mlflow.db")):
        raise InputError("With run.dir in a bucket, logger=mlflow needs logger.args.tracking_uri.")
    return f"sqlite:///{database}"
