"""What a row measures, what it is held to, and the order in which its contenders run."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from processes import Failed

OURS, STOCK, BEST = "expkit", "stock", "best peer"


@dataclass
class Contender:
    """`measure` gives a figure, or a dict whose first value is the figure and the rest details."""

    name: str
    measure: Callable
    peer: bool = True  # whether it can be the best peer
    choices: dict[str, list] = field(default_factory=dict)  # for `measure`; the best are used
    chosen: dict = field(default_factory=dict)
    figures: list[float] = field(default_factory=list)
    details: dict[str, list[float]] = field(default_factory=dict)
    failure: str | None = None

    def once(self, settings):
        found = self.measure(**settings)
        (_, figure), *details = found.items() if isinstance(found, dict) else [("", found)]
        return figure, details

    def tune(self):
        """Tries one setting at a time, and keeps what gives a higher rate."""
        best = {key: values[0] for key, values in self.choices.items()}
        others = [{key: value} for key, values in self.choices.items() for value in values[1:]]
        rate = self.once(best)[0] if others else 0
        for other in others:
            if (tried := self.once(best | other)[0]) > rate:
                best, rate = best | other, tried
        return best


def ours(measure, name=OURS):
    return Contender(name, measure, peer=False)


@dataclass
class Target:
    text: str
    holds: Callable[[dict[str, float]], bool]  # of `Comparison.medians`


def times(factor, other):
    return Target(f"{factor:g}x {other}", lambda it: it[OURS] >= factor * it[other])


def under(limit, name, unit):
    return Target(f"{name} under {limit:g} {unit}".strip(), lambda it: it[name] < limit)


@dataclass
class Comparison:
    title: str
    unit: str  # a rate ends in /s; for the rest, less is better
    contenders: list[Contender]
    targets: list[Target] = field(default_factory=list)
    single_shot: bool = False
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by name

    def run(self, repeats, tuned, tune=True):
        """Interleaves the contenders. `tuned` keeps their best settings between invocations."""
        for turn in range(1 if self.single_shot else repeats):
            # Back and forth, since a run inherits the state in which the last one left the memory.
            for it in (it for it in self.contenders[:: (-1) ** turn] if not it.failure):
                key = f"{self.title}: {it.name}: {it.choices}"
                try:
                    if tune and it.choices and key not in tuned:
                        tuned[key] = it.tune()
                    it.chosen = tuned.get(key) or {k: v[0] for k, v in it.choices.items()}
                    figure, details = it.once(it.chosen)
                except Failed as error:
                    it.failure = str(error)
                else:
                    it.figures.append(figure)
                    for name, value in details:
                        it.details.setdefault(name, []).append(value)
                said = it.failure or f"{it.figures[-1]:,.2f} {self.unit}"
                print(f"{self.title}: {it.name}: {said}", file=sys.stderr, flush=True)

    def medians(self):
        """By name, and a detail's by `name: detail`. A contender that ever failed has none."""
        found = {}
        for it in (it for it in self.contenders if not it.failure):
            found[it.name] = statistics.median(it.figures)
            found |= {f"{it.name}: {k}": statistics.median(v) for k, v in it.details.items()}
        if peers := [found[it.name] for it in self.contenders if it.peer and not it.failure]:
            found[BEST] = max(peers) if self.unit.endswith("/s") else min(peers)
        return found

    def lead(self, other):
        """How many times as fast as `other` expkit is, if both ran."""
        found = self.medians()
        if OURS not in found or other not in found:
            return None
        ratio = found[OURS] / found[other]
        return ratio if self.unit.endswith("/s") else 1 / ratio

    def verdicts(self):
        found = {}
        for target in self.targets:
            try:
                found[target.text] = "met" if target.holds(self.medians()) else "MISSED"
            except KeyError:
                found[target.text] = "not judged"
        return found
