import pytest
import torch

from expkit import InputError
from expkit.config.composing import Composer
from expkit.models.building import build_network
from expkit.models.parts import blocks_of, head_of, size_of
from running import at, tensors, tiny, train


def network(*overrides, size=32):
    return build_network(Composer().config(overrides).model, num_classes=7, image_size=size)


@pytest.mark.parametrize(
    ("overrides", "head", "blocks"),
    [
        (["model=resnet18"], "fc", 8),
        (["model=timm", "model.name=vit_tiny_patch16_224"], "head", 12),
        (["model=torchvision", "model.name=resnet18"], "fc", 8),
        (["model=torchvision", "model.name=squeezenet1_1"], "classifier.1", 8),
        (["model=small_cnn"], "6", 4),
    ],
)
def test_libraries_models_fit_the_data_and_show_their_parts(overrides, head, blocks):
    built = network(*overrides)
    assert built(torch.zeros(2, 3, 32, 32)).shape == (2, 7)
    assert (head_of(built)[0], len(blocks_of(built))) == (head, blocks)


def test_the_mnist_network_has_the_published_size():
    model = Composer().config(["model=mnist_convnet"]).model
    assert size_of(build_network(model, num_classes=10, image_size=28)) == 34_826


@pytest.mark.parametrize("library", ["timm", "torchvision"])
def test_a_mistyped_name_gets_a_suggestion(library):
    with pytest.raises(InputError, match="Did you mean resnet18"):
        network(f"model={library}", "model.name=resnt18")


def test_a_model_brings_its_own_preprocessing(tmp_path, pictures):
    vit = ["model=timm", "model.name=vit_tiny_patch16_224", "model.args.depth=1"]
    train(tmp_path, *tiny(pictures), *vit, "debug=one_batch")
    ran = at(tmp_path).read_tree("config.yaml")
    assert (ran["model"]["mean"], ran["augment"]["eval_crop"]) == ([0.5] * 3, 0.9)


def test_a_frozen_backbone_keeps_its_weights_and_statistics(tmp_path, pictures):
    run = [*tiny(pictures), "model._target_=faults.noisy_net", "trainer.max_epochs=2"]
    train(tmp_path / "first", *run)
    frozen = ["model.freeze=true", f"model.init_from={tmp_path}/first", "strategy=fsdp"]
    train(tmp_path / "second", *run, *frozen)
    before, after = tensors(tmp_path / "first", "best"), tensors(tmp_path / "second")
    changed = {name for name in after if name.startswith("weights") and before[name] != after[name]}
    assert changed == {"weights.model.4.weight", "weights.model.4.bias"}


def test_bf16_gradients_are_right_where_a_feature_map_is_one_pixel():
    layer, maps, gradients = (
        network("model=resnet18").layer4[0].conv1,
        torch.randn(8, 256, 1, 1),
        [],
    )
    for mixed in (False, True):
        with torch.autocast("cpu", enabled=mixed):
            loss = layer(maps).float().square().sum()
        gradients += torch.autograd.grad(loss, layer.weight)
    assert (gradients[0] - gradients[1]).norm() < 0.03 * gradients[0].norm()
