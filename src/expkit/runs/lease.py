"""What ties a run's folder to a rented machine, and a local folder to the bucket."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from expkit.formats import dump_record
from expkit.runs.checkpoints import FOLDER as CHECKPOINTS
from expkit.runs.folder import REQUEST, STATUS, RunFolder
from expkit.runs.result import Status
from expkit.runs.sweep import Manifest
from expkit.runs.writer import STOP, WRITER, is_alive
from expkit.storage.objects import Entry

FORMAT = 1
DESK = "cloud"  # the launcher holds this sub-folder, since host 0 holds the run's own
LEASE, COPIED = f"{DESK}/lease.json", f"{DESK}/copied.json"
RELEASED = "released.txt"  # in a machine's folder: it is no longer wanted
_STAY_IN_BUCKET = (f"{CHECKPOINTS}/", "index/", "output/")


@dataclass
class Lease:
    cloud: str
    project: str
    zone: str
    name: str
    nodes: int
    endpoint: str | None
    expiry: float  # the deadline and its grace, in Unix seconds
    place: str  # the machine's folder in the bucket
    run: str  # the job's folder in the bucket
    storage_endpoint: str | None = None
    closed: bool = False  # the job has left the machine, and a local folder has its results

    @classmethod
    def read(cls, folder: RunFolder) -> "Lease | None":
        return folder.read_record(cls, LEASE, FORMAT)

    def write(self, folder: RunFolder) -> None:
        folder.store.write(LEASE, dump_record(self, FORMAT))

    def at(self, url: str, like: RunFolder) -> RunFolder:
        endpoint = like.storage.endpoint or self.storage_endpoint
        return RunFolder.at(url, replace(like.storage, endpoint=endpoint))


def is_ended(place: RunFolder) -> bool:
    """Whether the machine of this folder has done its work, or was given up."""
    return any(name == RELEASED or name.startswith("ended-") for name in place.names())


def original(folder: RunFolder) -> RunFolder:
    """The bucket's folder, for a local one that only collects from it."""
    lease = None if folder.store.remote else Lease.read(folder)
    return lease.at(lease.run, folder) if lease else folder


def has_launcher(folder: RunFolder) -> bool:
    return is_alive(folder.child(DESK).store)


def is_awaited(folder: RunFolder) -> bool:
    """Whether a machine is still to run it."""
    lease = Lease.read(folder)
    if not lease or lease.closed or time.time() > lease.expiry:
        return False
    return folder.written_status() == Status.QUEUED and not is_ended(lease.at(lease.place, folder))


def has_lost_a_host(run: RunFolder) -> bool:
    result = run.result() if run.written_status() == Status.ERROR else None
    return bool(result and (result.error or "").startswith("Lost host"))


def runs_in(folder: RunFolder) -> list[RunFolder]:
    manifest = Manifest.read(folder)
    return [folder.child(name) for name in manifest.jobs] if manifest else [folder]


def catch_up(folder: RunFolder) -> bool:
    """Collects for a local run or sweep whose launcher has left. True if there is more to come."""
    more = False
    for run in [] if folder.store.remote else runs_in(folder):
        lease = Lease.read(run)
        if lease and not lease.closed and not has_launcher(run):
            source = original(run)
            ended = source.written_status() == Status.COMPLETE or is_ended(
                lease.at(lease.place, run)
            )
            lease.closed = ended and not is_alive(source.store)
            collect(source, run)
            lease.write(run)
            more |= not lease.closed
    return more


def collect(source: RunFolder, target: RunFolder) -> None:
    """Copies what is new, except for what is large."""
    if source.url == target.url:
        return
    status = source.store.get(STATUS)  # read first and written last, so that it is never ahead
    copied = target.read_json(COPIED) or {}
    found = {it.name: [it.size, it.version] for it in _results(source)}

    def copy(name: str) -> None:
        if (data := source.store.get(name)) is not None:
            target.store.write(name, data)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(copy, [name for name in found if copied.get(name) != found[name]]))
    target.write_json(COPIED, found)
    if status:
        target.store.write(STATUS, status)
    if WRITER not in found:
        target.store.delete(WRITER)


def _results(source: RunFolder) -> Iterator[Entry]:
    for entry in source.store.list(recursive=False):
        if entry.name in (*_STAY_IN_BUCKET, f"{DESK}/", REQUEST, STATUS, STOP):
            continue
        inside = source.store.list(entry.name) if entry.name.endswith("/") else [entry]
        yield from (it for it in inside if ".." not in it.name.split("/"))
