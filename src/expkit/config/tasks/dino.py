"""The keys of `task=dino`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from expkit.config.augment import MultiCropConfig
from expkit.config.fields import AUTO, setting
from expkit.config.tasks.base import TaskConfig
from expkit.errors import InputError

if TYPE_CHECKING:
    from expkit.config.schema import Config


@dataclass
class DinoConfig(TaskConfig):
    name: str = setting("dino", "The task's name in records and reports.")
    _target_: str = setting("expkit.tasks.dino.Dino", "Its class.")
    monitor: str = setting(
        "val/knn_accuracy", "What `run.monitor=auto` stands for; without k-NN, val/effective_rank."
    )
    views: MultiCropConfig = field(
        default_factory=lambda: MultiCropConfig(global_size=AUTO, local_size=AUTO)
    )
    drop_path: float = setting(
        0.0, "The student's, where the model takes `drop_path_rate`.", least=0, most=1
    )
    hidden_dim: int = setting(2048, "The width of the head's two hidden layers.", least=1)
    bottleneck_dim: int = setting(256, "The width before the head's last layer.", least=1)
    out_dim: int = setting(65536, "The outputs of the head's last layer.", least=2)
    norm_last_layer: bool = setting(True, "Hold the last layer's gains at 1.")
    freeze_last_layer_epochs: int = setting(1, "Epochs in which that layer is fixed.", least=0)
    student_temperature: float = setting(0.1, "Divides the student's logits.", least=1e-4)
    teacher_temperature: float = setting(0.04, "Divides the teacher's, once warm.", least=1e-4)
    first_teacher_temperature: float = setting(0.04, "Where that warm-up begins.", least=1e-4)
    temperature_warmup_epochs: int = setting(0, "That warm-up's length.", least=0)
    teacher_momentum: float = setting(
        0.996, "The share of itself that the teacher keeps; it rises to 1.", least=0, most=1
    )
    centre_momentum: float = setting(0.9, "The same for the centre, throughout.", least=0, most=1)
    clip_each: float = setting(3.0, "The most norm of each tensor's gradient; 0 is off.", least=0)
    final_weight_decay: float = setting(0.4, "Where optimizer.weight_decay ends.", least=0)
    lr_batch_size: int | None = setting(
        None,
        "The batch that optimizer.lr is meant for; the rate scales with the real one.",
        least=1,
    )
    knn_neighbours: int = setting(20, "Voters in k-NN; 0 turns it off.", least=0, most=1000)
    knn_temperature: float = setting(0.07, "A vote weighs exp(similarity / this).", least=1e-4)

    @property
    def reference_split(self) -> str | None:
        """The split that `expkit evaluate` indexes beside the one that it scores."""
        return "train" if self.knn_neighbours else None

    def check(self, config: "Config") -> None:
        self.views.check("task.views")
        augment = config.augment
        changes = {
            "policy": augment.policy != "none",
            **{key: getattr(augment, key) for key in ("transform", "erase", "mixup", "cutmix")},
        }
        for key in filter(changes.get, changes):
            raise InputError(f"task=dino makes its own views; use task.views, not augment.{key}.")
        if config.model.freeze:
            raise InputError("task=dino trains the backbone; set model.freeze=false.")

    def check_settled(self, config: "Config") -> None:
        if config.strategy.one_process and config.hardware.nodes > 1:
            raise InputError("task=dino cannot share its centre among TPU hosts; use one host.")
        if config.hardware.precision == "bf16-true":
            raise InputError(
                "The teacher's small updates vanish in bf16 weights; "
                "use hardware.precision=bf16-mixed or 32-true."
            )


CONFIG = DinoConfig
