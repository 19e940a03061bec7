"""Each experiment's resolved config is a golden file. UPDATE_GOLDEN=1 rewrites them."""

import os
from pathlib import Path

import pytest
import yaml

from expkit.config.composing import Composer, typed
from expkit.config.overrides import expand
from expkit.config.schema import to_tree

GOLDEN = Path(__file__).parent / "golden"
EXPERIMENTS = Composer().options("experiment")


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_resolves_as_recorded(name):
    composer = Composer()
    config = composer.config([f"experiment={name}"])
    jobs = expand(config.sweep.blocks, [f"experiment={name}"], composer.options)
    text = yaml.safe_dump(to_tree(config), sort_keys=False, default_flow_style=None, width=100)
    if os.environ.get("UPDATE_GOLDEN"):
        (GOLDEN / f"{name}.yaml").write_text(text)
    assert text == (GOLDEN / f"{name}.yaml").read_text()
    assert len({repr(typed(composer.compose(job))) for job in jobs}) == len(jobs)
