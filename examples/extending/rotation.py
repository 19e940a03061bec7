"""A task: it gets `task.args`, and gives sums over a batch, so it runs under any strategy."""

from typing import Any, Literal

import torch
from torch.nn.functional import cross_entropy

from expkit.data.batches import Batch, View
from expkit.data.pictures.views import TrainView
from expkit.models.building import build_network
from expkit.tasks.base import Setup, Sums, Task
from expkit.tasks.pixels import Pixels


class Rotation(Task):
    """Learns without labels, by telling how each picture has been turned."""

    def __init__(self, given: Setup, turns: Literal["half", "quarter"], smoothing: float) -> None:
        super().__init__(given)
        self.quarters = (0, 2) if turns == "half" else (0, 1, 2, 3)
        self.smoothing = smoothing
        size = given.dataset.image_size
        self.model = build_network(given.model, num_classes=len(self.quarters), image_size=size)
        self.pixels = Pixels(given, self.model)

    def view(self, training: bool) -> View:
        if training:
            return TrainView(self.given.dataset.image_size, self.given.augment)
        return self.pixels.eval_view

    def preprocessing(self) -> dict[str, Any]:
        return self.pixels.description

    def training_sums(self, batch: Batch) -> Sums:
        images, count = self.pixels(batch["images"]), len(self.quarters)
        logits = self.model(torch.cat([images.rot90(k, (2, 3)) for k in self.quarters])).float()
        turned = torch.arange(count, device=self.device).repeat_interleave(len(images))
        figures = {
            "loss": cross_entropy(logits, turned, reduction="none", label_smoothing=self.smoothing),
            "accuracy": (logits.argmax(1) == turned).float(),
        }
        # A slot that is empty, or whose picture is damaged, has the weight 0.
        weights = batch["weights"].repeat(count) / count
        return {name: (values * weights).sum() for name, values in figures.items()}

    def evaluation_sums(self, batch: Batch) -> Sums:
        return self.training_sums(batch)
