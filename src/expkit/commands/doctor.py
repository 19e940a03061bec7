"""Check ranks, collectives, storage and versions before a costly run. It leaves nothing behind.

expkit doctor strategy=ddp hardware.devices=3
expkit doctor dataset=imagenet data=wds_gcs storage.bucket=BUCKET run.dir=gs://BUCKET/runs/1"""

import argparse
import sys

from expkit.commands.arguments import add_overrides
from expkit.config.composing import Composer
from expkit.config.machine import this_machine
from expkit.config.secrets import scrub
from expkit.config.settle import settle
from expkit.doctor.examination import examine
from expkit.errors import InputError
from expkit_launchers.jobs import is_command

configure = add_overrides


def run(arguments: argparse.Namespace) -> int:
    request = Composer(arguments.config_dir).config(arguments.overrides)
    if is_command(request):
        raise InputError("task=command has no ranks or data to check; try it with run.dry=true.")
    config = settle(request, this_machine())
    findings = []
    for finding in examine(config):
        findings.append(finding)
        text = " ".join(finding.text.split())
        print(scrub(f"{finding.verdict:<5}{finding.check:<12}{text}"), flush=True)
    for traceback in dict.fromkeys(filter(None, (finding.traceback for finding in findings))):
        print(scrub(f"\n{traceback}"), file=sys.stderr)
    return int(any(finding.verdict != "ok" for finding in findings))
