"""pyproject.toml declares what the source imports, and nothing else."""

import ast
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [
    it for name, extra in PROJECT["optional-dependencies"].items() if name != "dev" for it in extra
]
REQUIRED = [Requirement(it) for it in PROJECT["dependencies"]]
OPTIONAL = [Requirement(it) for it in EXTRAS]

DISTRIBUTIONS = {  # where the module has another name
    "PIL": "pillow",
    "cv2": "opencv-python-headless",
    "google.cloud.compute_v1": "google-cloud-compute",
    "google.cloud.tpu_v2": "google-cloud-tpu",
    "hydra": "hydra-core",
    "yaml": "pyyaml",
}
IMPORTED_FOR_US = {
    "tensorboard",  # by Lightning's logger
    "onnx",  # by torch.onnx
    "onnxscript",
    "hydra-optuna-sweeper",  # by Hydra
}


def distribution_of(name):
    parts = name.split(".")
    depth = 3 if name.startswith("google.cloud.") else 2 if parts[0] == "google" else 1
    module = ".".join(parts[:depth])
    return DISTRIBUTIONS.get(module, module.replace("_", "-").replace(".", "-"))


def imported(nodes):
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                top = name.partition(".")[0]
                if top not in sys.stdlib_module_names and not top.startswith("expkit"):
                    yield distribution_of(name)


def test_the_declared_dependencies_are_the_imported_ones():
    paths = [path for place in ("src", "launchers") for path in (ROOT / place).rglob("*.py")]
    used = {it for path in paths for it in imported(ast.walk(ast.parse(path.read_text())))}
    assert used | IMPORTED_FOR_US == {it.name for it in REQUIRED + OPTIONAL}


def test_every_dependency_has_a_lower_bound():
    for requirement in REQUIRED + OPTIONAL:
        assert {it.operator for it in requirement.specifier} & {">=", "=="}, requirement
