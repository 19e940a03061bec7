"""`storage=gcsfuse`: a bucket read as files, through a mount that expkit makes or is given."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from expkit.config.storage import StorageConfig
from expkit.errors import ExpkitError, InputError
from expkit.storage import credentials, gcs, mounter, places
from expkit.storage.opening import Make, store_at
from expkit.storage.process import companion

if TYPE_CHECKING:
    from expkit.storage.store import Store

Settings = dict[str, Any]

TRIES = 8  # about a minute; gcsfuse's own default is to retry for ever
DEFAULTS: Settings = {
    "implicit-dirs": True,
    # A run reads fixed versions, so what its listing learned need never be asked again.
    "metadata-cache": {
        "ttl-secs": -1,
        "negative-ttl-secs": 0,
        "stat-cache-max-size-mb": 2048,
        "type-cache-max-size-mb": -1,  # by default it holds about 20,000 names of each folder
    },
    # We open a file for each range, and gcsfuse asks for this much at each file's first read.
    "gcs-connection": {"sequential-read-size-mb": 1},
    "file-system": {"fuse-options": ["ro"]},
    "logging": {"format": "text"},
}
SOAK: Settings = {
    "metadata-cache": {"ttl-secs": 1_728_000, "stat-cache-max-size-mb": 3200},
    "gcs-connection": {"sequential-read-size-mb": 200},  # gcsfuse's own default
    "logging": {
        "severity": "trace",
        "log-rotate": {"max-file-size-mb": 1024, "backup-file-count": 3, "compress": True},
    },
    "metrics": {"cloud-metrics-export-interval-secs": 60},
}
# Without these, gcsfuse would talk to Google although its bucket is on loopback.
LOOPBACK: Settings = {
    "machine-type": "local",
    "metrics": {"cloud-metrics-export-interval-secs": 0},
}
_LOG_RECORD = re.compile(r'\n(?:\{"timestamp"|time=")')  # in either of its formats


def check(storage: StorageConfig, path: str | None, builtin: bool) -> None:
    if storage.gcsfuse_mount:
        folder = _in_given_mount(storage, path)
        if not os.path.isdir(places.plain(storage.gcsfuse_mount) if builtin else folder):
            raise InputError(
                f"{folder} does not exist; check storage.gcsfuse_mount and dataset.path, "
                "and that the bucket is mounted with --implicit-dirs."
            )
        return
    gcs.check(storage, path, builtin)
    url = places.bucket_folder(storage, path, builtin)
    if url and places.protocol(url) != "gs":
        raise InputError(f"gcsfuse mounts only gs:// buckets; use storage=local for {url}.")
    _binary(storage)
    if not os.access("/dev/fuse", os.R_OK | os.W_OK) or not mounter.unmount_command():
        raise InputError(
            "gcsfuse needs /dev/fuse and fusermount: install fuse3 (a container also needs "
            "--device /dev/fuse --cap-add SYS_ADMIN), or use storage=gcs."
        )


@contextmanager
def open_gcsfuse(
    storage: StorageConfig, path: str | None, make: Make | None, log_dir: Path | None
) -> Iterator["Store"]:
    if storage.gcsfuse_mount:
        store = _mounted(store_at(_in_given_mount(storage, path), storage))
        if make:
            make(store)
        yield replace(store, details={"gcsfuse": {"mount": storage.gcsfuse_mount}})
        return
    with gcs.open_gcs(storage, path, make, log_dir) as bucket:
        # Our client explains a missing bucket or permission best, if both connect alike.
        if not any(
            key.startswith(("gcs-auth", "gcs-connection")) for key in storage.gcsfuse_config
        ):
            bucket.list(".expkit-probe", recursive=False)
        with _mount(storage, bucket, log_dir) as (folder, facts):
            yield replace(
                _mounted(store_at(folder, storage)),
                identity=f"gcsfuse {bucket.identity}",  # its versions are not generations
                emulated=bucket.emulated,
                details={**bucket.details, "gcsfuse": facts},
                behind=bucket.behind or bucket,
            )


def settings(storage: StorageConfig, endpoint: str, folder: str, log: Path) -> Settings:
    """The contents of gcsfuse's config file."""
    loopback = places.is_loopback(endpoint)
    elsewhere = {
        "gcs-connection": {"custom-endpoint": f"{endpoint}/storage/v1/"},
        "enable-hns": False,  # it asks for the bucket's layout over gRPC, which fails there
    }
    layers = [
        (True, DEFAULTS),
        (True, {"logging": {"file-path": str(log)}}),
        (True, {"gcs-retries": {"max-retry-attempts": TRIES if storage.retry_s else 1}}),
        (folder, {"only-dir": folder}),
        (storage.gcsfuse_soak, SOAK),
        (storage.anonymous or loopback, {"gcs-auth": {"anonymous-access": True}}),
        (endpoint != places.GOOGLE, elsewhere),
        (loopback, LOOPBACK),
        (True, storage.gcsfuse_config),
    ]
    merged: Settings = {}
    for applies, layer in layers:
        if applies:
            _lay_over(merged, layer)
    return merged


def _lay_over(base: Settings, layer: Mapping[str, Any]) -> None:
    for dotted, value in layer.items():
        key, _, rest = dotted.partition(".")
        if rest or isinstance(value, Mapping):
            if not isinstance(base.get(key), dict):
                base[key] = {}
            _lay_over(base[key], {rest: value} if rest else value)
        else:
            base[key] = value


@contextmanager
def _mount(
    storage: StorageConfig, bucket: "Store", log_dir: Path | None
) -> Iterator[tuple[str, Settings]]:
    binary = _binary(storage)
    endpoint = places.endpoint(bucket.backend.storage)
    environment = _environment(endpoint)
    facts = _describe(binary, environment)
    name, _, folder = bucket.url.removeprefix("gs://").partition("/")
    if log_dir:
        log_dir.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix="expkit-gcsfuse-"))
    (mount := scratch / mounter.MOUNT_POINT).mkdir()
    records = (log_dir or scratch).absolute()
    log, config_file = records / "gcsfuse.log", records / "gcsfuse.yaml"
    config = settings(storage, endpoint, folder, log)
    config_file.write_text(json.dumps(config, indent=1, ensure_ascii=False))  # JSON is YAML
    flags = ["--foreground", *(["--disable-autoconfig"] if places.is_loopback(endpoint) else [])]
    command = binary, *flags, "--config-file", str(config_file), name, str(mount)
    with (
        open(log, "a+", errors="replace") as output,  # held, as the scratch folder may go first
        companion(mounter.__name__, str(scratch), str(log), *command, env=environment) as ready,
    ):
        if not ready:
            raise _failure(output.read(), bucket.url, log if log_dir else None)
        yield str(mount), {**facts, "config": config}


def _environment(endpoint: str) -> dict[str, str]:
    if places.is_loopback(endpoint):
        host = urlsplit(endpoint).netloc
        return {**os.environ, "STORAGE_EMULATOR_HOST": endpoint, "GCE_METADATA_HOST": host}
    credentials.prepare_environment(endpoint)
    return {name: value for name, value in os.environ.items() if name != "STORAGE_EMULATOR_HOST"}


def _describe(binary: str, environment: dict[str, str]) -> Settings:
    try:
        said = subprocess.run(
            [binary, "--version"], env=environment, capture_output=True, text=True, check=True
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise InputError(f"storage.gcsfuse_binary={binary} does not run: {error}") from None
    with open(binary, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    version = (said.stdout + said.stderr).strip().rpartition("\n")[2]
    return {"binary": binary, "version": version, "sha256": digest}


def _failure(output: str, url: str, log: Path | None) -> ExpkitError:
    # The last error, or else the last line; a log record follows the error and repeats it.
    last = (
        output.rpartition("\nError: ")[2]
        if "\nError: " in output
        else output.strip().rpartition("\n")[2]
    )
    reason = " ".join(_LOG_RECORD.split(last)[0].split())[:400] or "it said nothing"
    message = f"gcsfuse could not mount {url}: {reason}"
    if "config" in reason:
        return InputError(f"{message}\nCheck storage.gcsfuse_config.")
    return ExpkitError(f"{message}\nIts log is {log}." if log else message)


def _binary(storage: StorageConfig) -> str:
    if found := shutil.which(os.path.expanduser(storage.gcsfuse_binary)):
        return os.path.abspath(found)
    raise InputError(
        f"There is no program {storage.gcsfuse_binary}. Install gcsfuse (`conda install -c "
        "conda-forge gcsfuse`, or Google's package), or set storage.gcsfuse_binary."
    )


def _in_given_mount(storage: StorageConfig, path: str | None) -> str:
    if places.is_url(path):
        raise InputError(f"dataset.path={path} must be a folder inside storage.gcsfuse_mount.")
    return os.path.normpath(os.path.join(places.plain(storage.gcsfuse_mount or ""), path or ""))


def _mounted(store: "Store") -> "Store":
    from expkit.storage.files import MountedFiles

    direct = store.storage.direct_io or store.storage.gcsfuse_soak
    reading = replace(store.storage, direct_io=direct)
    return replace(store, backend=MountedFiles(reading, store.backend.counters))
