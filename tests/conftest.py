import os
import runpy
from pathlib import Path

import pytest

from expkit.config.machine import OFF_TPU

GUARD = Path(__file__).parent / "guard"

# Google's libraries ask a metadata server about the machine unless these are set before import.
os.environ.update(
    OFF_TPU,
    GCSFS_NO_TELEMETRY="1",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    HF_HUB_OFFLINE="1",
    PYTHONPATH=os.pathsep.join([str(GUARD), str(GUARD.parent)]),
)
runpy.run_path(str(GUARD / "sitecustomize.py"))


def pytest_configure(config):
    config.addinivalue_line("markers", "xla: needs the environment of `make test-xla`")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Three classes, with 36 training and 6 validation pictures. Not to be changed."""
    from samples import class_folders

    return class_folders(tmp_path_factory.mktemp("pictures"), "abc", train=12, val=2)
