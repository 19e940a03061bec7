"""Declarative experiments on Hydra and Lightning."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from expkit.errors import ExpkitError, InputError

if TYPE_CHECKING:
    from expkit.runs.result import Result

__all__ = ["ExpkitError", "InputError", "train"]


def train(overrides: Sequence[str] = (), *, config_dir: str | None = None) -> "list[Result]":
    """Runs what `expkit train OVERRIDES` would, and returns a result for each job.

    Raises InputError if the config or the data is wrong, and ExpkitError if a job fails.
    """
    from expkit import app
    from expkit.config.composing import Composer

    if isinstance(overrides, str):
        raise InputError(f"Give the overrides as a list, as in {overrides.split()}.")
    plain = [override for override in overrides if override not in ("-m", "--multirun")]
    return app.train(Composer(config_dir), plain, multirun=len(plain) < len(overrides))
