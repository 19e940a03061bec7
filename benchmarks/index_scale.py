"""Time and memory of a large index.

The listing is made up, with ImageNet's names, since listing is timed apart. Linux only.
"""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import psutil

from expkit.config.dataset import DatasetConfig
from expkit.config.storage import StorageConfig
from expkit.data.index import Index
from expkit.data.indexing import index_dataset
from expkit.storage.objects import Listing
from expkit.storage.store import Store
from expkit.strings import Strings

BASE = "ILSVRC/Data/CLS-LOC"
CLASSES = 1000
FRESH = multiprocessing.get_context("spawn")


@dataclass(eq=False)
class Listed(Store):
    """A store whose listings are at hand."""

    def list(self, folder="", recursive=True, on_progress=None):
        return self.details[folder]


def listing(split: str, count: int) -> Listing:
    each = -(-count // CLASSES)
    wnids = (f"n{i // each:08d}" for i in range(count))
    names = Strings.of(f"{BASE}/{split}/{w}/{w}_{i % each:05d}.JPEG" for i, w in enumerate(wnids))
    return Listing(names, np.full(count, 110_000), np.arange(count))


def index_twice(samples: int, scratch: Path) -> tuple[float, float, float, list[Path]]:
    plain = Store.at(str(scratch), StorageConfig())
    store = Listed(**{field.name: getattr(plain, field.name) for field in fields(Store)})
    for split, count in [("train", samples), ("val", samples // 25)]:
        store.details[f"{BASE}/{split}"] = listing(split, count)
    dataset = DatasetConfig(train=f"{BASE}/train", val=f"{BASE}/val")
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        folders = list(index_dataset(store, dataset, "files", scratch).folders.values())
        seconds.append(time.perf_counter() - start)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return *seconds, peak_mb, folders


def worker(folders: list[Path], together, results) -> None:
    """Reports its time to open, and its share of memory once all have touched every page."""
    together.wait()
    before = psutil.Process().memory_full_info().pss
    together.wait()
    start = time.perf_counter()
    indexes = [Index.open(folder) for folder in folders]
    seconds = time.perf_counter() - start
    for index in indexes:
        for i in range(0, len(index), 50):
            index.span(i), index.labels[i]
    together.wait()
    results.put((seconds, psutil.Process().memory_full_info().pss - before))
    together.wait()


def measure(samples: int, workers: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        with ProcessPoolExecutor(1, FRESH) as pool:
            job = pool.submit(index_twice, samples, Path(scratch))
            build, reopen, peak_mb, folders = job.result()
        together, results = FRESH.Barrier(workers), FRESH.Queue()
        processes = [
            FRESH.Process(target=worker, args=(folders, together, results), daemon=True)
            for _ in range(workers)
        ]
        for process in processes:
            process.start()
        seconds, shares = zip(*(results.get() for _ in processes), strict=True)
        for process in processes:
            process.join()
    return {
        "build": build,
        "peak MB in the build": peak_mb,
        "s to check and open": reopen,
        "ms to open in a worker": 1e3 * max(seconds),
        f"MB of {workers} workers": sum(shares) / 1e6,
    }
