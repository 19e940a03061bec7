"""Scores for embeddings: k-NN accuracy, and how many dimensions they use."""

import torch
from torch import Tensor

from expkit.data.index import UNLABELLED
from expkit.tasks import ranks

CHUNK = 8192  # rows; the similarities of two chunks take 256 MiB


class Embeddings:
    """This rank's share, in the host's memory. Rows without a label only keep ranks' sizes even."""

    def __init__(self) -> None:
        self._rows: list[Tensor] = []
        self._labels: list[Tensor] = []

    def __bool__(self) -> bool:
        return bool(self._rows)

    def add(self, rows: Tensor, labels: Tensor) -> None:
        if self._rows and len(self._rows[-1]) + len(rows) <= CHUNK:
            self._rows[-1] = torch.cat([self._rows[-1], rows.cpu()])
            self._labels[-1] = torch.cat([self._labels[-1], labels.cpu()])
        else:
            self._rows += rows.cpu().split(CHUNK)
            self._labels += labels.cpu().split(CHUNK)

    def chunks(self, device: torch.device) -> "zip[tuple[Tensor, Tensor]]":
        rows, labels = ((it.to(device) for it in its) for its in (self._rows, self._labels))
        return zip(rows, labels, strict=True)


def knn_accuracy(
    bank: Embeddings,
    queries: Embeddings,
    k: int,
    temperature: float,
    device: torch.device,
    in_bank: bool = False,
) -> float:
    """Over all ranks' unit-length rows. Queries that are `in_bank` don't vote for themselves."""
    hits = asked = 0
    for own_rows, own_labels in queries.chunks(device):
        rows, labels = ranks.joined(own_rows), ranks.joined(own_labels)
        for part, truth in zip(rows.split(CHUNK), labels.split(CHUNK), strict=True):
            near, votes = (ranks.joined(it, 1) for it in _nearest(bank, part, k + in_bank))
            near, votes = (it[:, in_bank:] for it in _best(near, votes, k + in_bank))
            weights = ((near - near[:, :1]) / temperature).exp()
            support = [(weights * (votes == vote[:, None])).sum(1) for vote in votes.T]
            winners = votes.gather(1, torch.stack(support, 1).argmax(1, keepdim=True))[:, 0]
            hits += int(((winners == truth) & (truth != UNLABELLED)).sum())
            asked += int((truth != UNLABELLED).sum())
    return hits / max(asked, 1)


def _nearest(bank: Embeddings, rows: Tensor, k: int) -> tuple[Tensor, Tensor]:
    near = rows.new_full((len(rows), k), -torch.inf)
    votes = torch.full_like(near, UNLABELLED, dtype=torch.int64)
    for known, labels in bank.chunks(rows.device):
        similarity = (rows @ known.T).masked_fill_(labels == UNLABELLED, -torch.inf)
        nearer, theirs = _best(similarity, labels.expand_as(similarity), min(k, len(known)))
        near, votes = _best(torch.cat([near, nearer], 1), torch.cat([votes, theirs], 1), k)
    return near, votes


def _best(similarity: Tensor, labels: Tensor, k: int) -> tuple[Tensor, Tensor]:
    values, places = similarity.topk(k)
    return values, labels.gather(1, places)


def effective_rank(gram: Tensor) -> float:
    """From the sum of the rows' outer products: exp of their singular values' entropy (RankMe)."""
    energies = torch.linalg.eigvalsh(gram)
    values = energies[energies > 1e-7 * energies[-1]].sqrt()  # the rest is rounding
    return torch.special.entr(values / values.sum()).sum().exp().item()
