"""The `task` group: what is learned. Each built-in task's module names its keys as CONFIG."""

import importlib
import pkgutil

from expkit.config.tasks.base import ClassificationConfig, TaskConfig

__all__ = ["TASKS", "ClassificationConfig", "TaskConfig"]

TASKS: dict[str, type[TaskConfig]] = {
    module.name: importlib.import_module(f"{__name__}.{module.name}").CONFIG
    for module in pkgutil.iter_modules(__path__)
    if module.name != "base"
}
