"""The user's plain network on the user's Dataset, whose samples are (input, ..., target)."""

from pathlib import Path

from torch import Tensor

from expkit import targets
from expkit.config.tasks.supervised import SupervisedConfig
from expkit.data.batches import Batch, Source
from expkit.errors import InputError
from expkit.models.building import build_network
from expkit.tasks.base import Columns, Setup, Sums, Task
from expkit.tasks.own_data import datasets_of, output_columns


class Supervised(Task):
    def __init__(self, given: Setup) -> None:
        super().__init__(given)
        assert isinstance(given.task, SupervisedConfig)
        classes = given.dataset.num_classes
        self.model = build_network(given.model, **({"num_classes": classes} if classes else {}))
        self.criterion = targets.build(given.task.loss, "task.loss")
        self._datasets = datasets_of(given)

    def view(self, training: bool) -> Source:
        return self._datasets

    def training_sums(self, batch: Batch) -> Sums:
        return {"loss": self.criterion(*self._outputs(batch)).mean() * batch.samples}

    def evaluation_sums(self, batch: Batch) -> Sums:
        outputs, wanted = self._outputs(batch)
        means = {"loss": self.criterion(outputs, wanted).mean()}
        if outputs.ndim == 2 and wanted.ndim == 1 and not wanted.is_floating_point():
            means["accuracy"] = (outputs.argmax(1) == wanted).float().mean()
        return {name: mean * batch.samples for name, mean in means.items()}

    def predictions(self, batch: Batch) -> Columns:
        return output_columns(self._outputs(batch)[0], batch)

    def export_extras(self, folder: Path) -> None:
        """The network's class is the user's, and the weights are all that it needs."""

    def _outputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if not isinstance(batch.own, list | tuple) or len(batch.own) < 2:
            raise InputError(
                "task=supervised needs samples of the form (input, ..., target), not "
                f"{type(batch.own).__name__}. For any other form, use task=lightning."
            )
        *inputs, wanted = batch.own
        return self.model(*inputs), wanted
