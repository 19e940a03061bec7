import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_a_wheel_carries_the_configs_and_the_plugins(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    script = """if True:
        import sys
        sys.path = [sys.argv[1], *(place for place in sys.path if place not in sys.argv[2:])]
        from expkit.cli import main
        sys.exit(main(["train", "strategy=fsdp", "data=wds_gcs", "-m", "run.dry=true"]))"""
    places = [tmp_path / "site", ROOT / "src", ROOT / "launchers"]
    done = subprocess.run(
        [sys.executable, "-c", script, *places], capture_output=True, cwd=tmp_path
    )
    assert b"would run" in done.stdout, done.stderr


@pytest.mark.parametrize("address", ["192.0.2.1", "example.invalid"])
def test_the_suite_refuses_other_hosts(address):
    with pytest.raises(PermissionError, match="loopback"):
        sys.audit("socket.connect", None, (address, 80))  # the event alone; nothing is sent
