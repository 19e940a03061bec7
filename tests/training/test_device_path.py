"""What makes a step quick on a GPU. The cases on the CPU hold what can be held without one."""

import pytest
import torch

import texts
from expkit.errors import ExpkitError
from faults import at_step
from own_code import SMALL_DINO
from running import at, losses, tiny, train
from waits import FORBIDDEN

GPU = ["hardware=gpu", "hardware.devices=1"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
anywhere = pytest.mark.parametrize("where", [[], pytest.param(GPU, marks=needs_gpu)])


@anywhere
@pytest.mark.parametrize("task", ["plain", "mixed", "dino", "language"])
def test_a_step_never_waits_for_the_device(tmp_path, pictures, task, where):
    run = {
        "plain": lambda: [*tiny(pictures), "optimizer.ema_decay=0.9", "optimizer=sgd"],
        "mixed": lambda: [*tiny(pictures), "augment.mixup=0.2", "augment.cutmix=1"],
        "dino": lambda: [*tiny(pictures), *SMALL_DINO],
        "language": lambda: texts.language_model(tmp_path / "data"),
    }[task]()
    assert train(tmp_path / "run", *run, *where, FORBIDDEN, "trainer.max_steps=5").steps == 5


@anywhere
def test_a_step_that_waits_is_caught(tmp_path, pictures, where):
    run = [*tiny(pictures), *where, FORBIDDEN, at_step("peek", 3, during="update")]
    with pytest.raises(ExpkitError, match=r"would wait|synchroniz"):
        train(tmp_path, *run, "trainer.max_steps=5")


@needs_gpu
@pytest.mark.parametrize(
    "change", ["data.workers=4", "data.decode=device", "hardware.compile=true"]
)
def test_a_quicker_path_learns_the_same(tmp_path, pictures, change):
    run = [*tiny(pictures), *GPU, "dataset.image_size=128", "trainer.max_epochs=3"]
    train(tmp_path / "plain", *run, "data.workers=0")
    train(tmp_path / "quick", *run, change)
    assert losses(tmp_path / "quick") == pytest.approx(losses(tmp_path / "plain"), abs=0.05)


@needs_gpu
def test_a_long_run_is_compiled_and_a_short_one_is_not(tmp_path, pictures):
    run = [*tiny(pictures), *GPU, "trainer.limit_val_batches=0", "trainer.max_time=00:00:00:01"]
    for steps in (10, 10_000):
        train(tmp_path / str(steps), *run, f"trainer.max_steps={steps}")
        compiled = at(tmp_path / str(steps)).read_tree("config.yaml")["hardware"]["compile"]
        assert compiled is (steps > 10 and torch.cuda.get_device_capability()[0] >= 8)
