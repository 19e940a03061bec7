import gzip
import importlib.metadata
import io
import os
import tarfile

from expkit.config.composing import Composer
from expkit_launchers.cloud.bundle import bundles, requirements
from repositories import commit
from samples import write_files

KEY = b"-----BEGIN PRIVATE KEY-----\\n" + b"A" * 64


def bundle(configs):
    return bundles([configs])[0]


def config(*overrides):
    return [Composer().config(overrides)]


def test_the_code_goes_as_it_stands_without_data_secrets_or_ignored_files(tmp_path, monkeypatch):
    commit(tmp_path, {"net.py": b"old", "gone.py": b"", ".gitignore": b"local.py", ".env": b"A=b"})
    (tmp_path / "gone.py").unlink()
    behind = ["local.py", "a.jpg", "photos/list.txt", "outputs/x.json", "old/request.yaml"]
    write_files(tmp_path, dict.fromkeys(behind, b"x") | {"big.txt": b"x" * (1 << 21)})
    write_files(tmp_path, {"net.py": b"edited", "pkg/new.py": b"new", "account.json": KEY})
    monkeypatch.chdir(tmp_path)
    configs = config("dataset=image_folder", "dataset.path=photos")
    code = bundle(configs)
    assert code.files == [".gitignore", "net.py", "pkg/new.py"]
    with tarfile.open(fileobj=io.BytesIO(code.data)) as tar:
        assert tar.extractfile("work/net.py").read() == b"edited"
        assert "lib/expkit/conf/config.yaml" in tar.getnames()


def test_without_git_only_source_files_go(tmp_path, monkeypatch):
    names = ["net.py", "notes.txt", "env/pyvenv.cfg", "env/lib.py", "secrets.yaml", ".hidden/a.py"]
    write_files(tmp_path, dict.fromkeys(names, b"x"))
    monkeypatch.chdir(tmp_path)
    assert bundle(config()).files == ["net.py"]


def test_versions_are_pinned_unless_a_requirement_rules_them_out():
    torch = f"torch=={importlib.metadata.version('torch').partition('+')[0]}"
    wanted, pins = requirements(config("hardware.pip=[einops]"))
    assert "einops" in wanted and "pytest" not in wanted and torch in pins
    assert not any(it.startswith(("torch-xla", "expkit")) for it in wanted + pins)
    wanted, pins = requirements(config("hardware=tpu_v4_8", "hardware.pip=['torch<2']"))
    assert "torch-xla[tpu]" in wanted and not any(it.startswith("torch") for it in pins)


def test_secrets_of_any_name_and_tokens_in_files_stay_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ, DSN="plain-looking-value"))
    (tmp_path / "mine.yaml").write_text("auth: hf_" + "aB3dE9" * 6)
    wanted = "hardware.pip=['pkg @ https://example.invalid/${oc.env:DSN}/pkg.zip']"
    packed = bundle(config(wanted, "hardware.secret_manager=[DSN]"))
    archive = gzip.decompress(next(it for it in vars(packed).values() if isinstance(it, bytes)))
    assert b"plain-looking-value" not in archive and b"${EXPKIT_SECRET_OF_DSN}/pkg" in archive
    assert b"work/mine.yaml" not in archive


def test_the_source_of_a_submodule_goes_too(tmp_path, monkeypatch):
    (tmp_path / "vendored").mkdir()
    commit(tmp_path / "vendored", {"layer.py": b"x", "weights.pt": b"x"})
    commit(tmp_path, {"net.py": b"x"})
    monkeypatch.chdir(tmp_path)
    assert bundle(config()).files == ["net.py", "vendored/layer.py"]
