"""The entry point of `expkit export`: the network alone, as files in a local folder."""

import json
from pathlib import Path

import safetensors.torch
import torch

from expkit.errors import ExpkitError
from expkit.runs.assignment import Assignment
from expkit.tasks.base import Task
from expkit.training.evaluating import assigned
from expkit.training.initial_weights import EXPORTED
from expkit.training.team import Team


def export(assignment: Assignment, team: Team) -> None:
    _, task = assigned(assignment, team, list(assignment.indexes))
    metadata = {
        "classes": json.dumps(task.given.classes),
        "preprocessing": json.dumps(task.preprocessing()),
    }
    write = {"safetensors": _write_safetensors, "onnx": _write_onnx}[assignment.options["format"]]
    write(task.eval(), assignment.options["into"], metadata)


def _write_safetensors(task: Task, folder: Path, metadata: dict[str, str]) -> None:
    # Copies, since the format takes neither tied weights nor other layouts.
    weights = {
        name: tensor.clone(memory_format=torch.contiguous_format)
        for name, tensor in task.network.state_dict().items()
    }
    safetensors.torch.save_file(weights, folder / EXPORTED, {"format": "pt", **metadata})
    task.export_extras(folder)


def _write_onnx(task: Task, folder: Path, metadata: dict[str, str]) -> None:
    inputs = task.onnx_inputs()
    try:
        program = torch.onnx.export(
            task.network.to(memory_format=torch.contiguous_format),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=[task.onnx_output],
            dynamic_shapes=tuple(dict(enumerate(task.onnx_axes)) for _ in inputs),
            dynamo=True,
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ExpkitError(
            f"torch cannot turn {task.given.model.name} into ONNX; use safetensors. {cause}"
        ) from None
    assert program
    program.model.metadata_props.update(metadata)
    program.save(folder / "model.onnx")
