"""A wide-and-deep classifier on a CSV file. Nothing here imports expkit."""

import csv
import io
import zlib

import torch
from torch import nn
from torch.utils.data import Dataset

CATEGORIES = ("education", "occupation")
NUMBERS = {"age": (40, 13), "hours": (40, 12)}  # a rough centre and spread for each
BUCKETS = 1024


def bucket(*words):
    return zlib.crc32("|".join(words).encode()) % BUCKETS  # hash() differs between processes


class Rows(Dataset):
    """`store` is the data set's folder, wherever that is, and `split` is a file in it."""

    def __init__(self, store, split):
        with store.open_read(split) as file:
            self.rows = list(csv.DictReader(io.StringIO(file.read().decode("utf-8-sig"))))

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, i):
        row = self.rows[i]
        singles = [bucket(name, row[name]) for name in CATEGORIES]
        cross = bucket(*(row[name] for name in CATEGORIES))
        numbers = [
            (float(row[name]) - centre) / spread for name, (centre, spread) in NUMBERS.items()
        ]
        label = int(row.get("high_income", 0))  # rows to predict have none
        return torch.tensor([*singles, cross]), torch.tensor(numbers), label


class WideAndDeep(nn.Module):
    """The wide part learns each category and their cross by heart; the deep part generalises."""

    def __init__(self, embedding=8, hidden=32):
        super().__init__()
        self.wide = nn.Embedding.from_pretrained(torch.zeros(BUCKETS, 2), freeze=False)
        self.embed = nn.Embedding(BUCKETS, embedding)
        inputs = len(CATEGORIES) * embedding + len(NUMBERS)
        self.deep = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, 2))

    def forward(self, buckets, numbers):
        dense = torch.cat([self.embed(buckets[:, :-1]).flatten(1), numbers], dim=1)
        return self.wide(buckets).sum(1) + self.deep(dense)
