"""The `storage` group: where the samples are."""

from dataclasses import dataclass
from typing import Any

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
    stream_mb_s: float = setting(
        0.0, "The emulator's speed for each reply, in MB/s; 0 is unlimited.", least=0
    )
    cache_dir: str | None = setting(
        None, "The host's cache of indexes and fetched bytes. Default: ~/.cache/expkit."
    )
    cache_gb: float | int | str = setting(
        AUTO,
        "The cap on fetched bytes; 0 keeps only what is about to be used.",
        words=[AUTO],
        least=0,
    )
    retry_s: float = setting(
        120.0, "How long a failing request is retried; 0 turns retries off.", least=0
    )
    stall_s: float = setting(10.0, "A connection silent for this long has failed.", least=0.01)
    direct_io: bool = setting(
        False, "Read files with O_DIRECT, past the page cache; `cache_gb=auto` is then 0."
    )
    gcsfuse_binary: str = setting("gcsfuse", "The gcsfuse program: a path, or a name on PATH.")
    gcsfuse_mount: str | None = setting(
        None, "A folder where the base is already mounted; expkit then mounts nothing."
    )
    gcsfuse_soak: bool = setting(
        False, "Use the mount settings and direct reads of gcsfuse's own soak test."
    )
    gcsfuse_config: dict[str, Any] = setting(
        {}, "Keys of gcsfuse's config file, laid over expkit's."
    )
