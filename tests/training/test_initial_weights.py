import os

import pytest
import safetensors.torch
import torch

from expkit.config.storage import StorageConfig
from expkit.errors import InputError
from expkit.models.small import small_cnn
from expkit.runs import checkpoints
from expkit.training.initial_weights import load_initial_weights, read_initial
from running import at, tensors, tiny, train
from using import expkit

HEAD = {"6.weight", "6.bias"}


@pytest.fixture(scope="module")
def root(tmp_path_factory, pictures):
    """One set of weights, in every form."""
    root = tmp_path_factory.mktemp("sources")
    train(root / "run", *tiny(pictures), "trainer.max_epochs=1")
    assert expkit("export", root / "run", "--out", root / "export") == 0
    weights = safetensors.torch.load_file(root / "export/model.safetensors")
    torch.save(weights, root / "plain.pt")
    wrapped = {f"module.{name}": tensor for name, tensor in weights.items()}
    torch.save({"epoch": 1, "state_dict": wrapped}, root / "wrapped.pth")
    return root


def not_loaded(root, source, classes):
    network = small_cnn(len(classes))
    load_initial_weights(network, read_initial(str(root / source), StorageConfig()), list(classes))
    saved = tensors(root / "run")
    own = network.state_dict().items()
    return {name for name, it in own if it.numpy().tobytes() != saved[f"weights.model.{name}"]}


NAMED = ["run", "run/checkpoints/step-00000006", "export", "export/model.safetensors"]


@pytest.mark.parametrize("source", [*NAMED, "plain.pt", "wrapped.pth"])
def test_every_form_gives_the_weights_and_another_class_count_a_new_head(root, source):
    assert not_loaded(root, source, "abc") == set()
    assert not_loaded(root, source, "abcd") == HEAD


@pytest.mark.parametrize("source", NAMED)
def test_as_many_classes_with_other_names_get_a_new_head(root, source):
    assert not_loaded(root, source, "xyz") == HEAD


def test_a_frozen_run_keeps_the_weights_that_it_started_from(root, pictures, tmp_path):
    start = [f"model.init_from={root / 'export'}", "model.freeze=true", "trainer.max_steps=2"]
    train(tmp_path, *tiny(pictures), *start)
    assert checkpoints.latest(at(tmp_path)).step == 2
    ours, theirs = tensors(tmp_path), tensors(root / "run")
    changed = {name for name in ours if name.startswith("weights.") and ours[name] != theirs[name]}
    assert changed == {f"weights.model.{name}" for name in HEAD}


def test_a_pickle_that_would_run_code_is_refused(root, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": MakesFolder()}, tmp_path / "unsafe.pt")
    with pytest.raises(InputError, match="not a file of plain weights"):
        not_loaded(root, tmp_path / "unsafe.pt", "abc")
    assert not (tmp_path / "ran").exists()


def test_another_models_weights_and_an_absent_file_are_refused(root, tmp_path):
    torch.save(small_cnn(3, width=8).state_dict(), tmp_path / "narrow.pt")
    with pytest.raises(InputError, match="is not this model"):
        not_loaded(root, tmp_path / "narrow.pt", "abc")
    with pytest.raises(InputError, match=r"absent\.pt"):
        not_loaded(root, tmp_path / "absent.pt", "abc")
