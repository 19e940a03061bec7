"""The `data` group: how the samples are read."""

from dataclasses import dataclass

from expkit.config.augment import AugmentConfig
from expkit.config.fields import AUTO, setting
from expkit.errors import InputError


@dataclass
class DataConfig:
    layout: str = setting("files", "Single files, or WebDataset shards.", words=["files", "wds"])
    batch_size: int = setting(
        48, "The global batch: samples per optimizer step, over all processes.", least=1
    )
    device_batch_size: int | None = setting(
        None, "Samples per process and micro-batch; when set, it decides `batch_size`.", least=1
    )
    eval_batch_size: int | str = setting(
        AUTO, "Samples per process in evaluation; `auto` is the micro-batch.", words=[AUTO], least=1
    )
    workers: int | str = setting(AUTO, "Loader workers per process.", words=[AUTO], least=0)
    readahead: int | str = setting(
        AUTO, "The most batches fetched ahead of their use; 0 is off.", words=[AUTO], least=0
    )
    decoded_cache_gb: float | int | str = setting(
        AUTO, "The host's memory for decoded pictures; 0 is off.", words=[AUTO], least=0
    )
    decode: str = setting(
        "workers", "What decodes training JPEGs; `device` is the GPU.", words=["workers", "device"]
    )
    max_bad_samples: int = setting(0, "How many damaged samples may be skipped.", least=0)
    trace: bool = setting(False, "Write each batch's keys to trace/rank-N.jsonl.")

    def check(self, augment: AugmentConfig, probe: str | None, accelerator: str) -> None:
        if self.decode != "device":
            return
        obstacles = {
            "only crops and flips": augment.transform or augment.erase or augment.policy != "none",
            "needs random crops": augment.crop_area[0] == 1,
            "is part of the model's step, not of run.probe=input": probe == "input",
            "needs a GPU": accelerator == "tpu",
        }
        if why := next(filter(obstacles.get, obstacles), None):
            raise InputError(f"data.decode=device {why}; use data.decode=workers.")

    def caches_training(self, epochs: int) -> bool:
        """Whether decoded training samples would be used again."""
        return epochs > 1 and self.decode == "workers"
