"""DINO's projection head."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize


class NormedLinear(nn.Module):
    """Each output's weights are a direction and a gain."""

    def __init__(self, inputs: int, outputs: int, fixed_gain: bool) -> None:
        super().__init__()
        self.direction = nn.Linear(inputs, outputs, bias=False).weight
        self.gain = nn.Parameter(torch.ones(outputs, 1), requires_grad=not fixed_gain)

    def forward(self, features: Tensor) -> Tensor:
        return linear(features, self.gain * normalize(self.direction, dim=1))


class DinoHead(nn.Module):
    def __init__(
        self, inputs: int, hidden: int, bottleneck: int, outputs: int, fixed_gain: bool
    ) -> None:
        super().__init__()
        layers = nn.Linear(inputs, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, bottleneck)
        for layer in layers:
            nn.init.trunc_normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)
        self.mlp = nn.Sequential(layers[0], nn.GELU(), layers[1], nn.GELU(), layers[2])
        self.last = NormedLinear(bottleneck, outputs, fixed_gain)

    def forward(self, features: Tensor) -> Tensor:
        return self.last(normalize(self.mlp(features), dim=-1))
