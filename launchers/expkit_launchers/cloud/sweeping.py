"""Finds a project's machines that are expkit's, and tells the left-over from the live."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from expkit.config.cloud import CLOUDS, CloudConfig
from expkit.config.storage import StorageConfig
from expkit.errors import ExpkitError
from expkit.runs.folder import RunFolder
from expkit.runs.lease import is_ended
from expkit_launchers.cloud.releasing import release
from expkit_launchers.cloud.service import EXPIRY, OURS, Denied, Found, Service, State, service_of

PATIENCE_SECONDS = 600


class Item(NamedTuple):
    service: Service
    found: Found
    place: RunFolder | None
    why: str | None  # it is left over; None for a live job


class Survey:
    def __init__(self, hardware: CloudConfig, storage: StorageConfig) -> None:
        self.items: list[Item] = []
        self.failures: list[str] = []
        for cloud in [hardware.cloud] if hardware.cloud else CLOUDS:
            service = service_of(cloud, hardware.project or "", hardware.endpoint)
            try:
                for found in filter(_is_ours, service.find(hardware.zones)):
                    url = found.place or ""
                    place = RunFolder.at(url, storage) if re.match(r"gs://[\w.-]+/", url) else None
                    self.items.append(Item(service, found, place, _why(found, place)))
            except ExpkitError as error:
                unused = isinstance(error, Denied) and "has not been used" in str(error)
                self.failures += [] if unused else [f"{service.title}: {error}"]
        self.left_over = [item for item in self.items if item.why]

    def lines(self) -> Iterator[str]:
        for service, (rental, state, labels, _), _, why in self.items:
            verdict = f"left over: {why}" if why else "spared: its job is live"
            facts = [rental.name, service.title, rental.zone, labels.get("owner", "-"), state.value]
            yield "  ".join([*facts, verdict])

    def delete(self, say: Callable[[str], None]) -> None:
        end = time.monotonic() + PATIENCE_SECONDS

        def remove(item: Item) -> None:
            rental = item.found.rental
            try:
                release(item.service, rental, item.place, say, lambda: time.monotonic() > end)
                say(f"Deleted {rental.name}.")
            except ExpkitError as error:
                self.failures.append(str(error))

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(remove, self.left_over))


def _is_ours(found: Found) -> bool:
    named = re.fullmatch(rf"{OURS}-[0-9a-f]{{12}}", found.rental.name)
    return bool(named and found.labels.get(EXPIRY, "").isdigit())


def _why(found: Found, place: RunFolder | None) -> str | None:
    if time.time() > int(found.labels[EXPIRY]):
        return "past its deadline"
    with contextlib.suppress(ExpkitError):  # another's bucket may be closed to us
        if place and is_ended(place):
            return "its job has ended"
    return "it was preempted, stopped or refused" if found.state == State.LOST else None
