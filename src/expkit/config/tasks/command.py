"""The keys of `task=command`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from expkit.config.cloud import script_of
from expkit.config.fields import setting
from expkit.config.tasks.base import TaskConfig
from expkit.errors import InputError

if TYPE_CHECKING:
    from expkit.config.schema import Config


@dataclass
class CommandConfig(TaskConfig):
    name: str = setting("command", "The task's name in records and reports.")
    setup: list[str] | str = setting([], "Shell commands that each host runs before `run`.")
    run: list[str] | str = setting([], "The shell commands that are the job, on each host.")
    repository: str | None = setting(None, "A git repository to clone, and to run them in.")
    commit: str | None = setting(None, "The commit of `repository`. Default: its latest.")
    timeout_min: float | None = setting(
        None, "Minutes after which the commands are ended, and the job is an ERROR.", least=0
    )

    def check(self, config: "Config") -> None:
        if not script_of(self.run).strip():
            raise InputError("task=command needs a command, as in task.run='python bench.py'.")
        if self.commit and not self.repository:
            raise InputError(f"task.commit={self.commit} needs a task.repository to check out.")
        if (self.commit or "").startswith("-"):
            raise InputError(f"task.commit={self.commit} is not a commit, a tag or a branch.")

    def describe(self, config: "Config") -> list[str]:
        cloned = [f"in {self.repository} at {self.commit or 'its latest commit'}"]
        lines = f"{script_of(self.setup)}\n{script_of(self.run)}".strip().splitlines()
        return cloned * bool(self.repository) + [f"$ {line}" for line in lines]


CONFIG = CommandConfig
