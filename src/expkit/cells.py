"""Text as the cells of a table."""

import math
from typing import Any


def as_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def inert(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless a quote goes before it."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula and value != "-" and as_number(value) is None else value
