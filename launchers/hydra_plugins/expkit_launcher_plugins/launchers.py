"""The launcher plugins."""

from collections.abc import Sequence

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from expkit.errors import InputError


class TorchrunLauncher(Launcher):
    """Checks every job, then sends each where its `hardware` says: by default, to this machine."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._app = task_function
        ours = config.hydra.sweeper._target_.startswith(__package__)
        if config.hardware.detach and not ours:
            raise InputError("A search needs each trial's result; drop hardware.detach.")

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        return self._app.launch(job_overrides)  # type: ignore[attr-defined]


class _CloudLauncher(TorchrunLauncher):
    cloud: str
    presets: str

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        super().setup(hydra_context=hydra_context, task_function=task_function, config=config)
        swept = any(it.startswith("hardware=") for it in config.hydra.overrides.task if "," in it)
        if config.hardware.cloud != self.cloud and not swept:
            raise InputError(
                f"hydra/launcher={self.cloud} does not suit hardware={config.hardware.name}; "
                f"choose hardware={self.presets}, or leave the launcher out."
            )


class GceLauncher(_CloudLauncher):
    """Runs jobs on Compute Engine VMs, which it creates and deletes."""

    cloud, presets = "gce", "gce_*"


class TpuVmLauncher(_CloudLauncher):
    """Runs jobs on TPU VMs, which it queues for and deletes."""

    cloud, presets = "tpu_vm", "tpu_*"
