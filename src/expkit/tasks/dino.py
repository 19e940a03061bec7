"""DINO: a student learns to match, from any view, what its own moving average makes of another."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from expkit.config.fields import AUTO
from expkit.config.tasks.dino import DinoConfig
from expkit.data.batches import Batch, View
from expkit.data.index import UNLABELLED
from expkit.data.pictures.multicrop import MultiCrop
from expkit.errors import InputError
from expkit.models.building import build_network
from expkit.models.dino_head import DinoHead
from expkit.models.parts import local_part
from expkit.tasks import ranks
from expkit.tasks.base import Columns, Setup, Sums, Task
from expkit.tasks.neighbours import Embeddings, effective_rank, knn_accuracy
from expkit.tasks.optimizing import build_optimizer, clip_each, cosine
from expkit.tasks.pixels import Pixels


class Dino(Task):
    network_name = "teacher"
    onnx_output = "embedding"
    has_head = False
    centre: Tensor

    def __init__(self, given: Setup) -> None:
        super().__init__(given)
        assert isinstance(given.task, DinoConfig)
        self.recipe = recipe = given.task
        self.student = build_network(
            given.model,
            num_classes=0,
            image_size=given.dataset.image_size,
            any_size=True,
            drop_path_rate=recipe.drop_path or None,
        )
        self.pixels = Pixels(given, self.student)
        self._settle_views()
        self.student_head = DinoHead(
            self._width(),
            recipe.hidden_dim,
            recipe.bottleneck_dim,
            recipe.out_dim,
            recipe.norm_last_layer,
        )
        self.teacher, self.teacher_head = _teacher(self.student), _teacher(self.student_head)
        self.register_buffer("centre", torch.zeros(recipe.out_dim))
        self._seen: list[Tensor] = []  # by micro-batch: the sum of teacher logits, then their count
        self._bank, self._queries = Embeddings(), Embeddings()
        labelled = [(it.labels != UNLABELLED).any() for it in given.indexes.values()]
        train = given.indexes.get("train")
        if train and len(train.classes) > 1 and all(labelled):
            self.reference = recipe.reference_split
        self.monitor = None if self.reference else "val/effective_rank"

    @property
    def peak_rate(self) -> float:
        meant_for = self.recipe.lr_batch_size
        return super().peak_rate * (self.given.batch_size / meant_for if meant_for else 1)

    def weights_loaded(self) -> None:
        self.student.load_state_dict(self.teacher.state_dict())

    def view(self, training: bool) -> View:
        return MultiCrop(self.recipe.views) if training else self.pixels.eval_view

    def preprocessing(self) -> dict[str, Any]:
        return self.pixels.description

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Fused SGD cannot take in the last layer late, and a fused step unscales after clipping.
        if self.given.optimizer.momentum or self.trainer.precision == "16-mixed":
            return build_optimizer(self.given.optimizer, self, may_fuse=False)
        return super().configure_optimizers()

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        recipe, optimizer, timeline = self.recipe, self.given.optimizer, self.given.timeline
        assert timeline
        self._epoch = batch.ticket.step // timeline.steps_per_epoch
        elapsed, warmup = batch.ticket.step / timeline.total_steps, recipe.temperature_warmup_epochs
        warm = self._epoch / max(warmup - 1, 1) if self._epoch < warmup else 1
        first, last = recipe.first_teacher_temperature, recipe.teacher_temperature
        self.scheduled = {
            "weight_decay": cosine(optimizer.weight_decay, recipe.final_weight_decay, elapsed),
            "teacher_momentum": cosine(recipe.teacher_momentum, 1, elapsed),
            "teacher_temperature": first + (last - first) * warm,
        }
        for group in self.trainer.optimizers[0].param_groups:
            if optimizer.decay_all or group["params"][0].ndim > 1:
                group["weight_decay"] = self.scheduled["weight_decay"]

    def training_sums(self, batch: Batch) -> Sums:
        weights, count = batch["weights"], len(batch["weights"])
        large, *small = (
            self.pixels(views.transpose(0, 1).flatten(0, 1))
            for views in (batch["global_views"], batch["local_views"])
            if views.shape[1]
        )
        with torch.no_grad():
            taught = self._logits(self.teacher_head(self.teacher(large)), count)
            total = (taught * weights[:, None]).sum((0, 1))
            self._seen.append(torch.cat([total, 2 * weights.sum()[None]]))
            targets = ((taught - self.centre) / self.scheduled["teacher_temperature"]).softmax(-1)
        features = torch.cat([self.student(views) for views in (large, *small)])
        logits = self._logits(self.student_head(features), count)
        guesses = (logits / self.recipe.student_temperature).log_softmax(-1)
        # Each target meets every view's guess but its own view's.
        others = guesses.sum(0) - guesses[:2]
        loss = -(targets * others).sum((0, 2)) / (2 * (len(guesses) - 1))
        entropy = torch.special.entr(targets).sum(2).mean(0)
        figures = {"loss": loss, "teacher_entropy": entropy, "divergence": loss.detach() - entropy}
        return {name: (values * weights).sum() for name, values in figures.items()}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self._epoch < self.recipe.freeze_last_layer_epochs:
            self.student_head.last.zero_grad()  # without a gradient there is no decay either
        if self.recipe.clip_each:
            clip_each(optimizer, self.recipe.clip_each)

    def optimizer_step(self, *args: Any, **named: Any) -> None:
        super().optimizer_step(*args, **named)
        with torch.no_grad():
            teachers = list(_weights(self.teacher, self.teacher_head))
            students = list(_weights(self.student, self.student_head))
            torch._foreach_lerp_(teachers, students, 1 - self.scheduled["teacher_momentum"])
            seen, self._seen = ranks.added_up(torch.stack(self._seen).sum(0)), []
            mean = torch.where(seen[-1] > 0, seen[:-1] / seen[-1], self.centre)
            self.centre.lerp_(mean, 1 - self.recipe.centre_momentum)

    def remember(self, batch: Batch) -> None:
        self._bank.add(normalize(self._embeddings(batch)), _labels(batch))

    def evaluation_sums(self, batch: Batch) -> Sums:
        rows = normalize(self._embeddings(batch)) * batch["weights"][:, None]
        if self._bank:
            self._queries.add(rows, _labels(batch))
        with torch.autocast(rows.device.type, enabled=False):
            return {"gram": rows.T @ rows}

    def summarise(self, sums: Sums, samples: int) -> dict[str, float]:
        recipe, metrics = self.recipe, {}
        bank, queries = self._bank, self._queries
        self._bank, self._queries = Embeddings(), Embeddings()
        if not sums["gram"].isfinite().all():
            return {"effective_rank": torch.nan}
        if bank:
            metrics["knn_accuracy"] = knn_accuracy(
                bank,
                queries,
                recipe.knn_neighbours,
                recipe.knn_temperature,
                self.device,
                in_bank=self.split == self.reference,
            )
        return metrics | {"effective_rank": effective_rank(sums["gram"])}

    def predictions(self, batch: Batch) -> Columns:
        columns = self._embeddings(batch).cpu().numpy().T
        return {f"embedding_{i}": list(column) for i, column in enumerate(columns)}

    def _embeddings(self, batch: Batch) -> Tensor:
        return self.teacher(self.pixels(batch["images"])).float()

    def _logits(self, rows: Tensor, count: int) -> Tensor:
        """(views, samples, outputs), at full precision."""
        return rows.to(self.centre.dtype).unflatten(0, (-1, count))

    def _settle_views(self) -> None:
        views = self.recipe.views
        if views.global_size == AUTO:
            views.global_size = self.given.dataset.image_size
        if views.local_size == AUTO:  # 96 of 224, in whole patches
            patch = getattr(getattr(self.student, "patch_embed", None), "patch_size", (1,))[0]
            views.local_size = patch * max(1, round(int(views.global_size) * 3 / 7 / patch))

    @torch.no_grad()
    def _width(self) -> int:
        """The length of the backbone's embedding, which must be the same for every view."""
        views, name, shapes = self.recipe.views, self.given.model.name, set()
        sizes = {"dataset.image_size": self.given.dataset.image_size}
        sizes["task.views.global_size"] = int(views.global_size)
        if views.local_views:
            sizes["task.views.local_size"] = int(views.local_size)
        self.student.eval()
        for key, size in sizes.items():
            try:
                shapes.add(self.student(torch.zeros(1, 3, size, size)).shape[1:])
            except (AssertionError, RuntimeError) as error:
                cause = str(error).partition("\n")[0].rstrip(".")
                raise InputError(f"model={name} cannot take {key}={size}: {cause}.") from None
        self.student.train()
        if len(shapes) > 1 or len(min(shapes)) != 1:
            raise InputError(
                f"task=dino needs one vector of the same length for each view, and model={name} "
                f"gives {sorted(map(tuple, shapes))}. Let it end in pooling."
            )
        return min(shapes)[0]


def _teacher(student: nn.Module) -> nn.Module:
    """Without dropout or drop path. Its BatchNorm keeps statistics of its own, as published."""
    teacher = copy.deepcopy(student).requires_grad_(False).eval()
    for module in teacher.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.training = True
    return teacher


def _weights(*networks: nn.Module) -> Iterator[Tensor]:
    return (local_part(weight) for network in networks for weight in network.parameters())


def _labels(batch: Batch) -> Tensor:
    return batch["labels"].masked_fill(batch["weights"] == 0, UNLABELLED)
