"""Prints docs/config.md from the schema: `python -m expkit.config.reference`."""

import dataclasses
import json
from collections.abc import Collection, Iterator
from typing import Any

from expkit.config.schema import Config
from expkit.config.tasks import TASKS, TaskConfig

_OPENING = """\
# Config reference

Every key, with the schema's default. A group's option may set others: `expkit train OVERRIDES
--cfg job` prints what applies. This page is made by `make docs`.
"""


def reference() -> str:
    top = Config()
    groups = {name: it for name, it in vars(top).items() if dataclasses.is_dataclass(it)}
    parts = [_OPENING, _table(top, "", skipped=groups)]
    for name, section in groups.items():
        parts.append(f"## {name}\n\n{_table(section, f'{name}.')}")
    common = vars(TaskConfig())
    for name, task in TASKS.items():
        parts.append(f"## task={name}\n\n{_table(task(), 'task.', skipped=common)}")
    return "\n".join(parts)


def _table(section: Any, prefix: str, skipped: Collection[str] = ()) -> str:
    heading = "| Key | Default | Meaning |\n| --- | --- | --- |\n"
    return heading + "".join(_rows(section, prefix, skipped))


def _rows(section: Any, prefix: str, skipped: Collection[str] = ()) -> Iterator[str]:
    for field in dataclasses.fields(section):
        value = getattr(section, field.name)
        if field.name in skipped:
            continue
        if dataclasses.is_dataclass(value):
            yield from _rows(value, f"{prefix}{field.name}.")
            continue
        words = field.metadata["words"]
        doc = field.metadata["doc"] + f" One of {', '.join(words)}." * (len(words) > 1)
        default = value if isinstance(value, str) and value else json.dumps(value)
        yield f"| `{prefix}{field.name}` | `{default}` | {doc.replace('|', '&#124;')} |\n"


if __name__ == "__main__":
    print(reference(), end="")
