"""A run's folder, on a disk or in a bucket."""

import csv
import io
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import yaml

from expkit.config.schema import Tree
from expkit.config.secrets import conceal, scrub
from expkit.config.storage import StorageConfig
from expkit.formats import Damaged, load_json, load_record
from expkit.runs.journal import local_path, read_journal
from expkit.runs.migrations import migrated, stamped
from expkit.runs.result import Result, Status
from expkit.runs.writer import is_abandoned, is_alive
from expkit.storage.opening import store_at
from expkit.storage.store import Store

REQUEST, CONFIG, PROVENANCE = "request.yaml", "config.yaml", "provenance.json"
STATUS, START_TIME, RESULT, METRICS = "status.txt", "start_time.txt", "result.json", "metrics.csv"

T = TypeVar("T")


@dataclass(frozen=True)
class RunFolder:
    store: Store
    storage: StorageConfig  # how its bucket is reached

    @classmethod
    def at(cls, location: str, storage: StorageConfig | None = None) -> "RunFolder":
        storage = storage or StorageConfig()
        return cls(store_at(str(location), storage), storage)

    @property
    def url(self) -> str:
        return self.store.url

    def child(self, name: str) -> "RunFolder":
        return RunFolder.at(self.store.url_of(name), self.storage)

    def names(self, inside: str = "") -> list[str]:
        """What is directly inside; folders end in a slash."""
        listed = self.store.list(inside, recursive=False).names
        return [name.removeprefix(inside).lstrip("/") for name in listed]

    def read_tree(self, name: str) -> Tree | None:
        """request.yaml or config.yaml, in today's keys, with secrets still as references."""
        if (text := self.store.get(name)) is None:
            return None
        where = self.store.url_of(name)
        try:
            tree = yaml.load(text, yaml.CSafeLoader)
        except (yaml.YAMLError, ValueError) as error:  # the latter for a date that cannot be
            raise Damaged(where, error) from None
        if not isinstance(tree, dict):
            raise Damaged(where, "it holds no config")
        return migrated(tree, where)

    def write_tree(self, name: str, tree: Tree) -> None:
        tree = stamped(conceal("", tree))
        text = yaml.dump(tree, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
        self.store.write(name, text.encode())

    def read_json(self, name: str) -> Any:
        text = self.store.get(name)
        return None if text is None else load_json(text, self.store.url_of(name))

    def read_record(self, cls: type[T], name: str, newest: int) -> T | None:
        text = self.store.get(name)
        return None if text is None else load_record(cls, text, self.store.url_of(name), newest)

    def write_json(self, name: str, value: Any) -> None:
        self.store.write(name, (json.dumps(value, indent=1) + "\n").encode())

    def written_status(self) -> Status | None:
        word = (self.store.get(STATUS) or b"").decode(errors="replace").strip()
        return Status(word) if word in Status.__members__ else None

    def status_and_life(self) -> tuple[Status | None, bool]:
        """The written status, and whether a writer stands behind it.

        A writer comes before its first word and leaves after its last, so both sides are looked at.
        """
        alive, status = is_alive(self.store), self.written_status()
        return status, alive or (status == Status.RUNNING and is_alive(self.store))

    def write_status(self, status: Status, *, starting: bool = False) -> None:
        self.store.write(STATUS, f"{status}\n".encode())
        if starting:
            self.store.write(START_TIME, f"{int(time.time())}\n".encode())

    def write_result(self, result: Result) -> None:
        result.error = result.error and scrub(result.error)
        result.notes = [scrub(note) for note in result.notes]
        result.folder = scrub(self.url)
        self.store.write(RESULT, result.to_json().encode())

    def result(self) -> Result | None:
        """How the run stands now. One whose writer has died is an ERROR, whatever it last wrote."""
        status, alive = self.status_and_life()
        text = self.store.get(RESULT)
        if status is None and text is None:
            return None
        result = Result.from_json(text, self.store.url_of(RESULT)) if text else Result()
        result = replace(result, status=status or result.status, folder=self.url)
        marked = status == Status.ERROR and not result.error and is_abandoned(self.store)
        if marked or (result.status == Status.RUNNING and not alive):
            return replace(result, status=Status.ERROR, error="It was killed; it can be resumed.")
        if result.status in (Status.QUEUED, Status.RUNNING):
            result.error = None
        return result

    @contextmanager
    def local_logs(self, scratch: Path) -> Iterator[Path]:
        """A folder for programs that log to a file. For a bucket, it is uploaded at the end."""
        logs = local_path(self.store, "logs") or scratch / "logs"
        logs.mkdir(parents=True, exist_ok=True)
        try:
            yield logs
        finally:
            for path in [] if local_path(self.store) else logs.iterdir():
                self.store.put(f"logs/{path.name}", path)

    def metrics(self) -> list[dict[str, float]]:
        """The rows of metrics.csv, without their empty cells."""
        data = read_journal(self.store, METRICS)
        whole_lines = data[: data.rfind(b"\n") + 1]  # a kill may have cut the last
        try:
            rows = (
                {name: float(cell) for name, cell in row.items() if name and cell}
                for row in csv.DictReader(io.StringIO(whole_lines.decode()))
            )
            return list({int(row["step"]): row for row in rows}.values())
        except (ValueError, KeyError, OverflowError, csv.Error) as error:
            raise Damaged(self.store.url_of(METRICS), repr(error)) from None
