import random

import pytest

from buckets import writable_bucket
from expkit.runs import journal
from expkit.runs.journal import Follower, Journal, last_line, read_journal, rewrite_journal
from samples import local_store, write_files


@pytest.fixture(scope="module")
def bucket():
    with writable_bucket() as bucket:
        yield bucket


@pytest.fixture(params=["disk", "bucket"])
def store(request, tmp_path, bucket, monkeypatch):
    monkeypatch.setattr(journal, "PIECE_BYTES", 100)
    return local_store(tmp_path) if request.param == "disk" else bucket.store(tmp_path.name)


def test_a_follower_gets_each_byte_once_across_starts_and_pieces(store):
    rng, follower, written, followed = random.Random(0), Follower(store, "log"), "", b""
    for _ in range(3):
        with Journal(store, "log") as log:
            for _ in range(6):
                text = "".join(f"{'é' * rng.choice([0, 5, 20, 80])}\n" for _ in range(2))
                log.write(text)
                log.flush()
                written += text
                followed += b"".join(follower.news())
                assert followed.decode() == written
    assert read_journal(store, "log").decode() == written
    assert list(follower.news()) == []


def test_a_buckets_pieces_are_bounded_whole_lines_and_never_read_twice(bucket, monkeypatch):
    monkeypatch.setattr(journal, "PIECE_BYTES", 100)
    store = bucket.store("pieces")
    follower = Follower(store, "log")
    with Journal(store, "log") as log:
        log.write("thirteen long\n" * 30)
        log.flush()
        list(follower.news())
        log.write("news\n")
    pieces = [store.get(name) for name in store.list().names]
    assert len(pieces) == 5
    assert all(len(piece) <= 100 and piece.endswith(b"\n") for piece in pieces)
    before = store.counters()["fetched_bytes"]
    assert list(follower.news()) == [b"news\n"]
    assert store.counters()["fetched_bytes"] - before == 5


def test_rewriting_drops_all_that_was_there(store):
    with Journal(store, "log") as log:
        log.write("old line\n" * 40)
    rewrite_journal(store, "log", b"new\n" * 40)
    with Journal(store, "log") as log:
        log.write("more\n")
    assert read_journal(store, "log") == b"new\n" * 40 + b"more\n"


def test_a_copy_of_a_buckets_pieces_continues_at_its_end(tmp_path):
    store = local_store(write_files(tmp_path, {"log": "a\n", "log.1": "b\n"}))
    with Journal(store, "log") as log:
        log.write("c\n")
    assert read_journal(store, "log") == b"a\nb\nc\n"


def test_the_last_line_is_the_latest_whole_one(store):
    assert last_line(store, "log") == b""
    with Journal(store, "log") as log:
        log.write("".join(f"{i}\n" for i in range(60)) + "cut sho")
    assert last_line(store, "log") == b"59"


def test_a_save_that_outlives_the_journal_can_still_flush_it(store):
    with Journal(store, "log") as log:
        log.write("a\n")
    log.flush()
    assert read_journal(store, "log") == b"a\n"
