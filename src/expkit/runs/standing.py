"""How a run, a sweep or a `run.status_dir` stands, as seen from outside."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from expkit.errors import InputError
from expkit.formats import Damaged, TooNew
from expkit.runs.folder import METRICS, REQUEST, RESULT, START_TIME, STATUS, RunFolder
from expkit.runs.journal import last_line, local_path
from expkit.runs.lease import Lease, catch_up, has_launcher, is_awaited, runs_in
from expkit.runs.provenance import read_provenance
from expkit.runs.result import Result, Status
from expkit.runs.sweep import MANIFEST, Manifest
from expkit.runs.writer import WRITER, is_abandoned, is_alive

RUN, SWEEP, BOARD = "run", "sweep", "status_dir"
POSTER = ".poster"  # in a status_dir: held by the command that keeps it
_AT_ONCE = 32  # jobs that are read, to hide a bucket's latency


@dataclass
class Standing:
    kind: str
    result: Result
    overrides: list[str] = field(default_factory=list)  # those that set a job apart in its sweep
    jobs: dict[str, "Standing"] = field(default_factory=dict)


def refuse_newer(folder: RunFolder) -> None:
    """Before a command touches it. Damage is left to whoever needs the damaged file."""
    request = partial(RunFolder.read_tree, name=REQUEST)
    for read in (request, Manifest.read, RunFolder.result, read_provenance):
        with suppress(Damaged):
            read(folder)


def kind_of(folder: RunFolder) -> str:
    names = set(folder.names())
    if MANIFEST in names:
        return SWEEP
    if names & {REQUEST, RESULT, WRITER}:
        return RUN
    if STATUS in names:
        return BOARD
    raise InputError(f"{folder.url} holds no run, sweep or status; give the folder of one.")


def standing_of(folder: RunFolder) -> Standing:
    kind = kind_of(folder)
    if kind == RUN:
        return Standing(kind, _run_result(folder))
    if kind == SWEEP:
        result = folder.result() or Result(status=Status.QUEUED)
    elif status := folder.written_status():
        result = Result(status=status)
        if status in (Status.RUNNING, Status.ERROR) and _is_abandoned(folder):
            result = Result(status=Status.ERROR, error="Its command was killed.")
    else:
        raise InputError(f"{folder.store.url_of(STATUS)} holds no status of expkit's.")
    word = (folder.store.get(START_TIME) or b"").strip()
    result = replace(result, folder=folder.url, started=_number(word))
    jobs = _jobs(folder)
    if result.status == Status.QUEUED and jobs:  # detached, so nobody keeps the sweep's own
        result.status = _together({job.result.status for job in jobs.values()}, folder)
    return Standing(kind, result, jobs=jobs)


def _number(word: bytes, otherwise: int = 0) -> int:
    return int(word) if word.isdigit() and len(word) < 12 else otherwise


def _together(statuses: set[Status], sweep: RunFolder) -> Status:
    if len(statuses) == 1:
        return statuses.pop()
    if is_under_way(sweep):
        return Status.RUNNING
    return Status.ERROR if Status.ERROR in statuses else Status.STOPPED


def is_under_way(folder: RunFolder) -> bool:
    """Whether its status is still to change without anyone's doing."""
    status, alive = folder.status_and_life()
    if alive:
        return True
    if status in (None, Status.QUEUED) and folder.store.stat(MANIFEST):
        return any(map(is_rented_now, runs_in(folder)))
    if Lease.read(folder):
        return is_rented_now(folder)
    if status == Status.QUEUED:
        sweep = RunFolder.at(folder.url.rpartition("/")[0], folder.storage)
        return is_alive(sweep.store) or not sweep.store.stat(MANIFEST)
    return status == Status.RUNNING and kind_of(folder) == BOARD and not _is_abandoned(folder)


def _is_abandoned(board: RunFolder) -> bool:
    return is_abandoned(board.child(POSTER).store)


def is_rented_now(run: RunFolder) -> bool:
    """Whether it waits for a rented machine, or runs on one."""
    lease = Lease.read(run)
    if not lease or lease.closed:
        return has_launcher(run)
    # In this order, since a job that leaves the queue holds its folder first.
    source = lease.at(lease.run, run)
    return has_launcher(run) or is_awaited(source) or is_alive(source.store)


def wait_for_end(folder: RunFolder) -> None:
    while is_under_way(folder):
        pause(folder)
    catch_up(folder)


def pause(folder: RunFolder) -> None:
    """Between two looks at it. A bucket charges for each."""
    time.sleep(0.1 if local_path(folder.store) else 2.0)
    if catch_up(folder):
        time.sleep(2.0)


def _run_result(folder: RunFolder) -> Result:
    result = folder.result() or Result(status=Status.QUEUED, folder=folder.url)
    lease = Lease.read(folder) if result.status == Status.QUEUED else None
    if lease and not lease.closed and not is_rented_now(folder):  # its machine never came
        result.status = (folder.result() or result).status  # unless it ran just now
        result.status = Status.STOPPED if result.status == Status.QUEUED else result.status
    if result.status == Status.RUNNING and result.started:
        result.seconds = time.time() - result.started
    if result.status in (Status.RUNNING, Status.ERROR):  # result.json is as old as the last epoch
        step = last_line(folder.store, METRICS).partition(b",")[0]
        result.steps = max(result.steps, _number(step, -1) + 1)
    return result


def _jobs(folder: RunFolder) -> dict[str, Standing]:
    jobs = (Manifest.read(folder) or Manifest()).jobs
    shared = set.intersection(*map(set, jobs.values())) if jobs else set()

    def look(name: str) -> Standing:
        own = [it.lstrip("+") for it in jobs[name] if it not in shared]
        child = folder.child(name)
        try:
            return Standing(RUN, _run_result(child), own)
        except TooNew:
            raise
        except InputError as error:  # one damaged job must not hide the others
            return Standing(
                RUN, Result(status=Status.ERROR, error=str(error), folder=child.url), own
            )

    with ThreadPoolExecutor(1 if local_path(folder.store) else _AT_ONCE) as pool:
        return dict(zip(jobs, pool.map(look, jobs), strict=True))
