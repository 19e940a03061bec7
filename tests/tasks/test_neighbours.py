import pytest
import torch
from torch.nn.functional import normalize

from expkit.tasks import neighbours, ranks


@pytest.mark.parametrize("seed", range(20))
def test_knn_in_chunks_equals_knn_at_once(monkeypatch, seed):
    torch.manual_seed(seed)
    monkeypatch.setattr(neighbours, "CHUNK", 1 + seed)
    monkeypatch.setattr(ranks.dist, "get_world_size", lambda: 1)
    k, sides = int(torch.randint(1, 60, ())), []
    for count in (45, 31):
        rows, labels = normalize(torch.randn(count, 5)), torch.randint(-1, 4, (count,))
        kept = neighbours.Embeddings()
        for part in zip(rows.split(7), labels.split(7), strict=True):
            kept.add(*part)
        sides.append((kept, rows[labels >= 0], labels[labels >= 0]))
    (bank, known, votes), (queries, asked, truth) = sides
    near, places = (asked @ known.T).topk(min(k, len(known)))
    totals = torch.zeros(len(asked), 4).scatter_add(1, votes[places], (near / 0.07).exp())
    found = neighbours.knn_accuracy(bank, queries, k, 0.07, torch.device("cpu"))
    assert found == pytest.approx((totals.argmax(1) == truth).float().mean().item())


@pytest.mark.parametrize("used", [1, 3, 8])
def test_the_effective_rank_counts_the_directions_in_use(used):
    rows = torch.eye(8, dtype=torch.float64)[:used].repeat(5, 1)
    assert neighbours.effective_rank(rows.T @ rows) == pytest.approx(used)
