"""Run a run or a sweep again from its record, in a new folder, and say what differs.

expkit reproduce outputs/2027-01-04/10-15-00-3fa2c1
expkit reproduce DIR strategy=fsdp run.dir=again"""

import argparse
import os
from dataclasses import replace

from expkit.app import fresh_folder
from expkit.commands.arguments import add_folder, folder_at
from expkit.commands.records import Record
from expkit.config.composing import Composer
from expkit.config.machine import this_machine
from expkit.config.overrides import key_of, value_of
from expkit.config.secrets import scrub
from expkit.errors import InputError
from expkit.report.comparing import compare
from expkit.runs.folder import CONFIG, RunFolder
from expkit.runs.sweep import Manifest
from expkit_launchers.jobs import on_batch
from expkit_launchers.launching import Launch, board_of
from expkit_launchers.sweeps import Asked

_PLACES = ("run.dir", "run.status_dir")  # never taken from the record


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder(parser, "anything to change; run.dir chooses the new folder")


def run(arguments: argparse.Namespace) -> int:
    record = Record(folder_at(arguments.folder, arguments.overrides))
    typed = {key_of(it): it for it in arguments.overrides}
    target = _outside(record.folder, _value(typed.get("run.dir")) or fresh_folder())
    if target.names():
        raise InputError(f"{target.url} is not empty; choose a new run.dir.")
    board = _value(typed.get("run.status_dir"))
    board = board and _outside(record.folder, board).url
    overrides = [it for it in arguments.overrides if key_of(it) not in _PLACES]
    with record.in_its_directory():
        originals = [folder for folder, _ in record.jobs]
        copies = [target.child(_name(it)) if record.is_sweep else target for it in originals]
        asked = [
            _again(each, original, copy.url, board, "data.batch_size" in typed)
            for each, original, copy in zip(
                record.requests(overrides, "reproduce"), originals, copies, strict=True
            )
        ]
        first = asked[0][0]
        first.sweep.published = (Manifest.read(record.folder) or Manifest()).published
        launch = Launch(target, record.is_sweep, first.run.dry, in_place=True)
        with launch.posted(board_of(first)):
            launch.run(asked)
            try:
                launch.finish()
            finally:  # what differs may be why it failed
                if launch.outcomes:
                    _show(record, copies)
    return 0


def _value(override: str | None) -> str | None:
    return override and value_of(Composer().tidy([override])[0])


def _name(job: RunFolder) -> str:
    return os.path.basename(job.url)


def _outside(original: RunFolder, location: str) -> RunFolder:
    folder = RunFolder.at(location, original.storage)
    if f"{folder.store.identity}/".startswith(f"{original.store.identity}/"):
        raise InputError(
            f"{folder.url} is within {original.url}, which must stay as it is; choose another."
        )
    return folder


def _again(
    asked: Asked, original: RunFolder, place: str, board: str | None, new_batch: bool
) -> Asked:
    request, origin = asked
    if new_batch:
        request.data.device_batch_size = None
    elif ran := original.read_tree(CONFIG):
        request = on_batch(request, ran["data"]["batch_size"], this_machine())
    request.run = replace(request.run, dir=place, status_dir=board)
    overrides = [it for it in origin.overrides if key_of(it) not in _PLACES]
    return request, replace(origin, overrides=overrides)


def _show(record: Record, copies: list[RunFolder]) -> None:
    """Jobs of which the same is true share one account."""
    accounts: dict[str, list[str]] = {}
    for (original, _), copy in zip(record.jobs, copies, strict=True):
        accounts.setdefault(str(compare(original, copy)), []).append(_name(original))
    for account, names in accounts.items():
        jobs = f", job{'s' * (len(names) > 1)} {', '.join(names)}" if record.is_sweep else ""
        print(scrub(f"\nCompared with {record.folder.url}{jobs}:\n{account}"))
