from collections import Counter

import numpy as np
import pytest

from expkit.tasks.confusions import figures_by_class


@pytest.mark.parametrize("seed", range(5))
def test_the_figures_are_those_of_the_full_matrix(seed):
    matrix = np.random.default_rng(seed).integers(1, 9, (4, 4))
    found = figures_by_class(Counter(dict(np.ndenumerate(matrix))), list("abcd"))
    recall, precision = (matrix.diagonal() / matrix.sum(axis) for axis in (1, 0))
    rows = [[row[name] for row in found["classes"]] for name in ("recall", "precision", "f1")]
    np.testing.assert_allclose(rows, [recall, precision, 2 / (1 / recall + 1 / precision)])
    counts = [row["samples"] for row in found["confusions"]]
    assert counts == sorted(matrix[~np.eye(4, dtype=bool)], reverse=True)


def test_of_many_classes_only_those_that_occur_are_listed():
    found = figures_by_class(Counter({(20_999, 7): 2}), [f"n{i}" for i in range(21_000)])
    assert [(row["class"], row["recall"], row["precision"]) for row in found["classes"]] == [
        ("n7", None, 0),
        ("n20999", 0, None),
    ]
    assert found["confusions"] == [{"class": "n20999", "predicted": "n7", "samples": 2}]
