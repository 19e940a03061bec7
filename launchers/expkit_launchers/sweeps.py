"""Many jobs in one folder: which are new, which are done, and running the rest."""

import itertools
import os
import queue
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace

from expkit.config.changes import BOOKKEEPING, EXECUTION, among, differences
from expkit.config.expectations import shortfall
from expkit.config.machine import Machine, this_machine
from expkit.config.overrides import key_of
from expkit.config.schema import Config, Tree, from_tree, leaves, to_tree
from expkit.config.secrets import conceal, scrub
from expkit.errors import ExpkitError, InputError, explain
from expkit.runs.folder import REQUEST, RunFolder
from expkit.runs.provenance import code_digest
from expkit.runs.result import Result, Status
from expkit.runs.sweep import Manifest
from expkit_launchers.dispatch import parties, run_party
from expkit_launchers.display import Display
from expkit_launchers.holding import holding
from expkit_launchers.jobs import Job, Origin, comparable, is_offline, plan
from expkit_launchers.local import Outcome
from expkit_launchers.ranks import Share
from expkit_launchers.stopping import Stop

Asked = tuple[Config, Origin]

_NO_IDENTITY = ("run.dir", "run.dry", "run.status_dir", "sweep.*")
_TIMING_AXES = (*EXECUTION, "data.layout", "run.repeat", "run.probe")


class Sweep:
    """Checks every job, and gives each its folder. Nothing is written until `run`."""

    def __init__(self, folder: RunFolder, asked: list[Asked], in_place: bool) -> None:
        blind = folder.store.remote and any(is_offline(request) for request, _ in asked)
        if not blind and folder.store.stat(REQUEST):
            raise InputError(
                f"{folder.url} holds a single run; drop -m, or choose another run.dir."
            )
        self.folder, self.settings = folder, asked[0][0].sweep
        self.manifest = (None if blind else Manifest.read(folder)) or Manifest()
        self._in_place = in_place
        all_rented = all(request.hardware.cloud for request, _ in asked)
        here = this_machine()
        if all(request.hardware.accelerator == "cpu" for request, _ in asked):
            here = replace(here, gpus=(), tpus=0)
        self._shares, machine = _divide(here, 1 if all_rented else self.settings.parallel)
        self._by_overrides = {_gist(each): name for name, each in self.manifest.jobs.items()}
        frozen = {name: folder.child(name).read_tree(REQUEST) for name in self.manifest.jobs}
        self._by_config = {_identity(tree): name for name, tree in frozen.items() if tree}
        # A secret may since have moved to another variable, and bookkeeping makes no other job.
        trees = [to_tree(request) for request, _ in asked]
        self._swept = _varying(trees)
        self._alike = {self._likeness(it): name for name, it in frozen.items() if it}
        self._free = (f"{i}" for i in itertools.count() if f"{i}" not in self.manifest.jobs)
        self.jobs: dict[str, Job] = {}
        self.names = [self._add(request, origin, machine) for request, origin in asked]
        varying = _varying([*trees, *filter(None, frozen.values())])
        for job in self.jobs.values():
            job.cold = any(among(key, _TIMING_AXES) for key in varying)
        shared = set.intersection(*(set(origin.overrides) for _, origin in asked))
        self.labels = {
            name: " ".join(each.lstrip("+") for each in job.origin.overrides if each not in shared)
            for name, job in self.jobs.items()
        }

    def run(self, stop: Stop, searching: bool) -> list[Outcome]:
        """A search holds the folder and its status itself, from its first trials to its last."""
        with nullcontext() if searching else holding(self.folder, stop.request):
            self._freeze()
            self.folder.write_status(Status.RUNNING, starting=not searching)
            self._failed, self._code = False, code_digest()
            status = Status.ERROR
            try:
                jobs = list(self.jobs.values())
                turns = [[job] for job in jobs if job.finished] + parties(jobs)
                if self.settings.parallel == 1:
                    ran = [self._run(party, stop) for party in turns]
                else:
                    with ThreadPoolExecutor(self.settings.parallel) as pool:
                        ran = list(pool.map(lambda party: self._run(party, stop), turns))
                outcomes = {name: outcome for each in ran for name, outcome in each.items()}
                status = overall([outcome.result for outcome in outcomes.values()])
                if any(map(is_detached, outcomes.values())):
                    status = Status.QUEUED  # from now on, its jobs say how it stands
            finally:
                self.folder.write_status(Status.RUNNING if searching else status)
        return [outcomes[name] for name in self.names]

    def _likeness(self, request: Tree) -> str:
        pairs = leaves(comparable(request))
        return repr([it for it in pairs if it[0] in self._swept or not among(it[0], BOOKKEEPING)])

    def _add(self, request: Config, origin: Origin, machine: Machine) -> str:
        identity = _identity(to_tree(request))
        name = (
            self._by_config.get(identity)
            or self._alike.get(self._likeness(to_tree(request)))
            or self._by_overrides.get(_gist(origin.overrides))
        )
        if name in self.jobs and self._by_config.get(identity) != name:
            name = None
        if self._in_place:
            name = os.path.basename(request.run.dir or "")
        name = self._by_config[identity] = name or next(self._free)
        request = replace(
            request,
            run=replace(request.run, dir=self.folder.store.url_of(name)),
            sweep=replace(request.sweep, blocks=[], published=[]),
        )
        try:
            self.jobs.setdefault(name, plan(request, origin, machine))
        except InputError as error:
            shown = " ".join(each.lstrip("+") for each in _gist(origin.overrides))
            raise InputError(f"{error}\n(in the job {shown})" if shown else str(error)) from None
        return name

    def _freeze(self) -> None:
        """Every job's request is on record before the first starts."""
        manifest = self.manifest
        for name, job in self.jobs.items():
            manifest.jobs[name] = [scrub(override) for override in job.origin.overrides]
            manifest.config_dir = job.origin.config_dir
        manifest.published = self.settings.published or manifest.published
        manifest.directory = os.getcwd()
        manifest.write(self.folder)
        self._share_manifest()
        for job in self.jobs.values():
            if not job.finished:
                job.folder.write_tree(REQUEST, to_tree(job.request))
                job.folder.write_status(Status.QUEUED)

    def _share_manifest(self) -> None:
        """Beside the jobs' folders in the bucket too, so that other machines see a sweep there."""
        places: dict[str, list[str]] = {}
        for name, job in self.jobs.items():
            if job.remote:
                places.setdefault(job.remote.rpartition("/")[0], []).append(name)
        for place, names in places.items():
            folder = RunFolder.at(place, self.jobs[names[0]].request.storage)
            listed = (Manifest.read(folder) or Manifest()).jobs
            listed |= {name: self.manifest.jobs[name] for name in names}
            replace(self.manifest, jobs=listed).write(folder)

    def _run(self, party: list[Job], stop: Stop) -> dict[str, Outcome]:
        """One job, or all those that share a rented machine."""
        names = [os.path.basename(job.folder.url) for job in party]
        first = party[0]
        prefix = f"[{names[0]}] " if self.settings.parallel > 1 else ""
        display = Display(prefix, first.config.trainer.enable_progress_bar)
        order = list(self.jobs)
        titles = "\n".join(
            f"Job {order.index(it) + 1} of {len(order)}  {self.labels[it]}".rstrip() for it in names
        )
        if first.finished:
            display.say(f"{titles}: already complete")
            return {names[0]: as_finished(first.finished, first.config)}
        if stop.requests or (self._failed and self.settings.fail_fast):
            return _unrun(names, party, Status.QUEUED, ExpkitError("It was not started."))
        display.say(titles if prefix else f"\n{titles}")
        rented = first.config.hardware.cloud  # it gets the code as it stood at the start
        if not rented and (code := code_digest()) != self._code:
            self._code = code
            display.complain("The code has been edited since the sweep began.")
        share = None if rented else self._shares.get()
        try:
            outcomes = dict(zip(names, run_party(party, stop, display, share), strict=True))
        except ExpkitError as error:
            outcomes = _unrun(names, party, Status.ERROR, error)
        finally:
            if share:
                self._shares.put(share)
        errors = [it.error for it in outcomes.values() if it.result.status == Status.ERROR]
        for text in dict.fromkeys(explain(error) for error in errors if error):
            self._failed = True
            display.complain(text)
        return outcomes


def _unrun(
    names: list[str], party: list[Job], status: Status, error: ExpkitError
) -> dict[str, Outcome]:
    cause = str(error) if status == Status.ERROR else None
    return {
        name: Outcome(Result(status=status, error=cause, folder=job.folder.url), error)
        for name, job in zip(names, party, strict=True)
    }


def as_finished(result: Result, config: Config) -> Outcome:
    """Its record stays as it is, but the command fails if it misses today's `run.expect`."""
    return Outcome(result, shortfall(config.run.expect, result.metrics, result.samples_per_second))


def is_detached(outcome: Outcome) -> bool:
    return outcome.result.status == Status.QUEUED and not outcome.error


def overall(results: list[Result]) -> Status:
    statuses = {result.status for result in results}
    if statuses == {Status.COMPLETE}:
        return Status.COMPLETE
    return Status.ERROR if Status.ERROR in statuses else Status.STOPPED


def _varying(requests: list[Tree]) -> set[str]:
    first, *others = map(comparable, requests)
    keys = {key for other in others for key in differences(first, other)}
    return {key for key in keys if not among(key, _NO_IDENTITY)}


def _identity(request: Tree) -> str:
    """Secrets are told apart by the variables that hold them."""
    pairs = leaves(conceal("", to_tree(from_tree(request))))
    return repr([pair for pair in pairs if not among(pair[0], _NO_IDENTITY)])


def _gist(overrides: list[str]) -> tuple[str, ...]:
    return tuple(sorted(scrub(it) for it in overrides if not among(key_of(it), _NO_IDENTITY)))


def _divide(machine: Machine, parts: int) -> tuple["queue.Queue[Share]", Machine]:
    """Equal shares for the jobs that run at once, and the machine that each of them sees."""
    shares: queue.Queue[Share] = queue.Queue()
    cores = sorted(os.sched_getaffinity(0))
    if parts > 1 and machine.tpus:
        raise InputError("A job uses the whole TPU; set sweep.parallel=1.")
    if parts > (len(machine.gpus) or machine.cores):
        have = f"{len(machine.gpus)} GPUs" if machine.gpus else f"{machine.cores} cores"
        raise InputError(f"sweep.parallel={parts} is more than this machine's {have}.")
    everything = ",".join(map(str, range(len(machine.gpus))))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", everything).split(",")
    each, gpus = max(1, len(cores) // parts), len(machine.gpus) // parts
    for part in range(parts):
        env = {"CUDA_VISIBLE_DEVICES": ",".join(visible[part * gpus :][:gpus])} if gpus else {}
        shares.put(Share(set(cores[part * each % len(cores) :][:each]), env))
    return shares, replace(machine, cores=max(1, machine.cores // parts), gpus=machine.gpus[:gpus])
