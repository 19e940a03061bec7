"""Host 0's side: waits for the others, sends them each job, and finds out what ended it."""

import contextlib
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from expkit.config.schema import Config
from expkit.errors import ExpkitError, InputError
from expkit.runs.result import Result
from expkit_launchers.cluster import agreement, relay
from expkit_launchers.cluster.places import Place, interface_of, is_another_user
from expkit_launchers.cluster.wire import POLL_SECONDS, Message, Wire, packed, unpacked
from expkit_launchers.display import Display
from expkit_launchers.jobs import Job
from expkit_launchers.ranks import Crew, is_echo
from expkit_launchers.staging import Staged
from expkit_launchers.stopping import Stop

PROOF = "shared.txt"
_FAREWELL_SECONDS = 10.0  # for hosts that were never needed to arrive and be sent home


class _Elsewhere(Exception):
    """The job has ended on another host."""


@dataclass
class _Member:
    wire: Wire
    name: str
    ready: Message | None = None
    report: Message | None = None  # of how its part of the job ended


class Leader:
    def __init__(self, place: Place, listener: socket.socket, common: Config) -> None:
        self._place, self._listener, self._hardware = place, listener, common.hardware
        self._terms = agreement.terms(common)
        self._arrivals: list[Wire] = []
        self._members: dict[int, _Member] = {}
        self._formed = self._waited = False
        self._refusal: ExpkitError | None = None
        self._stop = Stop()
        self.error: BaseException | None = None  # what the others exit with
        threading.Thread(target=self._accept, daemon=True).start()

    @contextlib.contextmanager
    def crew(
        self, job: Job, data: Staged, scratch: Path, stop: Stop, display: Display
    ) -> Iterator[Crew]:
        """Inside, every host is ready and starts its ranks."""
        self._stop = stop
        with stop.interruptible():
            self._gather(display)
        address = self._members[1].wire.address
        with contextlib.ExitStack() as stack:
            served = stack.enter_context(relay.relayed(job.folder.store, address))
            try:
                rendezvous = self._prepare(job, data, scratch, served, display, stack)
                self._tell("go", rendezvous=rendezvous)
                ranks = self._place.ranks(job.config, 0)
                yield Crew(ranks, rendezvous, address, interface_of(address), self._check)
            except BaseException as error:
                self._tell("abort")
                self._await_reports()
                raise self._cause(error, job) from None
            self._await_reports()  # their logs may still be on the way

    def announce(self, result: Result, error: ExpkitError | None) -> None:
        self.error = error
        self._tell("result", result=result.to_json())

    def close(self) -> None:
        deadline = time.monotonic() + (0 if self._waited else _FAREWELL_SECONDS)
        while len(self._arrivals) < self._place.members - 1 and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # wakes the thread that accepts
        self._listener.close()
        wires = [*self._arrivals, *(member.wire for member in self._members.values())]
        for wire in wires:
            wire.send("end", error=packed(self.error))
        for wire in wires:
            wire.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection = self._listener.accept()[0]
                if is_another_user(connection):
                    connection.close()
                    continue
                wire = Wire(connection, self._hardware.lost_timeout_s)
                if self._formed:
                    full = InputError(f"The job at {self._place} has all its hosts already.")
                    wire.send("end", error=packed(full))
                self._arrivals.append(wire)

    def _gather(self, display: Display) -> None:
        patience, began, told = self._hardware.join_timeout_s, time.monotonic(), False
        self._waited = True
        while not (self._formed or self._refusal):
            for wire in list(self._arrivals):
                if (hello := wire.take()) and hello["kind"] == "hello":
                    self._admit(wire, hello)
            self._members = {n: it for n, it in self._members.items() if not it.wire.lost}
            absent = [str(n) for n in range(1, self._place.members) if n not in self._members]
            late = f"host{'s' * (len(absent) > 1)} {', '.join(absent)}"
            self._formed = not absent
            if absent and time.monotonic() - began > patience:
                self._refusal = ExpkitError(
                    f"Lost {late}: did not reach {self._place} within hardware.join_timeout_s="
                    f"{patience:g} seconds. Start the same command there, or lower hardware.nodes."
                )
            elif absent and not told and time.monotonic() - began > 1:
                display.say(f"Waiting for {late} at {self._place}.")
                told = True
            time.sleep(POLL_SECONDS)
        if self._refusal:
            raise self._refusal

    def _admit(self, wire: Wire, hello: Message) -> None:
        taken = {n for n, member in self._members.items() if not member.wire.lost}
        free = [n for n in range(1, self._place.members) if n not in taken]
        number = free[0] if hello["member"] is None and free else hello["member"]
        name = f"{(number or 0) // self._place.per_host} ({hello['host']})"
        ours = self._terms | agreement.versions()
        if odd := agreement.disagreements(ours, hello["terms"] | hello["versions"]):
            self._refusal = InputError(
                f"Host {name} has another config: {', '.join(odd)}. Give all hosts the same."
            )
        elif number in free:
            self._arrivals.remove(wire)
            self._members[number] = _Member(wire, name)
        elif number is not None:
            self._refusal = InputError(
                f"Host {name} has the number of {self._members[number].name}; give each its own "
                "hardware.node_rank."
            )

    def _prepare(
        self,
        job: Job,
        data: Staged,
        scratch: Path,
        served: Message,
        display: Display,
        stack: contextlib.ExitStack,
    ) -> str:
        """Returns where the ranks will meet."""
        members, store, proof = self._members, job.folder.store, secrets.token_hex(16)
        store.write(PROOF, proof.encode())
        order = {
            "order": agreement.order_for(job),
            "common": self._terms,
            "folder": job.folder.url,
            "proof": proof,
            "relay": served,
            "cold": job.cold,
            "digest": agreement.sampled_digest(data.store, data.indexes),
            "scratch": str(scratch),
        }
        for number, member in members.items():
            member.ready = member.report = None
            member.wire.send("job", member=number, **order)
        try:
            with self._stop.interruptible():
                self._wait(self._check, lambda member: bool(member.ready))
        finally:
            store.delete(PROOF)
        said = {member.name: member.ready or {} for member in members.values()}
        if apart := [name for name, ready in said.items() if not ready["shares"]]:
            data.notes.append(
                f"Host {', '.join(apart)} cannot see the run's folder, so checkpoints and logs "
                "are gathered to host 0."
            )
            display.say(data.notes[-1])
        if all(ready["near"] for ready in said.values()):
            return f"file://{scratch}/rendezvous"
        # Held until the job ends, so that only rank 0 can listen on it.
        port = stack.enter_context(socket.socket())
        port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        port.bind((served["address"], 0))
        return "tcp://{}:{}".format(*port.getsockname())

    def _tell(self, kind: str, **content: object) -> None:
        for member in self._members.values():
            member.wire.send(kind, **content)

    def _listen(self) -> None:
        for member in self._members.values():
            while message := member.wire.take():
                if message["kind"] == "stop":
                    self._stop.request()
                elif message["kind"] == "ready":
                    member.ready = message
                elif message["kind"] == "report":
                    member.report = message

    def _check(self) -> None:
        self._listen()
        for member in self._members.values():
            if member.report and member.report["interrupted"]:
                raise KeyboardInterrupt
            if member.report["error"] if member.report else member.wire.lost:
                raise _Elsewhere

    def _wait(self, listen: Callable[[], None], done: Callable[[_Member], bool]) -> None:
        while not all(map(done, self._members.values())):
            time.sleep(POLL_SECONDS)
            listen()

    def _await_reports(self) -> None:
        self._wait(
            self._listen, lambda it: bool(it.report or it.wire.lost or self._stop.requests > 1)
        )

    def _cause(self, own: BaseException, job: Job) -> BaseException:
        """One host's failure breaks the others' collectives; those errors only echo it."""
        errors = [] if isinstance(own, _Elsewhere) else [own]
        for member in self._members.values():
            if not member.report and member.wire.lost:
                return ExpkitError(
                    f"Lost host {member.name}: {member.wire.lost}. The run can be resumed, also "
                    "with fewer hardware.nodes."
                )
            if member.report and member.report["interrupted"]:
                errors.append(KeyboardInterrupt())
            elif member.report and (error := member.report["error"]):
                error["text"] = error["text"].replace(relay.URL, job.folder.url)
                errors.append(unpacked(error, f"Host {member.name}: "))
        return min(errors or [own], key=is_echo)
