"""A stored run or sweep, turned back into requests."""

import contextlib
import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from expkit.config.changes import among
from expkit.config.composing import Composer
from expkit.config.overrides import key_of
from expkit.errors import InputError
from expkit.runs.folder import REQUEST, RunFolder
from expkit.runs.provenance import LAUNCH, read_provenance
from expkit.runs.sweep import Manifest
from expkit.storage.places import is_url
from expkit_launchers.jobs import Origin
from expkit_launchers.sweeps import Asked

_PATH_KEYS = (
    "dataset.path",
    "storage.local_dir",
    "storage.cache_dir",
    "run.dir",
    "run.status_dir",
)
_SECRET = re.compile(r"(\$\{oc\.decode:)?\$\{oc\.env:(?P<name>\w+)}(?(1)})")


class Record:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self._here = folder, os.getcwd()
        manifest = Manifest.read(folder)
        self.is_sweep = manifest is not None
        if manifest:
            self.jobs = [(folder.child(name), given) for name, given in manifest.jobs.items()]
            about = vars(manifest)
        elif folder.store.stat(REQUEST):
            about = read_provenance(folder) or folder.read_json(LAUNCH) or {}
            self.jobs = [(folder, about.get("overrides", []))]
        else:
            raise InputError(f"{folder.url} holds neither a run nor a sweep.")
        self._directory, self._config_dir = (
            place if place and os.path.isdir(place) else None
            for place in (about.get("directory"), about.get("config_dir"))
        )

    def in_its_directory(self) -> AbstractContextManager[None]:
        """Where its relative paths and its own modules are, if that is on this machine."""
        return contextlib.chdir(self._directory or ".")

    def requests(
        self, overrides: Sequence[str], command: str, unneeded: tuple[str, ...] = ()
    ) -> list[Asked]:
        """Each job's frozen request, with `overrides` as typed laid over it.

        Under keys that match `unneeded`, a secret that is not set again is left out.
        """
        composer = Composer(self._config_dir)
        overrides = composer.tidy([self._anchored(override) for override in overrides])
        replaced = {key_of(override) for override in overrides}
        words = ["expkit", command, self.folder.url, *(it.lstrip("+") for it in overrides)]
        asked = []
        for folder, earlier in self.jobs:
            if (frozen := folder.read_tree(REQUEST)) is None:
                raise InputError(f"{folder.store.url_of(REQUEST)} is missing; run the sweep again.")
            frozen["run"]["dir"] = folder.url  # it may have been moved
            request = composer.amend(_revived(frozen, unneeded), earlier, overrides)
            if folder.storage.endpoint:
                request.storage = replace(request.storage, endpoint=folder.storage.endpoint)
            merged = [it for it in earlier if key_of(it) not in replaced] + overrides
            asked.append((request, Origin(words, merged, self._config_dir)))
        return asked

    def _anchored(self, override: str) -> str:
        """A path typed here means a place here, though the job runs in its own directory."""
        key, _, value = override.partition("=")
        moved = self._directory not in (None, self._here)
        if not moved or key_of(key) not in _PATH_KEYS or is_url(value) or value[:1] in "~'\"":
            return override
        place = os.path.join(self._here, value)
        in_a_base = key_of(key) == "dataset.path" and not os.path.exists(place)
        return override if in_a_base or value == "null" else f"{key}={place}"


def _revived(value: Any, unneeded: tuple[str, ...], key: str = "") -> Any:
    """A stored request is resolved but for its secrets, so any other `${` is text."""
    if isinstance(value, dict):
        items = {
            name: _revived(item, unneeded, f"{key}.{name}".lstrip("."))
            for name, item in value.items()
        }
        if key == "hardware.env":  # libraries take an empty token for a wrong one
            return {name: item for name, item in items.items() if item != "" or value[name] == ""}
        return items
    if isinstance(value, list):
        return [_revived(item, unneeded, key) for item in value]
    if not isinstance(value, str):
        return value
    if among(key, unneeded):
        value = _SECRET.sub(lambda it: it[0] if it["name"] in os.environ else "", value)
    return re.sub(r"(\\*)\$\{(?!oc\.(?:env|decode):)", r"\1\1\\${", value)
