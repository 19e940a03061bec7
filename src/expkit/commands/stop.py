"""Make a run or a sweep save and end, from any machine that can write to its folder."""

import argparse

from expkit.commands.arguments import add_folder, folder_at
from expkit.commands.status import describe
from expkit.errors import InputError
from expkit.runs.result import Status
from expkit.runs.standing import BOARD, kind_of, standing_of, wait_for_end
from expkit.runs.writer import ask_to_stop, is_alive

configure = add_folder


def run(arguments: argparse.Namespace) -> int:
    folder = folder_at(arguments.folder, arguments.overrides)
    if kind_of(folder) == BOARD:
        raise InputError(f"{folder.url} holds only a status; give the run's own folder.")
    if not is_alive(folder.store):
        print(f"It is not running.\n{describe(standing_of(folder))}")
        return 0
    ask_to_stop(folder.store)
    print("Asked it to save and end.", flush=True)
    wait_for_end(folder)
    standing = standing_of(folder)
    print(describe(standing))
    return int(standing.result.status == Status.ERROR)
