"""A classifier's figures for each class, from the pairs that occurred, never a full matrix."""

from collections import Counter
from typing import Any


def figures_by_class(pairs: Counter[tuple[int, int]], names: list[str]) -> dict[str, Any]:
    """`pairs` counts (label, prediction). A figure that would divide by zero is None."""
    labelled: Counter[int] = Counter()
    predicted: Counter[int] = Counter()
    for (label, prediction), count in pairs.items():
        labelled[label] += count
        predicted[prediction] += count
    classes = [
        {
            "class": names[i],
            "samples": labelled[i],
            "recall": pairs[i, i] / labelled[i] if labelled[i] else None,
            "precision": pairs[i, i] / predicted[i] if predicted[i] else None,
            "f1": 2 * pairs[i, i] / (labelled[i] + predicted[i]),
        }
        for i in sorted(labelled.keys() | predicted.keys())
    ]
    confusions = [
        {"class": names[label], "predicted": names[prediction], "samples": count}
        for (label, prediction), count in sorted(pairs.items(), key=lambda it: (-it[1], it[0]))
        if label != prediction
    ]
    return {"classes": classes, "confusions": confusions}
