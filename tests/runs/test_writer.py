import json
import os
import threading
import time

import pytest

from expkit.errors import InputError
from expkit.runs import writer
from expkit.runs.writer import WRITER, ask_to_stop, is_alive, sole_writer
from running import wait_until
from samples import local_store


@pytest.fixture
def store(tmp_path):
    return local_store(tmp_path / "run")


def left_by_a_writer(store, **changes):
    with sole_writer(store, print):
        record = json.loads(store.get(WRITER))
    store.write(WRITER, json.dumps(record | changes).encode())


def test_a_second_writer_is_refused_until_the_first_leaves(store):
    with sole_writer(store, print):
        with pytest.raises(InputError, match=f"process {os.getpid()}"), sole_writer(store, print):
            pass
        assert is_alive(store)
    assert not is_alive(store)
    assert not len(store.list())


@pytest.mark.parametrize(
    "changes",
    [{"pid": 2**22 + 1}, {"born": -1000}, {"boot": "earlier"}, {"machine": "other", "beat": 0}],
    ids=["ended", "id reused", "rebooted", "silent on another host"],
)
def test_a_dead_writer_is_replaced_at_once(store, changes):
    left_by_a_writer(store, **changes)
    assert not is_alive(store)
    with sole_writer(store, print):
        assert is_alive(store)


def test_a_record_that_a_power_cut_damaged_is_no_writer(store):
    store.write(WRITER, b'{"host": "a')
    assert not is_alive(store)


def test_a_writer_on_another_host_lives_by_its_beat(store, monkeypatch):
    left_by_a_writer(store, machine="other", pid=2**22 + 1)
    assert is_alive(store)
    store.delete(WRITER)
    monkeypatch.setattr(writer, "BEAT_SECONDS", 0)
    with sole_writer(store, print):
        began = time.time()
        wait_until(lambda: json.loads(store.get(WRITER))["beat"] > began)


def test_only_a_request_made_while_it_runs_stops_a_writer(store):
    ask_to_stop(store)
    asked = threading.Event()
    with sole_writer(store, asked.set):
        assert not asked.wait(0.4)
        ask_to_stop(store)
        assert asked.wait(60)
    assert not len(store.list())
