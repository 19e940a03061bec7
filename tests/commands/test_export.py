import json
import shutil
import sys

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image

from running import at, tiny, train
from samples import picture, write_files
from using import contents, expkit, predicted, probabilities

VIT = ["model=timm", "model.name=test_vit", "dataset.image_size=32", "+model.args.depth=1"]


@pytest.fixture(scope="module")
def sharded(tmp_path_factory, pictures):
    folder = tmp_path_factory.mktemp("fsdp")
    own = ["model.mean=[0.3,0.4,0.5]", "augment.eval_crop=0.8", "trainer.max_epochs=2"]
    train(folder, *tiny(pictures), *VIT, *own, "strategy=fsdp")
    return folder


@pytest.fixture(scope="module")
def small(tmp_path_factory, pictures):
    folder = tmp_path_factory.mktemp("small")
    train(folder, *tiny(pictures), "trainer.max_epochs=2")
    return folder


def inputs_and_answers(run, root):
    """Pictures that the crop needn't resize, since libraries differ a little in that."""
    write_files(root, {f"new/{i}.png": picture(i, (48, 40), "PNG") for i in range(3)})
    rows = predicted(run, root / "out.csv", root / "new")
    return [Image.open(row["key"]) for row in rows], np.array(probabilities(rows))


def test_plain_timm_loads_an_fsdp_runs_export_and_gives_predicts_probabilities(sharded, tmp_path):
    assert expkit("export", sharded, "--out", tmp_path / "out") == 0
    images, expected = inputs_and_answers(sharded, tmp_path)
    model = timm.create_model(f"local-dir:{tmp_path / 'out'}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    batch = torch.stack([transform(image) for image in images])
    np.testing.assert_allclose(model(batch).softmax(1).detach(), expected, atol=1e-5)
    assert model.pretrained_cfg["label_names"] == ["a", "b", "c"]
    bare = timm.create_model("test_vit", num_classes=3, img_size=32, depth=1)
    bare.load_state_dict(safetensors.torch.load_file(tmp_path / "out/model.safetensors"))


def test_the_onnx_file_gives_predicts_probabilities_for_any_batch(sharded, tmp_path):
    assert expkit("export", sharded, "--out", tmp_path / "net.onnx") == 0
    images, expected = inputs_and_answers(sharded, tmp_path)
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    how = json.loads(metadata["preprocessing"])
    pixels = np.stack(images)[:, 4:36, 8:40] / 255
    batch = ((pixels - how["mean"]) / how["std"]).transpose(0, 3, 1, 2).astype(np.float32)
    for count in (1, 3):
        (logits,) = session.run(["logits"], {"images": batch[:count]})
        np.testing.assert_allclose(torch.tensor(logits).softmax(1), expected[:count], atol=1e-5)
    assert json.loads(metadata["classes"]) == ["a", "b", "c"]


def test_export_needs_no_hub_and_may_be_repeated(sharded, tmp_path, capsys):
    run = at(shutil.copytree(sharded, tmp_path / "run"))
    request = run.read_tree("request.yaml")
    request["model"]["pretrained"] = True  # the tests' hub is offline
    run.write_tree("request.yaml", request)
    before = contents(run.url)
    assert expkit("export", run.url) == expkit("export", run.url) == 0
    assert before.items() <= contents(run.url).items()
    about = at(capsys.readouterr().out.split()[-1]).read_json("model.json")
    assert about["classes"] == ["a", "b", "c"]
    assert about["preprocessing"]["mean"] == [0.3, 0.4, 0.5]
    assert about["files"] == ["config.json", "model.json", "model.safetensors"]


def test_only_an_earlier_export_is_overwritten(small, sharded, tmp_path, capsys):
    mine = write_files(tmp_path / "mine", {"model.safetensors": "mine"})
    assert expkit("export", small, "--out", mine) == 2
    assert contents(mine) == {mine / "model.safetensors": b"mine"}
    assert expkit("export", small, "--out", small) == 2
    assert expkit("export", small, "--out", tmp_path / "out") == 0
    assert expkit("export", sharded, "--out", tmp_path / "out") == 0
    assert expkit("export", small, "--out", tmp_path / "out") == 2
    assert "config.json is from another checkpoint" in capsys.readouterr().err


def test_a_missing_extra_names_the_install_command(small, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert expkit("export", small, "--format", "onnx") == 2
    assert "pip install 'expkit[onnx]'" in capsys.readouterr().err
