"""A process that has done the slow imports, and forks ranks on request.

It never runs a tensor operation, since a fork after one can hang. Each rank has a keeper, which
kills the rank's whole process group when the rank ends or the launcher's line goes dead.
"""

import contextlib
import fcntl
import gc
import importlib
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import NamedTuple, NoReturn

MESSAGE_BYTES = 1 << 16


class Surroundings(NamedTuple):
    """What a new process would have inherited from the launcher."""

    env: dict[str, str]
    directory: str
    path: list[str]
    cores: set[int]
    scratch: str  # a folder that goes with the job


def serve(requests: socket.socket) -> None:
    """A request names modules to import and, to start a rank, carries its three descriptors."""
    # The launcher holds the other end of stdin, so its death ends us even in mid-import.
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # ranks must be free to save first
    gc.disable()  # imports make little garbage, and looking for it takes a fifth of their time
    while True:
        message, descriptors, _, _ = socket.recv_fds(requests, MESSAGE_BYTES, 3)
        if not message:
            return
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for module in message.decode().split():
            with contextlib.suppress(Exception):  # the rank meets it again, and can report it
                importlib.import_module(module)
        gc.freeze()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # no zombies
        if descriptors and os.fork() == 0:
            requests.close()
            _keep(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _keep(lifeline_descriptor: int, link: int, output: int) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        lifeline = Connection(lifeline_descriptor)
        surroundings: Surroundings = lifeline.recv()
        if (rank := os.fork()) == 0:
            lifeline.close()
            _run_rank(surroundings, Connection(link), output)
        os.setpgid(rank, rank)
        os.close(link)
        os.close(output)
        threading.Thread(target=_kill_on_hang_up, args=(lifeline, rank), daemon=True).start()
        with contextlib.suppress(OSError):
            lifeline.send(rank)
        code = os.waitstatus_to_exitcode(os.waitpid(rank, 0)[1])
        kill_group(rank)
        try:
            lifeline.send(code)
        except OSError:  # the launcher is gone, and cannot tidy up
            shutil.rmtree(surroundings.scratch, ignore_errors=True)
    finally:
        os._exit(0)


def _kill_on_hang_up(lifeline: Connection, rank: int) -> None:
    lifeline.poll(None)
    kill_group(rank)


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def _run_rank(surroundings: Surroundings, connection: Connection, output: int) -> NoReturn:
    code = 1
    try:
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.environ.clear()
        os.environ.update(surroundings.env)
        os.chdir(surroundings.directory)
        os.sched_setaffinity(0, surroundings.cores)
        sys.path[:] = surroundings.path
        importlib.invalidate_caches()
        multiprocessing.current_process()._config["tempdir"] = surroundings.scratch  # type: ignore[attr-defined]
        gc.enable()

        from expkit.runs.assignment import Link
        from expkit.training.worker import main

        entry, assignment, seat = connection.recv()
        code = main(entry, assignment, seat, Link(connection))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


if __name__ == "__main__":
    from expkit_launchers import forkserver  # so that pickles and this process agree on names

    forkserver.serve(socket.socket(fileno=int(sys.argv[1])))
