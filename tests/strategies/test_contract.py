"""What every strategy promises, on its real library. xla runs in an environment of its own."""

import functools
import itertools
import subprocess

import pytest

from faults import at_step
from needs import XLA_EXPKIT, need_horovod, need_xla
from running import EXPKIT, at, losses, tensors, tiny, traced, train
from samples import class_folders
from spies import seen, spy

slow = pytest.mark.slow
XLA = pytest.param("xla", marks=[slow, pytest.mark.xla])
OTHERS = ["dp", "ddp", "fsdp", pytest.param("horovod", marks=slow), XLA]
SGD = ["optimizer=sgd", "optimizer.lr=0.1"]
RECIPES = {
    "plain": [],
    "accumulated and clipped": [
        *SGD,
        "trainer.accumulate_grad_batches=2",
        "trainer.gradient_clip_val=0.05",
    ],
    "clipped by value, mixed and averaged": [
        *SGD,
        "trainer.gradient_clip_val=0.002",
        "trainer.gradient_clip_algorithm=value",
        "augment.mixup=0.4",
        "optimizer.ema_decay=0.9",
    ],
    "tied and unused layers": [*SGD, "model._target_=spies.PartlyUsed"],
}


def run(folder, strategy, *overrides, code=0):
    overrides = [
        *overrides,
        f"strategy={strategy}",
        f"hardware.devices={1 + (strategy != 'single')}",
    ]
    if strategy == "horovod":
        need_horovod()
    if strategy == "xla":
        need_xla()
        words = [XLA_EXPKIT, "train", f"run.dir={folder}", *overrides]
        done = subprocess.run(words, capture_output=True, text=True, timeout=600)
        assert done.returncode == code, done.stdout + done.stderr
    elif code:
        with pytest.raises(Exception, match="Stopped"):
            train(folder, *overrides)
    else:
        train(folder, *overrides)
    return at(folder).result()


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Two epochs of three steps, and 9 validation pictures, which no two devices divide."""
    data = class_folders(tmp_path_factory.mktemp("contract"), "abc", train=9, val=3)
    return [*tiny(data, batch_size=8), "trainer.max_epochs=2", "data.trace=true", "logger=csv"]


@pytest.fixture(scope="module")
def single(job, tmp_path_factory):
    @functools.cache
    def reference(*recipe):
        run(folder := tmp_path_factory.mktemp("single"), "single", *job, *recipe)
        return folder

    return reference


def assert_alike(folder, reference, within=1e-4):
    ours, theirs = at(folder).result(), at(reference).result()
    assert traced(folder) == traced(reference) and len(traced(folder)) == 6
    assert ours.data_fingerprint == theirs.data_fingerprint
    assert losses(folder) == pytest.approx(losses(reference), abs=within)
    assert ours.metrics["val/loss"] == pytest.approx(theirs.metrics["val/loss"], abs=within)
    assert ours.metrics["val/samples"] == 9
    assert [(len(keys), len(set(keys))) for keys in traced(folder, "val").values()] == [(9, 9)] * 2
    assert tensors(folder).keys() == tensors(reference).keys()


def test_each_recipe_changes_the_losses(single):
    for recipe in list(RECIPES.values())[1:]:
        assert losses(single(*recipe)) != pytest.approx(losses(single(*SGD)), abs=1e-3)


@pytest.mark.parametrize("recipe", list(RECIPES)[:3])
@pytest.mark.parametrize("strategy", OTHERS)
def test_batches_losses_and_counts_are_those_of_one_device(tmp_path, job, single, strategy, recipe):
    run(tmp_path, strategy, *job, *RECIPES[recipe])
    assert_alike(tmp_path, single(*RECIPES[recipe]))


@pytest.mark.parametrize("strategy", ["ddp", *OTHERS[3:]])
def test_tied_layers_stay_tied_and_unused_ones_untouched(tmp_path, job, single, strategy):
    recipe = RECIPES["tied and unused layers"]
    run(tmp_path, strategy, *job, *recipe)
    assert_alike(tmp_path, single(*recipe))
    idle = "weights.model.idle.weight"
    assert tensors(tmp_path)[idle] == tensors(single(*recipe))[idle]


@pytest.mark.parametrize("strategy", OTHERS)
def test_bf16_stays_near_fp32(tmp_path, job, single, strategy):
    run(tmp_path, strategy, *job, "hardware.precision=bf16-mixed")
    assert losses(tmp_path) != pytest.approx(losses(single()), abs=1e-5)
    assert_alike(tmp_path, single(), within=0.03)


@pytest.mark.parametrize(
    "relay",
    [
        "single dp ddp fsdp single",
        pytest.param("fsdp horovod dp horovod ddp", marks=slow),
        pytest.param("fsdp xla horovod xla single", marks=XLA.marks),
    ],
)
def test_each_strategy_continues_another_ones_run(tmp_path, job, single, relay, monkeypatch):
    *stopping, last = relay.split()
    recipe = ["optimizer.ema_decay=0.9", "optimizer.lr=0.01"]
    stops = ["trainer.callbacks.stop={_target_:spies.StopAfterOneStep}", "checkpoint.every_steps=1"]
    for leg, strategy in enumerate(stopping, 1):
        assert run(tmp_path, strategy, *job, *recipe, *stops, code=1).steps == leg
    monkeypatch.setenv("FAULTS", "off")
    run(tmp_path, last, *job, *recipe, *stops)
    assert_alike(tmp_path, single(*recipe))


@pytest.mark.parametrize("strategy", OTHERS[3:])
def test_doctor_passes(job, strategy):
    {"horovod": need_horovod, "xla": need_xla}[strategy]()
    words = [XLA_EXPKIT if strategy == "xla" else EXPKIT, "doctor", *job, f"strategy={strategy}"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


@slow
@pytest.mark.xla
def test_xla_calls_a_modules_clipping_hook(tmp_path):
    data = ["dataset=custom", "task.dataset._target_=own_code.Points", "data.batch_size=6"]
    module = ["task=lightning", "model._target_=own_code.Frozen", "trainer.max_epochs=2"]
    run(tmp_path, "xla", *data, *module, "hardware=cpu", "hardware.devices=2")
    first, second = (row["val/loss"] for row in at(tmp_path).metrics() if "val/loss" in row)
    assert first == second


@slow
@pytest.mark.xla
def test_xla_shards_and_neither_compiles_nor_fetches_at_each_step(tmp_path, job, single):
    long = ["trainer.max_epochs=1", "data.batch_size=2"]
    shards = "strategy.args.shard_parameters=true"
    run(tmp_path / "run", "xla", *job, *long, shards, spy("Xla", tmp_path))
    assert losses(tmp_path / "run") == pytest.approx(losses(single(*long)), abs=1e-4)
    found = seen(tmp_path)
    assert all("devices=[2" in found[name] for name in ("batch", "weight", "moment")), found
    counts = found["counts"]
    assert any(before == after for before, after in itertools.pairwise(counts)), counts


@slow
def test_horovod_broadcasts_compresses_and_scales_the_rate(tmp_path, job, single):
    diverged = "trainer.callbacks.diverged={_target_:spies.Diverged}"
    run(tmp_path / "broadcast", "horovod", *job, *SGD, diverged)
    assert_alike(tmp_path / "broadcast", single(*SGD))
    run(tmp_path / "fp16", "horovod", *job, *SGD, "strategy.args.compression=fp16")
    assert losses(tmp_path / "fp16") != losses(tmp_path / "broadcast")
    assert_alike(tmp_path / "fp16", single(*SGD), within=1e-2)
    scaled = ["optimizer.lr=0.05", "strategy.args.scale_lr=true"]
    run(tmp_path / "scaled", "horovod", *job, *SGD, *scaled)
    assert_alike(tmp_path / "scaled", single(*SGD))


@slow
def test_a_horovod_ranks_own_error_is_the_one_reported(tmp_path, job):
    with pytest.raises(Exception, match="Rank 1 failed: RuntimeError: the planted fault"):
        run(tmp_path, "horovod", *job, at_step("fail", 2, rank=1))
