"""What `evaluate`, `predict` and `export` share: a checkpoint, put to work on this machine."""

import argparse
import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from expkit.commands.arguments import folder_at
from expkit.commands.records import Record
from expkit.config.composing import Composer
from expkit.config.fields import AUTO
from expkit.config.machine import this_machine
from expkit.config.overrides import key_of
from expkit.config.records import LoggerConfig
from expkit.config.schema import Config
from expkit.config.settle import settle
from expkit.data.index import Index
from expkit.errors import ExpkitError
from expkit.runs import checkpoints
from expkit.runs.assignment import Assignment
from expkit.runs.folder import CONFIG, RunFolder
from expkit.storage.store import Store
from expkit_launchers.display import Display
from expkit_launchers.ranks import run_ranks
from expkit_launchers.spawning import warm_server
from expkit_launchers.stopping import Stop

_ONLY_FOR_TRAINING = ("logger.*", "trainer.*", "hardware.*", "run.*", "sweep.*", "model.init_from")


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's folder, local or gs://")
    parser.add_argument(
        "--checkpoint", default="best", metavar="WHICH", help="best (default), last, or a step"
    )


class Trained:
    """`request` is the run's, less how it was executed. Commands adjust it before `started`.

    The command does without the secrets under the keys that match `unneeded`.
    """

    def __init__(
        self, location: str, which: str, overrides: Sequence[str], unneeded: tuple[str, ...] = ()
    ) -> None:
        self._unneeded = _ONLY_FOR_TRAINING + unneeded
        self.folder = folder_at(location, overrides)
        self.checkpoint = checkpoints.choose(self.folder, which)
        self.overridden = {key_of(override) for override in overrides}
        self.display, self._stop, self._record = Display(), Stop(), Record(self.folder)
        with self._record.in_its_directory():
            self.request = self._request(overrides)

    @contextlib.contextmanager
    def started(self, entry: str) -> Iterator[Config]:
        """Inside, `scratch` is a folder for temporary files, and `run` may be called."""
        with self._record.in_its_directory(), self._stop.on_signals():
            self._entry, self._config = entry, settle(self.request, this_machine())
            warm_server(self._config, entry)  # it imports torch while the data is indexed
            with tempfile.TemporaryDirectory(prefix="expkit-") as scratch:
                self.scratch = Path(scratch)
                with self._stop.interruptible():
                    yield self._config

    def run(self, store: Store, indexes: dict[str, Index], **options: Any) -> Any:
        """Rank 0's value."""
        folders = {name: self.scratch / f"index-{name}" for name in indexes}
        for name, index in indexes.items():
            index.save(folders[name])
        options |= {"checkpoint": self.checkpoint, "overridden": self.overridden}
        with _logs() as logs, self.display.live():
            assignment = Assignment(self._config, logs, store, folders, options=options)
            return run_ranks(self._entry, assignment, self._stop, self.display.show)[0]

    def say_damaged(self, samples: dict[str, str]) -> None:
        for name, cause in samples.items():
            self.display.complain(f"Skipped {name}, which is damaged: {cause}")

    def _request(self, overrides: Sequence[str]) -> Config:
        ((request, origin),) = self._record.requests(overrides, "resume", self._unneeded)
        if "dataset" in self.overridden:  # its option may bring a model and augmentations along
            rest = [it for it in overrides if key_of(it) != "dataset"]
            ((own, _),) = self._record.requests(rest, "resume", self._unneeded)
            request.task, request.model, request.augment = own.task, own.model, own.augment
            request.dataset.num_classes = own.dataset.num_classes
        if "dataset.path" in self.overridden and request.dataset.path != request.dataset.name:
            request.dataset.maker = None
        # The machine that trained it may have been of quite another kind.
        how = [it for it in overrides if key_of(it).partition(".")[0] in ("hardware", "strategy")]
        here, theirs = Composer(origin.config_dir).config(how), request.hardware
        on_cpu = here.hardware.accelerator == "cpu" or not this_machine().gpus
        possible = not (on_cpu and str(theirs.precision) in ("16", "16-mixed"))
        precision = (
            theirs.precision if possible or "hardware.precision" in self.overridden else AUTO
        )
        request.strategy = here.strategy
        request.hardware = replace(here.hardware, precision=precision, env=theirs.env)
        data = request.data
        if data.eval_batch_size == AUTO:
            ran = None if "data.batch_size" in self.overridden else self.folder.read_tree(CONFIG)
            data.eval_batch_size = ran["data"]["eval_batch_size"] if ran else data.batch_size
        data.device_batch_size = 2  # nothing is trained, and this passes every check of the batch
        request.logger = LoggerConfig()
        request.trainer.sync_batchnorm = request.model.activation_checkpointing = False
        return request


@contextlib.contextmanager
def _logs() -> Iterator[RunFolder]:
    """A temporary folder, which stays if an error sends the user to it."""
    folder, wanted = tempfile.mkdtemp(prefix="expkit-logs-"), False
    try:
        yield RunFolder.at(folder)
    except ExpkitError as error:
        wanted = folder in str(error)
        raise
    finally:
        if not wanted:
            shutil.rmtree(folder)
