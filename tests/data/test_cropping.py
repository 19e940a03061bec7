"""However a crop is decoded, the model sees the same batch."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

from expkit.config.augment import AugmentConfig
from expkit.config.dataset import DatasetConfig
from expkit.data.batches import BatchMaker, Split
from expkit.data.decoded_cache import DecodedCache
from expkit.data.indexing import index_dataset
from expkit.data.order import Ticket
from expkit.data.pictures.decode import decode
from expkit.data.pictures.on_device import DeviceView
from expkit.data.pictures.tiles import read_header
from expkit.data.pictures.views import TrainView
from expkit.data.shard_writer import write_shards
from expkit.data.transfer import to_device
from expkit.errors import InputError
from needs import need_program
from running import losses, tiny, train
from samples import local_store, write_files

TURNED = Image.Exif()
TURNED[0x0112] = 6
FORMS = [{}, {"subsampling": 0}, {"progressive": True}, {"exif": TURNED}, {"format": "PNG"}]
AUGMENT = AugmentConfig(interpolation="bilinear")


def photograph(seed, format="JPEG", **options):
    rng, file = np.random.default_rng(seed), io.BytesIO()
    coarse = Image.fromarray(rng.integers(256, size=(9, 9, 3), dtype=np.uint8))
    coarse.resize(rng.integers(130, 200, 2).tolist()).save(file, format, **options)
    return file.getvalue()


@pytest.fixture
def root(tmp_path):
    names = [f"{split}/{label}/{{}}.jpg" for split in ("train", "val") for label in "ab"]
    files = {
        name.format(i): photograph(10 * n + i, **form)
        for n, name in enumerate(names)
        for i, form in enumerate(FORMS)
    }
    return write_files(tmp_path / "data", files)


def indexed(root, layout="files"):
    return index_dataset(local_store(root), DatasetConfig(), layout, root.parent / "cache")


def shard(root):
    return write_shards(local_store(root), DatasetConfig(), indexed(root), seed=0)


def stored(root, layout):
    index = indexed(root, layout).splits["train"]
    return [local_store(root).read(*index.span(i)) for i in range(len(index))]


def epochs(root, layout, view, capacity=0, count=3):
    index = indexed(root, layout).splits["train"]
    cache = DecodedCache(None, len(index), capacity) if capacity else None
    make, ids = BatchMaker(Split(index, local_store(root), cache), view, 0), np.arange(len(index))
    return [make(Ticket(ids, ids, epoch), {}).received() for epoch in range(count)]


def test_shards_get_tiles_and_keep_every_pixel(root):
    need_program("jpegtran")
    assert not shard(root).notes
    before, after = stored(root, "files"), stored(root, "wds")
    assert sorted(decode(it).tobytes() for it in after) == sorted(
        decode(it).tobytes() for it in before
    )
    assert [header.tiled for header in map(read_header, after) if header] == [True] * 8


def test_a_damaged_jpeg_is_packed_as_it_is(root):
    need_program("jpegtran")
    write_files(root, {"train/a/cut.jpg": (cut := photograph(99)[:-300])})
    shard(root)
    assert cut in stored(root, "wds")


def test_without_jpegtran_the_bytes_are_copied_and_the_cost_is_named(root, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "jpegtran is not installed, so 16 JPEGs" in str(shard(root))
    assert sorted(stored(root, "wds")) == sorted(stored(root, "files"))


@pytest.mark.parametrize("layout", ["files", "wds"])
@pytest.mark.parametrize("capacity", [300_000, 10**8])
def test_the_cache_changes_neither_pixels_nor_what_counts_as_damaged(root, layout, capacity):
    whole = photograph(99, restart_marker_blocks=1)
    write_files(root, {"train/a/rows-lost.jpg": whole[:-60] + b"\xff\xd9"})
    half = photograph(98)
    write_files(root, {"train/a/end-lost.jpg": half[:-400] + b"\xff\xd9"})
    shard(root)
    view = TrainView(48, AUGMENT)
    plain, cached = (epochs(root, layout, view, room, count=12) for room in (0, capacity))
    for one, other in zip(plain, cached, strict=True):
        assert torch.equal(one["images"], other["images"])
        assert one.bad == other.bad
    assert {len(batch.bad) for batch in plain} == {1, 2}  # some crops miss the lost rows


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_the_device_makes_the_workers_crops(root, interpolation):
    write_files(root, {"train/a/cut.jpg": photograph(99)[:-300]})
    augment = AugmentConfig(interpolation=interpolation)
    ours, theirs = (epochs(root, "files", kind(48, augment)) for kind in (DeviceView, TrainView))
    for left, right in zip(ours, theirs, strict=True):
        assert len(left["plans"]) == 4
        moved = to_device(left, torch.device("cpu"))
        assert moved.tensors.keys() == right.tensors.keys() and moved.bad == right.bad != {}
        assert (moved["images"].int() - right["images"]).abs().float().mean((1, 2, 3)).max() < 0.5


def test_a_run_that_decodes_on_the_device_learns_the_same(root, tmp_path):
    run = [*tiny(root, batch_size=5), "dataset.image_size=48", "trainer.max_epochs=2"]
    for where in ("workers", "device"):
        train(tmp_path / where, *run, "data.workers=1", f"data.decode={where}")
    assert losses(tmp_path / "device") == pytest.approx(losses(tmp_path / "workers"), abs=0.02)
    with pytest.raises(InputError, match="only crops and flips"):
        train(tmp_path / "refused", *run, "data.decode=device", "augment.erase=0.5")
