"""Print a rank's log: a run's, or that of each job of a sweep.

expkit logs DIR --rank 1 --follow"""

import argparse
import sys

from expkit.commands.arguments import add_folder, folder_at
from expkit.errors import InputError
from expkit.runs.folder import RunFolder
from expkit.runs.journal import Follower
from expkit.runs.lease import Lease, catch_up
from expkit.runs.standing import BOARD, is_under_way, kind_of, pause
from expkit.runs.sweep import Manifest


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder(parser)
    parser.add_argument("--follow", "-f", action="store_true", help="go on until the run ends")
    parser.add_argument("--rank", type=int, default=0, metavar="N", help="whose log (default: 0)")


def run(arguments: argparse.Namespace) -> int:
    folder, rank = folder_at(arguments.folder, arguments.overrides), arguments.rank
    if kind_of(folder) == BOARD:
        raise InputError(f"{folder.url} holds only a status; give the run's own folder.")
    result = folder.result()
    if rank < 0:
        raise InputError(f"--rank {rank} is no rank; they count from 0.")
    log, followers, shown = f"logs/rank-{rank}.log", {}, None
    # A run that was resumed on fewer ranks keeps the others' logs.
    if result and 0 < result.world_size <= rank and not folder.store.stat(log):
        raise InputError(f"{folder.url} has no rank {rank}; its last is {result.world_size - 1}.")
    while True:
        more = arguments.follow and is_under_way(folder)  # asked first, to miss no last words
        catch_up(folder)
        for name in _runs(folder):
            if name not in followers:
                followers[name] = Follower(folder.store, f"{name}{log}")
            for data in followers[name].news():
                title = f"==> {name}{log} <==\n" if name and name != shown else ""
                sys.stdout.buffer.write(title.encode() + data)
                sys.stdout.buffer.flush()
                shown = name
        if not more:
            break
        pause(folder)
    if shown is None and (lease := Lease.read(folder)):  # it never got past its installation
        sys.stdout.buffer.write(lease.at(lease.place, folder).store.get(f"boot-{rank}.log") or b"")
        sys.stdout.buffer.flush()
    if shown is None:
        print(f"{folder.url} has no log of rank {rank}; see `expkit status`.", file=sys.stderr)
    return 0


def _runs(folder: RunFolder) -> list[str]:
    """Where the runs are, inside the folder. A search adds jobs as it goes."""
    manifest = Manifest.read(folder)
    return [f"{name}/" for name in manifest.jobs] if manifest else [""]
