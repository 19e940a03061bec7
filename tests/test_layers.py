"""Which part of the code may import which, and which parts stay free of torch."""

import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]

# From the bottom up. A part imports only itself and the parts on earlier lines. A module belongs
# to the longest name here that it begins with.
LAYERS = """
    expkit.errors expkit.cells expkit.progress expkit.resources expkit.seeds expkit.strings
    expkit.formats
    expkit.config
    expkit.targets expkit.storage
    expkit.runs
    expkit.data
    expkit.models expkit.report
    expkit.tasks expkit.strategies
    expkit.training
    expkit_launchers
    expkit.app expkit.doctor hydra_plugins
    expkit.commands+expkit.cli
    expkit.__init__ expkit_launchers.host+expkit_launchers.cloud.agent
"""
PARTS = {
    name: (height, part)
    for height, line in enumerate(LAYERS.strip().splitlines())
    for part in line.split()
    for name in part.split("+")
}
# What only ranks import. Everything else must load in the launcher, which stays quick and forkable.
WITH_TORCH = [
    "expkit.models",
    "expkit.tasks",
    "expkit.strategies",
    "expkit.training",
    "expkit.doctor.probes",
    "expkit.data.batches",
    "expkit.data.datasets",
    "expkit.data.forking",
    "expkit.data.loader",
    "expkit.data.supply",
    "expkit.data.seeding",
    "expkit.data.data_modules",
    "expkit.data.pictures",
    "expkit.data.transfer",
]

MODULES = {
    ".".join(path.relative_to(top).with_suffix("").parts): path
    for top in (ROOT / "src", ROOT / "launchers")
    for path in sorted(top.rglob("*.py"))
}


def within(module, name):
    return f"{module}.".startswith(f"{name}.")


def part_of(module):
    names = [name for name in PARTS if within(module, name)]
    assert names, f"{module} has no place in LAYERS"
    return PARTS[max(names, key=len)]


def imports_of(module, source):
    """Those inside functions and under TYPE_CHECKING too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = module.split(".")[: -node.level] if node.level else []
            base = ".".join([*above, *filter(None, [node.module])])
            yield from (f"{base}.{alias.name}" for alias in node.names)


def backward_imports(module, source):
    height, part = part_of(module)
    for name in imports_of(module, source):
        if name.startswith(("expkit.", "expkit_launchers", "hydra_plugins")):
            their_height, theirs = part_of(name)
            if theirs != part and their_height >= height:
                yield f"{module} imports {name}"


def test_imports_point_down():
    found = [
        it for name, path in MODULES.items() for it in backward_imports(name, path.read_text())
    ]
    assert found == []


def test_lazy_relative_and_sideways_imports_count():
    source = "def late():\n from ..training import fit\n import expkit.strategies.ddp, expkit.data"
    assert len(list(backward_imports("expkit.tasks.mine", source))) == 2


def test_every_name_in_the_lists_is_in_the_code():
    assert [it for it in [*PARTS, *WITH_TORCH] if not any(within(m, it) for m in MODULES)] == []


def test_only_the_ranks_code_imports_torch():
    light = [name for name in MODULES if not any(within(name, it) for it in WITH_TORCH)]
    script = """if True:
        import importlib, sys
        for name in sys.argv[1:]:
            importlib.import_module(name.removesuffix(".__init__"))
            assert "torch" not in sys.modules, f"{name} imports torch"
    """
    done = subprocess.run([sys.executable, "-c", script, *light], capture_output=True, text=True)
    assert "expkit.cli" in light and done.returncode == 0, done.stderr
