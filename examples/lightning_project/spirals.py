"""An ordinary Lightning project. `python spirals.py` still runs it without expkit."""

import math

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchmetrics.classification import MulticlassAccuracy

ARMS = 3


class Spirals(Dataset):
    """Points on three arms. In training, each is shaken anew whenever it is read."""

    def __init__(self, train, points=600):
        self.train = train
        self.radii = torch.linspace(0.1, 1, points if train else points // 4)

    def __len__(self):
        return len(self.radii)

    def __getitem__(self, i):
        arm, radius = i % ARMS, self.radii[i]
        angle = 2 * math.pi * arm / ARMS + 4 * radius
        point = radius * torch.stack([angle.cos(), angle.sin()])
        return point + 0.02 * torch.randn(2) if self.train else point, arm


class Classifier(lightning.LightningModule):
    def __init__(self, width=64, lr=0.02):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(
            nn.Linear(2, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, ARMS),
        )
        self.accuracy = MulticlassAccuracy(ARMS, average="micro")

    def forward(self, points):
        return self.net(points)

    def training_step(self, batch, batch_idx):
        points, arms = batch
        loss = nn.functional.cross_entropy(self(points), arms)
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch, batch_idx):
        points, arms = batch
        logits = self(points)
        self.accuracy.update(logits, arms)
        self.log_dict(
            {"val_loss": nn.functional.cross_entropy(logits, arms), "val_acc": self.accuracy}
        )

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), lr=self.hparams.lr)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)]


class BestSoFar(lightning.Callback):
    """Logs the highest accuracy yet, which is state that a resume must bring back."""

    def __init__(self):
        self.best = 0.0

    def on_train_epoch_end(self, trainer, module):
        self.best = max(self.best, float(trainer.callback_metrics.get("val_acc", 0)))
        module.log("best_acc", self.best)

    def state_dict(self):
        return {"best": self.best}

    def load_state_dict(self, state):
        self.best = state["best"]


if __name__ == "__main__":
    loaders = [DataLoader(Spirals(train), batch_size=30, shuffle=train) for train in (True, False)]
    lightning.Trainer(max_epochs=8, callbacks=[BestSoFar()]).fit(Classifier(), *loaders)
