"""The sweeper plugin."""

from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class BlockSweeper(Sweeper):
    """Like Hydra's basic sweeper, for several grids, and without files of its own."""

    def __init__(self, params: dict[str, Any] | None = None) -> None:
        self._params = [f"{key}={values}" for key, values in (params or {}).items()]

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._app = task_function
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> Any:
        assert self.launcher
        jobs = self._app.expand(self._params, arguments)  # type: ignore[attr-defined]
        return [self.launcher.launch(jobs, initial_job_idx=0)]
