"""Writes a fixture of today's stored formats: python tests/formats/make.py NAME

Make one for each release that changes a format or adds a migration. Those of earlier releases stay
as they are, since the tests open all of them.
"""

import contextlib
import getpass
import gzip
import io
import json
import os
import re
import shutil
import socket
import sys
import tarfile
import tempfile
from pathlib import Path

from PIL import Image

from expkit.cli import main
from expkit.config.dataset import DatasetConfig
from expkit.config.storage import StorageConfig
from expkit.data import shapes
from expkit.runs.folder import RunFolder
from expkit.storage.opening import store_at

WRITTEN = 1_700_000_000  # a file's time is its version, and a tar keeps only whole seconds
EXACT = ["hardware=cpu", "hardware.precision=32-true", "hardware.threads=1", "data.workers=0"]
EXACT += [
    "data.decoded_cache_gb=0",
    "logger=csv",
]  # the defaults would show the memory and the host
PICTURES = ["dataset=image_folder", "dataset.path=pictures", "dataset.image_size=8"]
# Whole pictures at their own size, so that no filter or random crop is part of the known losses.
WHOLE = ["augment.crop_area=[1,1]", "augment.crop_ratio=[1,1]", "augment.flip=0"]
RUN = [*PICTURES, *WHOLE, "augment.eval_crop=1.0", "data=wds_local", "data.batch_size=4", *EXACT]
RUN += ["model=small_cnn", "model.args.width=4", "optimizer=sgd", "optimizer.lr=0.05"]
RUN += ["trainer.max_steps=12", "trainer.log_every_n_steps=1", "checkpoint.keep=1"]
TEXT = ["task=language_model", "dataset.path=text", "dataset.max_length=8"]
SWEEP = [*TEXT, *EXACT, "model.args.layers=1", "model.args.width=8", "model.args.heads=1"]
SWEEP += ["data.batch_size=4", "trainer.max_steps=2", "trainer.enable_checkpointing=false"]


def expkit(*words, code=0):
    assert main(list(words)) == code, words


def write_data(scratch):
    shapes.make(store_at(f"{scratch}/shapes", StorageConfig()), DatasetConfig(), scratch / "cache")
    for split, count in (("train", 4), ("val", 1)):
        for name in shapes.CLASSES:
            (folder := Path("pictures", split, name)).mkdir(parents=True)
            for source in sorted((scratch / "shapes" / split / name).iterdir())[:count]:
                Image.open(source).resize((8, 8)).save(folder / f"{source.stem}.png")
    expkit("shard", *PICTURES, "--max-samples", "8")
    for split in ("train", "val"):
        shutil.rmtree(f"pictures/{split}")
    Path("text").mkdir()
    pairs = (f"a {one} is no {other}\n" for one in shapes.CLASSES for other in shapes.CLASSES)
    Path("text/train.txt").write_text("".join(pairs))
    settle_times()
    expkit("prepare", *PICTURES, "data=wds_local")
    expkit("prepare", *TEXT)


def write_runs(scratch):
    """Returns what a later release must arrive at."""
    expkit("train", *RUN, f"run.dir={scratch}/unbroken")
    expkit("train", *RUN, "run.dir=run", "trainer.max_time=00:00:00:00", code=1)
    expkit("evaluate", "run", "--out", f"{scratch}/scores.json")
    expkit("train", *SWEEP, "seed=0,1", "run.dir=sweep", "-m")
    for path in Path("sweep").glob("report*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    unbroken = RunFolder.at(f"{scratch}/unbroken")
    return {
        "stopped_at": RunFolder.at("run").result().steps,
        "scores": json.loads((scratch / "scores.json").read_text())["metrics"],
        "losses": [row["train/loss"] for row in unbroken.metrics()],
        "data_fingerprint": unbroken.result().data_fingerprint,
        "sweep_losses": [RunFolder.at(f"sweep/{it}").result().metrics["val/loss"] for it in "01"],
    }


def forget_this_machine():
    for path in Path().rglob("provenance.json"):
        record = json.loads(path.read_text())
        record |= {"git": None, "packages": {}, "host": "host", "platform": "Linux"}
        path.write_text(json.dumps(record | {"command": "expkit train"}, indent=1))
    for path in Path().rglob("*.json"):
        if "hardware" in (record := json.loads(path.read_text())):
            path.write_text(json.dumps(record | {"hardware": "1 CPU"}, indent=1))
    marks = [tempfile.gettempdir(), sys.prefix, socket.gethostname(), getpass.getuser()]
    ours = re.compile(rf"(?<=[ ./\"'])({'|'.join(map(re.escape, marks))})[ ./\"'\n]".encode())
    for path in filter(Path.is_file, Path().rglob("*")):
        data = path.read_bytes().replace(os.getcwd().encode(), b"/elsewhere")
        assert not ours.search(f"/{path} ".encode() + data), path
        path.write_bytes(data)


def settle_times():
    for path in Path().rglob("*"):
        os.utime(path, (WRITTEN, WRITTEN))


def packed():
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for path in sorted(filter(Path.is_file, Path().rglob("*"))):
            member = tarfile.TarInfo(str(path))
            member.size, member.mtime = path.stat().st_size, WRITTEN
            tar.addfile(member, io.BytesIO(path.read_bytes()))
    return gzip.compress(out.getvalue(), mtime=0)


if __name__ == "__main__":
    (name,) = sys.argv[1:]
    target = Path(__file__).absolute().with_name(f"{name}.tar.gz")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        os.mkdir(f"{scratch}/fixture")
        with contextlib.chdir(f"{scratch}/fixture"):
            write_data(Path(scratch))
            Path("known.json").write_text(json.dumps(write_runs(Path(scratch)), indent=1))
            forget_this_machine()
            target.write_bytes(packed())
    print(f"Wrote {target}, of {target.stat().st_size:,} bytes.")
