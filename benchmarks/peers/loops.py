"""Whole training on pictures: the stock script, and a hand-tuned loop."""

import torch
from torch.nn.functional import cross_entropy

from expkit.models.attention import quick_attention
from peers.clock import training_rate
from peers.pictures import MEAN, STD, loader, stock_set, v2_set
from peers.stepping import stepper


def _network(model, classes):
    import timm

    return timm.create_model(model, num_classes=classes)


def stock(folder, model, batch, warmup, steps, device="cpu"):
    """Pillow, float32 batches, two workers, fp32; torchvision's ResNet-50 with plain SGD."""
    from torchvision.models import resnet50

    data = stock_set(folder)
    if model == "resnet50":
        network = resnet50(num_classes=len(data.classes)).to(device)
        optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
    else:
        network = _network(model, len(data.classes)).to(device)
        optimizer = torch.optim.AdamW(network.parameters())

    def loss(pictures, labels):
        return cross_entropy(network(pictures.to(device)), labels.to(device))

    batches = loader(data, 2, batch, batch * (warmup + steps))
    return training_rate(batches, stepper(loss, optimizer), warmup, steps)


def tuned(folder, model, batch, warmup, steps, workers, device="cpu", dali=False):
    """expkit's model, attention and optimizer; uint8 batches, channels_last, bf16, fused AdamW."""
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")
    data = v2_set(folder)
    network = _network(model, len(data.classes)).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    mean, std = (255 * torch.tensor(it, device=device).view(3, 1, 1) for it in (MEAN, STD))

    def loss(pictures, labels):
        pictures = pictures.to(device, non_blocking=True).permute(0, 3, 1, 2)
        labels = labels.to(device, non_blocking=True).flatten().long()
        return cross_entropy(network(pictures.float().sub_(mean).div_(std)), labels)

    if dali:
        from peers.dali import Batches

        batches = Batches(folder, workers, device=device, batch=batch, steps=warmup + steps)
    else:
        more = {"persistent_workers": workers > 0, "pin_memory": device == "cuda"}
        batches = loader(data, workers, batch, batch * (warmup + steps), **more)
    with quick_attention():
        return training_rate(batches, stepper(loss, optimizer, bf16_on=device), warmup, steps)
