"""How a config field declares its documentation and the values it allows."""

import copy
from collections.abc import Sequence
from dataclasses import field
from typing import Any

AUTO = "auto"


def setting(
    default: Any,
    doc: str,
    *,
    words: Sequence[str] = (),
    least: float | None = None,
    most: float | None = None,
) -> Any:
    """A dataclass field. Text must be one of `words`, and a number within `least` and `most`."""
    metadata = {"doc": doc, "words": tuple(words), "least": least, "most": most}
    if isinstance(default, dict | list):
        return field(default_factory=lambda: copy.deepcopy(default), metadata=metadata)
    return field(default=default, metadata=metadata)
