"""What arrives from a server, from another host or from the command line."""

import contextlib
import http.client
import io
import json
import socket

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from expkit.config.composing import Composer
from expkit.config.overrides import expand, quoted, value_of
from expkit.config.storage import StorageConfig
from expkit.errors import ExpkitError, InputError
from expkit.storage.client import Client, Reply
from expkit.storage.gcs_api import FolderApi
from expkit.storage.store import Store
from expkit_launchers.cluster.wire import Wire
from fuzz.damage import fuzzed, retyped, spoilt
from running import wait_until
from samples import write_files

DATA = bytes(range(200))
ITEM = b'{"name": "a", "size": "200", "generation": "7"}'
PAGE = b'{"items": [%s], "prefixes": ["b/"], "nextPageToken": "c"}' % ITEM
HELLO = b'{"kind": "hello", "rank": 1}'
TYPED = st.text("a0.,:=[]{}()'\"\\$ ~+@/*-é", max_size=10)


@pytest.fixture(scope="module")
def composer():
    return Composer()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A bucket of two names to a page, whose replies pass through a function on their way."""
    write_files(tmp_path, dict.fromkeys(["a", "b/c d", "b/é%2F?#", "e+"], DATA))
    api = FolderApi(str(tmp_path), "bucket", page=2)

    def serve(alter):
        def request(client, method, target, headers):
            answer = api.answer(method, target, headers.get("Range"))
            head, body = alter(answer.headers.encode(), bytes(answer.body))
            head += b"Content-Length: %d\r\n\r\n" % len(answer.body)
            return Reply(answer.status, http.client.parse_headers(io.BytesIO(head)), body)

        monkeypatch.setattr(Client, "request", request)
        return Store.at("gs://bucket", StorageConfig(endpoint="http://127.0.0.1:9", retry_s=0))

    return serve


@fuzzed
@given(data=st.data(), start=st.integers(0, 210), count=st.integers(0, 210))
def test_a_range_is_right_or_refused_whatever_the_headers_say(served, data, start, count):
    entries = list(served(lambda *reply: reply).list())
    entry, wanted = data.draw(st.sampled_from(entries)), DATA[start : start + count]
    assert served(lambda *reply: reply).read(entry, start, start + count) == wanted
    store = served(lambda head, body: (data.draw(spoilt(head)), body))
    with contextlib.suppress(ExpkitError):
        assert store.read(entry, start, start + count) == wanted


def test_a_range_that_starts_elsewhere_is_refused(served):
    entry = served(lambda *reply: reply).stat("a")
    store = served(lambda head, body: (head.replace(b"10-19", b"0-9"), DATA[:10]))
    with pytest.raises(ExpkitError, match="bytes 0-9"):
        store.read(entry, 10, 20)


@fuzzed
@given(item=retyped(ITEM) | spoilt(ITEM), page=retyped(PAGE) | spoilt(PAGE))
def test_an_odd_reply_gives_no_traceback(served, item, page):
    with contextlib.suppress(ExpkitError):
        served(lambda head, _: (head, item)).stat("a")
    pages = [page]
    with contextlib.suppress(ExpkitError):
        served(lambda head, _: (head, pages.pop() if pages else b"{}")).list("", recursive=False)


def test_a_listing_goes_on_after_an_empty_page(served):
    pages = [b'{"items": [%s]}' % ITEM, b'{"nextPageToken": "b"}']
    assert list(served(lambda head, _: (head, pages.pop())).list().names) == ["a"]


@fuzzed
@given(target=spoilt(b"/storage/v1/b/bucket/o/a?alt=media"), byte_range=spoilt(b"bytes=3-9"))
def test_the_emulator_answers_anything(tmp_path, target, byte_range):
    api = FolderApi(str(write_files(tmp_path, {"a": DATA})), "bucket")
    for asked in ((target, b"bytes=3-9"), (b"/bucket/a", byte_range)):
        answer = api.answer("GET", *(it.decode("latin-1") for it in asked))
        assert answer.name is None or bytes(answer.body) in DATA


@fuzzed
@given(junk=spoilt(HELLO) | retyped(HELLO))
@example(junk=b"[" * 100_000)
def test_a_line_that_carries_junk_is_lost_and_does_not_hang(junk):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        wire = Wire(ours, patience=60)
        theirs.sendall(b"\n".join([HELLO, junk, b""]))
        theirs.shutdown(socket.SHUT_WR)
        assert wait_until(wire.take, 20) == json.loads(HELLO)
        wait_until(lambda: wire.take() is None and wire.lost, 20)


@fuzzed
@given(text=TYPED)
def test_a_quoted_path_is_passed_on_as_it_is(composer, text):
    with contextlib.suppress(InputError):
        assert value_of(composer.tidy([f"dataset.path={quoted(text)}"])[0]) == text


@fuzzed
@given(
    key=st.sampled_from(["seed", "model", "model.args", "run.dir", "run.expect.a", "~seed"])
    | TYPED,
    value=st.sampled_from(["range({})", "glob({})", "choice({})", "${{{}}}", "{}", "{}"]),
    inner=TYPED,
)
def test_any_override_gives_jobs_or_an_error_of_ours(composer, key, value, inner):
    with contextlib.suppress(InputError):
        tidy = composer.tidy([f"{key}={value.format(inner)}"])
        assert all(len(job) == 1 for job in expand([], tidy, composer.options))
