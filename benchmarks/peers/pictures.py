"""DataLoaders over single files: the stock recipe, and torchvision v2 on uint8."""

import io
import urllib.parse
import urllib.request
from pathlib import Path

import torch
from PIL import Image
from torch.utils.data import DataLoader, RandomSampler
from torchvision import datasets, transforms
from torchvision.io import decode_image, read_file
from torchvision.transforms import v2

from peers.clock import input_rate

BATCH, SIZE = 48, 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def decoded(data):
    return decode_image(torch.frombuffer(data, dtype=torch.uint8), mode="RGB")


def cropper(size=SIZE):
    """Gives (H, W, 3): the decoder's own layout, which resizes and stacks fastest."""
    recipe = v2.Compose([v2.RandomResizedCrop(size, antialias=True), v2.RandomHorizontalFlip()])
    return lambda pixels: recipe(pixels).permute(1, 2, 0)


def address(url, folder, path):
    return f"{url}/{urllib.parse.quote(str(Path(path).relative_to(folder)))}"


def stock_set(folder, url=None, size=SIZE):
    def load(path):
        if not url:
            return Image.open(path).convert("RGB")
        with urllib.request.urlopen(address(url, folder, path)) as reply:
            return Image.open(io.BytesIO(reply.read())).convert("RGB")

    steps = [
        transforms.RandomResizedCrop(size),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    return datasets.ImageFolder(f"{folder}/train", transforms.Compose(steps), loader=load)


def v2_set(folder, size=SIZE):
    def load(path):
        return decode_image(read_file(path), mode="RGB")

    return datasets.ImageFolder(f"{folder}/train", cropper(size), loader=load)


def loader(data, workers, batch=BATCH, samples=None, **more):
    """`samples` cuts the pass short, so that nothing is decoded for steps that never come."""
    sampler = RandomSampler(data, num_samples=samples)
    return DataLoader(data, batch, sampler=sampler, num_workers=workers, **more)


def stock(folder, workers=2, epochs=1, url=None, size=SIZE, samples=None):
    return input_rate(loader(stock_set(folder, url, size), workers, samples=samples), epochs)


def torchvision_v2(folder, workers, epochs=1, size=SIZE):
    return input_rate(loader(v2_set(folder, size), workers, persistent_workers=True), epochs)


def in_memory(folder, workers, epochs):
    """Every picture decoded beforehand, as one would do by hand for a small set."""
    data = v2_set(folder)
    data.loader = {path: data.loader(path) for path, _ in data.samples}.get
    return input_rate(loader(data, workers, persistent_workers=True), epochs)
