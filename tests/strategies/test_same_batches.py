import json

import pytest

from running import losses, tiny, traced, train
from samples import wds_shards

SPREADS = [("single", 1), ("ddp", 2), ("fsdp", 3)]
SHORT = ["trainer.max_epochs=2", "data.trace=true", "trainer.enable_checkpointing=false"]


def spread(strategy, devices):
    return [f"strategy={strategy}", f"hardware.devices={devices}"]


@pytest.mark.parametrize("shards", [[1, 30, 7], [1, 37]], ids=["uneven", "fewer than ranks"])
def test_strategies_and_workers_see_the_same_batches_on_uneven_shards(tmp_path, shards):
    data = wds_shards(tmp_path / "data", train=shards, val=[2])
    runs = {}
    for strategy, devices in SPREADS:
        for workers in (0, 1, 3):
            folder = tmp_path / f"{strategy}-{workers}"
            more = [*spread(strategy, devices), f"data.workers={workers}", "data=wds_local"]
            runs[folder] = train(folder, *tiny(data), *SHORT, *more)
    reference = next(iter(runs))
    assert len(traced(reference)) == 12
    for folder, result in runs.items():
        assert traced(folder) == traced(reference)
        assert result.data_fingerprint == runs[reference].data_fingerprint
        assert losses(folder) == pytest.approx(losses(reference), abs=1e-3)
        assert result.metrics == pytest.approx(runs[reference].metrics, abs=1e-3)
        assert traced(folder, "val") == {step: ["val00000", "val00001"] for step in (6, 12)}
        assert result.metrics["val/samples"] == 2
        assert [epoch.dropped for epoch in result.epochs] == [2, 2]


@pytest.mark.parametrize(
    "recipe",
    [
        ["trainer.gradient_clip_val=0.05"],
        ["trainer.gradient_clip_val=0.002", "trainer.gradient_clip_algorithm=value"],
        ["augment.mixup=0.4", "augment.cutmix=1", "task.label_smoothing=0.1"],
        ["optimizer.ema_decay=0.9", "task.class_weights=[1,2,5]"],
    ],
    ids=["clip norm", "clip value", "mixing", "average and weights"],
)
def test_accumulation_and_recipes_agree_under_every_strategy(tmp_path, pictures, recipe):
    common = [*tiny(pictures, batch_size=12), *SHORT, "optimizer=sgd"]
    train(tmp_path / "plain", *common)
    reference = train(tmp_path / "reference", *common, *recipe)
    assert losses(tmp_path / "reference") != pytest.approx(losses(tmp_path / "plain"), abs=1e-3)
    for strategy, devices in SPREADS:
        more = [*spread(strategy, devices), f"trainer.accumulate_grad_batches={6 // devices}"]
        result = train(tmp_path / strategy, *common, *recipe, *more)
        assert losses(tmp_path / strategy) == pytest.approx(
            losses(tmp_path / "reference"), abs=1e-4
        )
        assert result.metrics == pytest.approx(reference.metrics, abs=1e-4)


def test_fsdp_really_shards_weights_and_optimizer_state(tmp_path, pictures):
    census = f"trainer.callbacks.census={{_target_:faults.Census,folder:{tmp_path}}}"
    train(tmp_path / "run", *tiny(pictures), *spread("fsdp", 2), census, "trainer.max_steps=2")
    for rank in (0, 1):
        held = json.loads((tmp_path / f"{rank}.json").read_text())
        assert held["weights"] == held["moments"] == pytest.approx(held["whole"] / 2, rel=0.01)


@pytest.mark.parametrize(("strategy", "devices"), SPREADS)
def test_bf16_with_clipping_stays_near_fp32(tmp_path, pictures, strategy, devices):
    common = [*tiny(pictures), *SHORT, *spread(strategy, devices), "trainer.gradient_clip_val=1"]
    train(tmp_path / "fp32", *common)
    train(tmp_path / "bf16", *common, "hardware.precision=bf16-mixed")
    assert losses(tmp_path / "bf16") != losses(tmp_path / "fp32")
    assert losses(tmp_path / "bf16") == pytest.approx(losses(tmp_path / "fp32"), abs=0.03)
