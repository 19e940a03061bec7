"""The `dataset` group: which samples."""

from dataclasses import dataclass

from expkit.config.fields import AUTO, setting


@dataclass
class DatasetConfig:
    name: str = setting("image_folder", "The data set's name in records and reports.")
    kind: str = setting("images", "What the samples are; must suit the task.")
    maker: str | None = setting(
        None, "For a built-in set: the function that writes it on first use."
    )
    indexer: str = setting(
        "expkit.data.indexing.pictures", "The module whose `splits` and `inputs` index it."
    )
    path: str | None = setting(
        None, "The data set's folder: relative to the storage's base, absolute, or an fsspec URL."
    )
    train: str = setting(
        "train",
        "Inside `path`: a folder of class folders, a list file or a tar; tables; text files.",
    )
    val: str | None = setting("val", "Like `train`. Where it is absent, samples are held out.")
    test: str | None = setting(None, "Like `train`. Used only to evaluate.")
    train_shards: str = setting("shards/train-*.tar", "Inside `path`: a glob or brace pattern.")
    val_shards: str | None = setting("shards/val-*.tar", "Like `train_shards`.")
    test_shards: str | None = setting(None, "Like `train_shards`.")
    val_fraction: float = setting(
        0.1, "The share held out where there is no validation split.", least=0, most=0.9
    )
    group_by: str | None = setting(
        None,
        "A regular expression for keys, or a table's column; samples that share its match or value "
        "stay on one side of a hold-out.",
    )
    image_size: int = setting(224, "The side of the square that the model sees.", least=1)
    num_classes: int | None = setting(None, "Found from the data unless given.", least=1)
    text_column: str | int | list[str | int] = setting(
        "text", "In a table: a name, a position from 0, or a list of two for a pair.", least=0
    )
    label_column: str | int = setting("label", "In a table: a name, or a position from 0.", least=0)
    header: bool | str = setting(
        AUTO, "Whether a table whose columns are given by position has a header.", words=[AUTO]
    )
    encoding: str = setting("utf-8-sig", "Of tables and text files; the default allows a BOM.")
    tokenizer: str = setting(
        AUTO,
        "`characters`, or a Hugging Face name or folder; `auto` is the model's own, if it has one.",
    )
    max_length: int = setting(
        128, "Tokens at which a text is cut; for a language model, in a window.", least=2
    )
