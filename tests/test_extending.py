"""examples/extending, from a copy outside the checkout."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import expkit
from expkit import InputError
from running import at, losses, tensors, tiny
from using import evaluated

EXAMPLE = Path(__file__).parents[1] / "examples/extending"
OURS = ["model=patch_mlp", "task=rotation", "strategy=clamped"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return shutil.copytree(EXAMPLE, tmp_path / "mine")


@pytest.fixture
def train(folder, pictures, tmp_path):
    def train(name, *overrides):
        common = [
            *tiny(pictures),
            "trainer.max_steps=1",
            "logger=csv",
            f"run.dir={tmp_path / name}",
        ]
        return expkit.train([*common, *overrides], config_dir=str(folder))[0]

    return train


def test_a_model_a_task_and_a_strategy_take_one_file_and_one_yaml_each(folder, train, tmp_path):
    assert len(list(folder.rglob("*.py"))) == len(list(folder.rglob("*.yaml"))) == len(OURS)
    given = [*OURS, "model.args.width=3", "task.args.turns=half", "optimizer=sgd"]
    given += ["optimizer.lr=1", "optimizer.weight_decay=0"]
    train("held", *given, "strategy.args.limit=0")
    result = train("moved", *given, "strategy.args.limit=0.001", "task.args.smoothing=0.5")

    before, after = (
        np.frombuffer(tensors(tmp_path / name)["weights.model.head.weight"], np.float32)
        for name in ("held", "moved")
    )
    assert len(after) == 2 * 3 * 4 * 4  # turns, width, patches
    assert abs(after - before).max() == pytest.approx(0.001, rel=1e-3)
    assert losses(tmp_path / "held") != pytest.approx(losses(tmp_path / "moved"))
    assert (result.world_size, result.monitor.name) == (2, "val/accuracy")
    again = evaluated(tmp_path / "moved", tmp_path / "val.json")["metrics"]
    assert again["val/loss"] == pytest.approx(result.metrics["val/loss"])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("task.args.turns=quater", "task.args.turns=quater is not allowed. Did you mean quarter?"),
        ("task.turns=half", "Did you mean task.args.turns?"),
        ("strategy.args.limit=low", "strategy.args.limit=low has the wrong type; give a number."),
    ],
)
def test_their_settings_are_checked(train, override, message):
    with pytest.raises(InputError) as refusal:
        train("run", *OURS, "hardware.devices=1", override)
    assert message in str(refusal.value)


def test_a_task_that_builds_on_a_built_in_one_keeps_its_keys(folder, train, tmp_path):
    (folder / "task/doubled.yaml").write_text(
        "{defaults: [image_classification], name: doubled, _target_: doubled.Doubled}"
    )
    (folder / "doubled.py").write_text(
        "from expkit.tasks.image_classification import ImageClassification\n"
        "class Doubled(ImageClassification):\n"
        "    def loss_sum(self, *args): return 2 * super().loss_sum(*args)\n"
    )
    train("plain", "task.label_smoothing=0.3")
    train("doubled", "task.label_smoothing=0.3", "task=doubled")
    assert losses(tmp_path / "doubled") == pytest.approx([2 * losses(tmp_path / "plain")[0]])
    assert at(tmp_path / "doubled").read_tree("config.yaml")["task"]["name"] == "doubled"
