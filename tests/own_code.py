"""Users' code of the well-behaved kind, for `_target_`."""

import random
from pathlib import Path

import numpy as np
import psutil
import torch
from lightning import Callback, LightningModule
from PIL import ImageOps
from torch import nn
from torch.nn.functional import cross_entropy
from torchmetrics import CatMetric, MetricCollection, SumMetric
from torchmetrics.classification import MulticlassAccuracy, MulticlassRecall

from expkit.errors import BadSample


class Points(torch.utils.data.Dataset):
    """Noisy from all three global generators, in training."""

    def __init__(self, split, train, damaged=(), size=24):
        self.noise, self.damaged = 0.1 * train, damaged if train else ()
        self.points = torch.randn(size if train else int(split.strip("valtes") or 7), 4)

    def __len__(self):
        return len(self.points)

    def __getitem__(self, i):
        if i in self.damaged:
            raise BadSample("it is smudged")
        noise = torch.randn(4) + np.random.randn() + random.random()
        return self.points[i] + self.noise * noise, int(self.points[i, 0] > 0)


class Unsplit(Points):
    def __init__(self, noise=0):
        super().__init__("train", True, size=60)
        self.noise = noise


class Endless(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(int, 1)


class Viewing(nn.Module):
    def __init__(self, num_classes, image_size):
        super().__init__()
        self.convolution = nn.Conv2d(3, 2, 1)
        self.head = nn.Linear(2 * image_size**2, num_classes)

    def forward(self, images):
        return self.head(self.convolution(images).view(len(images), -1))


class Lit(LightningModule):
    """It uses its weights outside `forward`, and keeps state in every place that Lightning has."""

    def __init__(self, inputs=4, num_classes=2, schedule="steps"):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, num_classes) / inputs)
        self.schedule, self.epochs_done, self.batches_done, self.seen = schedule, 0, 0, []
        self.accuracy = MulticlassAccuracy(num_classes, average="micro")

    def forward(self, inputs):
        return inputs.flatten(1) @ self.weight

    def training_step(self, batch):
        inputs, labels = batch
        loss = cross_entropy(inputs.flatten(1) @ self.weight, labels)
        self.log("mean_input", inputs.mean())
        if self.global_step % 2:
            self.log("odd_step", self.global_step)
        return {"loss": loss, "count": 1}

    def on_train_batch_end(self, outputs, batch, batch_idx):
        self.batches_done += outputs["count"]

    def on_train_epoch_end(self):
        self.epochs_done += 1
        self.log_dict({"epochs_done": self.epochs_done, "last_epoch": self.current_epoch})

    def validation_step(self, batch, batch_idx):
        logits = self(batch[0])
        self.accuracy.update(logits, batch[1])
        self.log_dict({"val_loss": cross_entropy(logits, batch[1]), "val_acc": self.accuracy})

    def on_validation_epoch_end(self):
        self.log("batches_done", self.batches_done)

    def test_step(self, batch, batch_idx):
        self.log("test_answer", 42)

    def on_save_checkpoint(self, checkpoint):
        checkpoint["counts"] = self.epochs_done, self.batches_done

    def on_load_checkpoint(self, checkpoint):
        self.epochs_done, self.batches_done = checkpoint["counts"]

    def configure_optimizers(self):
        optimizer, kinds = torch.optim.SGD(self.parameters(), 0.5, 0.9), torch.optim.lr_scheduler
        if self.schedule == "steps":
            chosen = {"scheduler": kinds.MultiStepLR(optimizer, [2, 9], 0.5), "interval": "step"}
        else:  # no loss is ever good enough, so it cuts at each epoch but the first
            plateau = kinds.ReduceLROnPlateau(optimizer, factor=0.5, patience=0, threshold=0.999)
            chosen = {"scheduler": plateau, "monitor": "val_loss"}
            if self.schedule == "step_plateau":
                plateau.factor, plateau.threshold_mode = 0.9, "abs"
                chosen |= {"monitor": "mean_input", "interval": "step", "frequency": 2}
        return {"optimizer": optimizer, "lr_scheduler": chosen}


class Gathering(Lit):
    """It adds things up by itself, over a validation and over an epoch of training."""

    def __init__(self, schedule="steps"):
        super().__init__(schedule=schedule)
        self.outputs, self.totals = {"labels": []}, {"rows": torch.zeros(())}
        self.trained_on, self.inputs = SumMetric(), CatMetric()
        self.pair = MetricCollection([MulticlassAccuracy(2), MulticlassRecall(2)])

    def training_step(self, batch):
        self.trained_on.update(len(batch[0]))
        self.log("trained_on", self.trained_on)
        self.inputs.update(batch[0][:, 0])
        self.pair.update(self(batch[0]), batch[1])
        return super().training_step(batch)

    def on_train_epoch_end(self):
        self.log_dict(self.pair.compute() | {"kept": len(self.inputs.compute())})
        self.pair.reset()
        self.inputs.reset()

    def validation_step(self, batch, batch_idx):
        super().validation_step(batch, batch_idx)
        self.outputs["labels"].append(batch[1])
        self.totals["rows"] += len(batch[1])

    def on_validation_epoch_end(self):
        self.log_dict({"listed": len(torch.cat(self.outputs["labels"])), **self.totals})


class Frozen(Lit):
    def configure_gradient_clipping(self, optimizer, *_, **__):
        self.weight.grad.zero_()


class ByHand(Lit):
    automatic_optimization = property(lambda self: False)


class Counter(Callback):
    def __init__(self, keep=None):
        self.state = {"batches": torch.zeros(()), "kept": keep}

    def on_train_batch_end(self, trainer, task, *_):
        self.state["batches"] += 1
        task.log("counted", self.state["batches"].clone())

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


class HookCounter(Callback):
    batches = 0

    def on_train_batch_end(self, trainer, task, *_):
        self.batches += 1
        task.log("hook_counted", self.batches)

    def on_save_checkpoint(self, trainer, task, checkpoint):
        assert checkpoint["global_step"] == self.batches and checkpoint["state_dict"]
        checkpoint["batches"] = self.batches

    def on_load_checkpoint(self, trainer, task, checkpoint):
        self.batches = checkpoint["batches"]


class SometimesInvert:
    def __call__(self, image):
        return ImageOps.invert(image) if random.random() + torch.rand(()) < 1 else image


class Recorder(Callback):
    """Saves the first weights and every training batch."""

    def __init__(self, file):
        self.file, self.batches = Path(file), []

    def on_train_start(self, trainer, task):
        self.weights = {name: it.clone() for name, it in task.state_dict().items()}

    def on_train_batch_start(self, trainer, task, batch, batch_idx):
        self.batches.append(batch.tensors)

    def on_train_end(self, trainer, task):
        torch.save((self.weights, self.batches), self.file)


class NoKernels(Callback):
    """Lets torch.compile trace and split the graphs, and then run them as they are."""

    def setup(self, *_, **__):
        torch.compiler.set_stance(force_backend="aot_eager")


class MountKiller(Callback):
    """In the third step, kills the gcsfuse that the launcher started for this run."""

    def __init__(self, launcher, run):
        self.launcher, self.config = launcher, f"{run}/logs/gcsfuse.yaml"

    def on_train_batch_start(self, trainer, *_):
        if (trainer.global_step, trainer.global_rank) == (2, 0):
            ours = psutil.Process(self.launcher).children(recursive=True)
            (mount,) = (it for it in ours if it.name() == "gcsfuse" and self.config in it.cmdline())
            mount.kill()


SMALL_DINO = ["task=dino", "task.hidden_dim=16", "task.bottleneck_dim=8", "task.out_dim=12"]
SMALL_DINO += ["task.views.local_views=2", "task.knn_neighbours=3"]
