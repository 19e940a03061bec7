"""Holds a folder, and leaves a process behind to write ERROR there if this one is killed."""

import contextlib
import subprocess
import sys
from collections.abc import Callable, Iterator

from expkit.runs.folder import RESULT, RunFolder
from expkit.runs.result import Status
from expkit.runs.writer import host_lock, is_abandoned, sole_writer

# A shell does the waiting, so that Python starts only after a kill.
_AT_END_OF_INPUT = ["/bin/sh", "-c", 'trap "" HUP INT TERM; read _; exec "$@"', "sh"]


@contextlib.contextmanager
def holding(
    held: RunFolder, on_stop: Callable[[], None], status_in: RunFolder | None = None
) -> Iterator[None]:
    with sole_writer(held.store, on_stop), contextlib.ExitStack() as stack:
        if not held.store.remote:  # a bucket has no lock to keep a resume out meanwhile
            watcher = subprocess.Popen(
                [
                    *_AT_END_OF_INPUT,
                    sys.executable,
                    "-Pm",
                    __name__,
                    held.url,
                    (status_in or held).url,
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # so that it outlives a kill of the whole group
            )
            stack.enter_context(watcher)
            stack.callback(watcher.kill)
        yield


def mark_killed(held: RunFolder, folder: RunFolder) -> None:
    """A resume takes the folder under the same lock, and only then writes its status."""
    if not is_abandoned(held.store):  # taking the lock would bring a deleted folder back
        return
    with host_lock(held.store):
        if is_abandoned(held.store) and folder.written_status() == Status.RUNNING:
            if folder.store.stat(RESULT) and (result := held.result()):
                folder.write_result(result)
            folder.write_status(Status.ERROR)


if __name__ == "__main__":
    mark_killed(*map(RunFolder.at, sys.argv[1:]))
