"""The keys of `task=text_classification`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from expkit.config.fields import setting
from expkit.config.tasks.base import ClassificationConfig
from expkit.config.text import TABLES, TEXT, check_text
from expkit.errors import InputError

if TYPE_CHECKING:
    from expkit.config.schema import Config


@dataclass
class TextClassificationConfig(ClassificationConfig):
    name: str = setting("text_classification", "The task's name in records and reports.")
    _target_: str = setting("expkit.tasks.text_classification.TextClassification", "Its class.")
    kind: str = setting(TEXT, "The kind of model and data set that it needs.")

    def check(self, config: "Config") -> None:
        check_text(config, TABLES, causal=False)
        columns = config.dataset.text_column
        if isinstance(columns, list) and len(columns) not in (1, 2):
            raise InputError(f"dataset.text_column={columns} must name one column, or two.")

    def check_settled(self, config: "Config") -> None:
        if (strategy := config.strategy).one_process and config.hardware.nodes > 1:
            raise InputError(f"strategy={strategy.name} classifies texts on one host only.")


CONFIG = TextClassificationConfig
