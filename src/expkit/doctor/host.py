"""The checks that need no ranks."""

import os
import platform
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from importlib import metadata

from packaging.requirements import Requirement

from expkit import resources
from expkit.config.schema import Config
from expkit.errors import ExpkitError
from expkit.storage import places
from expkit.storage.opening import store_at

LEAST_DISK = 500 * 10**6
LEAST_SHARED = 10**6
_CORE = ("expkit", "torch", "torchvision", "lightning")


def versions() -> str:
    if unmet := list(_unmet()):
        wanted = " ".join(dict.fromkeys(f"'{it.name}{it.specifier}'" for _, it in unmet))
        raise ExpkitError(f"{'; '.join(why for why, _ in unmet)}. Run: pip install {wanted}")
    found = (f"{name} {metadata.version(name)}" for name in _CORE)
    return ", ".join([f"Python {platform.python_version()}", *found])


def _unmet() -> Iterator[tuple[str, Requirement]]:
    for package in filter(_installed, _CORE):
        for needed in map(Requirement, metadata.requires(package) or []):
            if needed.marker and not needed.marker.evaluate({"extra": ""}):
                continue
            version = _installed(needed.name)
            if not (version and needed.specifier.contains(version, prereleases=True)):
                found = version or "none"
                yield f"{package} needs {needed.name}{needed.specifier}, and finds {found}", needed


def _installed(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def writing(config: Config) -> str:
    """Writes, reads back and deletes a file wherever the run would write."""
    said = []
    for key, place in _places(config).items():
        store, name = store_at(_existing(place), config.storage), f".expkit-{uuid.uuid4().hex}"
        began = time.perf_counter()
        try:
            store.write(name, name.encode())
            try:
                intact = store.get(name) == name.encode()
            finally:
                store.delete(name)
        except ExpkitError as error:
            raise ExpkitError(f"{error} Or choose another {key}.") from None
        if not intact:
            raise ExpkitError(f"{place} did not give back what was written; choose another {key}.")
        said.append(f"{place} in {(time.perf_counter() - began) * 1e3:.0f} ms")
    return f"wrote, read and deleted a file for {', '.join(said)}"


def shared_memory() -> str:
    if (free := resources.free_shared_memory()) < LEAST_SHARED:
        raise ExpkitError(
            f"{_size(free)} is free, and the loader's locks need {_size(LEAST_SHARED)}. "
            "Enlarge it (docker run --shm-size)."
        )
    return f"{_size(free)} free"


def disk(config: Config, checkpoint_bytes: int) -> str:
    # Beside those that are kept, there are the best and the one being written.
    kept = checkpoint_bytes * (config.checkpoint.keep + 2) * config.trainer.enable_checkpointing
    said = []
    for key, place in (_places(config) | {"TMPDIR": tempfile.gettempdir()}).items():
        if places.is_url(place) or key == "run.status_dir":
            continue
        free = shutil.disk_usage(_existing(place)).free
        needed = LEAST_DISK + (kept if key == "run.dir" else 0)
        if free < needed:
            raise ExpkitError(
                f"{place} has {_size(free)} free, and needs {_size(needed)}. "
                f"Free some space, or choose another {key}."
            )
        said.append(f"{_size(free)} for {key}")
    return f"free: {', '.join(said)}"


def _places(config: Config) -> dict[str, str]:
    given = {
        "run.dir": config.run.dir or "outputs",
        "run.status_dir": config.run.status_dir,
        "storage.cache_dir": str(places.cache_dir(config.storage)),
    }
    return {key: places.plain(place) for key, place in given.items() if place}


def _existing(place: str) -> str:
    """The place, or where its first missing folder would be made."""
    while not (places.is_url(place) or os.path.exists(place)):
        place = os.path.dirname(place)
    return place


def _size(nbytes: int) -> str:
    return f"{nbytes / 1e9:,.1f} GB" if nbytes >= 10**9 else f"{nbytes / 1e6:.0f} MB"
