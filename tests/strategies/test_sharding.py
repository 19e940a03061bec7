"""One rank of a make-believe team of two hosts, each with two devices."""

import pytest
import torch
import torch.distributed as dist
from lightning import LightningModule
from lightning.fabric.plugins.environments import LightningEnvironment
from torch import nn
from torch.distributed.tensor import DTensor
from torch.testing._internal.distributed.fake_pg import FakeStore

from expkit.models import gpt
from expkit.models.parts import size_of
from expkit.strategies.fsdp import Sharded


@pytest.fixture
def shard():
    def apply(network, **args):
        environment, task = LightningEnvironment(), LightningModule()
        environment.set_world_size(4)
        task.model = network
        strategy = Sharded([torch.device("cpu")] * 2, environment, min_params=1, **args)
        strategy.connect(task)
        strategy.configure_ddp()

    dist.init_process_group("fake", rank=0, world_size=4, store=FakeStore())
    yield apply
    dist.destroy_process_group()


def held(network):
    local = (it.to_local() if isinstance(it, DTensor) else it for it in network.parameters())
    return sum(it.numel() for it in local if not it.is_meta)


@pytest.mark.parametrize(("replicated", "shards"), [(False, 4), (True, 2)])
def test_a_rank_holds_its_share_and_one_block_at_most(shard, replicated, shards):
    network, sizes = gpt.build("gpt", 16, 8, layers=12, width=16, heads=2), []
    fill = network._deferred.fill

    def watched(name, module):
        sizes.append(held(network))
        fill(name, module)

    network._deferred.fill = watched
    shard(network, replicate_across_hosts=replicated)
    assert held(network) == size_of(network) // shards
    assert max(sizes) <= size_of(network) // shards + size_of(network.blocks[0])
    assert network.head.weight is network.embedding.weight


def test_a_weight_that_two_blocks_share_stays_one(shard):
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    network = nn.Sequential(Pair(), Pair(), Pair())
    network[1].first.weight = network[0].first.weight
    shard(network)
    assert network[1].first.weight is network[0].first.weight
    assert held(network) == size_of(network) // 4
