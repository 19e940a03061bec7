"""The data sets that rows read. Each is made once, and kept in the work folder."""

import hashlib
import io
import os
import random
import shutil
import sys
import tarfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from processes import EXPKIT, ROOT, Failed, call, execute, scratch

sys.path += [str(ROOT / "tests"), str(ROOT / "tests/report")]  # for buckets.py and made.py

SHARDS = 24  # divides evenly among most counts of workers


@dataclass
class Inputs:
    data: Path
    work: Path
    smoke: bool

    def size(self, full, smoke):
        return smoke if self.smoke else full

    @property
    def pictures(self):
        return self.size(2880, 96)

    @property
    def kept_cache(self):
        """For rows whose clock starts after indexing, and that fetch nothing."""
        return f"storage.cache_dir={self.work}/cache"

    def given(self, name):
        if not (self.data / name).is_dir():
            raise Failed(f"{self.data} has no folder {name}")
        return self.data / name

    def made(self, name, make):
        folder, done = self.work / name, self.work / f"{name}.done"
        if not (done.exists() and folder.exists()):
            print(f"making {folder}", file=sys.stderr, flush=True)
            done.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            done.touch()
        return folder

    def flowers(self):
        """A copy, since hard links need a file on the same disk."""
        source = self.given("flowers")

        def copy(folder):
            for file in (*source.glob("train/*/*"), *source.glob("val/*/*")):
                (target := folder / file.relative_to(source)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                shutil.copyfile(file, target)

        return self.made("flowers", copy)

    def files(self, count=None):
        count = count or self.pictures
        return self.made(f"files-{count}", lambda it: enlarge(self.flowers(), it, count))

    def marked(self):
        """`files`, with the shards of `expkit shard`; made anew when its writer changes."""
        sources = "shard_writer.py", "pictures/markers.py"
        writer = b"".join((ROOT / "src/expkit/data" / it).read_bytes() for it in sources)
        name = f"marked-{hashlib.sha256(writer).hexdigest()[:8]}"
        for stale in self.work.glob("marked-*"):
            if stale.is_dir() and not stale.name.startswith(name):
                shutil.rmtree(stale)

        def shard(folder):
            enlarge(self.flowers(), folder, self.pictures)
            most = f"--max-samples={self.pictures // SHARDS}"
            execute(EXPKIT, "shard", *picture_set(folder), self.kept_cache, most)
            # Otherwise a scan of the shards in a bucket would fetch them before the clock starts.
            execute(EXPKIT, "prepare", *picture_set(folder), self.kept_cache, "data=wds_local")

        return self.made(name, shard)

    def sharded(self, copy):
        """`marked` or `plain`: with the writer's restart markers, or each file's own bytes."""
        if copy == "marked":
            return self.marked()
        return self.made("plain", lambda it: pack(self.files(), it, SHARDS))

    def shards(self, copy):
        return sorted(self.sharded(copy).glob("shards/train-*.tar"))

    def litdata(self, copy):
        shards, name = self.shards(copy), f"{self.sharded(copy).name}-litdata"

        def convert(folder):
            with scratch() as place:
                env = {"DATA_OPTIMIZER_CACHE_FOLDER": str(place), "TMPDIR": str(place)}
                call("peers.lit.convert", shards=shards, folder=folder, env=env)

        return self.made(name, convert)

    @contextmanager
    def bucket(self):
        """The work folder, served by this process from the cores that the contenders use."""
        from buckets import served_bucket

        with served_bucket(self.work, latency_ms=30, stream_mb_s=80) as bucket:
            yield bucket


def picture_set(path):
    return ["dataset=image_folder", f"dataset.path={path}"]


def enlarge(source, folder, count, val=48):
    """Fills `folder` with hard links, under distinct names, to the pictures of `source`."""
    for split, wanted in (("train", count), ("val", val)):
        files = sorted(source.glob(f"{split}/*/*"))
        if not files:
            raise Failed(f"{source}/{split} has no class folders of pictures")
        random.Random(0).shuffle(files)
        for file in files:
            (folder / split / file.parent.name).mkdir(parents=True, exist_ok=True)
        for at in range(wanted):
            file = files[at % len(files)]
            os.link(file, f"{folder}/{split}/{file.parent.name}/{at:07d}{file.suffix}")


def pack(source, folder, count, split="train"):
    """Writes `count` plain WebDataset shards."""
    files = sorted(source.glob(f"{split}/*/*"))
    classes = sorted(it.name for it in (source / split).iterdir())
    random.Random(0).shuffle(files)
    (folder / "shards").mkdir(exist_ok=True)
    for at in range(count):
        path = folder / f"shards/{split}-{at:06d}.tar"
        with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as tar:
            for file in files[at::count]:
                label = str(classes.index(file.parent.name)).encode()
                for suffix, data in ((file.suffix, file.read_bytes()), (".cls", label)):
                    member = tarfile.TarInfo(file.stem + suffix)
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))
