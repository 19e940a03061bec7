"""Banking77 for 30 steps: expkit's experiment against a stock fp32 script that pads to 64 tokens.

Both times take in the first steps, and neither the loading of the model nor a validation.
"""

import csv
import itertools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

from common import arguments_of, compare, ours, rate

MODEL, STEPS, BATCH = "distilbert/distilbert-base-uncased", 30, 64


def stock(folder):
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    with open(f"{folder}/train.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    names = sorted({row["category"] for row in rows})
    padded = {"padding": "max_length", "truncation": True, "max_length": 64, "return_tensors": "pt"}
    encoded = AutoTokenizer.from_pretrained(MODEL)([row["text"] for row in rows], **padded)
    labels = torch.tensor([names.index(row["category"]) for row in rows])
    samples = torch.utils.data.TensorDataset(encoded.input_ids, encoded.attention_mask, labels)
    loader = torch.utils.data.DataLoader(samples, BATCH, shuffle=True)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=len(names)).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    began = time.perf_counter()
    for tokens, mask, wanted in itertools.islice(loader, STEPS):
        model(tokens, mask, labels=wanted).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return STEPS * BATCH / (time.perf_counter() - began)


def stock_alone(folder):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(stock, folder).result()


def experiment(folder):
    short = [f"trainer.max_steps={STEPS}", "trainer.limit_val_batches=0"]
    chosen = ["experiment=banking77", "dataset=text_table", "hardware=cpu"]
    return rate(ours(folder, *chosen, *short, "trainer.enable_checkpointing=false"))


if __name__ == "__main__":
    given = arguments_of(__doc__)
    contenders = {
        "stock script": lambda: stock_alone(given.folder),
        "expkit": lambda: experiment(given.folder),
    }
    compare(contenders, given.repeats, "texts/s")
