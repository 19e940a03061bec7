import itertools
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from expkit.config.storage import StorageConfig
from expkit.errors import InputError
from expkit.storage.objects import Span
from expkit.storage.opening import open_storage, store_at
from expkit.storage.readahead import read_ahead


class Handler(SimpleHTTPRequestHandler):
    """Python's own file server: it lists folders as pages, and ignores ranges."""

    def send_head(self):
        if status := next(self.server.statuses):
            return self.send_error(status)
        return super().send_head()

    def log_message(self, *args):
        pass


@pytest.fixture
def contents(tmp_path, fill):
    names = ["a b/two/2", "a b/é #1.jpg", "a.txt", "z/3"]
    return fill(tmp_path / "site/set", dict.fromkeys(names, 3000))


@pytest.fixture
def server(tmp_path, contents):
    handler = partial(Handler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket.listen(128)
        server.statuses = itertools.repeat(0)
        server.url = f"http://127.0.0.1:{server.server_port}/set"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def assert_holds(url, contents, tmp_path):
    with open_storage(StorageConfig(cache_dir=str(tmp_path / "cache")), url) as store:
        listing = store.list()
        assert store.remote and list(listing.names) == list(contents)
        assert list(store.list(recursive=False).names) == ["a b/", "a.txt", "z/"]
        assert store.stat("z") is None and store.stat("no") is None and not store.list("no")
        groups = [[Span(entry, 10, 20), Span(entry, 2000, 2500)] for entry in listing]
        expected = [[data[10:20], data[2000:2500]] for data in contents.values()]
        assert list(read_ahead(store, groups, None)) == expected
        assert [store.read(entry) for entry in listing] == list(contents.values())


def test_a_web_server_is_a_data_set(server, contents, tmp_path):
    assert_holds(server.url, contents, tmp_path)


def test_a_web_server_that_fails_now_and_then_loses_no_file(server, contents, tmp_path):
    server.statuses = itertools.cycle([0, 0, 0, 503, 503, 0, 0])
    assert_holds(server.url, contents, tmp_path)


def test_a_zip_is_a_data_set_through_a_chained_url(contents, tmp_path):
    archive = shutil.make_archive(tmp_path / "archive", "zip", tmp_path / "site")
    assert_holds(f"zip://set::{archive}", contents, tmp_path)
    root = store_at(f"zip://::{archive}", StorageConfig())
    assert list(root.list().names) == [f"set/{name}" for name in contents]


def test_a_web_server_s_refusals_are_explained(server, tmp_path, overwrite):
    store = store_at(server.url, StorageConfig())
    entry = store.stat("a.txt")
    overwrite(tmp_path / "site/set/a.txt")
    with pytest.raises(InputError, match=r"a\.txt was replaced"):
        store.read(entry)
    with pytest.raises(InputError, match="not possible with this protocol"):
        store.write("x", b"")
    server.statuses = itertools.repeat(403)
    with pytest.raises(InputError, match=r"a\.txt is not allowed"):
        store.stat("a.txt")
