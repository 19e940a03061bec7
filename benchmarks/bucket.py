"""A first epoch from a read-only bucket at 30 ms and 80 MB/s a stream, against the local disk."""

import shutil
import sys
import tempfile
from pathlib import Path

from common import arguments_of, compare, ours, rate, stock

from expkit.cli import main

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from buckets import served_bucket

arguments = arguments_of(__doc__)
with tempfile.TemporaryDirectory() as root:
    data = Path(shutil.copytree(arguments.folder, f"{root}/data", copy_function=shutil.copyfile))
    main(["shard", "dataset=image_folder", f"dataset.path={data}", "--max-samples=120"])
    with served_bucket(root, latency_ms=30, stream_mb_s=80) as bucket:
        fetched = {}

        def epoch(option, *more):
            bucket.reset()
            where = [f"data={option}", f"storage.local_dir={root}", *bucket.overrides()]
            result = ours("data", *where, "trainer.max_epochs=1", *more)
            fetched[option] = bucket.bytes
            return result

        for layout, pattern in (("files", "*/*/*.jpg"), ("wds", "shards/*.tar")):
            options = f"{layout}_local", f"{layout}_gcs"
            timers = {it: lambda it=it: epoch(it).epochs[0].seconds for it in options}
            compare(timers, arguments.repeats, "s an epoch of ResNet-18")
            size = sum(path.stat().st_size for path in data.glob(pattern))
            print(f"fetched {fetched[options[1]] / size:.3f}x the data, index scan included\n")

        url = f"{bucket.endpoint}/download/storage/v1/b/{bucket.name}/o/data%2F{{}}?alt=media"
        readers = {
            "stock DataLoader": lambda: stock(data, "--epochs=1", "--no-model", f"--url={url}"),
            "expkit, run.probe=input": lambda: rate(epoch("files_gcs", "run.probe=input")),
        }
        compare(readers, arguments.repeats, "pictures/s")
