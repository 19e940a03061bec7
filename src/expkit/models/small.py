"""Networks that train in seconds on a CPU."""

from torch import Tensor, nn


def small_cnn(num_classes: int, width: int = 16, batch_norm: bool = False) -> nn.Module:
    """For any picture size. Without `batch_norm`, any number of ranks learns alike."""
    network, inputs = nn.Sequential(), 3
    for channels, stride in ((width, 2), (2 * width, 1), (2 * width, 2), (4 * width, 2)):
        convolution = nn.Conv2d(inputs, channels, 3, stride, padding=1, bias=False)
        norm = nn.BatchNorm2d(channels) if batch_norm else nn.GroupNorm(4, channels)
        network.append(nn.Sequential(convolution, norm, nn.ReLU()))
        inputs = channels
    network.extend(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    return network.append(nn.Linear(inputs, num_classes)) if num_classes else network


class MnistConvnet(nn.Module):
    """The network of Keras's MNIST example: 34,826 parameters at 28 pixels and 10 classes."""

    def __init__(self, num_classes: int, image_size: int) -> None:
        super().__init__()
        side = ((image_size - 2) // 2 - 2) // 2
        self.features = nn.Sequential(
            nn.Conv2d(1, 32, 3),
            nn.MaxPool2d(2),  # before the ReLU, which gives the same for a quarter of its work
            nn.ReLU(),
            nn.Conv2d(32, 64, 3),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Dropout(0.5),
        )
        self.head = nn.Linear(64 * side * side, num_classes) if num_classes else nn.Identity()
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images[:, :1]))  # grey pictures arrive as equal channels
