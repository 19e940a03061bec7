import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request

import psutil
import pytest

from buckets import served_bucket, writable_bucket
from expkit.config.storage import StorageConfig
from expkit.errors import InputError
from expkit.storage.emulator import COUNTERS
from expkit.storage.opening import cache_dir, check_storage, open_storage, store_at


def config(name="local", **settings):
    return StorageConfig(name=name, _target_=f"expkit.storage.{name}.open_{name}", **settings)


def make(store):
    if not store.stat("made"):
        store.write("made", b"yes")


@pytest.mark.parametrize(
    ("storage", "path", "message"),
    [
        (config(), None, r"dataset\.path is not set"),
        (config(), "no/such", "no/such does not exist"),
        (config(), __file__, "is a file"),
        (config(), "nosuch://x", "Cannot open nosuch://x"),
        (config(), "gs:/bucket/x", "write it as gs://BUCKET"),
        (config(), "gs://", "names no bucket"),
        (config(local_dir="gs://b"), "x", r"storage\.bucket"),
        (config(cache_dir="gs://b"), ".", "on this host"),
        (config("gcs"), "mine", r"storage\.bucket.*storage\.emulate"),
        (config("gcs", bucket="b"), "/data/mine", r"storage\.emulate"),
        (config("gcs", emulate=True), "no/such", "does not exist"),
        (config("gcs", bucket="b", endpoint="ftp://x"), "x", r"storage\.endpoint"),
        (config("gcs", bucket="b", endpoint="localhost:port"), "x", r"storage\.endpoint"),
        (config("gcsfuse"), "mine", r"storage\.bucket.*storage\.emulate"),
        (config("gcsfuse", bucket="b", gcsfuse_binary="/no/such"), "x", "conda-forge"),
        (config("gcsfuse", gcsfuse_mount="/no/such"), "x", r"storage\.gcsfuse_mount"),
        (config("nosuch"), "x", r"storage\._target_"),
    ],
)
def test_a_wrong_config_is_refused_with_its_remedy(storage, path, message):
    with pytest.raises(InputError, match=message):
        check_storage(storage, path, builtin=False)


def test_checks_import_nothing_heavy():
    script = (
        "import sys, expkit.storage.opening, expkit.storage.gcsfuse\n"
        "assert not {'numpy', 'fsspec', 'gcsfs', 'torch', 'asyncio'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_cache_follows_xdg_unless_it_is_set(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_dir(config()) == tmp_path / "expkit"
    assert cache_dir(config(cache_dir=str(tmp_path / "c"))) == tmp_path / "c"


def test_a_mangled_url_makes_no_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        store_at("gs:/bucket/run", config()).write("x", b"")
    assert not os.listdir()


def test_a_path_is_relative_to_the_base_or_absolute_or_a_url(tmp_path, fill):
    data = fill(tmp_path, {"pre fix/set/x": 5})["pre fix/set/x"]
    folder = tmp_path / "pre fix/set"
    with served_bucket(tmp_path) as bucket:
        for storage, path, remote in [
            (config(local_dir=str(folder.parent)), "set", False),
            (config(local_dir="/unused"), str(folder), False),
            (config(), f"file://{folder}", False),
            (bucket.config("local"), "gs://bucket/pre fix/set", True),
            (bucket.config(), "./pre fix/set/", True),
            (bucket.config(bucket="gs://bucket/pre fix/"), "set", True),
            (bucket.config(bucket="bucket/pre fix/set"), None, True),
        ]:
            with open_storage(storage, path) as store:
                assert store.read(store.stat("x")) == data
                assert store.remote == store.emulated == remote


@pytest.mark.parametrize("name", ["local", "gcs"])
def test_a_built_in_set_lives_in_the_cache(tmp_path, name):
    with open_storage(config(name, cache_dir=str(tmp_path)), "shapes", make=make) as store:
        assert store.get("made") == (tmp_path / "datasets/shapes/made").read_bytes()
        assert store.emulated == (name == "gcs")


def test_a_built_in_set_is_made_in_the_bucket_if_there_is_one(tmp_path):
    with writable_bucket() as bucket:
        with open_storage(bucket.config(cache_dir=str(tmp_path)), "shapes", make=make):
            assert bucket.store().get("shapes/made") == b"yes"
        assert not (tmp_path / "datasets").exists()


def test_the_emulator_keeps_its_identity_counts_and_ends_with_the_block(tmp_path, fill):
    fill(tmp_path, {"set/x": 1000, "secret": 1})
    before, identities = psutil.Process().children(), set()
    for _ in range(2):
        storage = config("gcs", emulate=True, cache_gb=0, latency_ms=1, stream_mb_s=1)
        with pytest.raises(KeyError), open_storage(storage, str(tmp_path / "set")) as store:
            identities.add(store.identity)
            store.read(store.stat("x"))
            endpoint = store.details["emulator"]["endpoint"]
            with urllib.request.urlopen(endpoint + COUNTERS) as reply:
                assert json.load(reply) == {"requests": 2, "reads": 1, "bytes": 1000}
            with pytest.raises(urllib.error.HTTPError, match="404"):
                urllib.request.urlopen(f"{endpoint}/emulated/..%2Fsecret")
            raise KeyError
    assert len(identities) == 1 and psutil.Process().children() == before


def test_the_emulator_serves_on_while_ranks_save_after_a_sigterm_to_all(tmp_path, fill):
    fill(tmp_path, {"set/x": 1000})
    before = set(psutil.Process().children())
    storage = config("gcs", emulate=True, cache_gb=0, retry_s=0)
    with open_storage(storage, str(tmp_path / "set")) as store:
        for child in set(psutil.Process().children()) - before:
            child.terminate()
        assert len(store.read(store.stat("x"))) == 1000


def test_a_killed_launcher_leaves_no_emulator_and_no_cold_cache(tmp_path, fill, killed_launcher):
    fill(tmp_path, {"set/x": 1000})
    storage = config("gcs", emulate=True, cache_dir=str(tmp_path / "cache"), cache_gb=1)
    killed_launcher(storage, tmp_path / "set", signal.SIGKILL)
    assert not os.listdir(tmp_path / "cache/cold")
