"""Decides what follows each step: pooling, validation, a checkpoint, or the end."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch.distributed as dist
from lightning import Callback, LightningModule, Trainer

from expkit import seeds
from expkit.config.schema import Config
from expkit.config.settle import max_seconds
from expkit.data.batches import Batch
from expkit.data.seeding import reseed
from expkit.errors import suggest
from expkit.runs.checkpoints import Checkpoint, Header
from expkit.runs.progress import Progress
from expkit.runs.timeline import Timeline
from expkit.tasks import logged
from expkit.tasks.base import Sums, Task
from expkit.training import lightning_loop, metric_state, state
from expkit.training.announcing import Announcer
from expkit.training.averaging import Average
from expkit.training.epoch_ends import end_epoch_late
from expkit.training.logbook import Logbook
from expkit.training.saving import Saver
from expkit.training.scoring import Refused, Scorer, Stopped, as_tensors, note_bad_samples
from expkit.training.tally import Tally
from expkit.training.team import Team
from expkit.training.trace import Trace

STOP, SAVE, END = "stop", "save", "end"  # a stopped run can continue; an ended one is complete


@dataclass(eq=False)
class Conductor(Callback):
    config: Config
    team: Team
    timeline: Timeline
    progress: Progress
    tally: Tally
    scorer: Scorer
    trace: Trace
    announcer: Announcer
    logbook: Logbook | None  # on rank 0
    saver: Saver | None
    resumed: Checkpoint | None

    def __post_init__(self) -> None:
        self._average: Average | None = None
        self._task: Task | None = None  # none under run.probe=input
        self._put_off: set[str] | None = None  # wishes that wait for the epoch's last hooks
        self._ending = False  # a user's hook has set `should_stop`
        self._saved_step = self.progress.step
        self._saved_at = self._began = time.monotonic()

    @property
    def out_of_patience(self) -> bool:
        patience = self.config.run.patience
        return bool(patience and self.progress.validations_since_best >= patience)

    def on_fit_start(self, trainer: Trainer, task: LightningModule) -> None:
        assert isinstance(task, Task)
        self._trainer, self._task = trainer, task
        if self.config.optimizer.ema_decay:
            self._average = Average(task, self.config.optimizer.ema_decay)
        if not self.resumed:
            return
        lightning_loop.wind_to(trainer, self.progress.step, self.timeline.steps_per_epoch)
        state.restore(self.resumed, trainer, self._average)
        metric_state.restore(self.resumed, task, self.team)
        step = self.progress.step
        trainer.callback_metrics.update(as_tensors(self.progress.metrics))
        # It was stopped in mid-validation, or has been made shorter.
        if self.timeline.validates(step) and self.progress.validated_step != step:
            if self.timeline.ends_epoch(step):
                epoch = len(self.progress.epochs) - 1
                end_epoch_late(trainer, epoch, lambda: self._follow_up(set()))
                self.after_epoch()
            else:
                self._follow_up(set())
        trainer.should_stop = self.out_of_patience

    def on_train_epoch_start(self, trainer: Trainer, task: LightningModule) -> None:
        self.begin_epoch()

    def on_train_batch_start(
        self, trainer: Trainer, task: LightningModule, batch: Batch, batch_idx: int
    ) -> None:
        place = (batch.ticket.step, batch.ticket.first_slot)  # which names rank and micro-batch
        reseed(seeds.derive(self.config.seed, "model", *place), self.team.device)
        assert isinstance(task, Task)
        task.logged.weight = batch.samples

    def on_before_optimizer_step(self, trainer: Trainer, task: Any, optimizer: Any) -> None:
        self.tally.step.settings = {"lr": float(optimizer.param_groups[0]["lr"]), **task.scheduled}

    def on_train_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Batch, batch_idx: int
    ) -> None:
        assert isinstance(task, Task)
        task.after_batch(outputs, batch, batch_idx)
        self.tally.step.own = logged.merged([self.tally.step.own, task.logged.take()])
        self.end_batch(batch, outputs["sums"])

    def on_validation_start(self, trainer: Trainer, task: LightningModule) -> None:
        # Rank 0's statistics are the ones that a checkpoint keeps. XLA's are global already.
        if self.team.world > 1 and task.device.type != "xla":
            for buffer in task.buffers():
                dist.broadcast(buffer, 0)

    def after_epoch(self) -> None:
        wishes, self._put_off = self._put_off, None
        if wishes is None:
            return
        assert self._task
        self._task.logged.end_epoch()
        parts = self.team.gather(logged.plain(self._task.logged.take()))
        if figures := logged.means(logged.merged(parts)):
            self.progress.metrics |= figures
            self._log(self.progress.step - 1, figures)
        self._grant(wishes)

    def wait_for_save(self) -> None:
        if self.saver:
            self.saver.wait()

    def begin_epoch(self) -> None:
        self.announcer.begin()
        self.tally.restart_clock()

    def end_batch(self, batch: Batch, sums: Sums) -> None:
        tally, timeline = self.tally, self.timeline
        tally.add(batch, sums)
        self.team.link.beat()
        if self._task and self._trainer.should_stop:  # put off until the step is whole
            self._ending, self._trainer.should_stop = True, False
        if len(tally.step.ids) < self.config.trainer.accumulate_grad_batches:
            return
        self.trace.write("train", batch.ticket.step, np.concatenate(tally.step.ids))
        due = tally.end_step()
        done, every = tally.steps_done, self.config.checkpoint.every_steps
        if self._average:
            self._average.update(done)
        wishes = {SAVE} if timeline.ends_epoch(done) or (every and done % every == 0) else set()
        wishes |= {END} if self._ending else set()
        alone_and_stopping = self.team.world == 1 and self.team.link.stop_requested
        if self._task and lightning_loop.has_step_plateau(self._trainer):
            due = True  # it reads this step's figures
        if due or wishes or timeline.validates(done) or alone_and_stopping:
            self._follow_up(self._pool(wishes))

    def _pool(self, wishes: set[str]) -> set[str]:
        config, now = self.config, time.monotonic()
        limit = config.trainer.max_time
        if self.team.link.stop_requested or (limit and now - self._began > max_seconds(limit)):
            wishes.add(STOP)
        overdue = now - self._saved_at > 60 * config.checkpoint.every_minutes
        if overdue and not config.checkpoint.every_steps:
            wishes.add(SAVE)
        if self.saver:
            self.saver.check()
        pooled = self.tally.pool(wishes, str(config.hardware.precision))
        note_bad_samples(self.progress.bad_samples, pooled.bad, config.data.max_bad_samples)
        for step, row in pooled.rows.items():
            if (step + 1) % config.trainer.log_every_n_steps == 0:
                self._log(step, row)
        if self._task:
            self._trainer.callback_metrics.update(as_tensors(self.progress.metrics))
        self.announcer.advance()
        return pooled.wishes

    def _follow_up(self, wishes: set[str]) -> None:
        step = self.progress.step
        validates = self.timeline.validates(step) or (
            END in wishes and self.timeline.has_validation
        )
        if validates:
            if STOP in wishes or not self._validate():
                wishes.add(STOP)  # a resume will validate first
            elif self.progress.monitor.step == step:
                wishes.add(SAVE)
            if self.out_of_patience or self._trainer.should_stop:
                wishes.add(END)
        whole = not validates or self.progress.validated_step == step
        if self._task and whole:
            in_epoch = (step - 1) % self.timeline.steps_per_epoch + 1
            lightning_loop.step_plateau_schedulers(self._trainer, in_epoch)
        if self._task and self.timeline.ends_epoch(step) and whole:
            self._put_off = wishes
        else:
            self._grant(wishes)
        if END in wishes:
            self._trainer.should_stop = True

    def _grant(self, wishes: set[str]) -> None:
        step = self.progress.step
        if self.logbook:
            self.logbook.write_held()
        if self.timeline.ends_epoch(step) or self.progress.validated_step == step:
            self.announcer.milestone()
        if self.timeline.validates(step):
            self.tally.restart_clock()
        if self.saver and (wishes or step == self._saved_step):
            self._save(self.saver)
        if STOP in wishes:
            raise Stopped(f"Stopped after step {step} of {self.timeline.total_steps}.")

    def _validate(self) -> bool:
        """Returns whether it ran to its end."""
        progress, began = self.progress, time.perf_counter()
        self.scorer.step = progress.step
        try:
            with self._average.in_place_of_weights() if self._average else nullcontext():
                lightning_loop.validate_now(self._trainer)
            metrics, name = self.scorer.metrics, progress.monitor.name
            if name not in (known := [*metrics, *progress.metrics]):
                advice = suggest(name, known)
                raise Refused(f"run.monitor={name} is no metric of this task. {advice}")
        except Stopped:
            return False
        except Exception as error:
            if isinstance(error, Refused) or self.team.world == 1:  # the training was sound
                self._grant({SAVE})
                self.wait_for_save()
            raise
        progress.note_validation(metrics)
        progress.epochs[-1].validation_seconds += time.perf_counter() - began
        self._log(progress.step - 1, metrics)
        return True

    def _save(self, saver: Saver) -> None:
        began, task = time.perf_counter(), self._trainer.lightning_module
        assert isinstance(task, Task)
        tensors, values = state.collect(self._trainer, self._average)
        tensors |= metric_state.collect(task, self.team)
        network = f"{task.network_name}."
        header = Header(self.progress, task.given.classes, task.preprocessing(), network, values)
        masks = {state.WEIGHTS + name for name, it in task.named_buffers() if it.ndim > 1}
        saver.save({} if self.progress.step == self._saved_step else tensors, header, masks)
        if self.logbook:
            self.logbook.move_logger_files()
        self._saved_step, self._saved_at = self.progress.step, time.monotonic()
        self.announcer.result.timing.checkpoint_seconds += time.perf_counter() - began

    def _log(self, step: int, row: dict[str, float]) -> None:
        if self.logbook:
            self.logbook.add(step, step // self.timeline.steps_per_epoch, row)
