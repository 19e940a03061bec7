import sys

import pytest

import expkit
from expkit import ExpkitError, InputError
from faults import at_step
from running import EXACT, at, losses, tensors, tiny, train
from using import evaluated, predicted

POINTS = ["dataset=custom", "task.dataset._target_=own_code.Points", "data.batch_size=6", *EXACT]
LIT = [*POINTS, "task=lightning", "model._target_=own_code.Lit", "trainer.max_epochs=3"]
LINEAR = [*POINTS, "task=supervised", "model._target_=torch.nn.Linear", "trainer.max_epochs=1"]
LINEAR += ["model.args={in_features:4,out_features:2}"]
COUNTER = "trainer.callbacks.counter={_target_:own_code.Counter}"


def column(folder, name):
    return [row[name] for row in at(folder).metrics() if name in row]


def test_a_lightning_module_keeps_its_optimizer_logs_and_hooks(tmp_path):
    result = train(tmp_path / "run", *LIT, "run.monitor=val_acc", "dataset.test=test3")
    assert column(tmp_path / "run", "lr") == [0.5] * 2 + [0.25] * 7 + [0.125] * 3
    assert column(tmp_path / "run", "odd_step") == [1, 3, 5, 7, 9, 11]
    assert column(tmp_path / "run", "batches_done") == [4, 8, 12]
    assert column(tmp_path / "run", "epochs_done") == [1, 2, 3]
    metrics = result.metrics
    assert (metrics["odd_step"], metrics["test_answer"], metrics["test/samples"]) == (10, 42, 3)
    assert result.monitor.best == max(column(tmp_path / "run", "val_acc"))
    again = evaluated(tmp_path / "run", tmp_path / "val.json", "--checkpoint", "last")["metrics"]
    assert again["val/loss"] == pytest.approx(metrics["val_loss"])
    rows = predicted(tmp_path / "run", tmp_path / "new.csv", "test5", "hardware.devices=2")
    assert [row["key"] for row in rows] == [f"test5/{i}" for i in range(5)]
    assert list(rows[0]) == ["key", "output_0", "output_1"]


def test_ranks_workers_and_accumulation_change_no_figure(tmp_path):
    common = [*LIT, "data.eval_batch_size=1", "trainer.max_epochs=1"]  # some ranks run out
    one = train(tmp_path / "one", *common).metrics
    spread = ["strategy=fsdp", "hardware.devices=3", "trainer.accumulate_grad_batches=2"]
    three = train(tmp_path / "three", *common, *spread, "data.workers=1").metrics
    assert three == pytest.approx(one | {"batches_done": 8}, abs=1e-5)
    inputs = column(tmp_path / "one", "mean_input")
    assert column(tmp_path / "three", "mean_input") == pytest.approx(inputs, abs=1e-6)


@pytest.mark.parametrize(
    ("schedule", "fault"),
    [
        ("steps", ("terminate", 5)),
        ("plateau", ("die", 10)),
        ("plateau", ("terminate", 7)),
    ],
    ids=["in an epoch", "from an epoch's end", "before an epoch's validation"],
)
def test_schedulers_hooks_and_callbacks_resume_exactly(tmp_path, monkeypatch, schedule, fault):
    run = [
        *LIT,
        "trainer.max_epochs=4",
        f"model.args.schedule={schedule}",
        COUNTER,
        at_step(*fault),
    ]
    with pytest.raises(ExpkitError, match=r"SIGKILL|Stopped"):
        train(tmp_path / "broken", *run)
    monkeypatch.setenv("FAULTS", "off")
    broken, whole = (train(tmp_path / name, *run) for name in ("broken", "whole"))
    assert column(tmp_path / "whole", "counted") == list(range(1, 17))
    assert column(tmp_path / "whole", "lr")[-1] == 0.125
    assert at(tmp_path / "broken").metrics() == at(tmp_path / "whole").metrics()
    assert broken.metrics == whole.metrics
    assert tensors(tmp_path / "broken") == tensors(tmp_path / "whole")


GATHERING = [*LIT, "model._target_=own_code.Gathering"]


def test_a_rank_that_is_out_of_samples_adds_nothing_to_a_modules_own_tallies(tmp_path):
    words = ["strategy=ddp", "hardware.devices=2", "data.eval_batch_size=1", "trainer.max_steps=1"]
    metrics = train(tmp_path, *GATHERING, *words).metrics
    assert metrics["listed"] == metrics["rows"] == 7 / 2  # the mean over the ranks


@pytest.mark.parametrize("step", [5, 7], ids=["in an epoch", "before an epoch's validation"])
def test_metrics_step_plateaus_and_checkpoint_hooks_resume_exactly(tmp_path, monkeypatch, step):
    hooks = "trainer.callbacks.hooks={_target_:own_code.HookCounter}"
    run = [*GATHERING, "model.args.schedule=step_plateau", hooks, "checkpoint.every_steps=1"]
    run.append(at_step("terminate", step))
    with pytest.raises(ExpkitError, match="Stopped"):
        train(tmp_path / "broken", *run)
    monkeypatch.setenv("FAULTS", "off")
    for name in ("broken", "whole"):
        train(tmp_path / name, *run)
    assert column(tmp_path / "whole", "lr")[-1] == pytest.approx(0.5 * 0.9**4)
    for name in ("trained_on", "kept"):
        assert column(tmp_path / "broken", name) == [24] * 3
    for name in ("lr", "hook_counted", "MulticlassAccuracy", "MulticlassRecall"):
        assert column(tmp_path / "broken", name) == column(tmp_path / "whole", name)


def test_one_rank_takes_over_the_metrics_of_two(tmp_path, monkeypatch):
    run = [*GATHERING, "trainer.max_epochs=1", "trainer.log_every_n_steps=1", "strategy=ddp"]
    run += [at_step("die", 3), "checkpoint.every_steps=1"]
    with pytest.raises(ExpkitError, match="SIGKILL"):
        train(tmp_path, *run, "hardware.devices=2")
    monkeypatch.setenv("FAULTS", "off")
    metrics = train(tmp_path, *run, "hardware.devices=1").metrics
    assert metrics["trained_on"] == metrics["kept"] == 24


def test_a_lightning_module_can_read_expkits_pictures(tmp_path, pictures):
    words = ["task=lightning", "model=custom", "model._target_=own_code.Lit", "trainer.max_steps=2"]
    result = train(tmp_path, *tiny(pictures), *words, "model.args.inputs=768")
    assert result.metrics["val/samples"] == 6 and "val_acc" in result.metrics


def test_a_dataset_without_splits_has_some_held_out(tmp_path):
    result = train(tmp_path / "run", *LINEAR, "task.dataset._target_=own_code.Unsplit")
    held, (epoch,) = result.metrics["val/samples"], result.epochs
    assert held and held + epoch.samples + epoch.dropped == 60
    assert evaluated(tmp_path / "run", tmp_path / "val.json")["metrics"]["val/samples"] == held


def test_augmented_samples_are_not_validated_on(tmp_path):
    words = [*LINEAR, "task.dataset._target_=own_code.Unsplit", "task.dataset.noise=0.1"]
    with pytest.raises(InputError, match=r"augmented\. Set dataset\.val_fraction=0"):
        train(tmp_path / "run", *words)
    assert train(tmp_path / "run", *words, "dataset.val_fraction=0").steps == 10


def test_a_dataset_may_call_samples_bad(tmp_path):
    words = [*LINEAR, "task.dataset.damaged=[0,5]", "data.batch_size=1"]
    with pytest.raises(InputError, match=r"train/[05] is damaged: it is smudged"):
        train(tmp_path / "strict", *words)
    assert train(tmp_path / "run", *words, "data.max_bad_samples=2").epochs[0].samples == 22


def test_a_dataset_of_another_length_cannot_resume(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "import own_code\ndef rows(train): return own_code.Points('val', train, size={})\n"
    words = [*LINEAR, "task.dataset._target_=in_this_folder.rows"]
    (tmp_path / "in_this_folder.py").write_text(code.format(70))
    train(tmp_path / "run", *words)
    (tmp_path / "in_this_folder.py").write_text(code.format(100))
    with pytest.raises(InputError, match="data has changed"):
        train(tmp_path / "run", *words, "trainer.max_epochs=2")


def test_modules_in_the_config_dir_are_found(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "beside_conf.py").write_text("from own_code import Points\n")
    words = [*LINEAR, "task.dataset._target_=beside_conf.Points", f"run.dir={tmp_path}/run"]
    expkit.train(words, config_dir=str(tmp_path))
    sys.path.remove(str(tmp_path))
    assert evaluated(tmp_path / "run", tmp_path / "val.json")["metrics"]["val/samples"] == 7


def test_a_transform_is_seeded_by_the_sample(tmp_path, pictures):
    common = [*tiny(pictures), "trainer.max_steps=3", "trainer.limit_val_batches=0"]
    transform = "augment.transform={_target_:own_code.SometimesInvert}"
    train(tmp_path / "without", *common)
    train(tmp_path / "one", *common, transform)
    train(tmp_path / "two", *common, transform, "strategy=ddp", "data.workers=2")
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), abs=1e-4)
    assert losses(tmp_path / "one") != pytest.approx(losses(tmp_path / "without"), abs=1e-4)


def test_a_plain_module_inherits_no_channels_last(tmp_path, pictures):
    words = ["model._target_=own_code.Viewing", "trainer.max_steps=1"]
    assert train(tmp_path, *tiny(pictures), *words).steps == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*LIT, "model._target_=own_code.ByHand"], "optimizes by hand"),
        ([*LIT, "model._target_=torch.nn.Identity"], "needs a lightning.LightningModule"),
        ([*LIT, "task=supervised"], "would ignore the training_step"),
        ([*LINEAR, "task._target_=own_code.Lit"], "use task=lightning model._target_=own_code.Lit"),
        ([*LINEAR, "task.dataset._target_=own_code.Endless"], "no map-style Dataset"),
        ([*LINEAR, "task.dataset._target_=absent.Rows"], "absent.Rows cannot be loaded"),
        (["task=supervised", "model._target_=torch.nn.Identity"], "task.dataset._target_="),
        (
            [*LINEAR, COUNTER, "trainer.callbacks.counter.keep._target_=own_code.Endless"],
            "run code",
        ),
        (["augment.transform._target_=torchvision.transforms.ToTensor"], "Leave out ToTensor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_code_that_does_not_fit_is_refused_with_a_remedy(tmp_path, pictures, words, message):
    data = tiny(pictures) if "augment" in words[0] else []
    with pytest.raises(InputError, match=message):
        train(tmp_path, *data, *words)
