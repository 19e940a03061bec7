"""Where things are: paths, URLs and endpoints, worked out from the config alone."""

import ipaddress
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from expkit.config.storage import StorageConfig
from expkit.errors import InputError

GOOGLE = "https://storage.googleapis.com"
_PROTOCOL = re.compile(r"([a-zA-Z][\w+.-]*)(://|::.*://)")


def cache_dir(storage: StorageConfig) -> Path:
    if storage.cache_dir:
        return Path(plain(storage.cache_dir))
    return Path(plain(os.environ.get("XDG_CACHE_HOME") or "~/.cache")) / "expkit"


def protocol(location: str) -> str:
    """A URL's protocol under its one name, or `file` for a path."""
    match = _PROTOCOL.match(location)
    name = match[1].lower() if match else "file"
    return {"gcs": "gs", "local": "file"}.get(name, name)


def is_url(location: str | None) -> bool:
    return protocol(location or "") != "file"


def plain(location: str) -> str:
    """One spelling for a place: an absolute path, or a URL without a final slash."""
    kind = protocol(location)
    rest = location.partition("://")[2] if _PROTOCOL.match(location) else location
    if kind == "file":
        if re.match(r"(gs|gcs):", rest):  # what pathlib makes of a URL
            raise InputError(f"{location} is not a URL; write it as gs://BUCKET/FOLDER.")
        return os.path.abspath(os.path.expanduser(rest))
    if kind == "gs":
        if not re.fullmatch(r"[\w.-]+", rest.partition("/")[0]):
            raise InputError(f"{location} names no bucket; write it as gs://BUCKET/FOLDER.")
        return join("gs://", rest)
    return location if location.endswith("://") else location.rstrip("/")


def join(folder: str, name: str) -> str:
    """The place of `name` in a `plain` folder. Buckets know no `.` or `..`, so we apply them."""
    if "::" in folder and is_url(folder):  # a chain, such as zip://inside::archive.zip
        inner, _, outer = folder.partition("::")
        return f"{join(inner if '://' in inner else inner + '://', name)}::{outer}"
    if name.startswith(".") or "/." in name:
        start, mark, path = folder.rpartition("://")
        if mark:
            host, _, inside = f"{path}/{name}".lstrip("/").partition("/")
            return start + mark + (host + os.path.normpath(f"/{inside}")).rstrip("/")
    name = name.strip("/")
    return folder + name if folder.endswith("/") or not name else f"{folder}/{name}"


def local_folder(storage: StorageConfig, path: str | None, builtin: bool) -> str:
    """The data set's folder on this host."""
    if path is None and not storage.local_dir and not builtin:
        raise InputError("dataset.path is not set; give the data set's folder or URL.")
    base = str(cache_dir(storage) / "datasets") if builtin else plain(storage.local_dir or ".")
    if is_url(base):
        raise InputError(
            f"storage.local_dir={base} is a URL; give it as storage.bucket or dataset.path."
        )
    if path and _PROTOCOL.match(path):
        return plain(path)
    return plain(os.path.join(base, os.path.expanduser(path or "")))


def bucket_folder(storage: StorageConfig, path: str | None, builtin: bool) -> str | None:
    """The data set's URL, or None if the embedded emulator serves it."""
    if path and is_url(path):
        return plain(path)
    if storage.emulate or (builtin and not storage.bucket):
        return None
    if not storage.bucket:
        raise InputError(
            f"storage={storage.name} needs a bucket: set storage.bucket=NAME, "
            "or storage.emulate=true to serve the local folder as one."
        )
    if path and (path.startswith(("/", "~")) or _PROTOCOL.match(path)):
        raise InputError(
            f"dataset.path={path} is on this host; give a path inside storage.bucket, "
            "or set storage.emulate=true to serve it as a bucket."
        )
    base = storage.bucket if is_url(storage.bucket) else f"gs://{storage.bucket}"
    return join(plain(base), path or "")


def endpoint(storage: StorageConfig) -> str:
    """The GCS server, as scheme://host[:port]."""
    given = storage.endpoint or os.environ.get("STORAGE_EMULATOR_HOST") or "default"
    if given == "default":
        return GOOGLE
    try:
        parts = urlsplit(given if "://" in given else f"http://{given}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.path.rstrip("/") not in ("", "/storage/v1"):
        key = "storage.endpoint" if storage.endpoint else "STORAGE_EMULATOR_HOST"
        raise InputError(f"{key}={given} is not an endpoint; write it as http://HOST:PORT.")
    return f"{parts.scheme}://{parts.netloc}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
