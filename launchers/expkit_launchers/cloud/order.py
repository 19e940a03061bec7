"""From jobs to the request for their machine. Nothing here needs the network."""

import json
import secrets
import time
from dataclasses import dataclass

from expkit.config.schema import Config
from expkit.errors import count
from expkit_launchers.cloud.bundle import Bundle, bundles
from expkit_launchers.cloud.checks import labels_of, service_for, staging_of
from expkit_launchers.cloud.script import startup_script
from expkit_launchers.cloud.service import EXPIRY, OURS, PLACE, Body, Rental, Terms
from expkit_launchers.display import Display
from expkit_launchers.jobs import Job

ORDER = "order.json"  # in a machine's folder: the jobs that it runs
_AGENT_MIN = 1  # the API's limit comes after the deleter's


@dataclass
class Order:
    """One machine for some jobs. Its replacements keep its deadline."""

    configs: list[Config]
    code: Bundle

    def __post_init__(self) -> None:
        first = self.configs[0]
        self.hardware, self.service = first.hardware, service_for(first)
        self.staging = staging_of(first)
        self.code_url = f"{self.staging}/code/{self.code.name}"
        self.deadline = time.time() + 60 * self.hardware.timeout_min
        self.expiry = self.deadline + 60 * self.hardware.grace_min

    def rental(self, zone: str) -> Rental:
        return Rental(f"{OURS}-{secrets.token_hex(6)}", zone, self.hardware.nodes)

    def place(self, rental: Rental) -> str:
        return f"{self.staging}/machines/{rental.name}"

    def queue_seconds(self, rental: Rental) -> int:
        left = self.deadline - time.time()
        waits_on = self.hardware.detach or rental.zone == self.hardware.zones[-1]
        return max(1, round(left if waits_on else min(left, 60 * self.hardware.queue_min)))

    def request(self, rental: Rental, jobs: list[Job]) -> Body:
        place = self.place(rental)
        script = startup_script(
            self.configs,
            self.service,
            rental,
            place=place,
            jobs=[job.remote or job.folder.url for job in jobs],
            code=self.code_url,
            deadline=self.deadline,
        )
        terms = Terms(
            labels=labels_of(self.configs[0]) | {OURS: rental.name, EXPIRY: f"{self.expiry:.0f}"},
            metadata={"startup-script": script, PLACE: place},
            run_seconds=round(self.expiry - time.time()) + 60 * _AGENT_MIN,
            queue_seconds=self.queue_seconds(rental),
        )
        return self.service.request(self.hardware, rental, terms)

    def describe(self) -> str:
        until = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(self.deadline))
        return f"Deadline: {until} (hardware.timeout_min={self.hardware.timeout_min:g})."


def orders_for(parties: list[list[Job]]) -> list[Order]:
    machines = [[job.request for job in party] for party in parties]
    return list(map(Order, machines, bundles(machines)))


def show_requests(parties: list[list[Job]], display: Display) -> None:
    """The dry run's account of what would be rented."""
    hours, orders = 0.0, orders_for(parties)
    for party, order in zip(parties, orders, strict=True):
        hardware = order.hardware
        for zone in hardware.zones:
            rental = order.rental(zone)
            display.say(f"POST {order.service.create_url(rental)}")
            # Not through `say`: it holds no secret, and scrubbing would garble the script.
            print(json.dumps(order.request(rental, party), indent=1), flush=True)
        display.say(order.describe())
        hours += hardware.nodes * (hardware.timeout_min + hardware.grace_min) / 60
    files = orders[0].code.files
    listed = "".join(f"\n  {name}" for name in files[:20]) + "\n  ..." * (len(files) > 20)
    display.say(f"Staged with expkit: {count(len(files), 'file')} of this folder{listed}")
    display.say(f"At most {hours:,.1f} machine-hours, counting each host.")
