"""Runs each check in turn, those of the ranks through the real launcher."""

import contextlib
import copy
import re
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from expkit.config.schema import Config
from expkit.doctor import host
from expkit.errors import ExpkitError
from expkit.runs.assignment import Assignment
from expkit.runs.folder import RunFolder
from expkit.storage.opening import check_storage
from expkit_launchers.ranks import run_ranks
from expkit_launchers.spawning import warm_server
from expkit_launchers.staging import staged
from expkit_launchers.stopping import Stop

MOST_SECONDS = 60.0  # of silence from a rank that has only a trivial model to train
_PROBES = "expkit.doctor.probes"
# For failures from inside the libraries, which name none of their own.
_REMEDIES = {
    "ranks": "Check the strategy's settings, and try fewer hardware.devices.",
    "collectives": "Check the links between the devices; NCCL_DEBUG=INFO says more.",
    "strategy": "Check strategy.args and hardware.precision, or try strategy=ddp.",
    "data": "Check the dataset, storage and model settings.",
}


class Finding(NamedTuple):
    check: str
    verdict: str  # ok, FAIL or skip
    text: str
    traceback: str | None = None


def examine(config: Config) -> Iterator[Finding]:
    with (
        _no_compiler_cache(),
        Stop().on_signals() as stop,
        tempfile.TemporaryDirectory(prefix="expkit-") as scratch,
        stop.interruptible(),
    ):
        warm_server(config, f"{_PROBES}.ranks")  # it imports torch meanwhile
        trial = _Trial(config, Path(scratch))
        yield _finding("versions", host.versions)
        yield _finding("writing", host.writing, config)
        yield (ranks := _finding("ranks", trial.on_ranks, "ranks"))
        for check in ("collectives", "strategy"):
            if ranks.verdict == "ok":
                yield _finding(check, trial.on_ranks, check)
            else:
                yield Finding(check, "skip", "It needs working ranks.")
        yield _finding("data", trial.data)
        yield _finding("/dev/shm", host.shared_memory)
        yield _finding("disk", host.disk, config, trial.checkpoint_bytes)


@contextlib.contextmanager
def _no_compiler_cache() -> Iterator[None]:
    """Importing torch makes an empty folder for one."""
    temporary, pattern = Path(tempfile.gettempdir()), "torchinductor_*"
    before = set(temporary.glob(pattern))
    try:
        yield
    finally:
        for folder in set(temporary.glob(pattern)) - before:
            with contextlib.suppress(OSError):  # another run has put something in it
                folder.rmdir()


def _finding(check: str, function: Callable[..., str], *arguments: Any) -> Finding:
    remedy = _REMEDIES.get(check, "")
    try:
        return Finding(check, "ok", function(*arguments))
    except ExpkitError as error:
        # The ranks' logs are in a folder that is about to go.
        text = re.sub(r" (?:Each rank's stack is|See \S+/logs/rank-).*", "", str(error))
        foreign = error.traceback or text != str(error)
        return Finding(check, "FAIL", f"{text} {remedy}" if foreign else text, error.traceback)
    except Exception as error:
        text = f"{type(error).__name__}: {error} {remedy}"
        return Finding(check, "FAIL", text, traceback.format_exc())


class _Trial:
    """The config, with all that it would write sent to a scratch folder."""

    def __init__(self, config: Config, scratch: Path) -> None:
        self.config, self.scratch = copy.deepcopy(config), scratch
        self.config.storage.cache_dir = str(scratch / "cache")
        self.config.trainer.enable_checkpointing = self.config.model.pretrained = False
        self.config.data.decoded_cache_gb = 0
        self.config.data.batch_size //= self.config.hardware.nodes  # this host's part alone
        self.config.hardware.nodes = 1
        self.checkpoint_bytes = 0  # until the data's check has built the model

    def on_ranks(self, check: str) -> str:
        config, folder = copy.deepcopy(self.config), RunFolder.at(str(self.scratch / check))
        config.run.hang_timeout_s = min(config.run.hang_timeout_s, MOST_SECONDS)
        return self._launch(check, Assignment(config, folder, folder.store, {}))

    def data(self) -> str:
        config, folder = self.config, RunFolder.at(str(self.scratch / "data"))
        check_storage(config.storage, config.dataset.path, bool(config.dataset.maker))
        with staged(config, folder, self.scratch, cold=False) as data:
            assignment = Assignment(config, folder, data.store, data.indexes)
            text, self.checkpoint_bytes = self._launch("data", assignment)
        return text

    def _launch(self, probe: str, assignment: Assignment) -> Any:
        return run_ranks(f"{_PROBES}.{probe}", assignment, Stop(), lambda _: None)[0]
