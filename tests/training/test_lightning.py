"""What expkit assumes of Lightning, and what it does with Lightning's arguments and callbacks."""

import inspect
from typing import get_args

import pytest
from lightning import Trainer
from lightning.fabric.plugins.precision import precision
from lightning.pytorch.loops.training_epoch_loop import _TrainingEpochLoop
from lightning.pytorch.strategies import Strategy

from expkit import InputError
from expkit.config.composing import Composer
from expkit.config.execution import PRECISIONS, SHORT_PRECISIONS
from expkit.config.machine import Machine
from expkit.config.optimization import TRAINER_KEYS_ELSEWHERE, TrainerConfig
from expkit.config.settle import settle
from expkit.training.lightning_loop import _EpochLoop
from running import at, tiny, train

CALLBACK = "trainer.callbacks.a._target_=lightning.pytorch.callbacks."


def test_each_argument_of_the_trainer_is_a_key_or_has_a_remedy():
    ours = [*vars(TrainerConfig()), *TRAINER_KEYS_ELSEWHERE]
    assert sorted(ours) == sorted(inspect.signature(Trainer).parameters)


def test_precisions_have_lightnings_names():
    assert set(PRECISIONS) <= set(get_args(precision._PRECISION_INPUT_STR))
    assert SHORT_PRECISIONS == precision._PRECISION_INPUT_STR_ALIAS_CONVERSION


def test_the_private_methods_that_expkit_overrides_exist():
    """After a renaming, an override would silently never be called."""
    ours = {name for name, it in vars(_EpochLoop).items() if inspect.isfunction(it)}
    assert ours and ours <= set(dir(_TrainingEpochLoop))
    assert hasattr(Strategy, "_setup_model")


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("trainer.limit_test_batches=2", "the whole of dataset.test"),
        ("trainer.val_check_interval=0", "limit_val_batches=0"),
        ("trainer.overfit_batches=1.5", "neither a share"),
        ("trainer.deterministic=warn trainer.benchmark=true", "by chance"),
        ("task=lightning model._target_=a.B strategy=dp", "use strategy=ddp, not dp"),
    ],
)
def test_arguments_that_cannot_be_honoured_are_refused(words, remedy):
    with pytest.raises(InputError, match=remedy):
        settle(Composer().config(words.split()), Machine(2))


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (f"{CALLBACK}ModelCheckpoint", "checkpoint.every_steps"),
        (f"{CALLBACK}TQDMProgressBar", "trainer.enable_progress_bar"),
        ("trainer.callbacks.a._target_=torch.nn.ReLU", "no lightning.Callback"),
        ("strategy=ddp hardware.devices=1 strategy.args.timeout=5", "run.hang_timeout_s"),
        ("strategy=ddp hardware.devices=1 strategy.args.static_grap=true", "args.static_graph"),
    ],
)
def test_callbacks_and_strategy_arguments_that_would_fight_expkit_are_refused(
    tmp_path, pictures, words, remedy
):
    with pytest.raises(InputError, match=remedy):
        train(tmp_path, *tiny(pictures), "logger=csv", *words.split())


def test_a_callback_that_needs_a_logger_runs_on_every_rank(tmp_path, pictures):
    lightnings = [
        "trainer.deterministic=warn",
        "trainer.overfit_batches=0.5",
        "trainer.max_epochs=1",
    ]
    spread = ["strategy=ddp", f"{CALLBACK}LearningRateMonitor"]
    assert train(tmp_path, *tiny(pictures), *lightnings, *spread).steps == 3


def test_the_record_keeps_an_auto_that_is_the_users_own(tmp_path, pictures):
    train(tmp_path, *tiny(pictures), "trainer.max_steps=1", "logger=csv", "hardware.env.MODE=auto")
    ran = at(tmp_path).read_tree("config.yaml")
    assert (ran["hardware"]["env"], ran["dataset"]["tokenizer"]) == ({"MODE": "auto"}, None)
