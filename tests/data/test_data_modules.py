import pytest

from expkit import InputError
from running import EXACT, train
from using import predicted


def project(root, name):
    data = [f"task.dataset._target_=own_data_modules.{name}", f"task.dataset.file={root}/rows.pt"]
    task = ["task=lightning", "model._target_=own_code.Lit", "trainer.max_epochs=1"]
    return [*task, "dataset=custom", *data, "data.batch_size=6", *EXACT]


def test_its_splits_and_collate_function_serve_any_strategy(tmp_path):
    whole = [*project(tmp_path, "Whole"), "dataset.test=test"]
    one = train(tmp_path / "one", *whole)
    assert (one.steps, one.metrics["val/samples"], one.metrics["test/samples"]) == (5, 7, 5)
    two = train(tmp_path / "two", *whole, "strategy=ddp", "data.workers=1")
    assert two.metrics["val/loss"] == pytest.approx(one.metrics["val/loss"], abs=1e-5)
    assert len(predicted(tmp_path / "two", tmp_path / "out.csv", "test")) == 5


def test_without_a_val_dataloader_samples_are_held_out(tmp_path):
    result = train(tmp_path / "run", *project(tmp_path, "TrainOnly"), "dataset.val_fraction=0.5")
    assert 7 < result.metrics["val/samples"] < 33


@pytest.mark.parametrize(
    ("name", "more", "remedy"),
    [
        ("Weighted", [], "sampler of its own"),
        ("Hooked", [], "move it to the LightningModule"),
        ("TrainOnly", ["dataset.test=test"], "no test_dataloader; its splits are: train"),
    ],
)
def test_what_would_be_ignored_is_refused(name, more, remedy, tmp_path):
    with pytest.raises(InputError, match=remedy):
        train(tmp_path / "run", *project(tmp_path, name), *more)
