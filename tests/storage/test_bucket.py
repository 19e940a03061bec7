import os
import random
import socket

import pytest

from buckets import Faults, served_bucket, writable_bucket
from expkit.config.storage import StorageConfig
from expkit.errors import ExpkitError, InputError
from expkit.storage import credentials, places, retries
from expkit.storage.opening import store_at


@pytest.mark.parametrize("seed", range(8))
def test_a_paged_listing_equals_the_folder_for_any_names(tmp_path, fill, seed):
    generator = random.Random(seed)

    def word():
        return "".join(generator.choices("01a-.~é ", k=generator.randint(0, 3)))

    names = {
        "".join(f"d{word()}/" for _ in range(generator.randint(0, 2))) + f"f{word()}"
        for _ in range(120)
    }
    fill(tmp_path, dict.fromkeys(names, 1))
    local = store_at(tmp_path, StorageConfig())
    assert list(local.list().names) == sorted(names)
    with served_bucket(tmp_path, page=generator.choice([1, 2, 7])) as bucket:
        for folder in ("", "d", "d0"):
            for recursive in (True, False):
                listed = bucket.store().list(folder, recursive)
                assert list(listed) == list(local.list(folder, recursive))


def test_even_one_flat_folder_is_listed_in_parallel(tmp_path, fill):
    fill(tmp_path, {f"img_{i:04}.jpg": 0 for i in range(1000)})
    with served_bucket(tmp_path, page=10, latency_ms=20) as bucket:
        assert len(bucket.store().list()) == 1000
        assert bucket.most_in_flight >= 4 and bucket.requests < 300


@pytest.mark.parametrize(
    "faults", [Faults(error_every=7), Faults(cut_every=3), Faults(stall_every=20)], ids=str
)
def test_passing_faults_change_no_byte(tmp_path, fill, faults):
    contents = fill(tmp_path, {f"{i:02}": 5000 for i in range(40)})
    with served_bucket(tmp_path, page=10, faults=faults) as bucket:
        store = bucket.store(stall_s=0.2)
        assert {entry.name: store.read(entry) for entry in store.list()} == contents
        assert store.counters()["retries"] >= bucket.failed > 0


@pytest.mark.parametrize(("status", "remedy"), [(401, "log in"), (403, "roles/storage")])
def test_a_refusal_fails_at_once_with_its_remedy(tmp_path, fill, status, remedy):
    fill(tmp_path, {"x": 1})
    with served_bucket(tmp_path) as bucket:
        entry = bucket.store().stat("x")
        bucket.faults = Faults(error_every=1, statuses=(status,))
        with pytest.raises(InputError, match=f"gs://bucket/x.*{status}.*{remedy}"):
            bucket.store().read(entry)
        assert bucket.failed == 1


def test_retries_end_at_the_deadline_and_can_be_off(tmp_path):
    with served_bucket(tmp_path, faults=Faults(error_every=1)) as bucket:
        with pytest.raises(ExpkitError, match="gs://bucket/x failed after 1 try: HTTP 503"):
            bucket.store(retry_s=0).get("x")
        with pytest.raises(ExpkitError, match=r"tries: HTTP .* storage\.retry_s"):
            bucket.store(retry_s=0.2).get("x")
        assert bucket.failed < 12  # the pauses grow


def test_a_missing_bucket_is_named(tmp_path):
    with served_bucket(tmp_path) as bucket, pytest.raises(InputError, match="gs://other was not"):
        store_at("gs://other/set", bucket.config()).list()
    with writable_bucket() as bucket, pytest.raises(InputError, match="gs://other/run/x"):
        store_at("gs://other/run", bucket.config()).write("x", b"x")


def test_a_refused_upload_is_one_message(tmp_path, caplog):
    with served_bucket(tmp_path) as bucket, pytest.raises(ExpkitError, match="objectUser"):
        bucket.store().write("x", b"x")
    assert not caplog.records


def test_an_endpoint_that_never_answered_is_soon_given_up(monkeypatch):
    monkeypatch.setattr(retries, "UNREACHED_S", 0.1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        storage = StorageConfig(endpoint=f"127.0.0.1:{deaf.getsockname()[1]}", retry_s=3600)
        with pytest.raises(ExpkitError, match=r"cannot reach .*storage\.endpoint"):
            store_at("gs://bucket", storage).list()


def test_the_emulator_variable_gives_the_endpoint(tmp_path, fill, monkeypatch):
    contents = fill(tmp_path, {"run/x": 5})
    with served_bucket(tmp_path) as bucket:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", bucket.endpoint.removeprefix("http://"))
        store = store_at("gcs://bucket/run/", StorageConfig())
        assert store.emulated and store.url == "gs://bucket/run"
        assert store.get("x") == contents["run/x"]


def test_only_loopback_is_kept_from_the_metadata_server(monkeypatch):
    monkeypatch.setattr(os, "environ", {"GCSFS_NO_TELEMETRY": "1"})
    credentials.prepare_environment("http://127.0.0.1:1")
    assert os.environ.items() >= credentials.NO_METADATA.items()
    credentials.prepare_environment(places.GOOGLE)
    assert os.environ == {"GCSFS_NO_TELEMETRY": "1"}


@pytest.mark.parametrize(("silent", "kind"), [(True, retries.Transient), (False, InputError)])
def test_a_silent_metadata_server_is_not_taken_for_a_revoked_login(silent, kind):
    from google.auth.exceptions import RefreshError, TransportError
    from google.oauth2.credentials import Credentials

    class Failing(Credentials):
        def refresh(self, request):
            raise RefreshError("no token") from (TransportError() if silent else None)

    gcsfs = credentials.filesystem("http://127.0.0.1:1", anonymous=True)
    gcsfs.credentials.credentials = Failing(None)
    with pytest.raises(kind):
        credentials.headers(gcsfs)


def test_an_upload_outlasts_the_retries_of_gcsfs(monkeypatch):
    credentials.prepare_environment("http://127.0.0.1:1")
    from gcsfs.core import GCSFileSystem
    from gcsfs.retry import HttpError

    failures, put = [HttpError({"code": 503}), TimeoutError()], GCSFileSystem._put_file

    async def failing(*arguments, **options):
        if failures:
            raise failures.pop()
        return await put(*arguments, **options)

    monkeypatch.setattr(GCSFileSystem, "_put_file", failing)
    with writable_bucket() as bucket:
        bucket.store().write("a", b"kept")
        assert bucket.store().get("a") == b"kept" and not failures


def test_credentials_become_a_header():
    from google.oauth2.credentials import Credentials

    gcsfs = credentials.filesystem("http://127.0.0.1:1", anonymous=True)
    assert credentials.headers(gcsfs) == {}
    gcsfs.credentials.credentials = Credentials("made-up")
    assert credentials.headers(gcsfs)["authorization"] == "Bearer made-up"
