"""The `storage` group: where the samples are."""

from dataclasses import dataclass

from expkit.config.fields import AUTO, setting


@dataclass
class StorageConfig:
    name: str = setting("local", "The storage's name in records and reports.")
    _target_: str = setting("expkit.storage.local.open_local", "The function that opens it.")
    local_dir: str | None = setting(
        None, "The base of local storage. Default: the working directory."
    )
    bucket: str | None = setting(None, "The base of cloud storage; may carry a prefix.")
    copy_from: str | None = setting(None, "A URL that fills local storage first, once and untimed.")
    endpoint: str | None = setting(None, "Another GCS endpoint, such as an emulator's.")
    anonymous: bool = setting(False, "Send no credentials.")
    emulate: bool = setting(False, "Serve the local data set through the embedded GCS emulator.")
    latency_ms: float = setting(0.0, "The emulator's delay before each reply.", least=0)
    cache_dir: str | None = setting(
        None, "The host's cache of indexes and fetched bytes. Default: ~/.cache/expkit."
    )
    cache_gb: float | int | str = setting(
        AUTO,
        "The cap on fetched bytes; 0 keeps only what is about to be used.",
        words=[AUTO],
        least=0,
    )
