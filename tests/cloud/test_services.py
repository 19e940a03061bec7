"""How Google's replies are understood, and what a host makes of its request."""

import argparse
import os
import socket
import sys

import pytest

from expkit.cli import main
from expkit.config.composing import Composer
from expkit.config.machine import Machine
from expkit.errors import ExpkitError
from expkit.runs.provenance import LAUNCH
from expkit_launchers import host
from expkit_launchers.cloud.agent import Agent
from expkit_launchers.cloud.service import Rental, State, service_of
from expkit_launchers.cluster.places import Place
from expkit_launchers.host import _for_this_host
from fake_cloud import ZONES, Refusal
from running import at

RENTAL = Rental("expkit-0123456789ab", ZONES[0], 1)
TOO_FAST = "Quota exceeded for quota metric 'Reads' and limit 'Reads per minute per region'"


def refusing(site, *refusals):
    left = list(refusals)

    def find(name, zone):
        raise left.pop(0) if left else Refusal(404, "It was not found.")

    site.cloud._find = find
    return left


@pytest.mark.parametrize(
    ("project", "refusal"),
    [("project", Refusal(403, TOO_FAST)), ("capacity-planning", Refusal(503, "Try again."))],
)
def test_a_passing_refusal_is_not_taken_for_a_lack_of_machines(site, project, refusal):
    left = refusing(site, refusal)
    assert service_of(site.kind, project, site.cloud.endpoint).state(RENTAL) == State.GONE
    assert not left


def test_gc_does_not_call_a_silent_zone_clean(site, capsys):
    site.cloud._instances_aggregatedList = lambda *_: {"unreachables": [f"zones/{ZONES[0]}"]}
    site.cloud._queuedResources_list = lambda *_: {"unreachable": [ZONES[0]]}
    assert main(["gc", *site.overrides()]) == 1
    assert f"{ZONES[0]} did not answer" in capsys.readouterr().err


def test_gc_finds_a_tpu_though_another_zone_fails(gce, capsys):
    def failing(parts, *request):
        if parts[1] == ZONES[1]:
            raise Refusal(400, "Not here.")
        return listing(parts, *request)

    gce.kind, gce.cloud.stays_queued = "tpu_vm", True
    gce.run("echo", "hardware.detach=true")
    listing, gce.cloud._queuedResources_list = gce.cloud._queuedResources_list, failing
    capsys.readouterr()
    assert main(["gc", *gce.overrides(), "hardware.zone=null"]) == 1
    shown = capsys.readouterr()
    assert gce.cloud.created[0][0].name in shown.out and "Not here" in shown.err


def test_a_tpu_leaves_one_zones_queue_for_the_next(gce, capsys):
    gce.kind, gce.cloud.stays_queued, gce.cloud.refusals = "tpu_vm", True, {ZONES[1]: "quota"}
    with pytest.raises(ExpkitError, match=f"{ZONES[1]}.*Quota"):
        gce.run("echo", f"hardware.zone=[{','.join(ZONES)}]", "hardware.queue_min=0")
    assert "queue ran out" in capsys.readouterr().out and gce.cloud.is_empty()


def test_a_machine_is_deleted_though_only_the_wait_for_it_was_refused(gce):
    def refuse(*_):
        raise Refusal(403, "Required 'compute.zoneOperations.get' permission")

    gce.cloud.stays_queued, gce.cloud._zoneOperations_wait = True, refuse
    with pytest.raises(ExpkitError, match="zoneOperations"):
        gce.run("echo")
    assert len(gce.cloud.created) == 1 and gce.cloud.is_empty()


@pytest.mark.parametrize(("preset", "accelerator"), [("gce_l4", "cuda"), ("gpu", "auto")])
def test_a_rented_gpu_without_a_driver_is_not_swapped_for_the_cpu(preset, accelerator):
    request = Composer().config([f"hardware={preset}"])
    arguments = argparse.Namespace(nodes=1, node_rank=0, address="auto", overrides=[])
    assert _for_this_host(request, arguments, Machine(cores=2)).hardware.accelerator == accelerator


def test_a_host_finds_the_modules_of_the_config_folder_in_its_copy(tmp_path, monkeypatch):
    at(tmp_path).write_json(LAUNCH, {"directory": "/home/ann", "config_dir": "/home/ann/conf"})
    at(tmp_path).write_tree("request.yaml", {"task": {"name": "supervised"}})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(host, "main", lambda words: None)
    arguments = argparse.Namespace(place=str(tmp_path), nodes=1, node_rank=0, overrides=[])
    Agent(arguments, stop=None)._run(at(tmp_path), "127.0.0.1:1", cold=False)
    assert sys.path[-1] == str(tmp_path / "conf")


def test_a_host_does_not_join_another_users_socket(monkeypatch):
    place = Place(1, 2, f"\0expkit-test-{os.getpid()}")
    with socket.create_server(place.address, family=socket.AF_UNIX):
        place.connect().close()
        monkeypatch.setattr(os, "getuid", lambda ours=os.getuid(): ours + 1)  # noqa: B008
        with pytest.raises(PermissionError, match="another user"):
            place.connect()
