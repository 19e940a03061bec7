"""What differs between a run and its reproduction."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from expkit.config.changes import among, differences
from expkit.config.fields import AUTO
from expkit.config.schema import Tree
from expkit.data import kept_index
from expkit.data.index import Index
from expkit.runs.folder import CONFIG, REQUEST, RunFolder
from expkit.runs.provenance import read_provenance
from expkit.runs.result import Result
from expkit.strings import hashes

Start = dict[str, Any]  # as in provenance.json

_PLACES = ("run.dir", "run.status_dir", "sweep.*", "data.device_batch_size")
_MOST_NAMED = 5


@dataclass
class Comparison:
    found: dict[str, list[str] | None] = field(default_factory=dict)  # None: nothing to compare
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = []
        for aspect, found in self.found.items():
            said = ["not on record"] if found is None else found or ["same"]
            lines.append(f"{aspect:<10}" + f"\n{'':<12}".join(said))
        lines += self.notes
        if all(found == [] for found in self.found.values()):
            lines.append("Nothing differs.")
        return "\n".join(f"  {line}" for line in lines)


def compare(original: RunFolder, copy: RunFolder) -> Comparison:
    comparison = Comparison(dict.fromkeys(["code", "packages", "data", "settings", "result"]))
    found, notes = comparison.found, comparison.notes
    then, now = read_provenance(original), read_provenance(copy)
    if then and now:
        starts = [*then.get("earlier", []), then]
        found["code"] = _by_start([list(_code(start, now)) for start in starts])
        found["packages"] = _by_start([_changed(_versions(it), _versions(now)) for it in starts])
        notes += _history(starts)
        if then["hardware"] != now["hardware"]:
            notes.append(f"The original ran on {then['hardware']}, and this on {now['hardware']}.")
    old, new = original.read_tree(CONFIG), copy.read_tree(CONFIG)
    if old and new:
        found["settings"] = _settings(old, new, copy.read_tree(REQUEST) or {})
    results = original.result(), copy.result()
    if results[0] and results[1]:
        outcomes = _outcome(results[0]), _outcome(results[1])
        found["result"] = _changed(*outcomes) + _parting(original, copy)
    built_in = bool(old and old["dataset"].get("maker"))
    found["data"] = _data(original, copy, built_in)
    if found["data"] is None and results[0] and results[1]:
        notes.append("A run without checkpoints keeps no index; see data_fingerprint under result.")
    return comparison


def _changed(old: Tree, new: Tree) -> list[str]:
    return [f"{key}: {_show(a)} -> {_show(b)}" for key, (a, b) in differences(old, new).items()]


def _show(value: Any) -> str:
    return "none" if value is None else str(value)


def _some(names: Iterable[str]) -> str:
    names = sorted(names)
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _by_start(found: list[list[str]]) -> list[str]:
    """A difference from only some of the original's starts says which."""
    lines = []
    for line in dict.fromkeys(line for start in found for line in start):
        starts = [str(number) for number, start in enumerate(found, 1) if line in start]
        some = f" (in start {', '.join(starts)} of {len(found)})" * (len(starts) < len(found))
        lines.append(line + some)
    return lines


def _history(starts: list[Start]) -> Iterator[str]:
    if len(starts) > 1:
        given = [{it.lstrip("+") for it in start["overrides"]} for start in starts]
        varied = {it.partition("=")[0] for it in set.union(*given) - set.intersection(*given)}
        varied.discard("run.dir")
        how = f", with changes to {_some(varied)}; this run had the last values" * bool(varied)
        yield f"The original was started {len(starts)} times{how}."


def _code(then: Start, now: Start) -> Iterator[str]:
    old, new = then["git"] or {}, now["git"] or {}
    commits = [git.get("commit", "none")[:12] for git in (old, new)]
    edited = differences(_edits(old), _edits(new))
    if commits[0] != commits[1]:
        same = " (the Python files are the same)" * (then["code"] == now["code"])
        yield f"commit: {commits[0]} -> {commits[1]}{same}"
    if edited:
        yield f"uncommitted changes differ in {_some(edited)}"
    if then["code"] != now["code"] and commits[0] == commits[1] and not edited:
        yield "expkit's source, or a Python file in the working directory, has changed"


def _edits(git: dict[str, Any]) -> dict[str, str]:
    """By file."""
    parts = re.split(r'^diff --git .* "?b/(.*?)"?$', git.get("diff", ""), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True)) | git.get("untracked", {})


def _versions(start: Start) -> dict[str, str]:
    return {"python": start["python"], **start["packages"]}


def _settings(old: Tree, new: Tree, request: Tree) -> list[str]:
    # Left to itself, that cache's size follows the memory that happens to be free.
    sized = ("data.decoded_cache_gb",) * (request["data"]["decoded_cache_gb"] == AUTO)
    return [it for it in _changed(old, new) if not among(it.partition(":")[0], _PLACES + sized)]


def _outcome(result: Result) -> Tree:
    ending = {"status": result.status, "steps": result.steps}
    learned = {name: it for name, it in result.metrics.items() if not name.endswith("_per_second")}
    return ending | {"data_fingerprint": result.data_fingerprint} | learned


def _parting(original: RunFolder, copy: RunFolder) -> list[str]:
    old, new = (
        {int(row["step"]): row["train/loss"] for row in folder.metrics() if "train/loss" in row}
        for folder in (original, copy)
    )
    gaps = {
        step: abs(loss - new[step]) for step, loss in old.items() if new.get(step, loss) != loss
    }
    if not gaps:
        return []
    return [f"the losses part at step {min(gaps)}, and differ by up to {max(gaps.values()):.2g}"]


def _data(original: RunFolder, copy: RunFolder, built_in: bool) -> list[str] | None:
    old, new = map(kept_index.source_of, (original, copy))
    if not (old and new):
        return None
    lines = _changed({"splits": old.splits}, {"splits": new.splits})
    # A copy elsewhere has other versions, and so has a built-in set that was made again.
    same_objects = old.place == new.place and not built_in
    with tempfile.TemporaryDirectory(prefix="expkit-") as scratch:
        for split in (it for it in old.splits if it in new.splits):
            then = kept_index.fetch(original, split, Path(scratch, "then", split))
            now = kept_index.fetch(copy, split, Path(scratch, "now", split))
            lines += [f"{split}: {line}" for line in _samples(then, now, same_objects)]
    return lines


def _samples(then: Index, now: Index, same_objects: bool) -> Iterator[str]:
    old, new = hashes(then.keys), hashes(now.keys)
    if np.array_equal(old, new):  # also right where keys repeat
        before = after = np.arange(len(old))
    else:
        _, before, after = np.intersect1d(old, new, return_indices=True)
    labels = then.labels_as(_renumbered(then, now))
    changed = then.lengths[before] != now.lengths[after]
    if same_objects:
        versions = [it.objects.versions[it.object_ids] for it in (then, now)]
        changed |= versions[0][before] != versions[1][after]
    for how, index, ids in (
        ("added", now, np.flatnonzero(~np.isin(new, old))),
        ("removed", then, np.flatnonzero(~np.isin(old, new))),
        ("relabelled", now, after[labels[before] != now.labels[after]]),
        ("rewritten", now, after[changed]),
    ):
        if len(ids):
            yield f"{len(ids):,} of {len(index):,} samples {how}, such as {index.describe(ids[0])}"
    if then.classes != now.classes:
        yield f"the classes differ: {_some(set(then.classes) ^ set(now.classes)) or 'in order'}"


def _renumbered(then: Index, now: Index) -> list[int]:
    places = {name: place for place, name in enumerate(now.classes)}
    return [places.get(name, len(places)) for name in then.classes]
