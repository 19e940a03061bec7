"""Where a command's output goes: never over a run's records, nor by default over anything."""

import itertools
import os
import posixpath
from dataclasses import dataclass

from expkit.errors import InputError
from expkit.runs import checkpoints, folder
from expkit.runs.folder import RunFolder
from expkit.storage.places import is_url, plain

_RECORDS = {
    *(folder.REQUEST, folder.CONFIG, folder.PROVENANCE, folder.STATUS, folder.START_TIME),
    *(folder.RESULT, folder.METRICS, checkpoints.FOLDER, "index", "logs", "trace"),
}


@dataclass(frozen=True)
class Output:
    folder: RunFolder
    name: str

    @property
    def url(self) -> str:
        return self.folder.store.url_of(self.name)


def output_file(out: str | None, run: RunFolder, default: Output) -> Output:
    """The file `out`. If that is a folder or absent, the default's name, numbered where taken."""
    if out is None:
        return _unused(default)
    place = outside_records(out, run)
    if out.endswith("/") or os.path.isdir(place):
        return _unused(Output(RunFolder.at(place, run.storage), default.name))
    parent, name = posixpath.split(place)
    return Output(RunFolder.at(parent, run.storage), name)


def outside_records(out: str, run: RunFolder) -> str:
    place = plain(out)
    own, asked = (it if is_url(it) else os.path.realpath(it) for it in (run.url, place))
    if asked.removeprefix(f"{own}/").partition("/")[0] in _RECORDS:
        raise InputError(f"--out {out} is among the run's own records; choose another place.")
    return place


def _unused(wanted: Output) -> Output:
    stem, suffix = posixpath.splitext(wanted.name)
    taken = {name.rstrip("/") for name in wanted.folder.names()}
    names = itertools.chain([wanted.name], (f"{stem}-{n}{suffix}" for n in itertools.count(2)))
    return Output(wanted.folder, next(name for name in names if name not in taken))
