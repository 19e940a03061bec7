"""Stage, create, follow, delete and collect; and again, if the machine was lost."""

import contextlib
import time
from dataclasses import replace
from pathlib import Path

from expkit.config.schema import to_tree
from expkit.errors import ExpkitError, InputError
from expkit.runs import checkpoints
from expkit.runs.folder import CONFIG, METRICS, PROVENANCE, REQUEST, RESULT, RunFolder
from expkit.runs.lease import DESK, RELEASED, Lease, collect, has_lost_a_host
from expkit.runs.provenance import record_launch
from expkit.runs.result import Result, Status
from expkit.runs.writer import sole_writer
from expkit_launchers.cloud import following
from expkit_launchers.cloud.following import Watch
from expkit_launchers.cloud.order import ORDER, Order, orders_for
from expkit_launchers.cloud.preflight import preflight
from expkit_launchers.cloud.releasing import release, release_lease, sharers_of, vacate
from expkit_launchers.cloud.service import Body, Refused, Rental, Unavailable
from expkit_launchers.display import Display
from expkit_launchers.jobs import Job
from expkit_launchers.local import Outcome, resume_command
from expkit_launchers.stopping import Stop

DETACHED = "detached"
_COLLECT_ROUNDS = 12
_CONTINUED = (CONFIG, METRICS, RESULT, PROVENANCE, "checkpoints/", "index/", "logs/", "trace/")


def prepare(parties: list[list[Job]]) -> None:
    """Checks every machine, and packs the code once, before any machine is asked for."""
    checked = set()
    for party, order in zip(parties, orders_for(parties), strict=True):
        order.request(order.rental(order.hardware.zones[0]), party)
        subject = repr([(it.hardware, it.storage, it.dataset) for it in order.configs])
        if subject not in checked:
            preflight(order.configs, order.service)
            checked.add(subject)
        for job in party:
            job.code = order.code
            if busy := sharers_of(_in_bucket(job)):
                raise InputError(
                    f"{job.folder.url} shares a machine with {busy[0].url}, which is queued or "
                    "running. Wait for that, or end it with `expkit stop`."
                )
            own = job.origin.config_dir and Path(job.origin.config_dir).resolve()
            if own and not own.is_relative_to(Path.cwd()) and any(own.rglob("*.py")):
                raise InputError(
                    f"{own} is not sent to the hosts; start in a folder that holds it."
                )


def _in_bucket(job: Job) -> RunFolder:
    return RunFolder.at(job.remote or job.folder.url, job.request.storage)


def run_rented(party: list[Job], stop: Stop, display: Display) -> list[Outcome]:
    runs = list(map(_in_bucket, party))
    folders = {it.url: it for it in [*(job.folder for job in party), *runs]}
    with contextlib.ExitStack() as stack:
        for folder in folders.values():
            stack.enter_context(sole_writer(folder.child(DESK).store, stop.request))
        return _Tenancy(party, runs, stop, display).run()


class _Tenancy:
    def __init__(self, party: list[Job], runs: list[RunFolder], stop: Stop, display: Display):
        assert party[0].code
        self.all = self.open = list(zip(party, runs, strict=True))
        self.stop, self.display = stop, display
        self.order = Order([job.request for job in party], party[0].code)
        self.hardware, self.service = self.order.hardware, self.order.service
        self._rounds, self._exists = 0, False
        self._boot_log: str | None = None

    def run(self) -> list[Outcome]:
        self._end_earlier()
        try:
            self._stage()
            self.display.say(self.order.describe())
            ending = self._keep_a_machine()
        except ExpkitError as error:
            return [self._close(job, run, error) for job, run in self.all]
        if ending == DETACHED:
            return [self._leave(job, run) for job, run in self.all]
        return [self._close(job, run, ending) for job, run in self.all]

    def _end_earlier(self) -> None:
        """At most one machine has a job: one whose launcher died is deleted first."""
        leases = {lease.name: (lease, run) for _, run in self.all if (lease := Lease.read(run))}
        for lease, run in leases.values():
            if not lease.closed:
                release_lease(lease, run, self.display.say)

    def _stage(self) -> None:
        order, store = self.order, self.all[0][1].store
        if not store.stat(order.code_url):
            store.write(order.code_url, order.code.data)
        for job, run in self.all:
            for folder in (run, job.folder):
                if folder.written_status() == Status.COMPLETE:  # but not of the longer request
                    folder.write_status(Status.STOPPED)
            job.folder.write_tree(REQUEST, to_tree(job.request))
            if job.remote and not Lease.read(job.folder) and checkpoints.latest(job.folder):
                for name in job.folder.store.list().names:  # it began on this machine
                    if name.startswith(_CONTINUED):
                        run.store.put(name, job.folder.store.url_of(name))
            there = replace(job.request.run, dir=run.url)
            run.write_tree(REQUEST, to_tree(replace(job.request, run=there)))
            record_launch(run, vars(job.origin))

    def _keep_a_machine(self) -> str:
        restarts, progress = 0, self._progress()
        while True:
            ending = self._try_zones()
            if ending == DETACHED:
                return ending
            self.open = [pair for pair in self.open if self._is_open(pair[1], ending)]
            silent = any(has_lost_a_host(run) for _, run in self.open)
            if not self.open or not (silent or ending in (following.LOST, following.PREEMPTED)):
                return ending
            if self.stop.requests or time.time() > self.order.deadline:
                return following.STOPPED if self.stop.requests else following.DEADLINE
            before, progress = progress, self._progress()
            restarts = restarts + 1 if progress == before else 1
            if restarts > self.hardware.max_restarts:
                raise ExpkitError(
                    f"The machine was lost {restarts} times without progress, which is over "
                    f"hardware.max_restarts. To go on: {resume_command(self.open[0][0].folder)}"
                )
            how = following.PREEMPTED if ending == following.PREEMPTED else following.LOST
            self.display.say(f"The machine was {how}. The job continues on a new one.")

    def _is_open(self, run: RunFolder, ending: str) -> bool:
        """A fault in the user's code is final, but a preemption may have killed a process."""
        status = run.written_status()
        if status == Status.ERROR:
            killed = "killed" in ((run.result() or Result()).error or "")
            return has_lost_a_host(run) or (killed and ending == following.PREEMPTED)
        return status != Status.COMPLETE

    def _progress(self) -> list[int]:
        saved = (checkpoints.latest(run) for _, run in self.open)
        return [checkpoint.step if checkpoint else 0 for checkpoint in saved]

    def _try_zones(self) -> str:
        zones = self.hardware.zones
        for number, zone in enumerate(zones, 1):
            if self.stop.requests:
                break
            try:
                return self._use(self.order.rental(zone))
            except Unavailable as error:
                if number == len(zones):
                    raise ExpkitError(f"{zone}: {error}") from None
                self.display.say(f"{zone}: {error}")
        return following.STOPPED

    def _use(self, rental: Rental) -> str:
        jobs, runs = [job for job, _ in self.open], [run for _, run in self.open]
        place = RunFolder.at(self.order.place(rental), runs[0].storage)
        body = self.order.request(rental, jobs)
        listed = [{"run": run.url, "cold": job.cold} for job, run in self.open]
        place.write_json(ORDER, {"jobs": listed, "fail_fast": jobs[0].request.sweep.fail_fast})
        for job, run in self.open:  # on record before it exists
            for folder in {it.url: it for it in (run, job.folder)}.values():
                self._lease(rental, run).write(folder)
                folder.write_status(Status.QUEUED)
        hosts = f", {rental.nodes} hosts" * (rental.nodes > 1)
        self.display.say(
            f"Asking for {rental.name} ({self.hardware.machine_type}{hosts}) in {rental.zone}."
        )
        watch = Watch(self.order, rental, place, runs, self.display)
        self._exists = True
        try:
            self._create(rental, body)
            if self.hardware.detach and not self.stop.requests:
                return DETACHED
            ending = watch.until_end(self.stop, self._collect_sometimes)
        except BaseException:
            self._release(watch)
            raise
        self._release(watch)
        self._vacate(watch)
        return ending

    def _create(self, rental: Rental, body: Body) -> None:
        try:
            self.service.create(rental, body)
        except Unavailable:
            raise
        except Refused as error:
            if "already exists" in str(error):  # a reply was lost: nobody else has this name
                return
            # Nothing runs, and asking about a wrong zone or without a role would fail for ever.
            # If it was only the wait that was refused, the machine reads this and deletes itself.
            with contextlib.suppress(ExpkitError):
                place = RunFolder.at(self.order.place(rental), self.all[0][1].storage)
                place.store.write(RELEASED, b"")
            with contextlib.suppress(ExpkitError):
                self.service.delete(rental)
            self._exists = False
            raise

    def _release(self, watch: Watch) -> None:
        most = max(3, self.stop.requests + 1)  # presses of Ctrl-C
        if self._exists:
            say, stop = self.display.say, self.stop
            release(self.service, watch.rental, watch.place, say, lambda: stop.requests >= most)
        self._exists = False

    def _vacate(self, watch: Watch) -> None:
        watch.relay()
        self.display.say(f"{watch.rental.name} is deleted.")
        for run in watch.runs:
            vacate(run)
        for name, word in watch.words().items():
            if word == following.FAILED and name != "ended-0.txt":  # host 0's has been shown
                log = watch.place.store.get(f"boot-{name[len('ended-') : -len('.txt')]}.log")
                self._boot_log = (log or b"").decode(errors="replace")[-4000:]

    def _lease(self, rental: Rental, run: RunFolder) -> Lease:
        hardware = self.hardware
        return Lease(
            cloud=hardware.cloud or "",
            project=self.service.project,
            zone=rental.zone,
            name=rental.name,
            nodes=rental.nodes,
            endpoint=hardware.endpoint,
            expiry=self.order.expiry,
            place=self.order.place(rental),
            run=run.url,
            storage_endpoint=run.storage.endpoint,
        )

    def _collect_sometimes(self) -> None:
        self._rounds += 1
        for job, run in self.open:
            if job.remote and self._rounds % _COLLECT_ROUNDS == 1:
                collect(run, job.folder)

    def _leave(self, job: Job, run: RunFolder) -> Outcome:
        watching = resume_command(run).replace("resume", "status", 1)
        self.display.say(f"Detached. To see how it stands, from any machine: {watching}")
        return Outcome(Result(status=Status.QUEUED, folder=job.folder.url))

    def _close(self, job: Job, run: RunFolder, ending: str | ExpkitError) -> Outcome:
        """Leaves a true status in the job's folders, now that its machine is gone."""
        text, status = run.store.get(RESULT), run.written_status()
        result = Result.from_json(text, run.store.url_of(RESULT)) if text else Result()
        is_open = any(run is other for _, other in self.open)
        if status == Status.COMPLETE:  # whatever went wrong with its machine afterwards
            result.status = status
        elif is_open and isinstance(ending, ExpkitError):
            result.status, result.error = Status.ERROR, str(ending)
        elif is_open and ending == following.FAILED:
            result.status, result.error = Status.ERROR, "Another host failed to start."
        elif is_open:
            result.status, result.error = Status.STOPPED, None
        else:
            result.status = status or Status.ERROR
        run.write_result(result)
        run.write_status(result.status)
        collect(run, job.folder)
        for folder in (run, job.folder):
            if lease := Lease.read(folder):
                replace(lease, closed=not self._exists).write(folder)
        result.folder = job.folder.url
        if job.remote and result.status == Status.COMPLETE:
            self.display.say(f"Collected into {job.folder.url}")
        if isinstance(ending, ExpkitError) and is_open:
            return Outcome(result, ending)
        if result.status == Status.ERROR:
            return Outcome(result, ExpkitError(result.error or "It failed.", self._boot_log))
        if result.status == Status.STOPPED:
            late = f" at its deadline (hardware.timeout_min={self.hardware.timeout_min:g})"
            why = late * (ending == following.DEADLINE)
            again = resume_command(job.folder)
            return Outcome(result, ExpkitError(f"Stopped{why}. To continue: {again}"))
        return Outcome(result)
