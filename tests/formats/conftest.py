import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.gz")), ids=lambda path: path.name)
def known(request, tmp_path, monkeypatch):
    """Unpacks what a release stored into the working directory, and gives its figures."""
    with tarfile.open(request.param) as tar:
        tar.extractall(tmp_path / "stored", filter="data")
    monkeypatch.chdir(tmp_path / "stored")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return json.loads(Path("known.json").read_text())
