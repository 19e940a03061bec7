"""The results as Markdown and as JSON, with what they were measured on."""

import dataclasses
import platform
import subprocess
from importlib import metadata

from comparison import BEST, OURS, STOCK
from expkit import resources
from expkit.config.machine import this_machine
from processes import ROOT, call

_HEADER = ["Row", "Contender", "Figure", "Range", "To best peer", "To stock", "Target", "Notes"]
_PACKAGES = "expkit torch torchvision lightning timm transformers pillow webdataset litdata"


def versions():
    found = {}
    for name in [*_PACKAGES.split(), "nvidia-dali-cuda130"]:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            found[name] = "not installed"
    return found


def setting():
    machine = this_machine()
    described = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True
    )
    return {
        "hardware": machine.describe("cuda" if machine.gpus else "cpu", len(machine.gpus)),
        "native bf16": machine.cpu_bf16,
        "free memory": f"{resources.free_memory() / 1e9:.0f} GB",
        "commit": described.stdout.strip() or "unknown",
        "python": platform.python_version(),
        **call("table.versions"),
    }


def record(row, comparison):
    kept = "name", "peer", "chosen", "figures", "details", "failure"
    return {
        "row": row,
        **{it.name: getattr(comparison, it.name) for it in dataclasses.fields(comparison)},
        "contenders": [{key: getattr(it, key) for key in kept} for it in comparison.contenders],
        "medians": comparison.medians(),
        "lead": {other: comparison.lead(other) for other in (BEST, STOCK)},
        "targets": comparison.verdicts(),
    }


def markdown(results, measured_on):
    lines = [_HEADER, ["---"] * len(_HEADER)]
    for row, comparison in results:
        for at, cells in enumerate(_lines(comparison)):
            lines.append(["" if at else f"`{row}`: {comparison.title}", *cells])
    table = ["| " + " | ".join(it.replace("|", "\\|") for it in line) + " |" for line in lines]
    facts = "; ".join(f"{name}: {value}" for name, value in measured_on.items())
    return "\n".join([*table, "", f"Figures are medians. Ratios above 1 favour expkit. {facts}."])


def _lines(comparison):
    medians = comparison.medians()
    verdicts = "; ".join(f"{text}: {it}" for text, it in comparison.verdicts().items())
    for at, it in enumerate(comparison.contenders):
        judged = "" if at else verdicts
        if it.failure:
            yield [it.name, "failed", "", "", "", judged, it.failure]
            continue
        leads = [comparison.lead(other) if it.name == OURS else None for other in (BEST, STOCK)]
        notes = [f"{key}={value}" for key, value in it.chosen.items()]
        notes += [f"{key}: {_number(medians[f'{it.name}: {key}'])}" for key in it.details]
        yield [
            it.name,
            f"{_number(medians[it.name])} {comparison.unit}",
            f"{_number(min(it.figures))} to {_number(max(it.figures))}" if it.figures[1:] else "",
            *(f"{lead:.2f}x" if lead else "" for lead in leads),
            judged,
            "; ".join(notes),
        ]
    for name, reason in comparison.left_out.items():
        yield [name, "not run", "", "", "", "", reason]


def _number(value):
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"
