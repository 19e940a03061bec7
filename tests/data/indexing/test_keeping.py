import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from expkit.data.index import Index
from expkit.data.indexing.keeping import keep
from expkit.errors import ExpkitError, InputError
from samples import class_folders, wds_shards, write_files, write_tar


def spoil_quietly(path):
    """Makes a file unreadable as an index's source, while its size and version stay."""
    status = path.stat()
    path.write_bytes(b"?" * status.st_size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_unchanged_data_is_not_read_again(root, index):
    write_files(wds_shards(class_folders(root, train=3), train=[6]), {"t.txt": "train/cat/0.jpg 0"})
    uses = [{"layout": "wds"}, {"train": "t.txt", "val_fraction": 0}]
    before = [index(**use).folders for use in uses]
    spoil_quietly(root / "shards/train-000000.tar")
    spoil_quietly(root / "t.txt")
    assert [index(**use).folders for use in uses] == before


@pytest.mark.parametrize(
    "change",
    [
        lambda root: write_files(root, ["train/cat/new.jpg"]),
        lambda root: (root / "train/cat/0.jpg").unlink(),
        lambda root: os.utime(root / "train/cat/0.jpg", (1, 1)),
        lambda root: (root / "train/cat/0.jpg").rename(root / "train/cat/00.jpg"),
    ],
)
def test_a_change_gives_a_new_index_and_spares_the_old(root, index, change):
    class_folders(root, train=2, val=1)
    old = index()
    entries = list(old.splits["train"].objects)
    change(root)
    new = index()
    assert list(new.splits["train"].objects) != entries
    assert list(Index.open(old.folders["train"]).objects) == entries
    assert new.folders["val"] == old.folders["val"]


def test_only_publishing_writes_beside_the_data(root, index):
    before = set(wds_shards(class_folders(root, train=3), train=[3]).rglob("*"))
    index(), index("wds")
    assert set(root.rglob("*")) == before


@pytest.mark.parametrize("name", ["labels.npy", "index.json"])
def test_a_damaged_index_is_rebuilt(root, index, name):
    class_folders(root, train=2, val=1)
    (index().folders["train"] / name).write_bytes(b"")
    assert index().splits["train"].labels.tolist() == [0, 0, 1, 1]


def test_concurrent_users_build_an_index_once(root, cache, index):
    class_folders(root, train=2, val=1)
    model, builds = index().splits["train"], []

    def use(_):
        return len(keep(cache, "key", lambda: builds.append(1) or model)[0])

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(use, range(8))) == [4] * 8
    assert len(builds) == 1


def test_another_host_uses_a_published_index(root, tmp_path, index):
    wds_shards(root, train=[5], val=[2])
    keys = list(index("wds", publish=True).splits["train"].keys)
    spoil_quietly(root / "shards/train-000000.tar")
    assert list(index("wds", cache=tmp_path / "other").splits["train"].keys) == keys


@pytest.mark.parametrize("name", ["index.json", "offsets.npy"])
@pytest.mark.parametrize("harm", [os.unlink, spoil_quietly])
def test_a_published_index_that_is_not_whole_is_ignored(root, tmp_path, index, name, harm):
    wds_shards(root, train=[5], val=[2])
    index("wds", publish=True)
    for path in root.glob(f".expkit/indexes/*/{name}"):
        harm(path)
    spoil_quietly(root / "shards/train-000000.tar")
    with pytest.raises(InputError, match="is not a tar"):
        index("wds", cache=tmp_path / "other")


def test_publishing_does_not_change_a_data_set_that_starts_at_the_top(root, index):
    write_files(root, ["cat/0.jpg", "dog/0.jpg"])
    settings = {"train": ".", "val_fraction": 0}
    assert index(publish=True, **settings).folders == index(**settings).folders


def test_an_index_of_this_hosts_copies_is_not_published(root, index):
    write_tar(root / "t.tgz", {"a.jpg": "x"}, compression="gz")
    assert "each host" in index(publish=True, train="t.tgz", val_fraction=0).notes[0]
    assert os.listdir(root) == ["t.tgz"]


def test_an_unusable_cache_folder_names_its_setting(root, tmp_path, index):
    class_folders(root, train=1, val=1)
    (tmp_path / "file").touch()
    with pytest.raises(ExpkitError, match=r"storage\.cache_dir"):
        index(cache=tmp_path / "file/cache")
