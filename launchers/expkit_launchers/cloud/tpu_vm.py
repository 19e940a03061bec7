"""TPU VMs: a job's slice is one queued resource, with one node of the same name."""

import functools
import json
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from expkit.config.execution import HardwareConfig
from expkit.config.machine import Machine
from expkit.errors import ExpkitError, InputError
from expkit_launchers.cloud.service import (
    CORES,
    OURS,
    PLACE,
    SCOPE,
    Body,
    Denied,
    Found,
    Rental,
    Service,
    State,
    Terms,
    check_reached,
)

_HTTP_STATUS = {4: 429, 7: 403, 8: 429, 9: 429, 16: 401}  # by an operation's code
_ENDED = ("SUSPENDING", "SUSPENDED", "DELETING", "FAILED")
_NODE_ENDED = ("PREEMPTED", "TERMINATED", "STOPPED", "STOPPING", "DELETING")


class TpuVm(Service):
    title, role, may_delete = "Cloud TPU", "roles/tpu.admin", "tpu.nodes.delete"
    rank_key = "instance/attributes/agent-worker-number"
    peers_key = "instance/attributes/worker-network-endpoints"

    def host(self, hardware: HardwareConfig) -> Machine:
        return Machine(cores=CORES, tpus=hardware.chips)

    def leave_queue(self) -> None:
        raise self.refusal("Its wait in the queue ran out", 429)

    def check(self, hardware: HardwareConfig) -> None:
        known = re.fullmatch(r"(v[234]|v5p|v5litepod|v6e)-(\d+)", hardware.machine_type or "")
        if not known:
            return
        size, by_chips = int(known[2]), known[1] in ("v5litepod", "v6e")
        hosts = 1 if size <= 8 else size // (4 if by_chips else 8)
        if hardware.nodes != hosts:
            raise InputError(f"A {known[0]} has {hosts} hosts; set hardware.nodes={hosts}.")

    def request(self, hardware: HardwareConfig, rental: Rental, terms: Terms) -> Body:
        network: Body = {"enableExternalIps": hardware.public_ip}
        if hardware.subnetwork:
            network["subnetwork"] = hardware.subnetwork
        if hardware.network != "default" or not hardware.subnetwork:
            network["network"] = hardware.network
        account = {"email": hardware.service_account} if hardware.service_account else {}
        node: Body = {
            "acceleratorType": hardware.machine_type,
            "runtimeVersion": hardware.image,
            "networkConfig": network,
            "serviceAccount": {**account, "scope": [SCOPE]},
            "labels": terms.labels,
            "metadata": terms.metadata,
        }
        spec = {"parent": self._parent(rental.zone), "nodeId": rental.name, "node": node}
        body: Body = {
            "tpu": {"nodeSpec": [spec]},
            "queueingPolicy": {"validUntilDuration": f"{terms.queue_seconds}s"},
        }
        if hardware.spot:
            body["spot"] = {}
        if hardware.reservation:
            named = f"{self._parent(rental.zone)}/reservations/{hardware.reservation}"
            body["reservationName"] = hardware.reservation if "/" in hardware.reservation else named
            body["guaranteed"], node["schedulingConfig"] = {}, {"reserved": True}
        return body

    def create_url(self, rental: Rental) -> str:
        query = f"queuedResourceId={rental.name}&requestId={rental.request_id}"
        return f"{self.address('tpu')}/v2/{self._parent(rental.zone)}/queuedResources?{query}"

    def delete_urls(self, rental: Rental) -> list[str]:
        return [f"{self.address('tpu')}/v2/{self._name(rental)}?force=true"]

    def create(self, rental: Rental, body: Body) -> None:
        client = self._client
        from google.cloud import tpu_v2

        request = {
            "parent": self._parent(rental.zone),
            "queued_resource_id": rental.name,
            "queued_resource": tpu_v2.QueuedResource.from_json(json.dumps(body)),
            "request_id": rental.request_id,
        }
        started = self.call(client.create_queued_resource, request)
        operation = None if started is None else started.operation
        while operation is not None and not operation.done:
            time.sleep(self.poll_seconds / 5)
            operation = self.call(client.get_operation, {"name": operation.name})
        if operation is None:
            raise self.nothing_there(rental)
        if operation.error.code:
            raise self._failure(operation.error)

    def state(self, rental: Rental) -> State:
        queued = self._get(rental)
        if queued is None:
            return State.GONE
        if _word(queued.state.state) == "FAILED":
            raise self._failure(queued.state.failed_data.error)
        if (state := _state(queued)) != State.UP:
            return state
        name = f"{self._parent(rental.zone)}/nodes/{rental.name}"
        node = self.call(self._client.get_node, {"name": name})
        return State.LOST if node is None or _word(node.state) in _NODE_ENDED else State.UP

    def delete(self, rental: Rental) -> bool:
        queued = self._get(rental)
        if queued is not None and _word(queued.state.state) != "DELETING":
            request = {"name": self._name(rental), "force": True}
            self.call(self._client.delete_queued_resource, request)
        return queued is None

    def find(self, zones: list[str]) -> Iterator[Found]:
        def listed(**arguments: Any) -> list[Any]:
            return list(client.list_queued_resources(**arguments).pages)

        def in_zone(zone: str) -> list[Any]:
            try:
                return self.call(listed, {"parent": self._parent(zone)}) or []
            except ExpkitError as error:
                if zones or not isinstance(error, Denied):  # it is listed zones that it may not use
                    failures.append(error)
                return []

        failures: list[ExpkitError] = []
        client, searched = self._client, zones or list(self._zones())
        with ThreadPoolExecutor(8) as pool:
            pages = list(pool.map(in_zone, searched))
        for zone, own in zip(searched, pages, strict=True):
            for queued in (it for page in own for it in page.queued_resources if it.tpu.node_spec):
                name, node = queued.name.rpartition("/")[2], queued.tpu.node_spec[0].node
                if node.labels.get(OURS) == name:
                    place = node.metadata.get(PLACE)
                    yield Found(Rental(name, zone, 1), _state(queued), {**node.labels}, place)
        if failures:
            raise failures[0]
        check_reached([zone for own in pages for page in own for zone in page.unreachable])

    def _zones(self) -> Iterator[str]:
        request = {"name": f"projects/{self.project}", "page_token": ""}
        while (page := self.call(self._client.list_locations, request)) is not None:
            yield from (location.location_id for location in page.locations)
            if not page.next_page_token:
                return
            request["page_token"] = page.next_page_token

    def _get(self, rental: Rental) -> Any:
        return self.call(self._client.get_queued_resource, {"name": self._name(rental)})

    def _failure(self, error: Any) -> ExpkitError:
        return self.refusal(error.message, _HTTP_STATUS.get(error.code, 0))

    def _parent(self, zone: str) -> str:
        return f"projects/{self.project}/locations/{zone}"

    def _name(self, rental: Rental) -> str:
        return f"{self._parent(rental.zone)}/queuedResources/{rental.name}"

    @functools.cached_property
    def _client(self) -> Any:
        return self.client("tpu", "tpu_v2", "TpuClient")


def _word(state: Any) -> str:
    return getattr(state, "name", "")  # one that the client doesn't know is a plain number


def _state(queued: Any) -> State:
    word = _word(queued.state.state)
    return State.UP if word == "ACTIVE" else State.LOST if word in _ENDED else State.WAITING


SERVICE = TpuVm
