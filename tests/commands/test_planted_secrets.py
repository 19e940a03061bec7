"""Secrets go in by every door, and must come out by none."""

import hashlib
import os

import pytest

from repositories import commit
from running import at, command, tiny
from samples import write_files

PLACES = "plain mapping url swept0 swept1 printed referred diff"
SECRETS = {name: f"Pl4nted{name[::-1]}Zq81" for name in PLACES.split()}
NETWORK = """
import hashlib, os, sys
from expkit.models.small import small_cnn

def build(num_classes, **given):
    values = [*given.values(), os.environ["MY_TOKEN"], os.environ["RANK_PASSWORD"]]
    print(*values, dict(os.environ))
    print(*(value.rpartition(":")[2] for value in values), file=sys.stderr)
    print(*(hashlib.sha256(value.encode()).hexdigest() for value in values))
    if os.environ.get("FAIL"):
        raise RuntimeError(f"refused {values}")
    return small_cnn(num_classes)
"""
URL = f"https://ann:{SECRETS['url']}@example.invalid/x"
GIVEN = [
    f"model.args.api_key={SECRETS['plain']}",
    f"hardware.env={{RANK_PASSWORD:{SECRETS['mapping']}}}",
    f"model.args.source={URL}",
]


@pytest.fixture
def expkit(tmp_path, pictures):
    """Runs a command, and then looks for secrets in all that it printed and wrote."""
    work = commit(tmp_path / "work", {"mine.py": NETWORK, "settings.py": "\n"})
    write_files(work, {"settings.py": f'API_KEY = "{SECRETS["diff"]}"\nWIDTH = 16\n'})
    (tmp_path / "tmp").mkdir()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("EXPKIT_SECRET")}
    environment |= {"MY_TOKEN": SECRETS["printed"], "PLAIN_NAME": SECRETS["referred"]}
    environment |= {"TMPDIR": str(tmp_path / "tmp"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    model = ["model._target_=mine.build", "model.args.password=${oc.env:PLAIN_NAME}"]

    def run(name, *words, code=0, **more):
        if name == "train":
            words = (*tiny(pictures), *model, "trainer.max_steps=2", "run.dir=run", *words)
        done = command(name, *words, cwd=work, env=environment | more)
        text = done.stdout + done.stderr
        assert done.returncode == code, text
        files = (it for it in tmp_path.rglob("*") if it.is_file() and it != work / "settings.py")
        for place, data in [("terminal", text.encode()), *((it, it.read_bytes()) for it in files)]:
            assert not [key for key, it in SECRETS.items() if it.encode() in data], place
        return text

    return run


def received(log, *values):
    return all(hashlib.sha256(it.encode()).hexdigest() in log.read_text() for it in values)


def test_a_sweep_uses_its_secrets_keeps_none_and_asks_for_them_again(tmp_path, expkit):
    run = tmp_path / "work/run"
    mirrors = {job: f"https://ann:{SECRETS[f'swept{job}']}@m{job}.invalid" for job in "01"}
    expkit("train", *GIVEN, "-m", f"model.args.mirror={','.join(mirrors.values())}")
    for job in "01":
        names = ["plain", "mapping", "printed", "referred"]
        assert received(run / job / "logs/rank-0.log", URL, mirrors[job], *map(SECRETS.get, names))
    diff = at(run / "0").read_json("provenance.json")["git"]["diff"]
    assert '+API_KEY = "***"\n+WIDTH = 16' in diff
    assert "held a secret, which was not stored" in expkit("resume", "run/1", code=2)
    mirror = f"model.args.mirror={mirrors['1']}"
    assert "already complete" in expkit("resume", "run/1", *GIVEN, mirror)
    assert "COMPLETE" in expkit("status", "run")


@pytest.mark.slow
def test_errors_plans_and_reproductions_keep_secrets_too(tmp_path, expkit):
    expkit("train", *GIVEN, "--cfg", "job")
    expkit("train", *GIVEN, "run.dry=true")
    expkit("train", *GIVEN, f"seed={URL}", code=2)
    assert "refused" in expkit("train", *GIVEN, code=1, FAIL="1")
    expkit("resume", "run", *GIVEN)
    assert "settings  same" in expkit("reproduce", "run", *GIVEN)
    assert received(tmp_path / "work/run/logs/rank-0.log", SECRETS["plain"])
