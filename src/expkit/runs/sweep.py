"""A sweep's folder: a folder for each job, and the list of them."""

from dataclasses import dataclass, field
from typing import Any

from expkit.formats import dump_record
from expkit.runs.folder import RunFolder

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
        return folder.read_record(cls, MANIFEST, FORMAT)

    def write(self, folder: RunFolder) -> None:
        folder.store.write(MANIFEST, dump_record(self, FORMAT))
