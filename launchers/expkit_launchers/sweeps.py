"""Many jobs in one folder: which are new, which are done, and running the rest."""

import itertools
import os
import queue
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from expkit.config.changes import EXECUTION, among, differences
from expkit.config.machine import Machine, this_machine
from expkit.config.overrides import key_of
from expkit.config.records import SweepConfig
from expkit.config.schema import Config, Tree, leaves, to_tree
from expkit.config.secrets import scrub
from expkit.errors import ExpkitError, InputError, explain
from expkit.runs.folder import REQUEST, RunFolder
from expkit.runs.provenance import code_digest
from expkit.runs.result import Result, Status
from expkit.runs.sweep import Manifest
from expkit.runs.writer import sole_writer
from expkit_launchers.display import Display
from expkit_launchers.jobs import Job, Origin, comparable, plan
from expkit_launchers.local import Outcome, run_job
from expkit_launchers.ranks import Share
from expkit_launchers.stopping import Stop

Asked = tuple[Config, Origin]

_NO_IDENTITY = ("run.dir", "run.dry", "run.status_dir", "sweep.*")
_TIMING_AXES = (*EXECUTION, "data.layout", "run.repeat", "run.probe")


class Sweep:
    """Checks every job, and gives each its folder. Nothing is written until `run`."""

    def __init__(self, folder: RunFolder, asked: list[Asked], in_place: bool) -> None:
        if folder.store.stat(REQUEST):
            raise InputError(
                f"{folder.url} holds a single run; drop -m, or choose another run.dir."
            )
        self.folder, self.settings = folder, asked[0][0].sweep
        self.manifest, self._in_place = Manifest.read(folder) or Manifest(), in_place
        self._shares, machine = _divide(this_machine(), self.settings)
        self._by_overrides = {_gist(each): name for name, each in self.manifest.jobs.items()}
        frozen = {name: folder.child(name).read_tree(REQUEST) for name in self.manifest.jobs}
        self._by_config = {_identity(tree): name for name, tree in frozen.items() if tree}
        self._free = (f"{i}" for i in itertools.count() if f"{i}" not in self.manifest.jobs)
        self.jobs: dict[str, Job] = {}
        self.names = [self._add(request, origin, machine) for request, origin in asked]
        first = to_tree(asked[0][0])
        varying = {key for request, _ in asked for key in differences(first, to_tree(request))}
        for job in self.jobs.values():
            job.cold = any(among(key, _TIMING_AXES) for key in varying)
        shared = set.intersection(*(set(origin.overrides) for _, origin in asked))
        self.labels = {
            name: " ".join(each.lstrip("+") for each in job.origin.overrides if each not in shared)
            for name, job in self.jobs.items()
        }

    def run(self, stop: Stop) -> list[Outcome]:
        with sole_writer(self.folder.store, stop.request):
            self._freeze()
            self.folder.write_status(Status.RUNNING, starting=True)
            self._failed, self._code = False, code_digest()
            status = Status.ERROR
            try:
                if self.settings.parallel == 1:
                    outcomes = {name: self._run(name, stop) for name in self.jobs}
                else:
                    with ThreadPoolExecutor(self.settings.parallel) as pool:
                        ran = pool.map(lambda name: self._run(name, stop), self.jobs)
                        outcomes = dict(zip(self.jobs, ran, strict=True))
                status = overall([outcome.result for outcome in outcomes.values()])
            finally:
                self.folder.write_status(status)
        return [outcomes[name] for name in self.names]

    def _add(self, request: Config, origin: Origin, machine: Machine) -> str:
        identity = _identity(to_tree(request))
        name = self._by_config.get(identity) or self._by_overrides.get(_gist(origin.overrides))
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
        for job in self.jobs.values():
            if not job.finished:
                job.folder.write_tree(REQUEST, to_tree(job.request))
                job.folder.write_status(Status.QUEUED)

    def _run(self, name: str, stop: Stop) -> Outcome:
        job, place = self.jobs[name], list(self.jobs).index(name) + 1
        prefix = f"[{name}] " if self.settings.parallel > 1 else ""
        display = Display(prefix, job.config.trainer.enable_progress_bar)
        title = f"Job {place} of {len(self.jobs)}  {self.labels[name]}".rstrip()
        if job.finished:
            display.say(f"{title}: already complete")
            return Outcome(job.finished)
        if stop.requests or (self._failed and self.settings.fail_fast):
            result = Result(status=Status.QUEUED, folder=job.folder.url)
            return Outcome(result, ExpkitError("It was not started."))
        display.say(f"{title}" if prefix else f"\n{title}")
        if (code := code_digest()) != self._code:
            self._code = code
            display.complain("The code has been edited since the sweep began.")
        share = self._shares.get()
        try:
            outcome = run_job(job, stop, display, share)
        except ExpkitError as error:
            result = Result(status=Status.ERROR, error=str(error), folder=job.folder.url)
            outcome = Outcome(result, error)
        finally:
            self._shares.put(share)
        if outcome.error and outcome.result.status == Status.ERROR:
            self._failed = True
            display.complain(explain(outcome.error))
        return outcome


def overall(results: list[Result]) -> Status:
    statuses = {result.status for result in results}
    if statuses == {Status.COMPLETE}:
        return Status.COMPLETE
    return Status.ERROR if Status.ERROR in statuses else Status.STOPPED


def _identity(request: Tree) -> str:
    return repr([pair for pair in leaves(comparable(request)) if not among(pair[0], _NO_IDENTITY)])


def _gist(overrides: list[str]) -> tuple[str, ...]:
    return tuple(sorted(scrub(it) for it in overrides if not among(key_of(it), _NO_IDENTITY)))


def _divide(machine: Machine, sweep: SweepConfig) -> tuple["queue.Queue[Share]", Machine]:
    """Equal shares for the jobs that run at once, and the machine that each of them sees."""
    shares: queue.Queue[Share] = queue.Queue()
    parts, cores = sweep.parallel, sorted(os.sched_getaffinity(0))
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
