import pytest
import torch

from running import losses, tiny, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("strategy", ["single", "ddp", "fsdp"])
@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "auto"])
def test_a_gpu_learns_and_resumes_as_the_cpu_does(tmp_path, pictures, strategy, precision):
    run = [*tiny(pictures), "trainer.gradient_clip_val=1", "schedule=constant", "data.workers=1"]
    gpu = ["hardware=gpu", "hardware.devices=1", f"hardware.precision={precision}"]
    train(tmp_path / "cpu", *run, "trainer.max_epochs=2")
    for epochs in (1, 2):
        train(tmp_path / "gpu", *run, *gpu, f"strategy={strategy}", f"trainer.max_epochs={epochs}")
    assert losses(tmp_path / "gpu") == pytest.approx(losses(tmp_path / "cpu"), abs=0.05)
