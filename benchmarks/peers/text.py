"""DistilBERT on Banking77: the stock script, and hand-tuned loops."""

import csv
import random

import torch
from torch.nn.functional import cross_entropy
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from peers.clock import training_rate
from peers.stepping import stepper

MODEL = "distilbert/distilbert-base-uncased"


def _load(folder, samples, **padding):
    with open(f"{folder}/train.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    names = sorted({row["category"] for row in rows})
    rows = random.Random(0).sample(rows, samples)
    tokenizer, texts = AutoTokenizer.from_pretrained(MODEL), [row["text"] for row in rows]
    encoded = tokenizer(texts, truncation=True, return_tensors="pt", **padding)
    labels = torch.tensor([names.index(row["category"]) for row in rows])
    network = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=len(names))
    return network.train(), encoded.input_ids, encoded.attention_mask, labels


def stock(folder, batch, warmup, steps):
    """fp32, with every text padded to 64 tokens."""
    network, *data = _load(folder, batch * (warmup + steps), padding="max_length", max_length=64)

    def loss(tokens, mask, labels):
        return network(tokens, mask, labels=labels).loss

    step = stepper(loss, torch.optim.AdamW(network.parameters(), 1e-4))
    return training_rate(zip(*(it.split(batch) for it in data), strict=True), step, warmup, steps)


def tuned(folder, batch, warmup, steps, groups=1, sort=False):
    """bf16, fused AdamW, and each batch padded in `groups` of similar length.

    `sort` puts texts of one length into one batch, which changes what the model learns from.
    """
    network, *data = _load(folder, batch * (warmup + steps), padding=True, max_length=128)
    places = torch.arange(batch * (warmup + steps))
    if sort:
        timed = places[batch * warmup :]
        timed[:] = timed[data[1][timed].sum(1).argsort()]

    def loss(tokens, mask, labels):
        lengths, order = mask.sum(1).sort()
        parts = zip(order.tensor_split(groups), lengths.tensor_split(groups), strict=True)
        logits = [network(tokens[at, : it[-1]], mask[at, : it[-1]]).logits for at, it in parts]
        return cross_entropy(torch.cat(logits), labels[order])

    optimizer = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)
    batches = ([it[at] for it in data] for at in places.split(batch))
    return training_rate(batches, stepper(loss, optimizer, "cpu", clip=1.0), warmup, steps)
