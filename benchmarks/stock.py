"""The usual plain PyTorch script: Pillow, float32 tensors, two workers, fp32, SGD.

Prints each epoch's seconds and samples as JSON. With --url it opens each picture from there, one by
one. With --no-model it only reads.
"""

import argparse
import io
import json
import time
import urllib.parse
import urllib.request

import torch
from PIL import Image
from torchvision import datasets, models, transforms

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--batch", type=int, default=32)
parser.add_argument("--url", help="a template with {} for a path inside the folder")
parser.add_argument("--no-model", action="store_true")
arguments = parser.parse_args()


def load(path):
    if not arguments.url:
        return Image.open(path).convert("RGB")
    name = urllib.parse.quote(path.removeprefix(arguments.folder + "/"), safe="")
    with urllib.request.urlopen(arguments.url.format(name)) as reply:
        return Image.open(io.BytesIO(reply.read())).convert("RGB")


recipe = transforms.Compose(
    [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)
data = datasets.ImageFolder(f"{arguments.folder}/train", recipe, loader=load)
loader = torch.utils.data.DataLoader(data, arguments.batch, True, num_workers=2, drop_last=True)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = models.resnet50(num_classes=len(data.classes)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

epochs = []
for _ in range(arguments.epochs):
    began = time.perf_counter()
    for images, labels in loader:
        if not arguments.no_model:
            loss = torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    if device == "cuda":
        torch.cuda.synchronize()
    seconds = time.perf_counter() - began
    epochs.append({"seconds": seconds, "samples": len(loader) * arguments.batch})
print(json.dumps(epochs))
