"""The `optimizer` and `schedule` groups, and the `trainer` keys."""

from dataclasses import dataclass
from typing import Any

from expkit.config.fields import setting

DEFAULT_EPOCHS = 10


@dataclass
class OptimizerConfig:
    name: str = setting("adamw", "The optimizer's name in records and reports.")
    _target_: str = setting("torch.optim.AdamW", "Its class.")
    lr: float = setting(1e-3, "The peak learning rate, for the global batch.", least=0)
    weight_decay: float = setting(0.0, "As the class defines it.", least=0)
    decay_all: bool = setting(False, "Also decay biases and other 1-D tensors.")
    momentum: float | None = setting(None, "For SGD.", least=0, most=1)
    betas: list[float] | None = setting(None, "For Adam and AdamW.", least=0, most=1)
    args: dict[str, Any] = setting({}, "More arguments for `_target_`.")
    ema_decay: float | None = setting(
        None, "Keep a moving average of the weights, and score and export that.", least=0, most=1
    )


@dataclass
class ScheduleConfig:
    name: str = setting(
        "cosine", "The rate's course after warm-up.", words=["constant", "step", "linear", "cosine"]
    )
    warmup_steps: int | None = setting(None, "Steps of linear warm-up.", least=0)
    warmup_epochs: float | None = setting(None, "The same in epochs.", least=0)
    min_lr: float = setting(0.0, "Where `linear` and `cosine` end.", least=0)
    step_epochs: float = setting(30.0, "For `step`: epochs between cuts.", least=1e-6)
    gamma: float = setting(0.1, "For `step`: the factor of each cut.", least=0)


@dataclass
class TrainerConfig:
    max_epochs: int | None = setting(
        None, f"The run's length; {DEFAULT_EPOCHS} if `max_steps` isn't set either.", least=-1
    )
    max_steps: int | None = setting(None, "The run's length in optimizer steps.", least=-1)
    max_time: str | None = setting(None, "Save and stop after DD:HH:MM:SS; the run can continue.")
    accumulate_grad_batches: int = setting(
        1, "Micro-batches that each process splits its share of a step into.", least=1
    )
    gradient_clip_val: float | None = setting(None, "Clip gradients to this.", least=0)
    gradient_clip_algorithm: str = setting("norm", "How to clip.", words=["norm", "value"])
    limit_train_batches: int | float = setting(
        1.0, "Steps in an epoch: a count, or a share of them all.", least=0
    )
    limit_val_batches: int | float = setting(
        1.0, "Global batches in a validation, or a share, spread over the split; 0 is off.", least=0
    )
    overfit_batches: int | float = setting(
        0, "Train on this many batches, or this share, the same in every epoch.", least=0
    )
    check_val_every_n_epoch: int | None = setting(
        1, "Epochs between validations; null counts `val_check_interval` across epochs.", least=1
    )
    val_check_interval: int | float | None = setting(
        None, "Also validate after this many steps, or this share of an epoch.", least=0
    )
    num_sanity_val_steps: int = setting(0, "Validation batches to try before training.", least=0)
    log_every_n_steps: int = setting(1, "Steps between rows of metrics.", least=1)
    enable_progress_bar: bool = setting(True, "Show progress between the epochs' lines.")
    enable_checkpointing: bool = setting(True, "Write checkpoints.")
    sync_batchnorm: bool = setting(False, "Share BatchNorm's statistics among GPUs.")
    deterministic: bool | str = setting(
        False,
        "Use only deterministic kernels; `warn` allows those that have no such form.",
        words=["warn"],
    )
    benchmark: bool | None = setting(None, "Let cuDNN time its kernels; on unless `deterministic`.")
    detect_anomaly: bool = setting(False, "Find the operation that makes a NaN; slow.")
    callbacks: dict[str, Any] = setting(
        {}, "Lightning callbacks by name, each a `_target_` with its arguments."
    )


# The rest of the Trainer's arguments, each with what takes its place.
TRAINER_KEYS_ELSEWHERE = {
    "accelerator": "use hardware=cpu or hardware=gpu",
    "barebones": "use logger=csv and trainer.enable_checkpointing=false",
    "default_root_dir": "use run.dir",
    "devices": "use hardware.devices",
    "enable_autolog_hparams": "leave it out, since the logger gets the whole config",
    "enable_model_summary": "add lightning.pytorch.callbacks.ModelSummary to trainer.callbacks",
    "fast_dev_run": "use debug=one_batch",
    "inference_mode": "leave it out, since evaluation runs under torch.no_grad",
    "limit_predict_batches": "give `expkit predict` fewer inputs",
    "limit_test_batches": "the whole of dataset.test is scored, so name a smaller one",
    "logger": "use the logger group",
    "min_epochs": "use run.patience",
    "min_steps": "use run.patience",
    "model_registry": "publish what `expkit export` writes",
    "num_nodes": "use hardware.nodes",
    "plugins": "use hardware.precision, or a strategy of your own",
    "precision": "use hardware.precision",
    "profiler": "use run.profile_steps",
    "reload_dataloaders_every_n_epochs": "leave it out, since a run keeps to its first samples",
    "strategy": "use the strategy group",
    "use_distributed_sampler": "leave it out, since each batch is always dealt out to the ranks",
}
