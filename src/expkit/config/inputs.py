"""The groups that describe the samples: which (`dataset`) and how they are read (`data`)."""

from dataclasses import dataclass

from expkit.config.fields import AUTO, setting


@dataclass
class DatasetConfig:
    name: str = setting("image_folder", "The data set's name in records and reports.")
    kind: str = setting("images", "What the samples are; must suit the task.")
    maker: str | None = setting(
        None, "For a built-in set: the function that writes it on first use."
    )
    path: str | None = setting(
        None, "The data set's folder: relative to the storage's base, absolute, or an fsspec URL."
    )
    train: str = setting("train", "Inside `path`: a folder of class folders, or a list file.")
    val: str | None = setting("val", "Like `train`. Where it is absent, samples are held out.")
    train_shards: str = setting("shards/train-*.tar", "Inside `path`: a glob or brace pattern.")
    val_shards: str | None = setting("shards/val-*.tar", "Like `train_shards`.")
    val_fraction: float = setting(
        0.1, "The share held out where there is no validation split.", least=0, most=0.9
    )
    group_by: str | None = setting(
        None, "A regular expression; keys with the same match stay on one side of a hold-out."
    )
    image_size: int = setting(224, "The side of the square that the model sees.", least=1)
    num_classes: int | None = setting(None, "Found from the data unless given.", least=1)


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
    max_bad_samples: int = setting(0, "How many damaged samples may be skipped.", least=0)
    trace: bool = setting(False, "Write each batch's keys to trace/rank-N.jsonl.")
