"""Memory over a long run, as the PSS of all its processes, and the caches against their caps."""

import os
import statistics
import time
from contextlib import suppress
from functools import partial

import psutil

from comparison import Comparison, Target, ours, under
from inputs import picture_set
from processes import scratch, train

_OFF, _CAPPED = "no decoded cache", "decoded cache capped"


def _pss(pid):
    total = 0
    with suppress(psutil.Error):
        for process in [root := psutil.Process(pid), *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total / 1e6


def _disk(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.stat(f"{parent}/{name}").st_blocks * 512
    return total / 1e6


def long_run(inputs):
    """Both caps are below the data's size. The run validates and saves in every epoch."""
    folder, epochs, cap = inputs.files(), inputs.size(12, 4), inputs.size(200, 5)
    job = "model=small_cnn", "dataset.image_size=64", "data=files_gcs"

    def run(bucket, decoded_mb):
        seen = []
        with scratch() as cache:
            result = train(
                *picture_set(folder.name),
                *job,
                *bucket.overrides(),
                f"trainer.max_epochs={epochs}",
                f"data.decoded_cache_gb={decoded_mb / 1e3}",
                f"storage.cache_gb={cap / 1e3}",
                f"storage.cache_dir={cache}",
                watch=lambda pid: seen.append((time.time(), _pss(pid), _disk(cache))),
            )
        began, ended = (
            result.started + result.timing.startup_seconds,
            result.started + result.seconds,
        )

        def around(share):
            moment = began + share * (ended - began)
            near = sorted(seen, key=lambda it: abs(it[0] - moment))[: len(seen) // 10 + 1]
            return statistics.median(pss for _, pss, _ in near)

        early, late = around(0.25), around(0.9)
        return {
            "late": late,
            "early": early,
            "growth in %": 100 * (late / early - 1),
            "peak": max(pss for _, pss, _ in seen),
            "peak on disk": max(disk for _, _, disk in seen),
        }

    with inputs.bucket() as bucket:
        contenders = [ours(partial(run, bucket, 0), _OFF), ours(partial(run, bucket, cap), _CAPPED)]
        targets = [
            *(under(3, f"{name}: growth in %", "") for name in (_OFF, _CAPPED)),
            # PSS and a folder's size take in a little more than the caches.
            Target(
                f"decoded cache within 10% of {cap} MB",
                lambda it: it[_CAPPED] - it[_OFF] < 1.1 * cap,
            ),
            Target(
                f"disk within 10% of {cap} MB", lambda it: it[f"{_OFF}: peak on disk"] < 1.1 * cap
            ),
        ]
        yield Comparison(
            f"PSS late in {epochs} epochs", "MB", contenders, targets, single_shot=True
        )
