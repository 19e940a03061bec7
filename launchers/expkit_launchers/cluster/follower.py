"""Another host's side: runs its ranks of each job that host 0 sends."""

import contextlib
import ipaddress
import os
import socket
import tempfile
import time
import traceback
from pathlib import Path

from expkit.config.schema import Config
from expkit.data.decoded_cache import shared_file
from expkit.errors import ExpkitError, InputError
from expkit.runs.assignment import Assignment
from expkit.runs.folder import RunFolder
from expkit.runs.result import Result
from expkit_launchers.cluster import agreement, relay
from expkit_launchers.cluster.leader import PROOF
from expkit_launchers.cluster.places import Place, interface_of
from expkit_launchers.cluster.wire import POLL_SECONDS, Message, Wire, packed, unpacked
from expkit_launchers.display import Display
from expkit_launchers.fitting import FIT, fit
from expkit_launchers.ranks import Crew
from expkit_launchers.spawning import warm_server
from expkit_launchers.staging import staged
from expkit_launchers.stopping import Stop


class _Aborted(Exception):
    """Host 0 has ended the job."""


class Follower:
    def __init__(self, place: Place, common: Config) -> None:
        self._place, self._common = place, common
        self._passed_on = 0
        self.results: list[Result] = []

    def serve(self, stop: Stop, display: Display) -> list[Result]:
        """Until host 0 has no more jobs. Raises what host 0 ends with."""
        self._stop, self._display = stop, display
        with stop.interruptible():
            self._wire = self._connect()
        with contextlib.closing(self._wire):
            self._wire.send(
                "hello",
                member=self._place.member,
                host=socket.gethostname(),
                terms=agreement.terms(self._common),
                versions=agreement.versions(),
            )
            while (message := self._next())["kind"] != "end":
                if message["kind"] == "job":
                    self._wire.send("report", **self._attempt(message))
                elif message["kind"] == "result":
                    self.results.append(Result.from_json(message["result"].encode(), "host 0"))
        if message["error"]:
            raise unpacked(message["error"])
        return self.results

    def _connect(self) -> Wire:
        hardware, began, told = self._common.hardware, time.monotonic(), False
        while True:
            try:
                return Wire(self._place.connect(), hardware.lost_timeout_s)
            except OSError as error:
                if time.monotonic() - began > hardware.join_timeout_s:
                    raise ExpkitError(
                        f"Lost host 0: no answer at {self._place} within hardware.join_timeout_s="
                        f"{hardware.join_timeout_s:g} seconds ({error}). Check hardware.address."
                    ) from None
            if not told and time.monotonic() - began > 1:
                self._display.say(f"Waiting for host 0 at {self._place}.")
                told = True
            time.sleep(0.1)

    def _poll(self) -> Message | None:
        if self._stop.requests > self._passed_on:
            self._wire.send("stop")
            self._passed_on = self._stop.requests
        if why := self._wire.lost:
            raise ExpkitError(f"Lost host 0: {why}. The run can be resumed from its folder.")
        return self._wire.take()

    def _next(self) -> Message:
        while not (message := self._poll()):
            if self._stop.requests > 1:
                raise KeyboardInterrupt
            time.sleep(POLL_SECONDS)
        return message

    def _check(self) -> None:
        if self._poll():  # during a job, host 0 says nothing else
            raise _Aborted

    def _attempt(self, order: Message) -> Message:
        error = None
        try:
            self._run(order)
        except KeyboardInterrupt:
            return {"interrupted": True, "error": None}
        except _Aborted:
            pass
        except ExpkitError as failure:
            error = failure
        except Exception as failure:
            error = ExpkitError(f"{type(failure).__name__}: {failure}", traceback.format_exc())
        return {"interrupted": False, "error": packed(error)}

    def _run(self, order: Message) -> None:
        config = agreement.config_from(order["order"], order["common"], self._common)
        warm_server(config, FIT)
        ranks, address = self._place.ranks(config, order["member"]), self._wire.address
        shared = _shared_folder(order, config)
        folder = shared or relay.relayed_folder(config, **order["relay"])
        with contextlib.ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="expkit-")))
            with self._stop.interruptible():
                data = stack.enter_context(
                    staged(config, folder, scratch, order["cold"], follows=True)
                )
                if agreement.sampled_digest(data.store, data.indexes) != order["digest"]:
                    raise InputError(f"{data.store.url} holds other data than host 0's copy.")
            near = ipaddress.ip_address(address).is_loopback and os.path.isdir(order["scratch"])
            self._wire.send("ready", shares=bool(shared), near=near)
            if (answer := self._next())["kind"] != "go":
                raise _Aborted
            if ranks[0] % int(config.hardware.devices) == 0 or config.strategy.one_process:
                self._display.say(f"Joined host 0 from rank {ranks[0]}: {order['folder']}")
            crew = Crew(ranks, answer["rendezvous"], address, interface_of(address), self._check)
            cache = stack.enter_context(shared_file())
            assignment = Assignment(
                config, folder, data.store, data.indexes, cache, scratch=scratch
            )
            fit(assignment, self._stop, lambda _: None, crew=crew)


def _shared_folder(order: Message, config: Config) -> RunFolder | None:
    """The run's folder, if this host reads what host 0 has just written there, and can write."""
    with contextlib.suppress(OSError, ExpkitError):
        folder, name = RunFolder.at(order["folder"], config.storage), f"{PROOF}.{order['member']}"
        if folder.store.get(PROOF) == order["proof"].encode():
            folder.store.write(name, b"")
            folder.store.delete(name)
            return folder
    return None
