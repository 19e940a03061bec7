"""A folder and a bucket that hold, in miniature, everything that the manual's commands name."""

import contextlib
import gzip
import json
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest

import expkit
from buckets import writable_bucket
from manual import ROOT
from running import EXACT
from samples import class_folders, picture, write_files, write_tar
from texts import hf_folder, labelled_rows, prose, write_csv
from using import expkit as exit_code

BENCH = "import os; open(os.environ['EXPKIT_METRICS'], 'w').write('{\"score\": 1}')"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("manual")
    photos = class_folders(root / "photos", train=12, val=2, holdout=2)
    for name, gap in (("train.txt", " "), ("val.csv", ",")):
        paths = photos.glob(f"{Path(name).stem}/*/*")
        lines = (f"{it.relative_to(photos)}{gap}{it.parent.name}\n" for it in paths)
        (photos / name).write_text("".join(lines))
    classes = ("cat", "dog")
    write_files(root, [f"pets/{name}/{i}.jpg" for name in classes for i in range(12)])
    write_files(root, [f"scans/train/{it}/patient{i}.jpg" for it in classes for i in range(12)])
    write_files(root, ["photo.jpg", "new_photos/a.jpg", "new_photos/b.jpg"])
    class_folders(root / "DATA/flowers", train=6, val=2)
    for split in ("train", "test"):
        digits = {f"{i % 2}/{i}.png": picture(i, (28, 28), "PNG") for i in range(12)}
        write_tar(root / f"DATA/mnist/{split}.tar.gz", digits, compression="gz")

    rows = labelled_rows(42)
    write_csv(root / "tickets/train.csv", rows, ("text", "topic"))
    write_csv(root / "new.csv", rows[:2])
    for split, part in (("train", rows[:36]), ("test", rows[36:])):
        write_csv(root / f"DATA/banking77/{split}.csv", part, ("text", "category"))
    hf_folder(root / "encoder")
    shutil.copytree(ROOT / "examples/extending", root / "examples/extending")
    play = f"ROMEO: {prose(600)}\n"
    texts = {"books/play.txt": play, "DATA/tinyshakespeare/input.txt": play}
    short = {"lines.txt": "my cat\nthe pear\n", "prompt.txt": "the owl"}
    return write_files(root, {**texts, **short, "bench.py": BENCH})


@pytest.fixture(scope="module")
def runs(data, tmp_path_factory):
    """The same, with the runs that the pages assume. timm can load an export of their model."""
    root = shutil.copytree(data, tmp_path_factory.mktemp("manual") / "runs")
    tiny = ["dataset=image_folder", "dataset.path=photos", "dataset.image_size=32", *EXACT]
    tiny += ["model=timm", "model.name=test_resnet", "data.batch_size=12", "trainer.max_epochs=1"]
    with contextlib.chdir(root):
        expkit.train([*tiny, "run.dir=RUN"])
        expkit.train([*tiny, "run.dir=SWEEP", "seed=0,1"])
    for night in ("monday", "tuesday"):
        shutil.copytree(root / "RUN", root / "outputs" / night)
    return root


@pytest.fixture(scope="module")
def bucket(runs, tmp_path_factory):
    root = tmp_path_factory.mktemp("bucket")
    shutil.copytree(runs / "RUN", root / "nightly/monday")
    photos = shutil.copytree(runs / "photos", root / "photos")
    assert exit_code("shard", "dataset=image_folder", f"dataset.path={photos}") == 0
    class_folders(root / "imagenet/ILSVRC/Data/CLS-LOC", train=3, val=2)
    text = gzip.compress(json.dumps({"text": prose(100)}).encode())
    write_files(root, {f"c4/en/c4-{it}.00000.json.gz": text for it in ("train", "validation")})
    with writable_bucket("my-bucket") as served:
        store = served.store()
        for path in filter(Path.is_file, root.rglob("*")):
            store.write(str(path.relative_to(root)), path.read_bytes())
        yield served


@pytest.fixture
def shell():
    """The variables of a user who has activated the environment, and has a token."""
    programs = [Path(sys.executable).parent, ROOT / ".tools/gcsfuse/bin"]
    path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
    with mock.patch.dict(os.environ, PATH=path, HF_TOKEN="made-up-for-the-manual"):
        yield
