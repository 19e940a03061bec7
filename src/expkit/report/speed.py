"""The answers of a sweep over how a run executes: workers, scaling and the probes' ceilings."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from expkit.cells import as_number
from expkit.report.axes import is_about_learning, is_about_speed, show
from expkit.report.document import Chart, Finding, Series, listing, number
from expkit.report.jobs import RATE
from expkit.report.study import WORKERS, Figure, Row, Study, grouped, margin

PROCESSES = ("hardware.devices", "hardware.nodes")
ASSUMED_NOISE = 0.05  # of a rate that was measured once
LEAST_NOISE = 0.02  # a few repeats can agree by luck
MOST_NOISE = 0.25  # past this, rates that can't be told apart are not called alike
MOST_FINDINGS = 4  # of one kind

Lines = dict[str, list[Row]]  # rows that differ along one axis, by what else they share


def rate(row: Row) -> Figure:
    return row.sound(RATE) or Figure(0.0)


def _timed(study: Study) -> list[Row]:
    return [row for row in study.latest if rate(row).mean > 0]


def _said(row: Row) -> str:
    return f"{number(rate(row).mean)} samples/s" + " (emulated)" * row.emulated


def _lines(rows: Sequence[Row], axes: Collection[str], x: Callable[[Row], float]) -> Lines:
    lines = grouped(rows, lambda row: row.describe(without=axes))
    return {name: sorted(line, key=x) for name, line in lines.items() if len(set(map(x, line))) > 1}


def _as_good_as(best: Row, rows: Sequence[Row]) -> tuple[list[Row], str]:
    """The rows within noise of `best`, and a sentence on what counted as noise."""
    top, rates = rate(best), [rate(row) for row in rows]
    # Noise grows with the rate, so it is pooled as a share of each mean.
    relative = [Figure(1.0, f.spread and f.spread / f.mean, f.count) for f in rates]
    gaps = [margin(top, figure, relative) for figure in rates]
    noises = [ASSUMED_NOISE if gap is None else max(LEAST_NOISE, gap) for gap in gaps]
    near = [
        row
        for row, figure, noise in zip(rows, rates, noises, strict=True)
        if figure.mean >= top.mean * (1 - noise)
    ]
    if gaps[0] is None:
        basis = f"Noise is taken as {ASSUMED_NOISE:.0%}; add run.repeat=0,1,2 to measure it."
    else:
        basis = f"The repeats put noise at {max(noises):.0%}."
    return near, basis


def _workers(row: Row) -> float:
    return as_number(show(row.job.config.get(WORKERS))) or 0.0


def worker_lines(study: Study) -> Lines:
    return _lines(_timed(study), [WORKERS], _workers) if WORKERS in study.axes else {}


def recommend_workers(lines: Lines) -> list[Finding]:
    findings = {}
    for name, line in lines.items():
        best = max(line, key=lambda row: rate(row).mean)
        near, basis = _as_good_as(best, line)
        pick = near[0]
        if rate(pick).mean < (1 - MOST_NOISE) * rate(best).mean:
            pick, text = best, f"It averaged the most, {_said(best)}, but that is inconclusive."
        elif len(near) == len(line):
            text = f"There is no real difference between the counts: all are near {_said(best)}."
        elif pick is best:
            gain = rate(pick).mean / rate(line[0]).mean
            text = f"It is the fastest, at {_said(pick)}"
            text += (
                "."
                if pick is line[0]
                else f", {gain:.2f} times the rate with {_workers(line[0]):g}."
            )
            text += " No larger count was tried." * (pick is line[-1])
        else:
            text = (
                f"It is the fewest within noise of the best: {_said(pick)}, "
                f"against {number(rate(best).mean)} with {_workers(best):g}."
            )
        findings[name] = (f"Use {WORKERS}={_workers(pick):g}", f"{text} {basis}")
    if len(findings) <= MOST_FINDINGS:
        return [
            Finding(headline + f" for {name}" * bool(name) + ".", text, "good")
            for name, (headline, text) in findings.items()
        ]
    return [
        Finding(
            f"{headline} for {len(names)} of {len(findings)} configs.",
            f"It is the fewest within noise of the best for {listing(names)}.",
            "good",
        )
        for headline, names in grouped(findings, lambda name: findings[name][0]).items()
    ]


def _processes(row: Row) -> float:
    """Devices, where they are known: `dp` drives several from one process."""
    devices, nodes = (row.job.config.get(key) for key in PROCESSES)
    asked = devices * nodes if isinstance(devices, int) and isinstance(nodes, int) else 1
    return max(row.job.result.world_size, asked, 1)


def scaling_lines(study: Study) -> Lines:
    """A strategy with no run on one process borrows the otherwise equal `single` one."""
    rows = _timed(study)
    apart = (*PROCESSES, "strategy")
    singles = {row.apart_from(apart): row for row in rows if row.labels.get("strategy") == "single"}
    lines = {}
    for name, line in grouped(rows, lambda row: row.describe(without=PROCESSES)).items():
        single = singles.get(line[0].apart_from(apart))
        if single and min(map(_processes, line)) > 1:
            line = [single, *line]
        if len(set(map(_processes, line))) > 1:
            lines[name] = sorted(line, key=_processes)
    return lines


def _efficiency(row: Row, base: Row) -> float:
    return (rate(row).mean / _processes(row)) / (rate(base).mean / _processes(base))


def efficiencies(lines: Lines) -> dict[str, float]:
    """By the folder of each row's job."""
    return {row.job.url: _efficiency(row, line[0]) for line in lines.values() for row in line}


def judge_scaling(lines: Lines) -> list[Finding]:
    if len(lines) > MOST_FINDINGS:  # the table has them all
        return []
    return [
        Finding(
            f"Scaling efficiency is {_efficiency(last, base):.0%} on {_processes(last):g} processes"
            + f" for {name}" * bool(name)
            + ".",
            f"{_said(last)} is {rate(last).mean / rate(base).mean:.2f} times the rate "
            f"on {_processes(base):g}.",
        )
        for name, (base, *_, last) in lines.items()
    ]


def fastest(study: Study) -> list[Finding]:
    """For sweeps that have no more particular answer."""
    rows = [row for row in _timed(study) if not row.job.result.probe]
    axes = set(study.swept) - {WORKERS, "run.probe", *PROCESSES}
    if len(rows) < 2 or not any(map(is_about_speed, axes)) or any(map(is_about_learning, axes)):
        return []
    rows.sort(key=lambda row: -rate(row).mean)
    best, worst = rows[0], rows[-1]
    near, basis = _as_good_as(best, rows)
    if len(near) == len(rows):
        return [
            Finding("There is no real difference in speed.", f"All are near {_said(best)}. {basis}")
        ]
    text = (
        f"{_said(best)}, {rate(best).mean / rate(worst).mean:.2f} times the slowest, {worst.name}"
    )
    text += " (emulated)." if worst.emulated else "."
    if len(near) > 1:
        text += f" Within noise of it: {listing((row.name for row in near[1:]), 2)}."
    return [Finding(f"Fastest: {best.name}.", f"{text} {basis}", "good")]


def ceilings(study: Study) -> list[Finding]:
    findings = []
    for name, rows in grouped(_timed(study), lambda row: row.describe(["run.probe"])).items():
        by_probe = {row.job.result.probe: row for row in rows}
        probes = {probe: by_probe[probe] for probe in ("input", "model") if probe in by_probe}
        if not probes or len(by_probe) < 2:
            continue
        lower = min(probes, key=lambda probe: rate(probes[probe]).mean)
        text = " ".join(f"The {probe} alone reaches {_said(row)}." for probe, row in probes.items())
        if real := by_probe.get(None):
            reached = rate(real).mean / rate(probes[lower]).mean
            text += f" Training reaches {_said(real)}, {reached:.0%} of the {lower}'s ceiling."
        headline = f"The {lower} has the lower ceiling" if len(probes) == 2 else "One ceiling"
        findings.append(Finding(headline + f" for {name}" * bool(name) + ".", text))
    return findings[: 2 * MOST_FINDINGS]


def charts(workers: Lines, scaling: Lines) -> list[Chart]:
    def series(lines: Lines, x: Callable[[Row], float]) -> list[Series]:
        return [
            Series(
                (name + " (emulated)" * any(row.emulated for row in line)).strip(),
                [(x(row), rate(row).mean) for row in line],
                colour,
                [rate(row).spread for row in line],
                "both",
            )
            for colour, (name, line) in enumerate(lines.items())
        ]

    measured = series(scaling, _processes)
    ideal = [
        Series("perfect scaling", [(x, y), (last, y * last / x)], None, style="guide")
        for (x, y), *_, (last, _) in (line.points for line in measured if not measured[1:])
    ]
    percent = {url: 100 * share for url, share in efficiencies(scaling).items()}
    efficiency = [
        replace(drawn, points=[(_processes(row), percent[row.job.url]) for row in line], spreads=[])
        for drawn, line in zip(measured, scaling.values(), strict=True)
    ]
    return [
        Chart(
            "Samples per second, by workers",
            WORKERS,
            series(workers, _workers),
            "count",
            "from_zero",
        ),
        Chart(
            "Samples per second, by processes", "processes", measured + ideal, "count", "from_zero"
        ),
        Chart("Scaling efficiency, %", "processes", efficiency, "count", "from_zero"),
    ]
