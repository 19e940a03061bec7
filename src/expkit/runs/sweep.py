"""A sweep's folder: a folder for each job, and the list of them."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

from expkit.runs.folder import RunFolder
from expkit.runs.result import known_fields, load_record

FORMAT = 1
MANIFEST = "sweep.json"


@dataclass
class Manifest:
    jobs: dict[str, list[str]] = field(default_factory=dict)  # each one's overrides, by folder
    published: list[dict[str, Any]] = field(default_factory=list)  # as in `sweep.published`
    config_dir: str | None = None
    directory: str | None = None  # where it was started, for relative paths

    @classmethod
    def read(cls, folder: RunFolder) -> "Manifest | None":
        if (text := folder.store.get(MANIFEST)) is None:
            return None
        return known_fields(cls, load_record(text, folder.store.url_of(MANIFEST), FORMAT))

    def write(self, folder: RunFolder) -> None:
        record = {"format": FORMAT, **dataclasses.asdict(self)}
        folder.store.write(MANIFEST, json.dumps(record, indent=1).encode())
