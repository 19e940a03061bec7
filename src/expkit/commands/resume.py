"""Continue a run or a sweep from where it stopped.

expkit resume outputs/2027-01-04/10-15-00-3fa2c1
expkit resume DIR strategy=ddp hardware.devices=4 trainer.max_epochs=20"""

import argparse

from expkit.commands.arguments import add_folder, folder_at
from expkit.commands.records import Record
from expkit.errors import InputError
from expkit.runs.folder import REQUEST, RunFolder
from expkit.runs.result import Status
from expkit.runs.writer import is_alive
from expkit_launchers.launching import Launch, board_of


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder(parser, "how it executes, or its length")


def run(arguments: argparse.Namespace) -> int:
    record = Record(folder_at(arguments.folder, arguments.overrides))
    with record.in_its_directory():
        try:
            asked = record.requests(arguments.overrides, "resume")
        except InputError:
            _post_error(record)
            raise
        first = asked[0][0]
        launch = Launch(record.folder, record.is_sweep, first.run.dry, in_place=True)
        with launch.posted(board_of(first)):
            launch.run(asked)
            launch.finish()
    return 0


def _post_error(record: Record) -> None:
    place = (record.jobs[0][0].read_tree(REQUEST) or {}).get("run", {}).get("status_dir")
    if place and not is_alive(record.folder.store):
        RunFolder.at(place, record.folder.storage).write_status(Status.ERROR, starting=True)
