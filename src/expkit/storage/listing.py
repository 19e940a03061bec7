"""Listing in parallel, for any kind of storage."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

from expkit.storage.backend import OnProgress
from expkit.storage.objects import Entry, Listing

Task = TypeVar("Task")
Found = tuple[Sequence[Listing], Sequence[Task]]
THREADS = 32
_RUN = 4096  # entries that are Python objects at one time


def gather(
    visit: Callable[[Task, bool], Found[Task]], first: Task, on_progress: OnProgress
) -> Listing:
    """Visits `first` and every task that a visit gives; a visit is told if threads are idle.

    Each part must be a run of neighbours in the final order, so that no name needs sorting.
    """
    parts: list[Listing] = []
    done: SimpleQueue[Future[Found[Task]]] = SimpleQueue()
    pool = ThreadPoolExecutor(THREADS)
    pending = 0
    tasks: Sequence[Task] = [first]
    try:
        while pending := pending + len(tasks):
            for task in tasks:
                pool.submit(visit, task, pending < THREADS).add_done_callback(done.put)
            found, tasks = done.get().result()
            pending -= 1
            parts += [part for part in found if len(part)]
            if on_progress:
                on_progress(sum(map(len, found)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return Listing.join(sorted(parts, key=lambda part: part.names[0]))


def runs(entries: Iterable[Entry], recursive: bool) -> tuple[list[Listing], list[str]]:
    """One folder's sorted entries as parts, and the sub-folders that belong between them."""
    parts, folders = [], []
    run: list[Entry] = []
    for entry in entries:
        descend = recursive and entry.name.endswith("/")
        if descend:
            folders.append(entry.name)
        else:
            run.append(entry)
        if run and (descend or len(run) == _RUN):
            parts.append(Listing.of(run))
            run = []
    return [*parts, Listing.of(run)], folders
