"""What classifiers of anything share: the loss, class weights and accuracy."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from expkit import targets
from expkit.config.tasks import ClassificationConfig
from expkit.data.batches import Batch
from expkit.data.index import INPUT, UNLABELLED, Index
from expkit.errors import InputError, suggest
from expkit.tasks.base import Columns, Setup, Sums, Task
from expkit.tasks.confusions import figures_by_class


class Classifier(Task):
    class_weights: Tensor
    one_class_advice = "Check that dataset.train is the folder that holds the class folders."

    def __init__(self, given: Setup) -> None:
        super().__init__(given)
        task = given.task
        assert isinstance(task, ClassificationConfig)
        for split, index in given.indexes.items():
            if split != INPUT and (unlabelled := np.flatnonzero(index.labels == UNLABELLED)).size:
                raise InputError(
                    f"task={task.name} needs labels, and {unlabelled.size} samples of {split} have "
                    f"none, such as {index.describe(unlabelled[0])}. Use a folder for each class, "
                    "a list file, or shards with a cls member."
                )
        self.num_classes = given.dataset.num_classes = given.dataset.num_classes or len(
            given.classes
        )
        if self.num_classes < 2:
            raise InputError(
                f"The data has one class, {given.classes[0]}, so there is nothing to tell apart. "
                + self.one_class_advice
            )
        # dataset.num_classes may ask for more outputs than the data has names.
        self.names = [*given.classes, *map(str, range(len(given.classes), self.num_classes))]
        self.criterion = _criterion(task)
        weights = _class_weights(task, given.classes, self.num_classes, given.indexes.get("train"))
        self.register_buffer("class_weights", torch.tensor(weights).float(), persistent=False)

    def logits(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def loss_sum(self, logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        if logits.shape[1:] != (self.num_classes,):
            raise InputError(
                f"The model gives scores of shape {tuple(logits.shape)} for {self.num_classes} "
                "classes; let it take `num_classes`, or set dataset.num_classes."
            )
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        losses = self.criterion(logits, labels)
        if not losses.ndim:  # it insists on a mean, which can't be weighted afterwards
            pairs = zip(logits.split(1), labels.split(1), strict=True)
            losses = torch.stack([self.criterion(*pair) for pair in pairs])
        return (losses * weights).sum()

    def training_sums(self, batch: Batch) -> Sums:
        labels = batch["labels"]
        weights = batch["weights"] * self.class_weights[labels]
        return {"loss": self.loss_sum(self.logits(batch), labels, weights)}

    def evaluation_sums(self, batch: Batch) -> Sums:
        return self.scores(self.logits(batch), batch["labels"], batch["weights"])

    def scores(self, logits: Tensor, labels: Tensor, weights: Tensor) -> Sums:
        loss = self.loss_sum(logits, labels, weights)
        best = logits.topk(min(5, self.num_classes)).indices
        hits = best == labels[:, None]
        if self.counts is not None:
            self.counts.update(
                map(tuple, torch.stack([labels, best[:, 0]], 1)[weights > 0].tolist())
            )
        return {
            "loss": loss,
            "accuracy": (hits[:, 0] * weights).sum(),
            "top5": (hits.any(1) * weights).sum(),
        }

    def details(self, counts: Counter[Any]) -> dict[str, Any]:
        return figures_by_class(counts, self.names)

    def predictions(self, batch: Batch) -> Columns:
        best = self.logits(batch).float().softmax(1).topk(min(self.top, self.num_classes))
        columns: Columns = {}
        for place, (ids, shares) in enumerate(zip(best.indices.T, best.values.T, strict=True), 1):
            columns[f"class_{place}"] = [self.names[i] for i in ids.tolist()]
            columns[f"probability_{place}"] = list(shares.cpu().numpy())  # float32 prints short
        return columns


def _criterion(task: ClassificationConfig) -> nn.Module:
    if task.loss is None:
        return nn.CrossEntropyLoss(reduction="none", label_smoothing=task.label_smoothing)
    if "_target_" not in task.loss:
        raise InputError("task.loss needs a _target_, such as torch.nn.MultiMarginLoss.")
    loss = targets.locate(task.loss["_target_"], "task.loss")
    if task.label_smoothing and not targets.accepts(loss, "label_smoothing"):
        raise InputError(f"{task.loss['_target_']} takes no label_smoothing; set that to 0.")
    arguments = dict(task.loss)
    if isinstance(arguments.get("weight"), list):
        arguments["weight"] = torch.tensor(arguments["weight"]).float()
    return targets.build(
        arguments, "task.loss", reduction="none", label_smoothing=task.label_smoothing
    )


def _class_weights(
    task: ClassificationConfig, classes: list[str], count: int, train: Index | None
) -> np.ndarray:
    """Scaled so that the training samples' mean weight is 1, which keeps the loss's size."""
    given = task.class_weights
    if given is None or train is None:
        return np.ones(count)
    sizes = np.bincount(train.labels, minlength=count)
    if isinstance(given, str):
        weights = 1 / np.maximum(sizes, 1)
    elif isinstance(given, dict):
        for name in given.keys() - set(classes):
            raise InputError(f"task.class_weights names no class {name}. {suggest(name, classes)}")
        weights = np.array(
            [given.get(name, 1.0) for name in classes] + [1] * (count - len(classes))
        )
    elif len(given) == count:
        weights = np.array(given)
    else:
        raise InputError(f"task.class_weights has {len(given)} numbers for {count} classes.")
    if not weights @ sizes:
        raise InputError("task.class_weights gives every training sample the weight 0.")
    return weights * len(train) / (weights @ sizes)
