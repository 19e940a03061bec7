"""Compute Engine: a job's hosts are one bulk insert, and are named NAME-0, NAME-1 and so on."""

import functools
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from expkit.config.execution import HardwareConfig
from expkit.config.machine import Gpu, Machine
from expkit.errors import InputError
from expkit_launchers.cloud.service import (
    CORES,
    OURS,
    PLACE,
    SCOPE,
    Body,
    Found,
    Rental,
    Service,
    State,
    Terms,
    check_reached,
)

_STARTING = {"PENDING", "PROVISIONING", "STAGING"}


class ComputeEngine(Service):
    title, role = "Compute Engine", "roles/compute.instanceAdmin.v1"
    may_delete = "compute.instances.delete"
    rank_key = "instance/name"

    def host(self, hardware: HardwareConfig) -> Machine:
        return Machine(cores=CORES, gpus=(Gpu("GPU", 8),) * hardware.chips)

    def check(self, hardware: HardwareConfig) -> None:
        if hardware.gpu_type and not hardware.chips:
            raise InputError("hardware.gpu_type needs hardware.chips, the number to attach.")

    def request(self, hardware: HardwareConfig, rental: Rental, terms: Terms) -> Body:
        disk = {
            "sourceImage": hardware.image,
            "diskSizeGb": str(hardware.disk_gb),
            "diskType": hardware.disk_type,
            "labels": terms.labels,
        }
        migrates = not (hardware.chips or hardware.spot)
        properties: Body = {
            "machineType": hardware.machine_type,
            "disks": [{"boot": True, "autoDelete": True, "initializeParams": disk}],
            "networkInterfaces": [_interface(hardware, rental.zone)],
            "serviceAccounts": [
                {"email": hardware.service_account or "default", "scopes": [SCOPE]}
            ],
            "scheduling": {
                "provisioningModel": "SPOT" if hardware.spot else "STANDARD",
                "instanceTerminationAction": "DELETE",
                "maxRunDuration": {"seconds": str(max(30, terms.run_seconds))},
                "automaticRestart": not hardware.spot,
                "onHostMaintenance": "MIGRATE" if migrates else "TERMINATE",
            },
            "labels": terms.labels,
            "metadata": {"items": [{"key": k, "value": v} for k, v in terms.metadata.items()]},
        }
        if hardware.gpu_type:
            properties["guestAccelerators"] = [
                {"acceleratorType": hardware.gpu_type, "acceleratorCount": hardware.chips}
            ]
        if hardware.reservation:
            properties["reservationAffinity"] = {
                "consumeReservationType": "SPECIFIC_RESERVATION",
                "key": "compute.googleapis.com/reservation-name",
                "values": [hardware.reservation],
            }
        return {
            "count": str(rental.nodes),
            "minCount": str(rental.nodes),
            "perInstanceProperties": {name: {} for name in _hosts(rental)},
            "instanceProperties": properties,
        }

    def create_url(self, rental: Rental) -> str:
        return self._url(rental, f"bulkInsert?requestId={rental.request_id}")

    def delete_urls(self, rental: Rental) -> list[str]:
        return [self._url(rental, name) for name in _hosts(rental)]

    def create(self, rental: Rental, body: Body) -> None:
        instances, where = self._instances, self._where(rental)
        from google.cloud import compute_v1

        resource = compute_v1.BulkInsertInstanceResource.from_json(json.dumps(body))
        request = where | {
            "request_id": rental.request_id,
            "bulk_insert_instance_resource_resource": resource,
        }
        # Not `bulk_insert`, whose poller ignores the endpoint.
        operation = self.call(instances.bulk_insert_unary, request)
        while operation is not None and operation.status != compute_v1.Operation.Status.DONE:
            time.sleep(self.poll_seconds / 5)  # under load, a wait returns at once
            operation = self.call(self._operations.wait, where | {"operation": operation.name})
        if operation is None:
            raise self.nothing_there(rental)
        if errors := operation.error.errors:
            reason = " ".join(f"{error.code}: {error.message}" for error in errors)
            raise self.refusal(reason, operation.http_error_status_code)

    def state(self, rental: Rental) -> State:
        return _state(self._existing(rental), rental.nodes)

    def delete(self, rental: Rental) -> bool:
        hosts = self._existing(rental)
        for host in hosts:
            self.call(self._instances.delete_unary, self._where(rental) | {"instance": host.name})
        return not hosts

    def find(self, zones: list[str]) -> Iterator[Found]:
        def everything(**arguments: Any) -> list[Any]:
            return list(self._instances.aggregated_list(**arguments).pages)

        groups = defaultdict(list)
        request = {"project": self.project, "filter": f"labels.{OURS}:*"}
        pages = self.call(everything, request) or []
        for host in (it for page in pages for one in page.items.values() for it in one.instances):
            name, _, rank = host.name.rpartition("-")
            zone = host.zone.rpartition("/")[2]
            if host.labels.get(OURS) == name and rank.isdigit() and zone in (zones or [zone]):
                groups[name, zone].append((int(rank), host))
        for (name, zone), ranked in groups.items():
            hosts, nodes = [host for _, host in ranked], max(rank for rank, _ in ranked) + 1
            place = {item.key: item.value for item in hosts[0].metadata.items}.get(PLACE)
            yield Found(Rental(name, zone, nodes), _state(hosts, nodes), {**hosts[0].labels}, place)
        silent = [it.rpartition("/")[2] for page in pages for it in page.unreachables]
        check_reached([zone for zone in silent if zone in (zones or [zone])])

    def _existing(self, rental: Rental) -> list[Any]:
        asked = (self._where(rental) | {"instance": name} for name in _hosts(rental))
        found = (self.call(self._instances.get, request) for request in asked)
        return [host for host in found if host is not None]

    def _where(self, rental: Rental) -> Body:
        return {"project": self.project, "zone": rental.zone}

    def _url(self, rental: Rental, last: str) -> str:
        zone = f"projects/{self.project}/zones/{rental.zone}"
        return f"{self.address('compute')}/compute/v1/{zone}/instances/{last}"

    @functools.cached_property
    def _instances(self) -> Any:
        return self.client("compute", "compute_v1", "InstancesClient")

    @functools.cached_property
    def _operations(self) -> Any:
        return self.client("compute", "compute_v1", "ZoneOperationsClient")


def _hosts(rental: Rental) -> list[str]:
    return [f"{rental.name}-{rank}" for rank in range(rental.nodes)]


def _state(hosts: list[Any], nodes: int) -> State:
    statuses = {host.status for host in hosts}
    if not hosts:
        return State.GONE
    if len(hosts) < nodes or statuses - {"RUNNING", *_STARTING}:
        return State.LOST
    return State.WAITING if statuses & _STARTING else State.UP


def _interface(hardware: HardwareConfig, zone: str) -> Body:
    def path(name: str, kind: str) -> str:
        return name if "/" in name else f"{kind}/{name}"

    interface: Body = {}
    if hardware.subnetwork:
        region = zone.rpartition("-")[0]
        interface["subnetwork"] = path(hardware.subnetwork, f"regions/{region}/subnetworks")
    if hardware.network != "default" or not hardware.subnetwork:  # else it implies its network
        interface["network"] = path(hardware.network, "global/networks")
    if hardware.public_ip:
        interface["accessConfigs"] = [{"type": "ONE_TO_ONE_NAT", "name": "External NAT"}]
    return interface


SERVICE = ComputeEngine
