"""Compute Engine, Cloud TPU, IAM, Secret Manager and the metadata server, on loopback."""

import base64
import json
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from discovery import check_request
from fake_hosts import Host, make_tools

ACCOUNT = "serviceAccount:42-compute@developer.gserviceaccount.com"
ZONES = ["us-central1-a", "us-central1-b"]
_APIS = [
    ("/compute/", "compute.v1"),
    ("/v2/", "tpu.v2"),
    ("/v1/roles/", "iam.v1"),
    ("/v1/projects/project/secrets/", "secretmanager.v1"),
    ("/v1/", "cloudresourcemanager.v1"),
]
_REFUSALS = {
    "capacity": ("ZONE_RESOURCE_POOL_EXHAUSTED", "There is no more capacity in the zone"),
    "quota": ("QUOTA_EXCEEDED", "Quota 'CHIPS' exceeded. Limit: 0"),
}


class Refusal(Exception):
    """Its arguments are the HTTP status and the message."""


@dataclass
class Machine:
    """A VM, or a queued resource with all its hosts."""

    name: str
    zone: str
    labels: dict
    metadata: dict
    hosts: list = field(default_factory=list)
    state: str = "RUNNING"
    is_tpu: bool = False
    failure: str = ""


class Cloud:
    def __init__(self, folder):
        self.folder, self.lock = folder, threading.RLock()
        self.machines, self.hosts, self.bodies, self.invalid = {}, [], [], []
        self.created = []  # each request that made something, as its machines
        self.most_at_once = 0  # of those
        self.deleted_by = []  # "host" or "launcher"
        self.role, self.secrets = "roles/editor", {}
        # Faults: a kind of refusal by zone; replies to lose; deletions to refuse; no boot.
        self.refusals, self.lost_replies, self.refused_deletions = {}, 0, 0
        self.stays_queued, self.denies = False, None  # the status for every request
        self._operations = {}
        make_tools(folder / "tools")

    def overrides(self):
        ours = f"hardware.endpoint={self.endpoint}", f"hardware.root={self.folder}/root"
        place = "hardware.project=project", f"hardware.zone={ZONES[0]}"
        return [*ours, *place, f"hardware.python={sys.executable}"]

    def refused_commands(self):
        path = self.folder / "refused.txt"
        return path.read_text().splitlines() if path.exists() else []

    def is_empty(self):
        with self.lock:
            return not self.machines and not any(host.processes() for host in self.hosts)

    def lose(self, host):
        """The end of a preemption: a VM is deleted, and a queued resource is left suspended."""
        with self.lock:
            for machine in [it for it in self.machines.values() if host in it.hosts]:
                for each in machine.hosts:
                    each.power_off()
                machine.state = "SUSPENDED"
                if not machine.is_tpu:
                    del self.machines[machine.name]

    def answer(self, verb, target, headers, body):
        url = urlsplit(target)
        host = next((it for it in self.hosts if it.token == headers["X-Host"]), None)
        if url.path.startswith("/computeMetadata/v1/instance/"):
            return self._metadata(host, url.path.split("/", 4)[4], headers)
        if host and headers["Authorization"] != f"Bearer {host.token}":
            raise Refusal(401, "The token is wrong.")
        api = next(name for prefix, name in _APIS if url.path.startswith(prefix))
        query = dict(parse_qsl(url.query))
        method, parts = check_request(api, verb, url.path, query, body)
        if self.denies and api in ("compute.v1", "tpu.v2"):
            raise Refusal(self.denies, "Not like that.")
        with self.lock:
            self._caller = "host" if host else "launcher"
            return getattr(self, "_".join(["", *method.split(".")[-2:]]))(parts, query, body)

    def _metadata(self, host, key, headers):
        assert headers["Metadata-Flavor"] == "Google"
        peers = [it for it in self.hosts if it.name.split("-")[1] == host.name.split("-")[1]]
        return {
            "name": host.name,
            "preempted": str(host.preempted).upper(),
            "network-interfaces/0/ip": "127.0.0.1",
            "service-accounts/default/token": {"access_token": host.token, "expires_in": 60},
            "attributes/agent-worker-number": str(host.rank),
            "attributes/worker-network-endpoints": ",".join("a:b:127.0.0.1" for _ in peers),
        }[key]

    def _create(self, query, body, zone, make):
        """The operation. A request whose id is known gets the same one, and makes nothing."""
        key = query["requestId"]
        if key not in self._operations:
            self.bodies.append(body)
            self._operations[key] = refusal = _REFUSALS.get(self.refusals.get(zone))
            if made := make(refusal):
                self.machines |= {machine.name: machine for machine in made}
                self.created.append(made)
                live = sum(any(it.name in self.machines for it in each) for each in self.created)
                self.most_at_once = max(self.most_at_once, live)
                self._start(made)
        if self.lost_replies:
            self.lost_replies -= 1
            raise ConnectionAbortedError
        return key

    def _start(self, machines):
        for machine in machines:
            if self.stays_queued or machine.failure:
                machine.state, machine.hosts = "FAILED" if machine.failure else "PROVISIONING", []
            self.hosts += machine.hosts
        for host in (host for machine in machines for host in machine.hosts):
            host.boot()

    def _find(self, name, zone):
        if name not in self.machines or self.machines[name].zone != zone:
            raise Refusal(404, f"{name} was not found.")
        return self.machines[name]

    def _delete(self, machine):
        if self.refused_deletions:
            self.refused_deletions -= 1
            raise Refusal(400, "Deleting is not supported while it is PROVISIONING.")
        self.deleted_by.append(self._caller)
        for host in machine.hosts:
            host.power_off()
        del self.machines[machine.name]

    def _instances_bulkInsert(self, parts, query, body):
        zone, given = parts[1], body["instanceProperties"]
        metadata = {item["key"]: item["value"] for item in given["metadata"]["items"]}
        assert "/" not in given["machineType"] and body["count"] == body["minCount"]

        def vm(name):
            host = Host(name, int(name.split("-")[2]), metadata["startup-script"], self.folder)
            return Machine(name, zone, given["labels"], metadata, [host])

        def make(refusal):
            return [] if refusal else [vm(name) for name in body["perInstanceProperties"]]

        return {"name": self._create(query, body, zone, make), "status": "RUNNING"}

    def _zoneOperations_wait(self, parts, query, body):
        operation = {"name": parts[2], "status": "DONE"}
        if refusal := self._operations[parts[2]]:
            operation["error"] = {"errors": [{"code": refusal[0], "message": refusal[1]}]}
        return operation

    def _instances_get(self, parts, query, body):
        return _instance(self._find(parts[2], parts[1]))

    def _instances_delete(self, parts, query, body):
        self._delete(self._find(parts[2], parts[1]))
        return {"name": "deletion", "status": "DONE"}

    def _instances_aggregatedList(self, parts, query, body):
        listed = [_instance(it) for it in self.machines.values() if not it.is_tpu]
        return {"items": {"zones/all": {"instances": listed}}}

    def _queuedResources_create(self, parts, query, body):
        (spec,), name = body["tpu"]["nodeSpec"], query["queuedResourceId"]
        node = spec["node"]
        if self.refusals.get(parts[1]) == "quota":
            raise Refusal(429, _REFUSALS["quota"][1])

        def make(refusal):
            ranks = range(2 if node["acceleratorType"] == "v4-16" else 1)
            script = node["metadata"]["startup-script"]
            hosts = [Host(f"{name}-w-{rank}", rank, script, self.folder) for rank in ranks]
            about = node["labels"], node["metadata"], hosts, "ACTIVE", True
            return [Machine(name, parts[1], *about, refusal[1] if refusal else "")]

        key = self._create(query, body, parts[1], make)
        return {"name": f"projects/project/locations/{parts[1]}/operations/{key}"}

    def _operations_get(self, parts, query, body):
        return {"name": "done", "done": True}

    def _queuedResources_get(self, parts, query, body):
        return _queued(self._find(parts[2], parts[1]))

    def _queuedResources_list(self, parts, query, body):
        here = [it for it in self.machines.values() if it.is_tpu and it.zone == parts[1]]
        return {"queuedResources": list(map(_queued, here))}

    def _queuedResources_delete(self, parts, query, body):
        machine = self._find(parts[2], parts[1])
        if machine.state == "ACTIVE" and query.get("force") != "true":
            raise Refusal(400, "It is ACTIVE.")
        self._delete(machine)
        return {"name": "deletion", "done": True}

    def _nodes_get(self, parts, query, body):
        self._find(parts[2], parts[1])
        return {"state": "READY"}

    def _locations_list(self, parts, query, body):
        return {"locations": [{"locationId": zone} for zone in ZONES]}

    def _projects_get(self, parts, query, body):
        return {"projectNumber": "42"}

    def _projects_getIamPolicy(self, parts, query, body):
        return {"bindings": [{"role": self.role, "members": [ACCOUNT]}]}

    def _roles_get(self, parts, query, body):
        allowed = ["compute.instances.delete", "tpu.nodes.delete"]
        return {"includedPermissions": allowed * (parts[0] == "editor")}

    def _versions_get(self, parts, query, body):  # the route of `access` matches this one too
        if parts[1] not in self.secrets:
            raise Refusal(404, "There is no such secret.")
        return {"payload": {"data": base64.b64encode(self.secrets[parts[1]].encode()).decode()}}

    _versions_access = _versions_get


def _instance(machine):
    items = [{"key": key, "value": value} for key, value in machine.metadata.items()]
    about = {"name": machine.name, "zone": f"zones/{machine.zone}", "status": machine.state}
    return about | {"labels": machine.labels, "metadata": {"items": items}}


def _queued(machine):
    state = {"state": machine.state}
    if machine.failure:
        state["failedData"] = {"error": {"code": 8, "message": machine.failure}}
    node = {"labels": machine.labels, "metadata": machine.metadata}
    name = f"projects/project/locations/{machine.zone}/queuedResources/{machine.name}"
    return {"name": name, "state": state, "tpu": {"nodeSpec": [{"node": node}]}}


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        cloud, status = self.server.cloud, 200
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        try:
            reply = cloud.answer(self.command, self.path, self.headers, body)
        except ConnectionAbortedError:
            return
        except Exception as error:
            status, message = error.args if isinstance(error, Refusal) else (400, repr(error))
            cloud.invalid += [] if isinstance(error, Refusal) else [message]
            reply = {"error": {"code": status, "message": message}}
        data = (reply if isinstance(reply, str) else json.dumps(reply, indent=1)).encode()
        head = f"HTTP/1.0 {status} -\r\nContent-Length: {len(data)}\r\n\r\n"
        self.wfile.write(head.encode() + data)

    do_GET = do_POST = do_DELETE = serve


@contextmanager
def fake_cloud(folder):
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.cloud = cloud = Cloud(folder)
        server.handle_error = lambda *_: None  # a host that was deleted in mid-request
        cloud.endpoint = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield cloud
        finally:
            server.shutdown()
            for host in cloud.hosts:
                host.power_off()
    assert not cloud.invalid
