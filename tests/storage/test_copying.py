import shutil

import pytest

from buckets import Faults, served_bucket
from expkit.errors import ExpkitError, InputError
from expkit.storage import copying
from expkit.storage.opening import open_storage


@pytest.fixture
def contents(tmp_path, fill):
    sizes = {"train/a": 10, "train/b": 20, "empty": 0, "shard": copying.MERGED + 5}
    return fill(tmp_path / "bucket/set", sizes)


@pytest.fixture
def bucket(tmp_path, contents):
    with served_bucket(tmp_path / "bucket") as bucket:
        yield bucket


@pytest.fixture
def copy(tmp_path, bucket):
    def run(source="gs://bucket", path="set", **settings):
        local_dir = str(tmp_path / "local")
        storage = bucket.config("local", copy_from=source, local_dir=local_dir, **settings)
        with open_storage(storage, path) as store:
            assert not store.remote
            return {e.name: store.read(e) for e in store.list() if e.name != copying.RECORD}

    return run


@pytest.mark.parametrize("source", ["gs://bucket", "gs://bucket/set/"])
def test_the_data_is_copied_once(copy, bucket, contents, source):
    assert copy(source) == copy(source) == contents
    assert bucket.bytes == sum(map(len, contents.values()))


def test_a_copy_follows_its_source_and_spares_other_files(
    copy, bucket, contents, tmp_path, overwrite
):
    copy()
    (tmp_path / "local/set/mine").write_bytes(b"mine")
    (tmp_path / "bucket/set/train/b").unlink()
    del contents["train/b"]
    changed = overwrite(tmp_path / "bucket/set/train/a")
    bucket.reset()
    assert copy() == contents | {"train/a": changed, "mine": b"mine"}
    assert list(bucket.reads) == ["set/train/a"]


def test_a_broken_copy_is_finished_later(copy, bucket, contents):
    bucket.faults = Faults(cut_every=4)
    with pytest.raises(ExpkitError, match="was cut"):
        copy(retry_s=0)
    assert copy() == contents


def test_free_space_is_checked_first(copy, bucket, monkeypatch):
    usage = shutil.disk_usage("/")._replace(free=10**6)
    monkeypatch.setattr(copying.shutil, "disk_usage", lambda path: usage)
    with pytest.raises(InputError, match=r"needs 0\.0042\d GB.*0\.001 GB free"):
        copy()
    assert bucket.bytes == 0


def test_a_file_of_the_user_is_not_overwritten(copy, tmp_path, fill):
    fill(tmp_path / "local/set", {"train/a": 3})
    with pytest.raises(InputError, match=r"would overwrite .*train/a"):
        copy()


def test_a_mistyped_path_does_not_copy_the_whole_bucket(copy):
    with pytest.raises(InputError, match="nothing to copy in gs://bucket/sett"):
        copy(path="sett")


def test_a_file_that_others_put_there_counts_only_if_its_bytes_match(
    copy, bucket, contents, tmp_path
):
    shutil.copytree(tmp_path / "bucket/set", tmp_path / "local/set")
    (tmp_path / "local/set/train/a").write_bytes(b"other data")
    with pytest.raises(InputError, match="train/a, which it did not write"):
        copy()
    (tmp_path / "local/set/train/a").write_bytes(contents["train/a"])
    assert copy() == contents
    bucket.reset()
    assert copy() == contents and bucket.bytes == 0


def test_a_file_of_the_user_stays_theirs_after_it_has_matched(copy, contents, tmp_path, overwrite):
    shutil.copytree(tmp_path / "bucket/set", tmp_path / "local/set")
    copy()
    (tmp_path / "bucket/set/train/b").unlink()
    assert copy() == contents
    overwrite(tmp_path / "bucket/set/train/a")
    with pytest.raises(InputError, match="train/a, which it did not write"):
        copy()


def test_a_source_that_is_itself_a_copy_is_copied_once(copy, tmp_path):
    (tmp_path / "bucket/set" / copying.RECORD).write_bytes(b"another's record")
    copy()
    written = (record := tmp_path / "local/set" / copying.RECORD).stat().st_mtime_ns
    copy()
    assert record.stat().st_mtime_ns == written
