"""Continue a run or a sweep from where it stopped.

expkit resume outputs/2027-01-04/10-15-00-3fa2c1
expkit resume DIR strategy=ddp hardware.devices=4 trainer.max_epochs=20"""

import argparse

from expkit.app import post_refusal
from expkit.commands.arguments import add_folder, folder_at
from expkit.commands.records import Record
from expkit.errors import InputError
from expkit.runs.folder import REQUEST, RunFolder
from expkit_launchers.launching import Launch, board_of


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder(parser, "how it executes, or its length")


def run(arguments: argparse.Namespace) -> int:
    record = Record(folder_at(arguments.folder, arguments.overrides))
    with record.in_its_directory():
        try:
            asked = record.requests(arguments.overrides, "resume")
        except InputError:
            stored = record.jobs[0][0].read_tree(REQUEST) or {}
            if board := stored.get("run", {}).get("status_dir"):
                post_refusal(RunFolder.at(board, record.folder.storage), record.folder)
            raise
        first = asked[0][0]
        launch = Launch(record.folder, record.is_sweep, first.run.dry, in_place=True)
        with launch.posted(board_of(first)):
            launch.run(asked)
            launch.finish()
    return 0
