"""The keys of `task=image_classification`."""

from dataclasses import dataclass

from expkit.config.fields import setting
from expkit.config.tasks.base import ClassificationConfig


@dataclass
class ImageClassificationConfig(ClassificationConfig):
    name: str = setting("image_classification", "The task's name in records and reports.")
    _target_: str = setting("expkit.tasks.image_classification.ImageClassification", "Its class.")


CONFIG = ImageClassificationConfig
