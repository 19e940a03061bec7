"""Holds a folder, and leaves a process behind to write ERROR there if this one is killed."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator

from expkit.config.storage import StorageConfig
from expkit.errors import ExpkitError
from expkit.runs.folder import RESULT, RunFolder
from expkit.runs.provenance import RENTED
from expkit.runs.result import Status
from expkit.runs.writer import BEAT_SECONDS, SILENT_SECONDS, host_lock, is_abandoned, sole_writer

# A shell does the waiting, so that Python starts only after a kill.
_AT_END_OF_INPUT = ["/bin/sh", "-c", 'trap "" HUP INT TERM; read _; exec "$@"', "sh"]


@contextlib.contextmanager
def holding(
    held: RunFolder, on_stop: Callable[[], None], status_in: RunFolder | None = None
) -> Iterator[None]:
    with sole_writer(held.store, on_stop), contextlib.ExitStack() as stack:
        # A rented machine's agent tells a fault from a preemption, after which the job goes on.
        if not (held.store.remote and RENTED in os.environ):
            stack.enter_context(_watched(held, status_in or held))
        yield


@contextlib.contextmanager
def _watched(held: RunFolder, folder: RunFolder) -> Iterator[None]:
    reach = json.dumps({"endpoint": held.storage.endpoint, "anonymous": held.storage.anonymous})
    with subprocess.Popen(
        [*_AT_END_OF_INPUT, sys.executable, "-Pm", __name__, reach, held.url, folder.url],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # so that it outlives a kill of the whole group
    ) as watcher:
        try:
            yield
        except Exception:  # such as a result that could not be written
            with contextlib.suppress(ExpkitError):
                if held.written_status() == Status.RUNNING:
                    held.write_status(Status.ERROR)
            raise
        finally:
            watcher.kill()


def mark_killed(held: RunFolder, folder: RunFolder) -> None:
    """A resume on this host takes the folder under the same lock, and then writes its status."""
    if not is_abandoned(held.store):  # taking the lock would bring a deleted folder back
        return
    with host_lock(held.store):
        if is_abandoned(held.store) and folder.written_status() == Status.RUNNING:
            if folder.store.stat(RESULT) and (result := held.result()):
                folder.write_result(result)
            folder.write_status(Status.ERROR)


def _after_kill(reach: str, *urls: str) -> None:
    # No lock keeps other hosts out of a bucket, but they wait for the writer's silence. So a write
    # that is still being retried must be given up before that ends.
    signal.alarm(int(SILENT_SECONDS - 2 * BEAT_SECONDS))
    storage = StorageConfig(**json.loads(reach))
    mark_killed(*(RunFolder.at(url, storage) for url in urls))


if __name__ == "__main__":
    _after_kill(*sys.argv[1:])
