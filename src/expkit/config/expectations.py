"""`run.expect`: bounds that a finished run must meet."""

import math
import re
from collections.abc import Mapping
from typing import Any

from expkit.errors import ExpkitError, InputError, suggest

_COMPARISON = re.compile(r"([<>])=?\s*([-+]?[\d.]+(?:e[-+]?\d+)?)")


def bounds_of(expect: Mapping[str, Any]) -> dict[str, tuple[float, float]]:
    """The least and the most allowed, by metric."""
    return {name: _bounds(name, given) for name, given in expect.items()}


def shortfall(
    expect: Mapping[str, Any], metrics: Mapping[str, float], samples_per_second: float | None
) -> ExpkitError | None:
    """The error for the bounds that are missed, if any are."""
    figures = dict(metrics)
    if samples_per_second is not None:
        figures["samples_per_second"] = samples_per_second
    found = []
    for name, (least, most) in bounds_of(expect).items():
        if name not in figures:
            found.append(f"{name} was not measured. {suggest(name, figures)}")
        elif figures[name] < least:
            found.append(f"{name} is {figures[name]:.4g}, below the expected {least:g}.")
        elif not figures[name] <= most:
            found.append(f"{name} is {figures[name]:.4g}, above the expected {most:g}.")
    return ExpkitError(f"run.expect was missed: {' '.join(found)}") if found else None


def _bounds(name: str, given: Any) -> tuple[float, float]:
    try:
        if isinstance(given, str) and (match := _COMPARISON.fullmatch(given.strip())):
            given = {"min" if match[1] == ">" else "max": match[2]}
        if isinstance(given, Mapping) and given and set(given) <= {"min", "max"}:
            return float(given.get("min", -math.inf)), float(given.get("max", math.inf))
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"run.expect gives {name} no bound; write it as run.expect.{name}.min=0.9 or .max=0.9."
    )
