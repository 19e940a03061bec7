"""Users' code that misbehaves on cue, for `trainer.callbacks` and `model._target_`."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import torch
from lightning import Callback


def at_step(action, step, rank=0, during="train"):
    """The override that makes one rank do `action` in that step, or in the validation after it."""
    args = f"action:{action},step:{step},rank:{rank},during:{during}"
    return f"trainer.callbacks.fault={{_target_:faults.Fault,{args}}}"


class Fault(Callback):
    """Acts only while the environment has FAULTS=on, so that a resume can pass the same step."""

    def __init__(self, action, step, rank, during):
        self.action, self.cue = action, (during, step, rank)

    def on_train_batch_start(self, trainer, task, *_):
        self.act("train", trainer, task)

    def on_validation_batch_start(self, trainer, task, *_):
        self.act("val", trainer, task)

    def on_before_optimizer_step(self, trainer, task, optimizer):
        self.act("update", trainer, task)

    def act(self, during, trainer, task):
        armed = os.environ.get("FAULTS", "on") == "on"
        if armed and (during, trainer.global_step, trainer.global_rank) == self.cue:
            getattr(self, self.action)(task)

    def peek(self, task):
        print(next(task.parameters()).sum().item())

    def fail(self, task):
        raise RuntimeError("the planted fault")

    def die(self, task):
        os.kill(os.getpid(), signal.SIGKILL)

    def die_unnoticed(self, task):
        """Its keeper gets no turn for a second, as on a busy machine."""
        subprocess.Popen(["sh", "-c", f"sleep 1; kill -CONT {os.getppid()}"])
        os.kill(os.getppid(), signal.SIGSTOP)
        self.die(task)

    def slow_saves_then_fail(self, task):
        """The next save takes a second to reach the disk, and the next step fails."""
        fsync = os.fsync

        def slow(descriptor):
            os.fsync = fsync
            time.sleep(1)
            fsync(descriptor)

        os.fsync = slow
        during, step, rank = self.cue
        self.action, self.cue = "fail", (during, step + 1, rank)

    def terminate(self, task):
        os.kill(os.getpid(), signal.SIGTERM)

    def enough(self, task):
        task.trainer.should_stop = True

    def hang(self, task):
        print("hanging", flush=True)
        time.sleep(3600)

    def exhaust(self, task):
        torch.empty(1 << 50)

    def poison(self, task):
        next(task.parameters()).data.fill_(float("nan"))

    def poison_gradient(self, task):
        next(task.parameters()).grad.fill_(float("nan"))


class Census(Callback):
    """Writes how many numbers of the weights and of the optimizer's state this rank holds."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def on_train_end(self, trainer, task):
        def held(tensors):
            return sum(getattr(it, "to_local", lambda it=it: it)().numel() for it in tensors)

        moments = [state["exp_avg"] for state in trainer.optimizers[0].state.values()]
        counts = {
            "whole": sum(weight.numel() for weight in task.parameters()),
            "weights": held(task.parameters()),
            "moments": held(moments),
        }
        (self.folder / f"{trainer.global_rank}.json").write_text(json.dumps(counts))


def noisy_net(num_classes):
    """With BatchNorm and dropout, whose state and randomness a resume must get right."""
    nn = torch.nn
    blocks = [
        nn.Sequential(nn.Conv2d(inputs, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.2))
        for inputs in (3, 8)
    ]
    pooling = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*blocks, *pooling, nn.Linear(8, num_classes))
