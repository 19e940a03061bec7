"""Users' code that looks at how a strategy runs it."""

import json
import os
import signal
from pathlib import Path

import torch
from lightning import Callback
from torch import nn

from running import wait_until


def spy(name, folder):
    return f"trainer.callbacks.spy={{_target_:spies.{name},folder:{folder}}}"


def seen(folder, rank=0):
    return json.loads((folder / f"seen-{rank}.json").read_text())


class _Spy(Callback):
    def __init__(self, folder):
        self.folder, self.seen = Path(folder), {}

    def on_train_end(self, trainer, task):
        (self.folder / f"seen-{trainer.global_rank}.json").write_text(json.dumps(self.seen))


class Cores(_Spy):
    def on_train_start(self, trainer, task):
        self.seen["cores"] = sorted(os.sched_getaffinity(0))

        def note(layer, inputs, output):
            self.seen["dtype"] = str(output.dtype)
            self.seen["channels_last"] = output.is_contiguous(memory_format=torch.channels_last)

        next(it for it in task.modules() if isinstance(it, nn.Conv2d)).register_forward_hook(note)


class StopAfterOneStep(Callback):
    def on_train_batch_start(self, trainer, *_):
        if os.environ.get("FAULTS", "on") == "on":
            os.kill(os.getpid(), signal.SIGTERM)


class Gate(Callback):
    """Before each of `steps`, rank 1 makes the file `path`, and waits to be stopped."""

    def __init__(self, path, steps):
        self.path, self.steps = Path(path), steps

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_rank == 1 and trainer.global_step in self.steps:
            link = trainer.strategy.cluster_environment.team.link
            self.path.touch()
            wait_until(lambda: link.stop_requested)
            self.path.unlink()


class Diverged(Callback):
    """Gives each rank other weights, before the strategy starts."""

    def setup(self, trainer, task, stage):
        for weight in task.parameters():
            weight.data.add_(trainer.global_rank)


class Xla(_Spy):
    def on_train_batch_start(self, trainer, task, batch, batch_idx):
        import torch_xla
        import torch_xla.debug.metrics as metrics

        counts = (metrics.metric_data(name) for name in ("CompileTime", "TransferFromDeviceTime"))
        self.seen.setdefault("counts", []).append([it[0] if it else 0 for it in counts])
        weight = max(task.parameters(), key=torch.numel)
        moment = trainer.optimizers[0].state.get(weight, {}).get("exp_avg", weight)
        for name, tensor in {"batch": batch["images"], "weight": weight, "moment": moment}.items():
            self.seen[name] = torch_xla._XLAC._get_xla_sharding_spec(tensor)


class PartlyUsed(nn.Module):
    """One layer is never used, one is tied to another, and one sees only bright pictures."""

    def __init__(self, num_classes):
        super().__init__()
        self.head, self.idle, self.tied, self.rare = (nn.Linear(3, num_classes) for _ in range(4))
        self.tied.weight = self.head.weight
        self.tint = nn.Conv2d(3, 3, 1)  # contiguous in both layouts, with strides of its own

    def forward(self, images):
        colours = images.mean((2, 3))
        scores, bright = self.head(colours) + self.tied(colours**2), colours[:, :1] > 0.15
        scores = scores + self.head(self.tint(images).mean((2, 3)))
        return scores + self.rare(colours) * bright if bright.any() else scores
