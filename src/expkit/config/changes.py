"""Which keys may change when a run continues."""

from fnmatch import fnmatch
from typing import Any

from expkit.config.schema import Tree, leaves

# They decide how fast a run goes, and never what it learns from.
EXECUTION = (
    "strategy.*",
    "hardware.*",
    "storage.*",
    "data.workers",
    "data.readahead",
    "data.decoded_cache_gb",
    "data.device_batch_size",
    "data.eval_batch_size",
    "model.activation_checkpointing",
    "trainer.accumulate_grad_batches",
    "trainer.benchmark",
    "trainer.deterministic",
)
LENGTH = ("trainer.max_epochs", "trainer.max_steps", "run.patience")
BOOKKEEPING = (
    "checkpoint.*",
    "logger.*",
    "sweep.*",
    "data.max_bad_samples",
    "data.trace",
    "run.dir",
    "run.dry",
    "run.expect.*",
    "run.hang_timeout_s",
    "run.profile_steps",
    "run.status_dir",
    "trainer.detect_anomaly",
    "trainer.enable_progress_bar",
    "trainer.log_every_n_steps",
    "trainer.max_time",
    "trainer.num_sanity_val_steps",
)
MAY_CHANGE = EXECUTION + LENGTH + BOOKKEEPING
# The hosts of one job may differ in these. Their data is compared by what it holds.
PER_HOST = (
    "hardware.address",
    "hardware.node_rank",
    "hardware.env.*",
    "hardware.pin_cores",
    "hardware.threads",
    "data.workers",
    "data.readahead",
    "data.decoded_cache_gb",
    "dataset.path",
    "storage.cache_*",
    "storage.endpoint",
    "storage.local_dir",
    "run.dir",
    "run.status_dir",
)


def differences(old: Tree, new: Tree) -> dict[str, tuple[Any, Any]]:
    before, after = dict(leaves(old)), dict(leaves(new))
    pairs = {key: (before.get(key), after.get(key)) for key in before | after}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def among(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(key, pattern) for pattern in patterns)
