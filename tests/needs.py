"""What a test needs beyond `make install`. Under EXPKIT_NO_SKIPS=1, its absence is a failure."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

XLA_EXPKIT = Path(__file__).parents[1] / ".venv-xla/bin/expkit"


def need(present, remedy):
    if not present:
        (pytest.fail if os.environ.get("EXPKIT_NO_SKIPS") == "1" else pytest.skip)(remedy)


def need_horovod():
    need(importlib.util.find_spec("horovod"), "run `make install-horovod`")


def need_xla():
    need(XLA_EXPKIT.exists(), "run `make test-xla`")


def need_program(name):
    need(shutil.which(name), f"{name} is not installed; run .ci/install-programs")
