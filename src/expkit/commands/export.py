"""Write the network of a run's best checkpoint as plain files, for use without expkit.

expkit export DIR
expkit export DIR --format onnx --out serving/"""

import argparse
import importlib.util
from dataclasses import replace
from pathlib import Path
from typing import Any

from expkit.commands.outputs import Output, output_file, outside_records
from expkit.commands.trained import Trained, add_run
from expkit.config.execution import SINGLE, HardwareConfig
from expkit.config.secrets import scrub
from expkit.data import kept_index
from expkit.data.index import INPUT, Index
from expkit.errors import InputError
from expkit.runs.folder import REQUEST, RunFolder
from expkit.storage.objects import Listing
from expkit.storage.opening import store_at

FORMATS = ("safetensors", "onnx")
DESCRIPTION = "model.json"


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add = parser.add_argument
    add("overrides", nargs="*", metavar="KEY=VALUE", help="storage.endpoint, for a bucket")
    add("--format", choices=FORMATS, help="default: safetensors, or as --out ends")
    add("--out", help="a folder (default: DIR/exports/step-N), or one .safetensors or .onnx file")


def run(arguments: argparse.Namespace) -> int:
    ending = next((it for it in FORMATS if (arguments.out or "").endswith(f".{it}")), None)
    kind = arguments.format or ending or FORMATS[0]
    if ending not in (None, kind):
        raise InputError(f"--out {arguments.out} is no name for --format {kind}; change one.")
    if kind == "onnx" and not all(map(importlib.util.find_spec, ("onnx", "onnxscript"))):
        raise InputError("ONNX needs the onnx extra: pip install 'expkit[onnx]'")
    trained = Trained(arguments.folder, arguments.checkpoint, arguments.overrides, ("*",))
    folder, header, request = trained.folder, trained.checkpoint.header, trained.request
    request.strategy = SINGLE
    request.hardware = HardwareConfig("cpu", "cpu", precision="32-true", env=request.hardware.env)
    default = folder.store.url_of(f"exports/step-{header.progress.step}")
    place = outside_records(arguments.out or default, folder)
    about = {
        "format": 1,
        "run": scrub(folder.url),
        "step": header.progress.step,
        "task": request.task.name,
        "model": request.model.name,
        "preprocessing": header.preprocessing,
        "classes": header.classes,
    }
    with trained.started("expkit.training.exporting.export") as config:
        (made := trained.scratch / "export").mkdir()
        assets = kept_index.assets(folder)
        nothing = replace(Index.of_pictures(Listing.of([])), assets=assets)
        indexes = {INPUT: nothing} if assets else {}
        trained.run(store_at(made, config.storage), indexes, format=kind, into=made)
        if ending:
            _put_file(made, output_file(place, folder, Output(folder, f"model.{kind}")), kind)
        else:
            _put_folder(made, RunFolder.at(place, folder.storage), about)
    trained.display.say(f"Exported step {about['step']} as {kind}: {place}")
    return 0


def _put_file(made: Path, out: Output, kind: str) -> None:
    if any(made.glob(f"model.{kind}.*")):
        raise InputError(f"The model is too large for one {kind} file; give a folder as --out.")
    out.folder.store.put(out.name, made / f"model.{kind}")


def _put_folder(made: Path, out: RunFolder, about: dict[str, Any]) -> None:
    """It may replace an earlier export, but neither other files nor a part of another model."""
    names, present = {path.name for path in made.iterdir()}, set(out.names())
    if REQUEST in present:  # `model.init_from` would take the export for the run
        raise InputError(f"{out.url} is a run's own folder; choose another --out.")
    earlier = _description(out)
    exported = present & set(earlier.get("files", []))
    if foreign := (names | {DESCRIPTION}) & present - exported:
        raise InputError(
            f"{out.store.url_of(min(foreign))} is not from an export, and would be overwritten; "
            "choose another --out."
        )
    left = exported - names - {DESCRIPTION}
    if left and any(earlier.get(key) != about[key] for key in ("step", "model", "classes")):
        raise InputError(
            f"{out.store.url_of(min(left))} is from another checkpoint, and would no longer match "
            "the files beside it; delete it, or choose another --out."
        )
    # First, so that an export which is cut short may be repeated.
    out.write_json(DESCRIPTION, about | {"files": sorted(names | left | {DESCRIPTION})})
    for name in sorted(names):
        out.store.put(name, made / name)


def _description(folder: RunFolder) -> dict[str, Any]:
    try:
        found = folder.read_json(DESCRIPTION)
    except ValueError:
        return {}
    return found if isinstance(found, dict) and "preprocessing" in found else {}
