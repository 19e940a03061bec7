import hashlib
import json
import os
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from buckets import Faults, served_bucket, writable_bucket
from expkit.config.storage import StorageConfig
from expkit.errors import ExpkitError, InputError
from expkit.storage import gcsfuse, places
from expkit.storage.objects import Span
from expkit.storage.opening import check_storage, open_storage
from expkit.storage.readahead import read_ahead
from faults import at_step
from running import losses, started, tiny, traced, train, wait_until

TARGET = "expkit.storage.gcsfuse.open_gcsfuse"
TOOLS = Path(__file__).parents[2] / ".tools/gcsfuse/bin"


@pytest.fixture
def binary():
    found = shutil.which("gcsfuse", path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}") or "gcsfuse"
    try:
        check_storage(StorageConfig(_target_=TARGET, gcsfuse_binary=found), "set", builtin=True)
    except InputError as error:
        (pytest.fail if os.environ.get("EXPKIT_NO_SKIPS") == "1" else pytest.skip)(str(error))
    return found


@pytest.fixture
def contents(tmp_path, fill):
    return fill(tmp_path / "bucket/set", {"a b/é.jpg": 5000, "c/d/e": 1, "shard": 3_000_001})


@pytest.fixture
def emulated(binary, tmp_path):
    def config(**settings):
        ours = {"gcsfuse_binary": binary, "cache_dir": str(tmp_path / "cache"), "emulate": True}
        return StorageConfig(_target_=TARGET, **ours | settings)

    return config


def is_gone(mount):
    return mount not in Path("/proc/mounts").read_text() and not Path(mount).parent.exists()


def read_all(store):
    return {entry.name: store.read(entry) for entry in store.list()}


def test_the_user_s_keys_go_over_the_soak_settings_and_ours():
    given = {"logging": {"severity": "info"}, "file-cache.max-size-mb": 5}
    storage = StorageConfig(gcsfuse_soak=True, gcsfuse_config=given)
    real = gcsfuse.settings(storage, places.GOOGLE, "set", Path("log"))
    assert real["logging"]["severity"] == "info" and real["file-cache"] == {"max-size-mb": 5}
    assert real["logging"]["log-rotate"]["max-file-size-mb"] == 1024
    assert real["metrics"] == {"cloud-metrics-export-interval-secs": 60}
    assert not real.keys() & {"gcs-auth", "machine-type", "enable-hns"}
    assert "custom-endpoint" not in real["gcs-connection"]
    loopback = gcsfuse.settings(storage, "http://127.0.0.1:1", "", Path("log"))
    assert loopback["metrics"] == {"cloud-metrics-export-interval-secs": 0}


def test_another_endpoint_is_not_expected_to_speak_grpc():
    private = gcsfuse.settings(StorageConfig(), "https://storage.invalid", "", Path("log"))
    assert private["enable-hns"] is False and "gcs-auth" not in private


def test_an_existing_mount_needs_no_binary(tmp_path, contents):
    mount = str(tmp_path / "bucket")
    storage = StorageConfig(_target_=TARGET, gcsfuse_mount=mount, gcsfuse_binary="/no/such")
    with open_storage(storage, "set") as store:
        assert store.remote and read_all(store) == contents


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"direct_io": True}, {"gcsfuse_soak": True}], ids=str)
def test_a_mount_gives_the_local_bytes_and_keeps_its_records(
    emulated, binary, contents, tmp_path, settings
):
    storage, logs = emulated(**settings), tmp_path / "run é/logs"
    with open_storage(storage, str(tmp_path / "bucket/set"), log_dir=logs) as store:
        assert os.path.ismount(store.url) and store.remote and store.emulated
        assert bool(store.cache_gb) == (not settings)
        spans = [Span(store.stat("shard"), at, at + 9999) for at in (7, 2_990_002)]
        expected = [contents["shard"][start:stop] for _, start, stop in spans]
        assert list(read_ahead(store, [spans], None)) == [expected]
        assert read_all(store) == contents
        store.write("new/file", b"through the folder behind")
        assert store.get("new/file") == b"through the folder behind"
    facts = json.loads(json.dumps(store.details))["gcsfuse"]
    assert facts["sha256"] == hashlib.sha256(Path(binary).read_bytes()).hexdigest()
    assert "version" in facts["version"]
    assert "successfully mounted" in (logs / "gcsfuse.log").read_text() and is_gone(store.url)


@pytest.mark.slow
@pytest.mark.parametrize("direct", [False, True])
def test_only_direct_reads_pass_the_page_cache(binary, contents, tmp_path, direct):
    with served_bucket(tmp_path / "bucket") as bucket:
        storage = bucket.config("gcsfuse", gcsfuse_binary=binary, cache_gb=0, direct_io=direct)
        with open_storage(storage, "set") as store:
            for _ in range(3):
                store.read(store.stat("a b/é.jpg"))
        assert bucket.reads["set/a b/é.jpg"] == (3 if direct else 1)


@pytest.mark.slow
def test_a_block_of_a_shard_does_not_ask_for_the_rest_of_it(binary, tmp_path, fill):
    shard = fill(tmp_path / "set", {"shard": 20_000_000})["shard"]
    with served_bucket(tmp_path) as bucket:
        with open_storage(bucket.config("gcsfuse", gcsfuse_binary=binary, cache_gb=0), "set") as it:
            assert it.read(it.stat("shard"), 10**6, 2 * 10**6) == shard[10**6 : 2 * 10**6]
        assert bucket.bytes < 3 * 10**6


@pytest.mark.slow
def test_the_files_of_a_large_folder_are_not_looked_up_again(binary, tmp_path, fill):
    names = list(fill(tmp_path / "set", {f"{i:0240}": 0 for i in range(8000)}))
    with served_bucket(tmp_path) as bucket:
        with open_storage(bucket.config("gcsfuse", gcsfuse_binary=binary, cache_gb=0), "set") as it:
            assert len(os.listdir(it.url)) == len(names)
            bucket.reset()
            assert all(map(it.stat, names[:20]))
        assert bucket.requests == 0


@pytest.mark.slow
def test_a_mount_whose_gcsfuse_has_died_says_so(emulated, contents, tmp_path):
    with open_storage(emulated(), str(tmp_path / "bucket/set")) as store:
        entry, children = store.stat("shard"), psutil.Process().children(recursive=True)
        (process,) = [it for it in children if it.name() == "gcsfuse"]
        process.kill()
        wait_until(lambda: not os.path.exists(store.url_of("shard")))
        with pytest.raises(ExpkitError, match=r"gcsfuse\.log"):
            store.read(entry)
    assert is_gone(store.url)


@pytest.mark.slow
def test_a_mount_rides_out_faults_and_reports_a_replacement(binary, tmp_path, fill, overwrite):
    contents = fill(tmp_path / "set", {f"{i:02}": 50_000 for i in range(20)})
    with served_bucket(tmp_path, faults=Faults(error_every=7, cut_every=11)) as bucket:
        storage = bucket.config("gcsfuse", gcsfuse_binary=binary, direct_io=True)
        with open_storage(storage, "set") as store:
            assert read_all(store) == contents and bucket.failed
            entry = store.stat("00")
            overwrite(tmp_path / "set/00")
            with pytest.raises(InputError, match="00 was"):
                store.read(entry)


@pytest.mark.slow
def test_a_built_in_set_is_made_in_a_bucket_and_then_mounted(binary):
    with writable_bucket() as bucket:
        storage = bucket.config("gcsfuse", gcsfuse_binary=binary)
        with open_storage(storage, "set", make=lambda store: store.write("a/b", b"made")) as store:
            assert read_all(store) == {"a/b": b"made"}


@pytest.mark.slow
def test_a_failure_with_a_file_open_leaves_no_mount(emulated, contents, tmp_path):
    with pytest.raises(KeyError), open_storage(emulated(), str(tmp_path / "bucket/set")) as store:
        held = store.open_read("shard")
        raise KeyError
    assert is_gone(store.url)
    with pytest.raises(OSError), held:
        held.read()


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_mount_outlives_the_launcher(emulated, contents, tmp_path, killed_launcher, ending):
    assert is_gone(killed_launcher(emulated(), tmp_path / "bucket/set", ending))


@pytest.mark.slow
def test_a_mount_that_fails_says_why(emulated, binary, tmp_path):
    storage = emulated(gcsfuse_config={"no-such-key": 1})
    with pytest.raises(InputError, match=r"invalid keys: no-such-key\nCheck storage\."):
        open_storage(storage, str(tmp_path)).__enter__()
    storage = emulated(gcsfuse_config={"file-system.fuse-options": ["no-such-option"]})
    with pytest.raises(ExpkitError, match=r"invalid argument$"):
        open_storage(storage, str(tmp_path)).__enter__()
    with served_bucket(tmp_path) as bucket, pytest.raises(ExpkitError, match="gs://other was not"):
        open_storage(
            bucket.config("gcsfuse", bucket="other", gcsfuse_binary=binary), ""
        ).__enter__()


@pytest.mark.slow
def test_a_run_through_the_mount_sees_the_local_batches_and_leaves_no_mount(
    binary, tmp_path, pictures
):
    def mounts():
        return {line for line in Path("/proc/mounts").read_text().splitlines() if "ours-" in line}

    run = [*tiny(pictures), "data.trace=true", "hardware.devices=2", "trainer.max_epochs=2"]
    mounted = ["data=files_gcsfuse", "storage.emulate=true", f"storage.gcsfuse_binary={binary}"]
    train(tmp_path / "local", *run)
    train(tmp_path / "mounted", *run, *mounted)
    assert traced(tmp_path / "mounted") == traced(tmp_path / "local")
    assert losses(tmp_path / "mounted") == losses(tmp_path / "local")
    assert list((tmp_path / "mounted/logs").glob("gcsfuse*"))

    # Other tests mount too, so ours go in a temporary folder of their own.
    (temporary := tmp_path / "ours-").mkdir()
    env = os.environ | {"TMPDIR": str(temporary), "XDG_CACHE_HOME": str(temporary)}
    for name, fault in (("failed", [at_step("fail", 20, rank=1)]), ("stopped", [])):
        endless = ["trainer.max_epochs=9999", f"run.dir={tmp_path / name}", *fault]
        with started("train", *run, *mounted, *endless, env=env) as process:
            wait_until(mounts)
            if not fault:
                wait_until((tmp_path / name / "checkpoints").exists)
                process.send_signal(signal.SIGINT)
            process.communicate()
        assert process.returncode == 1 and not mounts()
