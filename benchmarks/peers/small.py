"""Plain loops over data in memory, with the models and optimizers of expkit's experiments."""

import io
import itertools
import tarfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import cross_entropy

from expkit.config.gpt import Shape
from expkit.models.attention import quick_attention
from expkit.models.gpt import Gpt
from expkit.models.small import MnistConvnet
from peers.clock import training_rate
from peers.stepping import stepper


def unpack_mnist(source, folder, count):
    pictures, labels = [], []
    with tarfile.open(f"{source}/train.tar.gz") as tar:
        for member in itertools.islice((it for it in tar if it.isfile()), count):
            pictures.append(np.asarray(Image.open(io.BytesIO(tar.extractfile(member).read()))))
            labels.append(int(Path(member.name).parent.name))
    np.savez(f"{folder}/train.npz", pictures=pictures, labels=labels)


def mnist(folder, warmup, steps):
    stored = np.load(f"{folder}/train.npz")
    pictures = torch.from_numpy(stored["pictures"])[:, None] / 255
    labels = torch.from_numpy(stored["labels"])
    network = MnistConvnet(10, 28).to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    step = stepper(lambda seen, wanted: cross_entropy(network(seen), wanted), optimizer, "cpu")
    batches = ((pictures[at], labels[at]) for at in torch.randperm(len(labels)).split(128))
    return training_rate(batches, step, warmup, steps)


def characters(folder, warmup, steps, attention=False):
    text = np.fromfile(f"{folder}/input.txt", np.uint8)
    vocabulary, tokens = np.unique(text, return_inverse=True)
    windows = torch.from_numpy(tokens).unfold(0, 65, 1)
    network = Gpt(Shape(layers=4, width=128, heads=4), len(vocabulary), 64)
    for name, module in network.named_modules():
        network.initialise(name, module)
    optimizer = torch.optim.AdamW(
        network.parameters(), 1e-3, (0.9, 0.99), weight_decay=0.1, fused=True
    )

    def loss(batch):
        return cross_entropy(network(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())

    batches = ([windows[at]] for at in torch.randint(len(windows), (warmup + steps, 12)))
    with quick_attention() if attention else nullcontext():
        return training_rate(batches, stepper(loss, optimizer, "cpu", clip=1.0), warmup, steps)
