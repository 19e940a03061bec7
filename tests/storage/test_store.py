"""What every Store promises, on each kind of storage."""

import io
import multiprocessing
import os
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from buckets import writable_bucket
from expkit.config.storage import StorageConfig
from expkit.errors import InputError
from expkit.storage.backend import CHUNK
from expkit.storage.opening import open_storage, store_at

ODD_NAMES = ["a b/é {1}.jpg", "a-b", "a.b", "a/#1?x=%20+&.json", "a/b/c", "a0", "empty"]


@pytest.fixture(scope="module")
def bucket():
    with writable_bucket() as bucket:
        yield bucket


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    storage = StorageConfig(_target_="expkit.storage.gcs.open_gcs", emulate=True, cache_gb=0)
    with open_storage(storage, str(tmp_path_factory.mktemp("behind"))) as store:
        yield store


@pytest.fixture(params=["local", "emulated", "bucket", "memory"])
def store(request, tmp_path):
    if request.param == "emulated":
        store = request.getfixturevalue("emulated")
        store.delete("")
        return store
    if request.param == "bucket":
        return request.getfixturevalue("bucket").store(uuid.uuid4().hex)
    url = tmp_path / "new" if request.param == "local" else f"memory://{uuid.uuid4().hex}"
    return store_at(url, StorageConfig())


def write_odd_names(store):
    contents = {name: b"" if name == "empty" else name.encode() * 3 for name in ODD_NAMES}
    for name, data in contents.items():
        store.write(name, data)
    return contents


def test_what_is_written_is_listed_in_order_and_read_back(store):
    contents = write_odd_names(store)
    counts = []
    listing = store.list(on_progress=counts.append)
    assert list(listing.names) == sorted(contents) and sum(counts) == len(contents)
    for entry in listing:
        assert store.stat(entry.name) == entry
        assert store.read(entry) == store.get(entry.name) == contents[entry.name]
        assert store.read(entry, 2, 5) == contents[entry.name][2:5]
        assert store.read(entry, 4, 10**6) == contents[entry.name][4:]


def test_a_folder_lists_its_own_names_and_its_sub_folders(store):
    write_odd_names(store)
    assert list(store.list("a").names) == ["a/#1?x=%20+&.json", "a/b/c"]
    assert list(store.list("a/", recursive=False).names) == ["a/#1?x=%20+&.json", "a/b/"]
    assert list(store.list(recursive=False).names) == ["a b/", "a-b", "a.b", "a/", "a0", "empty"]


def test_absent_things_are_empty_and_a_folder_is_no_object(store):
    assert len(store.list()) == 0
    store.write("folder/x", b"x")
    for name in ("nothing", "folder", "folder/x/below", ""):
        assert store.stat(name) is None and store.get(name) is None
    assert len(store.list("nothing")) == len(store.list("folder/x")) == 0
    store.delete("nothing")
    with pytest.raises(InputError, match="nothing"):
        store.open_read("nothing")


def test_deleting_a_folder_spares_its_namesakes(store):
    write_odd_names(store)
    store.delete("a")
    store.delete("a.b")
    assert list(store.list().names) == ["a b/é {1}.jpg", "a-b", "a0", "empty"]


def test_a_write_shows_only_once_it_has_ended_well(store):
    store.write("x", b"old")
    with pytest.raises(KeyError), store.open_write("x") as file:
        file.write(b"half")
        raise KeyError
    with store.open_write("x") as file:
        file.write(b"new")
        file.close()
        assert store.get("x") == b"old" and list(store.list().names) == ["x"]
    assert store.get("x") == b"new"


def test_a_large_file_is_put_and_sought(store, tmp_path):
    (tmp_path / "source").write_bytes(data := os.urandom(CHUNK + 1000))
    store.put("deep/er/file", tmp_path / "source")
    assert store.read(store.stat("deep/er/file"), 500) == data[500:]
    with store.open_read("deep/er/file") as file:
        file.seek(-10, io.SEEK_END)
        assert file.read() == data[-10:]
        file.seek(5)
        assert file.read(7) == data[5:12] and file.tell() == 12


def test_a_replaced_or_vanished_object_is_an_error(store):
    store.write("x", b"first")
    entry = store.stat("x")
    store.write("x", b"second")
    with pytest.raises(InputError, match="x was replaced"):
        store.read(entry)
    with pytest.raises(InputError, match="x was replaced"):
        store.read(store.stat("x")._replace(version=entry.version - 1), 1, 3)
    store.delete("x")
    with pytest.raises(InputError, match="x was not found"):
        store.read(entry)


def test_a_name_may_point_outside_the_store(store, tmp_path):
    (tmp_path / "elsewhere").write_bytes(b"file")
    store_at("memory://other", StorageConfig()).write("y", b"memory")
    assert store.read(store.stat(str(tmp_path / "elsewhere"))) == b"file"
    assert store.read(store.stat("memory://other/y")) == b"memory"
    store.write("../beside", b"beside")
    assert store.read(store.stat("./../beside")) == b"beside"


@pytest.mark.filterwarnings("ignore:This process.*multi-threaded")
def test_a_store_works_after_pickling_and_forking_and_in_threads(store):
    contents = write_odd_names(store)

    def reads_all(store):
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(store.read, list(store.list()) * 4)) == [*contents.values()] * 4

    def in_child():
        store.connect()
        assert store.counters()["fetched_bytes"] == 0
        reads_all(store)
        store.write("../child", b"was here")

    reads_all(store)
    reads_all(pickle.loads(pickle.dumps(store)))
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    reads_all(store)
    child.join()
    assert child.exitcode == 0
