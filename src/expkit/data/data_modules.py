"""The user's LightningDataModule, of whose loaders expkit takes the Dataset and `collate_fn`."""

from typing import Any

from torch.utils.data import BatchSampler, DataLoader, RandomSampler, SequentialSampler

from expkit.errors import InputError

_STAGES = {"train": "fit", "val": "fit", "test": "test", "predict": "predict"}
_BATCH_HOOKS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")


def is_data_module(maker: Any) -> bool:
    """By its methods, since `lightning` and `pytorch_lightning` each have their own class."""
    return hasattr(maker, "train_dataloader") and hasattr(maker, "setup")


class DataModule:
    def __init__(self, module: Any) -> None:
        self._module, self._name = module, type(module).__name__
        self._stages: set[str] = set()
        for hook in filter(self._overrides, _BATCH_HOOKS):
            raise InputError(f"{self._name}.{hook} would not run; move it to the LightningModule.")

    def prepare(self) -> None:
        self._module.prepare_data()

    def has(self, split: str) -> bool:
        return split in _STAGES and self._overrides(f"{split}_dataloader")

    def loader(self, split: str) -> DataLoader[Any]:
        if not self.has(split):
            offered = ", ".join(filter(self.has, _STAGES)) or "none"
            raise InputError(f"{self._name} has no {split}_dataloader; its splits are: {offered}.")
        if (stage := _STAGES[split]) not in self._stages:
            self._module.setup(stage)
            self._stages.add(stage)
        method = f"{self._name}.{split}_dataloader"
        loader = getattr(self._module, f"{split}_dataloader")()
        if not isinstance(loader, DataLoader) or loader.batch_sampler is None:
            raise InputError(f"{method} must return one DataLoader, with a batch_size.")
        if hasattr(loader.dataset, "__len__") and not _takes_each_once(loader):
            raise InputError(
                f"{method} has a sampler of its own, and expkit sets the order itself. Remove it; "
                "for a part of the data, use torch.utils.data.Subset."
            )
        return loader

    def _overrides(self, name: str) -> bool:
        return sum(name in vars(cls) for cls in type(self._module).__mro__) > 1


def _takes_each_once(loader: Any) -> bool:
    sampler = getattr(loader.batch_sampler, "sampler", None)
    return (
        type(loader.batch_sampler) is BatchSampler
        and type(sampler) in (RandomSampler, SequentialSampler)
        and not getattr(sampler, "replacement", False)
        and len(sampler) == len(loader.dataset)  # type: ignore[arg-type]
    )
