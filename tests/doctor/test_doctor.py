import os
import shutil

import pytest

from buckets import writable_bucket
from expkit import resources
from expkit.cli import main
from running import command, tiny
from samples import write_files

CHECKS = ["versions", "writing", "ranks", "collectives", "strategy", "data", "/dev/shm", "disk"]


@pytest.fixture
def failures(pictures, tmp_path, monkeypatch, capsys):
    """The lines of the checks that don't pass, by check."""
    monkeypatch.chdir(tmp_path)

    def run(*overrides):
        code = main(["doctor", *tiny(pictures), *overrides])
        lines = [line.split(maxsplit=2) for line in capsys.readouterr().out.splitlines()]
        assert [check for _, check, _ in lines] == CHECKS
        failed = {check: text for verdict, check, text in lines if verdict != "ok"}
        assert code == bool(failed)
        assert not (tmp_path / "outputs").exists()
        return failed

    return run


def ailing(name):
    return ["strategy=ddp", f"strategy._target_=ailments.{name}"]


def test_three_ranks_pass_and_nothing_is_left_behind(tmp_path):
    places = {name: str(tmp_path) for name in ("TMPDIR", "XDG_CACHE_HOME")}
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TORCHINDUCTOR")}
    words = ["doctor", "strategy=ddp", "hardware.devices=3", "run.status_dir=a/b"]
    done = command(*words, cwd=tmp_path, env=environment | places)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [["ok", it] for it in CHECKS]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("strategy", ["single", "fsdp"])
def test_other_strategies_pass(strategy, failures):
    assert failures(f"strategy={strategy}", "hardware.precision=bf16-mixed") == {}


def test_a_wrong_rank_in_a_log_fails(failures):
    found = failures(*ailing("AllLocalRankZero"))
    assert 'Rank 1 logged "Global rank 0, local rank 0, world size 2"' in found["ranks"]
    assert set(found) == {"ranks", "collectives", "strategy"}


def test_a_rank_that_hangs_fails(failures):
    text = failures(*ailing("Hangs"), "run.hang_timeout_s=1")["ranks"]
    assert "hung" in text and "hardware.devices" in text and "/logs" not in text


def test_a_wrong_sum_fails(failures):
    assert "all-reduce gave" in failures(*ailing("WrongSums"))["collectives"]


def test_ranks_that_learn_apart_fail(failures):
    found = failures(*ailing("LearnsAlone"))
    assert list(found) == ["strategy"]
    assert "does not average the gradients" in found["strategy"]


def test_missing_and_damaged_data_fail(failures, tmp_path):
    assert "does not exist" in failures("dataset.path=absent")["data"]
    names = [
        f"{split}/{label}/{i}.jpg" for split in ("train", "val") for label in "ab" for i in "123"
    ]
    write_files(tmp_path / "bad", dict.fromkeys(names, "not a picture"))
    assert "data.max_bad_samples" in failures("dataset.path=bad")["data"]


def test_a_host_that_is_unfit_fails_on_each_count(failures, tmp_path, monkeypatch):
    about = "Metadata-Version: 2.1\nName: timm\nVersion: 0.1\n"
    write_files(tmp_path, {"old/timm-0.1.dist-info/METADATA": about, "file": ""})
    monkeypatch.syspath_prepend(tmp_path / "old")
    monkeypatch.setattr(resources, "free_shared_memory", lambda: 10**5)
    full = shutil.disk_usage(tmp_path)._replace(free=10**8)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    found = failures("run.dir=file/run")
    assert set(found) == {"versions", "writing", "/dev/shm", "disk"}
    assert "finds 0.1. Run: pip install 'timm>=" in found["versions"]
    assert "choose another run.dir" in found["writing"]
    assert "--shm-size" in found["/dev/shm"]
    assert "100 MB free" in found["disk"]


def test_a_bucket_is_written_to_and_left_empty(failures):
    with writable_bucket() as bucket:
        assert failures(f"run.dir={bucket.url}/run", *bucket.overrides()) == {}
        assert not len(bucket.store().list())
        assert list(failures("run.dir=gs://absent/run", *bucket.overrides())) == ["writing"]


def test_a_wrong_config_is_refused_before_any_check(capsys):
    assert main(["doctor", "strategy=single", "hardware.devices=2"]) == 2
    assert main(["doctor", "task=command", "task.run=pwd"]) == 2
    assert capsys.readouterr().out == ""
