"""Runs or continues a stored request on this host, as one of a job's hosts.

python -m expkit_launchers.host RUN_DIR --node-rank I --nodes N --address HOST:PORT [KEY=VALUE ...]
"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace

from expkit.cli import exit_code_of
from expkit.commands.arguments import folder_at
from expkit.commands.records import Record
from expkit.config.fields import AUTO
from expkit.config.machine import Machine, this_machine
from expkit.config.overrides import key_of
from expkit.config.schema import Config
from expkit.errors import InputError
from expkit.runs.result import Result, Status
from expkit.runs.writer import is_alive
from expkit_launchers.cluster.follower import Follower
from expkit_launchers.cluster.joining import joined
from expkit_launchers.display import Display
from expkit_launchers.jobs import plan
from expkit_launchers.local import run_job
from expkit_launchers.stopping import Stop


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m expkit_launchers.host", description=__doc__)
    parser.add_argument("folder", metavar="RUN_DIR", help="holds request.yaml; local or gs://")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--node-rank", type=int, default=0)
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--address", default=AUTO, metavar="HOST:PORT", help="host 0's")
    parser.add_argument("--cold", action="store_true", help="start with empty caches")
    arguments = parser.parse_intermixed_args(words)
    if not 0 <= arguments.node_rank < arguments.nodes:
        parser.error("--node-rank must be from 0 to one less than --nodes")
    with Stop().on_signals() as stop:
        return exit_code_of(lambda: _serve(arguments, stop))


def _serve(arguments: argparse.Namespace, stop: Stop) -> None:
    folder, machine = folder_at(arguments.folder, arguments.overrides), this_machine()
    if (record := Record(folder)).is_sweep:
        raise InputError(f"{folder.url} holds a sweep; give the folder of one of its jobs.")
    ((request, origin),) = record.requests(arguments.overrides, "resume")
    here, display = _for_this_host(request, arguments, machine), Display()
    with joined(here) as role:
        if isinstance(role, Follower):
            role.serve(stop, display)
            return
        try:
            job = plan(here, origin, machine)
        except InputError as error:
            if not is_alive(folder.store):  # whoever started this host watches the folder
                failed = folder.result() or Result()
                folder.write_result(replace(failed, status=Status.ERROR, error=str(error)))
                folder.write_status(Status.ERROR)
            raise
        if job.finished:
            display.say("This run is already complete.")
            return
        job.request = request  # the record still names the hardware that was asked for
        job.cold = arguments.cold
        if failure := run_job(job, stop, display).error:
            raise failure


def _for_this_host(request: Config, arguments: argparse.Namespace, machine: Machine) -> Config:
    hardware = replace(
        request.hardware,
        cloud=None,  # it has been rented
        detach=False,
        many_hosts=True,
        nodes=arguments.nodes,
        node_rank=arguments.node_rank,
        address=arguments.address,
    )
    given = set(map(key_of, arguments.overrides))
    present = {"cuda": machine.gpus, "tpu": machine.tpus}.get(hardware.accelerator, True)
    rented = request.hardware.cloud and not request.hardware.endpoint  # a CPU would cost as much
    if not present and not rented and "hardware.accelerator" not in given:
        hardware.accelerator = AUTO
        hardware.devices = hardware.devices if "hardware.devices" in given else AUTO
    return replace(request, hardware=hardware)


if __name__ == "__main__":
    sys.exit(main())
