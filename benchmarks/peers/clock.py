"""The peers' clocks, which start and stop where expkit's do."""

import time

import torch


def input_rate(batches, epochs=1):
    """Of the last epoch, from asking for its first batch to having its last.

    Starting the workers counts, and ending them does not. Listing the samples came before.
    """
    for _ in range(epochs):
        began, samples = time.perf_counter(), 0
        for pictures, _ in batches:
            samples += len(pictures)
            ended = time.perf_counter()
    return samples / (ended - began)


def training_rate(batches, step, warmup, steps):
    """Of the steps after the warm-up. A batch's labels come last."""
    samples = 0
    for done, batch in enumerate(batches, 1):
        step(*batch)
        samples += len(batch[-1]) if done > warmup else 0
        if done in (warmup, warmup + steps) and torch.cuda.is_available():
            torch.cuda.synchronize()
        if done == warmup:
            began = time.perf_counter()
        if done == warmup + steps:
            return samples / (time.perf_counter() - began)
    raise ValueError(f"The data ended before step {warmup + steps}.")
