"""The launcher's side of the fork server."""

import atexit
import contextlib
import functools
import importlib.util
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from expkit.config.machine import OFF_TPU, count_tpus
from expkit.config.schema import Config
from expkit.errors import ExpkitError
from expkit_launchers.forkserver import Surroundings

_starting = threading.Lock()


@dataclass(eq=False)
class Process:
    lifeline: Connection  # gives the process id and then the exit code; closing it kills
    link: Connection
    output: int  # its stdout and stderr


class ForkServer:
    def __init__(self, env: tuple[tuple[str, str], ...]) -> None:
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-Pum", "expkit_launchers.forkserver", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # So that a set has one order on every host, and after a resume.
                env={"PYTHONHASHSEED": "0", **os.environ, **dict(env)},
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is the launcher's to pass on
            )
        atexit.register(self.close)

    def preload(self, modules: list[str]) -> None:
        self._requests.send(" ".join(modules).encode())

    @contextlib.contextmanager
    def spawn(self, surroundings: Surroundings) -> Iterator[Process]:
        (lifeline, their_lifeline), (link, their_link) = Pipe(), Pipe()
        output, their_output = os.pipe()
        with lifeline, link, open(output, "rb"):
            with their_lifeline, their_link, open(their_output, "wb"):
                theirs = [their_lifeline.fileno(), their_link.fileno(), their_output]
                try:
                    socket.send_fds(self._requests, [b" "], theirs)
                except OSError:
                    raise ExpkitError("The process that imports torch has died.") from None
            lifeline.send(surroundings)
            yield Process(lifeline, link, output)

    def close(self) -> None:
        with self.process:
            self.process.kill()
        self._requests.close()


def environment_of(config: Config) -> dict[str, str]:
    env = config.hardware.variables
    if importlib.util.find_spec("torch_xla"):  # whatever the strategy
        env |= {"PJRT_DEVICE": "TPU"} if count_tpus() else OFF_TPU
    return env


def warm_server(config: Config, entry: str) -> ForkServer:
    """A server that is importing, or has imported, what this job needs of expkit.

    Users' own modules are left to the ranks, so that an edit counts in the next run.
    """
    env = tuple(environment_of(config).items())  # libraries read some variables on import
    fresh = config.strategy.fresh
    with _starting:  # or a sweep's parallel jobs would each import torch
        if (server := _server(env, fresh)).process.poll() is not None:
            _server.cache_clear()
            server = _server(env, fresh)
    if fresh:
        return server
    used = (entry, config.task._target_, config.model._target_, config.strategy._target_)
    modules = [name.rpartition(".")[0] for name in used if name.startswith("expkit.")]
    if config.logger.name == "tensorboard":
        modules.append("torch.utils.tensorboard")
    server.preload(["expkit.training.worker", *modules])
    return server


@functools.cache
def _server(env: tuple[tuple[str, str], ...], fresh: bool) -> ForkServer:
    """One that serves `fresh` ranks is never asked to import anything."""
    return ForkServer(env)
