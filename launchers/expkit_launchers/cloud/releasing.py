"""Deleting a machine, however long that takes."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from expkit.errors import ExpkitError
from expkit.runs.folder import RunFolder
from expkit.runs.lease import RELEASED, Lease, is_awaited
from expkit.runs.result import Status
from expkit.runs.standing import pause
from expkit.runs.writer import STOP, WRITER, ask_to_stop, is_alive
from expkit_launchers.cloud.order import ORDER
from expkit_launchers.cloud.service import Denied, Rental, Service, service_of

PATIENCE_SECONDS = 6 * 3600  # a TPU that is being provisioned may refuse for hours
_REMINDER_SECONDS = 300


def release(
    service: Service,
    rental: Rental,
    place: RunFolder | None,
    say: Callable[[str], None],
    give_up: Callable[[], bool] = lambda: False,
) -> None:
    """Returns only once nothing is left of it."""
    if place:
        with contextlib.suppress(ExpkitError):  # the deletion matters more
            place.store.write(RELEASED, b"")  # should it boot after all, it deletes itself
    began, reminded = time.monotonic(), None
    while True:
        reason, hopeless = "it is still there", False
        try:
            if service.delete(rental):
                return
        except ExpkitError as error:
            reason, hopeless = str(error), isinstance(error, Denied)
            if reminded is None or time.monotonic() - reminded > _REMINDER_SECONDS:
                reminded = time.monotonic()
                with contextlib.suppress(OSError):  # a closed terminal must not end this
                    say(f"{rental.name} cannot be deleted yet: {reason}")
        if hopeless or give_up() or time.monotonic() - began > PATIENCE_SECONDS:
            raise ExpkitError(
                f"{rental.name} in {rental.zone} was not deleted, and may cost money ({reason}). "
                f"Run `expkit gc hardware.project={service.project}`."
            )
        time.sleep(service.poll_seconds)


def end_detached(runs: list[RunFolder], say: Callable[[str], None]) -> None:
    """Lets these jobs save, with any that share their machines, and then deletes those."""
    machines = {lease.name: run for run in runs if (lease := Lease.read(run))}
    sharers = [other for run in machines.values() for other in sharers_of(run)]
    for other in sharers:
        if is_alive(other.store):
            ask_to_stop(other.store)
    runs = list({run.url: run for run in (*sharers, *runs)}.values())
    while any(is_alive(run.store) and run.store.stat(STOP) for run in runs):
        pause(runs[0])
    leases = [(lease, run) for run in runs if (lease := Lease.read(run))]
    for lease, run in {lease.name: (lease, run) for lease, run in leases}.values():
        release_lease(lease, run, say)
        say(f"{lease.name} is deleted.")
    for lease, run in leases:
        vacate(run)
        if run.written_status() in (Status.QUEUED, Status.RUNNING):
            run.write_status(Status.STOPPED)
        replace(lease, closed=True).write(run)


def sharers_of(run: RunFolder) -> list[RunFolder]:
    """The other jobs that run on this one's machine, or wait for their turn there."""
    lease = Lease.read(run)
    if not lease or lease.closed:
        return []
    order = lease.at(lease.place, run).read_json(ORDER) or {"jobs": []}
    others = (lease.at(it["run"], run) for it in order["jobs"] if it["run"] != lease.run)
    there = (it for it in others if (own := Lease.read(it)) and own.name == lease.name)
    return [it for it in there if is_awaited(it) or is_alive(it.store)]


def vacate(run: RunFolder) -> None:
    """Its hosts are gone, so nobody need wait for their silence."""
    for name in (WRITER, STOP, "hosts"):
        run.store.delete(name)


def release_lease(lease: Lease, folder: RunFolder, say: Callable[[str], None]) -> None:
    """For a machine that another launcher asked for."""
    service = service_of(lease.cloud, lease.project, lease.endpoint)
    release(
        service, Rental(lease.name, lease.zone, lease.nodes), lease.at(lease.place, folder), say
    )
