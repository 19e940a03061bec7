"""The entry point of a training run."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property

from lightning import Callback
from lightning.pytorch.loggers.logger import DummyLogger

from expkit import targets
from expkit.config.schema import to_record
from expkit.data.batches import Batch
from expkit.data.loader import Loader
from expkit.data.supply import Supply
from expkit.errors import ExpkitError
from expkit.runs import checkpoints
from expkit.runs.assignment import Assignment, Line
from expkit.runs.folder import CONFIG
from expkit.runs.progress import Progress
from expkit.runs.result import Monitor, Result, Status
from expkit.runs.timeline import Timeline
from expkit.tasks.base import Task
from expkit.tasks.callbacks import accepted
from expkit.training.announcing import Announcer
from expkit.training.assembly import Assembly
from expkit.training.conductor import Conductor
from expkit.training.epoch_ends import AfterEpoch
from expkit.training.evaluating import score, trained_task
from expkit.training.initial_weights import adopt_normalisation, load_initial_weights, read_initial
from expkit.training.logbook import Logbook
from expkit.training.profiling import Profile, exchange_seconds
from expkit.training.saving import Saver
from expkit.training.scoring import Scorer, Stopped
from expkit.training.tally import Tally
from expkit.training.team import Team
from expkit.training.trace import Trace, rewind_traces


def fit(assignment: Assignment, team: Team) -> Result:
    with ExitStack() as stack:
        run = _Run(assignment, team, stack)
        try:
            run.train()
            run.test()
        except Stopped as stop:
            return run.result(Status.STOPPED, str(stop))
        return run.result(Status.COMPLETE)


def fetch_weights(assignment: Assignment, team: Team) -> None:
    """Builds the task once, which leaves the hub's files in the cache for all ranks."""
    Assembly(assignment, team).task()


class _Run:
    def __init__(self, assignment: Assignment, team: Team, stack: ExitStack) -> None:
        self.config = config = assignment.config
        self.team, self.folder, self.stack = team, assignment.folder, stack
        self.assembly = Assembly(assignment, team)
        indexes = self.assembly.indexes
        validates = "val" in indexes and config.trainer.limit_val_batches and not config.run.probe
        self.timeline = Timeline.of(
            config.trainer, len(indexes["train"]), config.data.batch_size, bool(validates)
        )
        self.resumed = checkpoints.latest(self.folder)
        monitor = Monitor(config.run.monitor, config.run.monitor_mode)
        fresh = Progress(batch_size=config.data.batch_size, monitor=monitor)
        self.progress = self.resumed.header.progress if self.resumed else fresh
        if self.progress.monitor.best is None:  # until it has been used, it may be corrected
            self.progress.monitor = monitor
        self.announcer = Announcer(team, self.timeline, self.progress, assignment.result)
        self.trace = Trace(indexes)
        if team.leads:
            rewind_traces(self.folder, self.progress)
        team.gather(None)
        if config.data.trace:
            self.trace.open(self.folder, team.rank, stack)

    def train(self) -> None:
        config, timeline = self.config, self.timeline
        sanity = 0 if self.resumed else config.trainer.num_sanity_val_steps
        supply = self.assembly.train_supply(timeline, self.progress.step)
        validation_supply = self._validation_supply(sanity)
        if config.run.probe != "input":  # which times the fetching from its start
            # Bytes arrive while the model is built, and no fetcher holds a copy of its weights.
            for each in filter(None, (supply, validation_supply)):
                each.start()
        self.task = task = self._task()
        loader = self.assembly.loader(supply, task, training=True)
        conductor = self._conductor(loader)
        if config.run.probe == "input":
            self._record_config(conductor.logbook)
            _probe_input(loader, conductor)
            return
        loader.start()
        validation = self._validation_loader(validation_supply, conductor.scorer)
        self._record_config(conductor.logbook)
        # As in Lightning, users' code finds a logger on every rank, and only rank 0's writes.
        loggers = (conductor.logbook and conductor.logbook.loggers) or [DummyLogger()]
        trainer = self.assembly.trainer(
            [AfterEpoch(conductor.after_epoch), conductor.scorer, *self._callbacks(), conductor],
            loggers,
            max_epochs=timeline.epochs,
            max_steps=timeline.total_steps,
            num_sanity_val_steps=sanity,
            limit_val_batches=1.0 if validation else 0,
            accumulate_grad_batches=config.trainer.accumulate_grad_batches,
            gradient_clip_val=config.trainer.gradient_clip_val,
            gradient_clip_algorithm=config.trainer.gradient_clip_algorithm,
            log_every_n_steps=config.trainer.log_every_n_steps,
            sync_batchnorm=config.trainer.sync_batchnorm,
            detect_anomaly=config.trainer.detect_anomaly,
        )
        batches = _Repeated(loader, config.trainer.accumulate_grad_batches)
        try:
            trainer.fit(task, batches if config.run.probe == "model" else loader, validation)
        except ExpkitError:  # such as a stop or a bad loss; the save under way is still good
            conductor.wait_for_save()
            raise
        except Exception:
            with suppress(Exception):  # which would hide the cause
                conductor.wait_for_save()
            raise
        conductor.wait_for_save()
        self._measure_communication(task)
        if self.progress.step < timeline.total_steps:
            self._note(f"Stopped early, after step {self.progress.step}.")

    def test(self) -> None:
        if "test" not in self.assembly.indexes or self.config.run.probe:
            return
        self.team.gather(None)  # rank 0 has committed the last checkpoint
        splits = ["test", *filter(None, [self.task.reference])]
        del self.task
        best = checkpoints.choose(self.folder)
        scorer = self._scorer("test")
        scorer.step = best.step
        score(self.assembly, trained_task(self.assembly, best, splits), "test", scorer)
        self.progress.metrics |= scorer.metrics

    def result(self, status: Status, reason: str | None = None) -> Result:
        result = self.announcer.current()
        return replace(result, status=status, notes=[*result.notes, *filter(None, [reason])])

    def _task(self) -> Task:
        config, step, total = self.config, self.progress.step, self.timeline.total_steps
        initial = None
        if self.resumed:
            adopt_normalisation(config.model, self.resumed.header.preprocessing)
        elif config.model.init_from:
            initial = read_initial(config.model.init_from, config.storage)
            adopt_normalisation(config.model, initial.preprocessing)
        pretrained = config.model.pretrained
        config.model.pretrained = pretrained and not self.resumed  # no need for the hub then
        task = self.assembly.task(self.timeline)
        config.model.pretrained = pretrained
        if task.monitor and config.run.monitor == config.task.monitor:
            config.run.monitor = self.progress.monitor.name = task.monitor
        if self.resumed:
            self.team.tell(Line(f"Continuing after step {step} of {total}."))
        elif initial:
            classes = task.given.classes if task.has_head else None
            self._note(load_initial_weights(task.network, initial, classes))
            task.weights_loaded()
        return task

    @cached_property
    def _validations_left(self) -> int:
        timeline, first = self.timeline, self.progress.step
        steps = range(first + (self.progress.validated_step == first), timeline.total_steps + 1)
        return sum(map(timeline.validates, steps))

    def _validation_supply(self, sanity: int) -> Supply | None:
        if not self.timeline.has_validation:
            return None
        limit = self.config.trainer.limit_val_batches
        return self.assembly.evaluation_supply("val", self._validations_left, limit, sanity)

    def _validation_loader(self, supply: Supply | None, scorer: Scorer) -> Loader | None:
        if not supply:
            return None
        loader = self.assembly.loader(supply, self.task)
        loader.start()
        limit = self.config.trainer.limit_val_batches
        scorer.reference = self.assembly.reference_loader(self.task, self._validations_left, limit)
        return loader

    def _conductor(self, loader: Loader) -> Conductor:
        config, team, progress = self.config, self.team, self.progress
        logbook = None
        if team.leads:
            logbook = self.stack.enter_context(Logbook(self.folder, config.logger, progress.step))

        def persist() -> None:
            self.trace.flush()
            if logbook:
                logbook.persist()

        saves = config.trainer.enable_checkpointing and not config.run.probe
        return Conductor(
            config,
            team,
            self.timeline,
            progress,
            Tally(progress, self.timeline, loader, team, self.announcer.result.timing),
            self._scorer("val"),
            self.trace,
            self.announcer,
            logbook,
            Saver(self.folder, team, config.checkpoint.keep, persist) if saves else None,
            self.resumed,
        )

    def _scorer(self, split: str) -> Scorer:
        most_bad = self.config.data.max_bad_samples
        return Scorer(split, self.team, self.trace, self.progress.bad_samples, most_bad)

    def _callbacks(self) -> Iterator[Callback]:
        key = "trainer.callbacks"
        yield from accepted(
            filter(None, targets.build(self.config.trainer.callbacks, key).values()), key
        )
        if window := self.config.run.profile_steps:
            yield Profile(window, self.folder, self.team, self.announcer.result.operators)

    def _record_config(self, logbook: Logbook | None) -> None:
        config, result = self.config, self.announcer.result
        self.assembly.settle_input()
        result.caches["decoded"] = "cold" if config.data.decoded_cache_gb else "off"
        if self.team.leads:
            self.folder.write_tree(CONFIG, to_record(config))
        if logbook:
            logbook.describe(to_record(config))
        self.team.tell(config)

    def _measure_communication(self, task: Task) -> None:
        timing = self.announcer.result.timing
        seconds = exchange_seconds(task, self.team)
        steps_per_second = (timing.steady_samples_per_second or 0) / self.config.data.batch_size
        left = max(0.0, 1 - timing.storage_share - timing.decoding_share)
        timing.communication_share = min(seconds * steps_per_second, left)

    def _note(self, text: str) -> None:
        self.announcer.result.notes.append(text)
        self.team.tell(Line(text))


def _probe_input(loader: Loader, conductor: Conductor) -> None:
    timeline, micro_batches = conductor.timeline, conductor.config.trainer.accumulate_grad_batches
    for step in range(timeline.total_steps):
        if step % timeline.steps_per_epoch == 0:
            conductor.begin_epoch()
        for _ in range(micro_batches):
            conductor.end_batch(loader.next(), {})


class _Repeated:
    """The loader's first batch, as if it were every one."""

    def __init__(self, loader: Loader, micro_batches: int) -> None:
        self._loader = loader
        self._steps = (count // micro_batches for count in itertools.count())
        self._batch: Batch | None = None

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        batch = self._batch = self._batch or self._loader.next()
        for step in itertools.islice(self._steps, len(self)):
            yield replace(batch, ticket=batch.ticket._replace(step=step))
