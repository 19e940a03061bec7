import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

from expkit.config.dataset import DatasetConfig
from expkit.data import shapes
from expkit.data.indexing import index_dataset
from expkit.errors import InputError
from samples import class_folders, local_store

MAKE = """
import sys
from pathlib import Path
from samples import local_store
from expkit.config.dataset import DatasetConfig
from expkit.data import shapes
folder = Path(sys.argv[1])
shapes.make(local_store(folder / "shapes"), DatasetConfig(), folder / sys.argv[2])
"""


def start(folder, cache="cache"):
    return subprocess.Popen([sys.executable, "-c", MAKE, folder, cache])


def versions(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_shapes_is_made_whole_and_once_despite_a_kill_and_a_race(tmp_path):
    root = tmp_path / "shapes"
    with start(tmp_path) as victim:
        while victim.poll() is None and not (root / "train/cross").exists():
            time.sleep(0.005)
        victim.kill()
    assert [racer.wait() for racer in [start(tmp_path), start(tmp_path, "other")]] == [0, 0]

    before = versions(root)
    shapes.make(local_store(root), DatasetConfig(), tmp_path / "another cache")
    assert versions(root) == before
    for layout in ("files", "wds"):
        indexed = index_dataset(local_store(root), DatasetConfig(), layout, tmp_path / "cache")
        assert indexed.notes == []
        for split, each in [("train", 480), ("val", 60)]:
            index = indexed.splits[split]
            assert index.classes == ["circle", "cross", "square", "triangle"]
            assert np.bincount(index.labels).tolist() == [each] * 4
            assert len(index.objects) > 2
    assert len({path.read_bytes() for path in root.rglob("*.jpg")}) == 2160
    with Image.open(root / "val/circle/0000.jpg") as image:
        assert (image.format, image.size) == ("JPEG", (64, 64))

    shutil.rmtree(root / "shards")
    shapes.make(local_store(root), DatasetConfig(), tmp_path / "cache")
    assert versions(root).keys() == before.keys()


def test_shapes_is_never_written_among_a_users_pictures(tmp_path):
    root = class_folders(tmp_path / "mine", train=1)
    before = versions(root)
    with pytest.raises(InputError, match="dataset=image_folder"):
        shapes.make(local_store(root), DatasetConfig(name="shapes"), tmp_path / "cache")
    assert versions(root) == before
