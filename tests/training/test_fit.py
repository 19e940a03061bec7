import json
import math
import shutil

import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from buckets import Faults, served_bucket
from expkit import ExpkitError, InputError
from expkit.config.schema import leaves
from faults import at_step
from running import at, command, losses, tensors, tiny, traced, train
from samples import class_folders, wds_shards


def test_the_headline_command_learns_quietly_and_leaves_a_whole_record(tmp_path):
    done = command("train", "strategy=fsdp", "-m", "data=wds_gcs", "hardware=cpu", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "emulated" in done.stdout and "hardware.devices=2" in done.stdout
    (folder,) = tmp_path.glob("outputs/*/*/0")
    result = json.loads((folder / "result.json").read_text())
    assert result["metrics"]["val/accuracy"] >= 0.9
    assert (result["status"], result["emulated"], result["world_size"]) == ("COMPLETE", True, 2)
    assert yaml.safe_load((folder / "request.yaml").read_text())["data"]["workers"] == "auto"
    ran = yaml.safe_load((folder / "config.yaml").read_text())
    assert [key for key, value in leaves(ran) if value == "auto"] == []
    assert "epoch 10/10" in (folder / "logs/rank-0.log").read_text()
    assert (folder / "logs/rank-1.log").read_text() == "Rank 1 of 2, local rank 1\n"
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    assert [it.value for it in events.Scalars("train/loss")] == pytest.approx(losses(folder))


def test_a_run_cut_in_mid_epoch_and_mid_warm_up_still_validates(tmp_path, pictures):
    result = train(tmp_path, *tiny(pictures), "trainer.max_steps=8", "schedule.warmup_steps=100")
    rows = at(tmp_path).metrics()
    assert [row["step"] for row in rows if "val/loss" in row] == [5, 7]
    assert [row["lr"] for row in rows] == pytest.approx([1e-5 * step for step in range(1, 9)])
    assert [epoch.samples for epoch in result.epochs] == [36, 12]
    assert result.metrics["train/loss"] == pytest.approx(sum(losses(tmp_path)[6:]) / 2)


@pytest.mark.parametrize(
    ("overrides", "steps"),
    [
        (["trainer.val_check_interval=4"], [3, 5, 9, 11, 15, 17]),
        (["trainer.check_val_every_n_epoch=2", "trainer.num_sanity_val_steps=1"], [11, 17]),
        (["trainer.val_check_interval=7", "trainer.check_val_every_n_epoch=null"], [6, 13, 17]),
        (["trainer.limit_train_batches=0.5"], [2, 5, 8]),
    ],
)
def test_validation_follows_the_trainer_keys(tmp_path, pictures, overrides, steps):
    common = ["trainer.max_epochs=3", "data.eval_batch_size=4", "data.trace=true"]
    train(tmp_path, *tiny(pictures), *common, *overrides)
    assert [row["step"] for row in at(tmp_path).metrics() if "val/loss" in row] == steps
    assert all(len(set(keys)) == 6 for keys in traced(tmp_path, "val").values())


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (["schedule=constant", "schedule.warmup_epochs=1"], [0.5, 1, 1, 1]),
        (["schedule=step", "schedule.step_epochs=1"], [1, 1, 0.1, 0.1]),
        (["schedule=linear"], [1, 0.75, 0.5, 0.25]),
        (["schedule=cosine", "schedule.warmup_steps=1"], [1, 1, 0.75, 0.25]),
    ],
)
def test_schedules(tmp_path, pictures, schedule, rates):
    train(tmp_path, *tiny(pictures, batch_size=18), "trainer.max_epochs=2", *schedule)
    assert [row["lr"] * 1000 for row in at(tmp_path).metrics()] == pytest.approx(rates)


def test_speed_settings_change_no_loss(tmp_path, pictures):
    run = [*tiny(pictures), "trainer.max_epochs=2", "model._target_=faults.noisy_net"]
    plain = ["optimizer.args.foreach=false", "model.channels_last=true", "data.decoded_cache_gb=0"]
    reference = train(tmp_path / "plain", *run, *plain)
    for i, change in enumerate(
        ["data.workers=2", "data.decoded_cache_gb=0.00001", "model.activation_checkpointing=true"]
    ):
        result = train(tmp_path / str(i), *run, change)
        assert losses(tmp_path / str(i)) == pytest.approx(losses(tmp_path / "plain"), abs=1e-4)
        assert result.metrics == pytest.approx(reference.metrics, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_a_compiled_model_learns_the_same(tmp_path, pictures, strategy):
    run = [*tiny(pictures), "trainer.max_steps=4", f"strategy={strategy}"]
    train(tmp_path / "eager", *run)
    train(tmp_path / "compiled", *run, "hardware.compile=true")
    assert losses(tmp_path / "compiled") == pytest.approx(losses(tmp_path / "eager"), abs=1e-3)
    assert tensors(tmp_path / "compiled").keys() == tensors(tmp_path / "eager").keys()


@pytest.mark.parametrize("layout", ["files", "wds"])
def test_a_faulty_bucket_gives_the_local_losses_and_is_read_once(tmp_path, layout):
    data = class_folders(tmp_path / "bucket/data", train=30, val=4)
    wds_shards(data, size=(96, 96), train=[40, 1, 19], val=[8])
    run = [*tiny("data"), "trainer.max_epochs=2", "hardware.devices=2", "data.decoded_cache_gb=0"]
    train(tmp_path / "local", *run, f"data={layout}_local", f"storage.local_dir={data.parent}")
    with served_bucket(data.parent, faults=Faults(error_every=7, cut_every=5)) as bucket:
        train(
            tmp_path / "faulty",
            *run,
            f"data={layout}_gcs",
            *bucket.overrides(),
            "storage.cache_gb=0",
        )
        assert bucket.failed > 3
    assert losses(tmp_path / "faulty") == losses(tmp_path / "local")
    pattern = "*.jpg" if layout == "files" else "*.tar"
    with served_bucket(data.parent) as bucket:
        train(tmp_path / "sound", *run, f"data={layout}_gcs", *bucket.overrides(), "data.workers=1")
        assert bucket.bytes <= sum(path.stat().st_size for path in data.rglob(pattern))
    assert losses(tmp_path / "sound") == losses(tmp_path / "local")


def test_damaged_samples_are_named_or_skipped_with_the_ranks_in_step(tmp_path, pictures):
    data = shutil.copytree(pictures, tmp_path / "data")
    for name in ("train/b/3.jpg", "val/a/1.jpg"):
        (data / name).write_bytes((data / name).read_bytes()[:200])
    run = [*tiny(data), "trainer.max_epochs=3"]
    with pytest.raises(InputError, match=r"train/b/3.jpg is damaged.*data.max_bad_samples"):
        train(tmp_path / "strict", *run)
    with pytest.raises(InputError, match="makes 2 damaged samples"):
        train(tmp_path / "one", *run, "data.max_bad_samples=1", "hardware.devices=2")
    train(tmp_path / "strict", *run, "data.max_bad_samples=2")
    result = train(tmp_path / "two", *run, "data.max_bad_samples=2", "hardware.devices=3")
    assert sorted(result.bad_samples) == ["train/b/3.jpg", "val/a/1.jpg"]
    assert (result.epochs[0].samples, result.metrics["val/samples"]) == (35, 5)
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "strict"), abs=1e-4)


def test_patience_stops_early_and_the_test_split_is_scored_from_the_best(tmp_path, pictures):
    run = ["trainer.max_epochs=300", "optimizer.lr=0.01", "run.monitor=val/loss", "run.patience=2"]
    result = train(tmp_path, *tiny(pictures), *run, "dataset.test=val", "strategy=fsdp")
    assert result.steps == result.monitor.step + 12
    assert result.metrics["test/loss"] == pytest.approx(result.monitor.best)
    assert result.metrics["val/loss"] > result.monitor.best


def test_a_missed_expectation_is_an_error(tmp_path, pictures):
    run = [*tiny(pictures), "trainer.max_steps=2", "run.expect.samples_per_second.min=0"]
    train(tmp_path / "met", *run, "run.expect.val/loss.max=50")
    with pytest.raises(ExpkitError, match=r"val/loss is .* above the expected 0.01"):
        train(tmp_path / "missed", *run, "run.expect.val/loss.max=0.01")
    result = at(tmp_path / "missed").result()
    assert (result.status, result.steps) == ("ERROR", 2)


def test_probes_time_one_half_and_skip_validation(tmp_path, pictures):
    run = [*tiny(pictures), "trainer.max_epochs=2", "hardware.devices=2", "data.trace=true"]
    whole = train(tmp_path / "whole", *run)
    alone = train(tmp_path / "input", *run, "run.probe=input")
    model = train(tmp_path / "model", *run, "run.probe=model")
    assert (alone.data_fingerprint, alone.metrics) == (whole.data_fingerprint, {})
    assert list(traced(tmp_path / "model").values()) == [traced(tmp_path / "whole")[0]] * 12
    assert list(model.metrics) == ["train/loss"]
    assert [epoch.samples for epoch in alone.epochs + model.epochs] == [36] * 4


def test_the_profiler_writes_a_trace_for_each_rank(tmp_path, pictures):
    run = ["trainer.max_steps=4", "run.profile_steps=[2,9]", "hardware.devices=2"]
    result = train(tmp_path, *tiny(pictures), *run)
    assert json.loads((tmp_path / "profile/rank-1.json").read_text())["traceEvents"]
    assert len(result.operators) == 10 and 0 < sum(it["share"] for it in result.operators) <= 1


def test_debug_overlays(tmp_path, pictures):
    assert train(tmp_path / "one", *tiny(pictures), "debug=one_batch").steps == 1
    result = train(tmp_path / "overfit", *tiny(pictures), "debug=overfit")
    assert result.metrics["train/loss"] < 0.1 * math.log(3)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.batch_size=40", "more than the 36 training samples"),
        ("model._target_=absent.Net", "absent.Net cannot be loaded"),
        ("model.args.wdth=3", "wdth"),
        ("model.pretrained=true", "has no hub weights"),
        ("optimizer.momentum=0.9", "momentum"),
    ],
)
def test_what_only_a_rank_can_find_is_still_an_input_error(tmp_path, pictures, override, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path, *tiny(pictures), "trainer.max_steps=1", override)
    assert at(tmp_path).result().status == "ERROR"
    assert train(tmp_path, *tiny(pictures), "trainer.max_steps=1").status == "COMPLETE"


@pytest.mark.parametrize("limit", [1, 0.5])
def test_a_limited_validation_scores_every_class_alike_on_any_ranks(tmp_path, pictures, limit):
    run = [*tiny(pictures, batch_size=3), "trainer.max_steps=1", "data.trace=true"]
    for devices in (1, 3):
        folder = tmp_path / str(devices)
        train(folder, *run, f"trainer.limit_val_batches={limit}", f"hardware.devices={devices}")
        assert traced(folder, "val") == {1: [f"val/{name}/0.jpg" for name in "abc"]}


def test_a_callback_that_ends_the_run_in_mid_step_loses_nothing(tmp_path, pictures):
    run = [*tiny(pictures), "trainer.accumulate_grad_batches=2", "hardware.devices=1"]
    result = train(tmp_path, *run, at_step("enough", 8))
    assert (result.status, result.steps, len(losses(tmp_path))) == ("COMPLETE", 9, 9)
    assert "val/loss" in at(tmp_path).metrics()[-1]
    assert (tmp_path / "checkpoints/step-00000009/checkpoint.json").exists()


def test_a_failed_validation_keeps_the_training_before_it(tmp_path, pictures):
    with pytest.raises(ExpkitError, match="planted"):
        train(tmp_path, *tiny(pictures), at_step("fail", 6, during="val"))
    assert (tmp_path / "checkpoints/step-00000006/checkpoint.json").exists()


def test_initial_weights_bring_their_normalisation_also_through_a_resume(tmp_path, pictures):
    train(tmp_path / "first", *tiny(pictures), "trainer.max_steps=1", "model.mean=[0.1]")
    for steps in (1, 2):
        again = [f"model.init_from={tmp_path}/first", f"trainer.max_steps={steps}"]
        train(tmp_path / "second", *tiny(pictures), *again)
        assert at(tmp_path / "second").read_tree("config.yaml")["model"]["mean"] == [0.1]
