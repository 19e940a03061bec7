"""Compare runs and sweeps: a table in the terminal, and report.{html,md,csv,jsonl}.

expkit report outputs
expkit report first second gs://BUCKET/nightly --out comparison"""

import argparse

from expkit.commands.arguments import folder_at, split
from expkit.errors import InputError
from expkit.report import write_report
from expkit.runs.folder import RunFolder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="+",
        metavar="DIR",
        help="a run, a sweep or a folder of them, local or gs://; then any storage.* overrides",
    )
    parser.add_argument("--out", metavar="DIR", help="where the files go (default: the first DIR)")


def run(arguments: argparse.Namespace) -> int:
    locations, overrides = split(arguments.words)
    if not locations:
        raise InputError("Give at least one folder, as in `expkit report outputs`.")
    folders = [folder_at(location, overrides) for location in locations]
    first = folders[0]
    write_report(folders, RunFolder.at(arguments.out, first.storage) if arguments.out else first)
    return 0
