"""The chosen Lightning logger, kept as one record through resumes, also for a bucket."""

import os
import tempfile
import uuid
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


class Dashboard:
    def __init__(self, folder: RunFolder, logger: LoggerConfig, first_step: int) -> None:
        self._folder, self._fresh = folder, not first_step
        # Loggers append to files, so for a bucket they write here, and closed files are moved.
        self._spool = None if local_path(folder.store) else tempfile.TemporaryDirectory()
        self.loggers: list[Logger] = []
        if not logger._target_:
            return
        kind, args = targets.locate(logger._target_, "logger"), dict(logger.args)
        ids = (first_step and folder.read_json(IDS)) or {}
        if kind is TensorBoardLogger and first_step:
            args["purge_step"] = first_step
        elif kind is WandbLogger:
            args = {"id": ids.setdefault("wandb", uuid.uuid4().hex[:12])} | args
        elif kind is MLFlowLogger:
            args = {"run_id": ids.get("mlflow"), "tracking_uri": _mlflow_store(folder, args)} | args
        place = self._spool.name if self._spool else folder.url
        made = targets.call(logger._target_, "logger", args=args, save_dir=place)
        self.loggers.append(made)
        if kind is TensorBoardLogger:  # it would import gcsfs, for 0.4 s, to write an empty file
            made.save = lambda: None
        if kind is MLFlowLogger:
            ids["mlflow"] = made.run_id
        if ids:
            folder.write_json(IDS, ids)

    def describe(self, config: Tree) -> None:
        """At the first start only, since MLflow lets no parameter change."""
        for logger in self.loggers:
            if self._fresh and not isinstance(logger, TensorBoardLogger):
                logger.log_hyperparams(conceal("", config))

    def move_files(self) -> None:
        for logger in self.loggers:
            if self._spool and isinstance(logger, TensorBoardLogger):
                logger.finalize("success")  # its next row starts a new file
                self._upload(self._spool.name, "events.*")

    def close(self, failed: bool) -> None:
        for logger in self.loggers:
            logger.finalize("failed" if failed else "success")
            if isinstance(logger, WandbLogger):  # left to an exit handler, which ranks skip
                logger.experiment.finish(int(failed))
        if self._spool:
            self._upload(self._spool.name, "*")
            self._spool.cleanup()

    def _upload(self, spool: str, pattern: str) -> None:
        for path in list(Path(spool).rglob(pattern)):
            if path.is_file() and not path.is_symlink():
                self._folder.store.put(str(path.relative_to(spool)), path)
                path.unlink()


def _mlflow_store(folder: RunFolder, args: dict[str, Any]) -> str:
    """MLflow refuses the folder of files that Lightning's logger would give it."""
    if named := args.get("tracking_uri") or os.environ.get("MLFLOW_TRACKING_URI"):
        return named
    if not (database := local_path(folder.store, "mlflow.db")):
        raise InputError("With run.dir in a bucket, logger=mlflow needs logger.args.tracking_uri.")
    return f"sqlite:///{database}"
