import pkgutil
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import expkit
import expkit_launchers
from expkit.config.reference import reference

ROOT = Path(__file__).parents[1]


def test_the_launcher_side_imports_no_torch():
    light = ("config", "runs", "storage", "report", "commands", "data.indexing", "app", "cli")
    names = [it.name for it in pkgutil.walk_packages(expkit.__path__, "expkit.")]
    names = [name for name in names if name.removeprefix("expkit.").startswith(light)]
    names += [
        it.name for it in pkgutil.walk_packages(expkit_launchers.__path__, "expkit_launchers.")
    ]
    script = """if True:
        import importlib, sys
        for name in sys.argv[1:]:
            importlib.import_module(name)
            assert "torch" not in sys.modules, name"""
    done = subprocess.run([sys.executable, "-c", script, *names], capture_output=True, text=True)
    assert len(names) > 50 and done.returncode == 0, done.stderr


def test_the_config_reference_is_current():
    assert (ROOT / "docs/config.md").read_text() == reference(), "run `make docs`"


def test_the_readme_lists_every_page_and_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        assert page.name == "README.md" or f"docs/{page.name}" in (ROOT / "README.md").read_text()
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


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
