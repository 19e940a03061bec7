"""A class for each picture."""

from typing import Any

from torch import Tensor

from expkit.data.batches import Batch, View
from expkit.data.pictures.mixing import mix
from expkit.data.pictures.views import TrainView
from expkit.models.building import build_network
from expkit.tasks.base import Setup, Sums
from expkit.tasks.classification import Classifier
from expkit.tasks.pixels import Pixels


class ImageClassification(Classifier):
    def __init__(self, given: Setup) -> None:
        super().__init__(given)
        size = given.dataset.image_size
        self.model = build_network(given.model, num_classes=self.num_classes, image_size=size)
        self.pixels = Pixels(given, self.model)

    def view(self, training: bool) -> View:
        if training:
            return TrainView(self.given.dataset.image_size, self.given.augment)
        return self.pixels.eval_view

    def preprocessing(self) -> dict[str, Any]:
        return self.pixels.description

    def logits(self, batch: Batch) -> Tensor:
        return self.model(self.pixels(batch["images"]))

    def training_sums(self, batch: Batch) -> Sums:
        augment, ticket = self.given.augment, batch.ticket
        if not (augment.mixup or augment.cutmix):
            return super().training_sums(batch)
        labels, weights = batch["labels"], batch["weights"]
        images, others, share = mix(
            self.pixels(batch["images"]),
            labels,
            weights,
            ticket.first_slot,
            self.given.seed,
            ticket.step,
            augment,
        )
        logits = self.model(images)
        own = self.loss_sum(logits, labels, weights * share * self.class_weights[labels])
        other = self.loss_sum(logits, others, weights * (1 - share) * self.class_weights[others])
        return {"loss": own + other}
