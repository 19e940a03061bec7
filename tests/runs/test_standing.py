"""What an onlooker makes of a folder that changes between two of its reads."""

from contextlib import ExitStack

import pytest

from expkit.runs import checkpoints
from expkit.runs.progress import Progress
from expkit.runs.result import Status
from expkit.runs.standing import is_under_way
from expkit.runs.writer import WRITER, is_abandoned, sole_writer
from expkit.storage.files import Files
from running import at


@pytest.fixture
def after_reading(monkeypatch):
    """Has `event` happen once, right after the next look for a file whose path ends in `name`."""

    def arrange(name, event):
        def get(backend, place):
            content = real(backend, place)
            if place.endswith(name):
                monkeypatch.setattr(Files, "get", real)
                event()
            return content

        real = Files.get
        monkeypatch.setattr(Files, "get", get)

    return arrange


@pytest.mark.parametrize(
    "is_sound",
    [
        lambda run: run.result().status == Status.RUNNING,
        is_under_way,
        lambda run: not is_abandoned(run.store),
    ],
    ids=["status", "waiting", "abandoned"],
)
def test_a_run_that_starts_during_the_look_is_not_taken_for_dead(tmp_path, after_reading, is_sound):
    run = at(tmp_path)
    run.write_status(Status.QUEUED)
    with ExitStack() as stack:

        def start():
            stack.enter_context(sole_writer(run.store, print))
            run.write_status(Status.RUNNING)

        after_reading(WRITER, start)
        assert is_sound(run)


def test_a_checkpoint_that_is_replaced_during_the_look_gives_way_to_the_new(
    tmp_path, after_reading
):
    run = at(tmp_path)

    def save(step):
        header = checkpoints.Header(Progress(step=step), [], {}, "")
        checkpoints.folder_for(run, step).store.write("tensors", b"")
        checkpoints.commit(checkpoints.folder_for(run, step), header)
        checkpoints.prune(run, header.progress, keep=1)

    save(1)
    checkpoints.folder_for(run, 2).store.write("tensors", b"")
    after_reading(f"2/{checkpoints.HEADER}", lambda: save(2))
    assert checkpoints.latest(run).step == 2
