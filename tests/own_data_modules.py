"""LightningDataModules, as users write them."""

from pathlib import Path

import lightning
import torch
from torch.utils.data import DataLoader, WeightedRandomSampler, random_split


def stacked(rows):
    """default_collate could not join these samples."""
    return torch.stack([row.point for row in rows]), torch.tensor([row.label for row in rows])


class Row:
    def __init__(self, point):
        self.point, self.label = point, int(point[0] > 0)


class TrainOnly(lightning.LightningDataModule):
    def __init__(self, file):
        super().__init__()
        self.file = Path(file)

    def prepare_data(self):
        if not self.file.exists():
            torch.save(torch.randn(40, 4), self.file)

    def setup(self, stage):
        rows = [Row(point) for point in torch.load(self.file)]
        if stage == "fit":
            self.train, self.val = random_split(rows, [33, 7])
        else:
            self.others = rows[:5]

    def train_dataloader(self):
        return DataLoader(self.train, 3, shuffle=True, collate_fn=stacked)


class Whole(TrainOnly):
    def val_dataloader(self):
        return DataLoader(self.val, 3, collate_fn=stacked)

    def test_dataloader(self):
        return DataLoader(self.others, 3, collate_fn=stacked)


class Weighted(TrainOnly):
    def train_dataloader(self):
        return DataLoader(self.train, 3, sampler=WeightedRandomSampler([1] * 33, 33))


class Hooked(TrainOnly):
    def on_after_batch_transfer(self, batch, dataloader_idx):
        return batch
