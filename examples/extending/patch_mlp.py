"""A model: it gets `model.args`, and `num_classes` and `image_size` where it declares them."""

from torch import Tensor, nn


class PatchMlp(nn.Module):
    def __init__(self, num_classes: int, image_size: int, patch: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Conv2d(3, width, patch, stride=patch)
        self.head = nn.Linear(width * (image_size // patch) ** 2, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.embedding(images).relu().flatten(1))
