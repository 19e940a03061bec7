"""Make a run or a sweep save and end, from any machine that can write to its folder.

expkit stop outputs/2027-01-04/10-15-00-3fa2c1
expkit stop gs://BUCKET/runs/1"""

import argparse

from expkit.commands.arguments import add_folder, folder_at
from expkit.commands.status import describe
from expkit.errors import InputError
from expkit.runs.lease import DESK, has_launcher, original, runs_in
from expkit.runs.result import Status
from expkit.runs.standing import BOARD, is_rented_now, kind_of, standing_of, wait_for_end
from expkit.runs.writer import ask_to_stop, is_alive

configure = add_folder


def run(arguments: argparse.Namespace) -> int:
    folder = folder_at(arguments.folder, arguments.overrides)
    if kind_of(folder) == BOARD:
        raise InputError(f"{folder.url} holds only a status; give the run's own folder.")
    sources = [original(run) for run in runs_in(folder)]
    rented = [run for run in sources if is_rented_now(run)]
    held = [it for it in (folder, *(run.child(DESK) for run in rented)) if is_alive(it.store)]
    if not (held or rented):
        print(f"It is not running.\n{describe(standing_of(folder))}")
        return 0
    for each in (*held, *(run for run in rented if is_alive(run.store))):
        ask_to_stop(each.store)
    print("Asked it to save and end.", flush=True)
    if abandoned := [run for run in rented if not has_launcher(run)]:
        from expkit_launchers.cloud.releasing import end_detached

        end_detached(abandoned, print)
    wait_for_end(folder)
    standing = standing_of(folder)
    print(describe(standing))
    return int(standing.result.status == Status.ERROR)
