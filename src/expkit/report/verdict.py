"""What limits a run's speed, from where its steady time went, and what to try next."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from expkit.config.schema import Tree, leaves
from expkit.runs.result import Result

# Input and communication overlap with the model's work, so waiting this much for one of them
# means that it can't keep up, even though the model's share is still the largest.
LIMITING_SHARE = 0.2

Settings = dict[str, Any]


@dataclass(frozen=True)
class Verdict:
    limit: str  # storage, decoding, model or communication
    advice: str
    share: float  # of the steady time


def shares(result: Result) -> dict[str, float]:
    """The steady time's parts. The model has what was not spent waiting."""
    timing = result.timing
    waits = {
        "storage": timing.storage_share,
        "decoding": timing.decoding_share,
        "communication": timing.communication_share,
    }
    rest = 0.0 if result.probe == "input" else max(0.0, 1 - sum(waits.values()))
    return waits | {"model": rest}


def verdict(result: Result, config: Tree) -> Verdict | None:
    """None for a run with no steady steps to judge."""
    if not result.timing.steady_seconds > 0:
        return None
    parts = shares(result)
    waited = parts["storage"] + parts["decoding"]
    settings = dict(leaves(config))
    # Without workers, decoding takes turns with the model, and the larger of the two is the limit.
    in_turn = settings.get("data.workers") == 0 and parts["decoding"] > parts["storage"]
    enough = parts["model"] if in_turn else LIMITING_SHARE
    if result.probe == "input" or waited >= max(enough, parts["communication"]):
        limit = "storage" if parts["storage"] > parts["decoding"] else "decoding"
    else:
        limit = "communication" if parts["communication"] >= LIMITING_SHARE else "model"
    return Verdict(limit, _ADVICE[limit](settings), parts[limit])


def _for_storage(settings: Settings) -> str:
    storage = settings.get("storage.name", "local")
    remote = storage != "local" or "://" in str(settings.get("dataset.path"))
    if remote and settings.get("data.readahead") == 0:
        return "Turn read-ahead on with data.readahead=auto."
    if settings.get("data.layout") == "files" and settings.get("dataset.kind") == "images":
        return f"Pack the files with `expkit shard`, then read them with data=wds_{storage}."
    if not remote:
        return "Move the data to a faster disk and point storage.local_dir at it."
    if settings.get("storage.cache_gb") == 0:
        return "Keep fetched bytes for later epochs with storage.cache_gb=auto."
    if storage == "gcsfuse":
        return "Read the bucket without the mount, with storage=gcs."
    return "Raise data.readahead, or copy the data in first: storage=local with storage.copy_from."


def _for_decoding(settings: Settings) -> str:
    workers = settings.get("data.workers")
    if workers == 0:
        return "Decode beside the model's work, with data.workers=1 or more."
    more = f"data.workers={2 * workers}" if isinstance(workers, int) else "more data.workers"
    if settings.get("dataset.kind") == "images" and settings.get("data.decoded_cache_gb") == 0:
        return f"Try {more} if cores are idle, or keep decoded pictures: data.decoded_cache_gb."
    on_gpu = settings.get("hardware.accelerator") == "cuda"
    if (
        on_gpu
        and settings.get("dataset.kind") == "images"
        and settings.get("data.decode") != "device"
    ):
        return f"Try {more} if cores are idle; if none are, `expkit shard` or data.decode=device."
    return f"Try {more} if cores are idle; if none are, it needs more cores or less augmentation."


def _for_communication(settings: Settings) -> str:
    strategy = settings.get("strategy.name")
    if strategy == "fsdp":
        return "If the model fits on one device, strategy=ddp sends less."
    if strategy == "dp":
        return "Give each device a process of its own, with strategy=ddp."
    return (
        "Exchange gradients less often: raise data.batch_size, "
        "with trainer.accumulate_grad_batches if memory is short."
    )


def _for_model(settings: Settings) -> str:
    if settings.get("model.activation_checkpointing"):
        return "If memory allows, stop recomputing with model.activation_checkpointing=false."
    if settings.get("hardware.accelerator") == "cpu":
        return "Only faster compute helps: try hardware=gpu, or a smaller model."
    if settings.get("hardware.precision") in ("32-true", "64-true"):
        return "Use mixed precision, with hardware.precision=auto."
    if settings.get("hardware.compile") is not True:
        return "Try hardware.compile=true."
    return "Raise data.batch_size if memory allows, or add hardware.devices."


_ADVICE: dict[str, Callable[[Settings], str]] = {
    "storage": _for_storage,
    "decoding": _for_decoding,
    "communication": _for_communication,
    "model": _for_model,
}
