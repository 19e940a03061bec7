from types import SimpleNamespace

import pytest
import torch._dynamo

from expkit.config.schema import Config
from expkit.training.assembly import STEPS_WORTH_COMPILING, Assembly


@pytest.mark.parametrize("steps", [1, STEPS_WORTH_COMPILING])
def test_auto_hides_the_compilers_errors_only_if_it_compiles(steps, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name)
    config, task = Config(), SimpleNamespace(compiled_parts=list)
    with torch._dynamo.config.patch(suppress_errors=False):
        Assembly._compile(SimpleNamespace(config=config), task, SimpleNamespace(total_steps=steps))
        assert torch._dynamo.config.suppress_errors is config.hardware.compile is (steps > 1)
