"""Draws a chart as inline SVG, in a small part of the time that importing matplotlib takes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import pairwise

from expkit.report.document import Chart, Series, date, plain

WIDTH, HEIGHT = 520, 280
LEFT, RIGHT, TOP, BOTTOM = 56, 504, 10, 236
COLOURS = 8
WIDE_RATIO = 25  # of the largest value to the smallest, from which a scale may be logarithmic
LARGEST = 1e30  # a diverged loss can come near the end of the floats
DAY = 86400


@dataclass
class Scale:
    place: Callable[[float], float]
    ticks: dict[float, str]


def colour_class(series: Series) -> str:
    return "grey" if series.colour is None else f"c{series.colour % COLOURS}"


def draw(chart: Chart) -> str:
    xs = [x for series in chart.series for x, _ in series.points]
    ys = [y for series in chart.series for _, y in series.points]
    ys += [y for series in chart.series for _, *ends in _whiskers(series) for y in ends]
    across, up = (
        _scale(xs, chart.x_scale, LEFT + 10, RIGHT - 10),
        _scale(ys, chart.y_scale, BOTTOM, TOP),
    )
    if chart.x_names:
        across.ticks = {at: escape(name) for at, name in enumerate(chart.x_names)}
    label = escape(plain(f"{chart.title} against {chart.x_label}"))
    parts = [f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{label}">']
    for value, text in up.ticks.items():
        y = up.place(value)
        parts.append(f'<path class="grid" d="M{LEFT} {y:.1f}H{RIGHT}"/>')
        parts.append(f'<text x="{LEFT - 8}" y="{y + 4:.1f}" text-anchor="end">{text}</text>')
    parts.append(f'<path class="axis" d="M{LEFT} {BOTTOM}H{RIGHT}"/>')
    for value, text in across.ticks.items():
        x = across.place(value)
        parts.append(f'<path class="axis" d="M{x:.1f} {BOTTOM}v4"/>')
        parts.append(f'<text x="{x:.1f}" y="{BOTTOM + 18}" text-anchor="middle">{text}</text>')
    parts.append(
        f'<text x="{(LEFT + RIGHT) / 2}" y="{HEIGHT - 5}" text-anchor="middle">'
        f"{escape(plain(chart.x_label))}</text>"
    )
    # Later marks cover earlier ones, so grey goes first and the first colour last.
    for series in sorted(chart.series, key=lambda s: -math.inf if s.colour is None else -s.colour):
        parts.append(_marks(series, across, up))
    return "".join(parts) + "</svg>"


def _whiskers(series: Series) -> Iterator[tuple[float, float, float]]:
    for (x, y), spread in zip(series.points, series.spreads, strict=False):
        if spread:
            yield x, y - spread, y + spread


def _marks(series: Series, across: Scale, up: Scale) -> str:
    points = [(across.place(x), up.place(y)) for x, y in series.points]
    parts = [f"<title>{escape(plain(series.name))}</title>"]
    if series.style != "dots":
        parts.append(f'<path d="M{" ".join(f"{x:.1f} {y:.1f}" for x, y in points)}"/>')
    for x, low, high in _whiskers(series):
        parts.append(f'<path d="M{across.place(x):.1f} {up.place(low):.1f}V{up.place(high):.1f}"/>')
    if series.style in ("dots", "both"):
        radius = 3.5 if len(points) < 20 else 2
        parts += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}"/>' for x, y in points]
    return f'<g class="{colour_class(series)} {series.style}">{"".join(parts)}</g>'


def _scale(values: Sequence[float], kind: str, start: float, end: float) -> Scale:
    def bounded(value: float) -> float:
        return max(-LARGEST, min(LARGEST, value))

    low, high = bounded(min(values)), bounded(max(values))
    warp = bounded
    if kind == "wide" and low > 0 and high / low > WIDE_RATIO:

        def warp(value: float) -> float:
            return math.log10(bounded(value))

        ticks = _log_ticks(low, high)
        low, high = low / 1.1, high * 1.1
    elif kind == "dates":
        high = max(high, low + 1)
        ticks = _date_ticks(low, high)
    else:
        low = min(low, 0) if kind == "from_zero" else low
        if high - low <= 1e-6 * abs(high):
            low, high = low - (room := abs(high) / 10 or 1), high + room
        step = _step(high - low, least=1 if kind == "count" else 0)
        if kind != "count":
            low, high = math.floor(low / step) * step, math.ceil(high / step) * step
        places = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        ticks = {at * step: _label(at * step) for at in places}
        if kind == "count" and _are_few_and_apart(distinct := sorted(set(values))):
            ticks = {value: _label(value) for value in distinct}
    first, length = warp(low), warp(high) - warp(low)
    return Scale(lambda value: start + (warp(value) - first) / length * (end - start), ticks)


def _are_few_and_apart(values: list[float]) -> bool:
    gaps = (after - before for before, after in pairwise(values))
    return len(values) <= 8 and all(gap > (values[-1] - values[0]) / 33 for gap in gaps)


def _step(length: float, least: float) -> float:
    """A round step that cuts `length` into at most six parts."""
    power = 10.0 ** math.floor(math.log10(max(length, 1e-300) / 6))
    return max(least, next(k * power for k in (1, 2, 5, 10, 20) if length / (k * power) <= 6))


def _log_ticks(low: float, high: float) -> dict[float, str]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    multiples = (1, 3) if len(powers) <= 5 else (1,)
    values = (k * 10.0**power for power in powers[:: len(powers) // 8 + 1] for k in multiples)
    return {value: _label(value) for value in values if low / 1.1 <= value <= high * 1.1}


def _date_ticks(low: float, high: float) -> dict[float, str]:
    steps = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 12 * 3600, DAY, 2 * DAY, 7 * DAY, 14 * DAY)
    step = next((s for s in steps if (high - low) / s <= 6), _step((high - low) / DAY, 1) * DAY)
    pattern = "%H:%M:%S" if step < 60 else "%H:%M" if step < 12 * 3600 else "%b %d %Hh"
    pattern = pattern if step < DAY else "%b %d" if high - low < 300 * DAY else "%b %Y"
    places = range(math.ceil(low / step), math.floor(high / step) + 1)
    return {at * step: date(at * step, pattern) for at in places}


def _label(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < size * 1e3:
            return f"{value / size:g}{suffix}"
    return f"{value:,.7g}"
