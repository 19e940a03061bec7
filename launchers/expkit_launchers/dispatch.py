"""Sends each job where its own `hardware` says."""

import dataclasses
import os

from expkit.config.cloud import CloudConfig, script_of
from expkit.config.schema import to_tree
from expkit.errors import ExpkitError
from expkit.runs.folder import REQUEST
from expkit.runs.result import Result, Status
from expkit.runs.writer import sole_writer
from expkit_launchers.command import run_command
from expkit_launchers.display import Display
from expkit_launchers.jobs import Job, is_command
from expkit_launchers.local import Outcome, run_job
from expkit_launchers.ranks import Share
from expkit_launchers.shell import Shell
from expkit_launchers.stopping import Stop


def parties(jobs: list[Job]) -> list[list[Job]]:
    """The jobs that are still to run, with those that share a rented machine together."""
    found: dict[object, list[Job]] = {}
    for job in (job for job in jobs if not job.finished):
        hardware, storage = job.request.hardware, job.request.storage
        shares = hardware.share_machine
        if isinstance(shares, str):
            shares = job.cold and job.request.sweep.parallel == 1
        machine = [getattr(hardware, field.name) for field in dataclasses.fields(CloudConfig)]
        machine += [hardware.nodes, storage.endpoint, hardware.env if hardware.setup else None]
        found.setdefault(repr(machine) if hardware.cloud and shares else id(job), []).append(job)
    return list(found.values())


def run_party(
    party: list[Job], stop: Stop, display: Display, share: Share | None = None
) -> list[Outcome]:
    if party[0].config.hardware.cloud:
        from expkit_launchers.cloud.lifecycle import run_rented

        return run_rented(party, stop, display)
    (job,) = party
    run = run_command if is_command(job.config) else run_job
    hardware = job.config.hardware
    if not hardware.setup:
        return [run(job, stop, display, share)]
    env = os.environ | hardware.variables
    with Shell(env, lambda text: display.say(text.rstrip("\n"))) as shell:
        code = shell.run(
            script_of(hardware.setup), None, lambda: stop.requests > 0, lambda: stop.requests > 1
        )
        if not code or stop.requests:
            return [run(job, stop, display, share)]
    return [_failed(job, ExpkitError(f"hardware.setup exited with {code}."))]


def _failed(job: Job, error: ExpkitError) -> Outcome:
    """For a job that ended before it began."""
    with sole_writer(job.folder.store, lambda: None):
        result = dataclasses.replace(
            job.folder.result() or Result(), status=Status.ERROR, error=str(error)
        )
        job.folder.write_tree(REQUEST, to_tree(job.request))
        job.folder.write_result(result)
        job.folder.write_status(Status.ERROR, starting=True)
    return Outcome(result, error)
