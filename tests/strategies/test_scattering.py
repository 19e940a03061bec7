import torch

from expkit.config.model import ModelConfig
from expkit.models.building import build_network
from expkit.strategies.dp import scatter_calls


def test_a_replica_of_a_strided_convolution_uses_its_own_weights():
    """Torch copies a layer's attributes to each GPU, and with them a guard tied to the original."""
    model = ModelConfig("small_cnn", "expkit.models.small.small_cnn")
    network = build_network(model, num_classes=2)
    layer, maps = network[0][0], torch.ones(1, 3, 8, 8)

    def from_zeroed_replica():
        replica = layer._replicate_for_data_parallel()
        replica.weight, replica.bias = torch.zeros_like(layer.weight), None
        return replica(maps)

    assert from_zeroed_replica().any()
    scatter_calls(network, [torch.device("cpu")] * 2)
    assert not from_zeroed_replica().any()
