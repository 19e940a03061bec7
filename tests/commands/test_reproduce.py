import shutil

import pytest

import expkit
from buckets import writable_bucket
from expkit.cli import main
from repositories import commit
from running import at, losses, tiny, train
from samples import picture, write_files

SHORT = ["trainer.max_steps=3", "logger=csv"]


@pytest.fixture
def reproduce(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(commit(tmp_path, {"net.py": "width = 1\n"}))

    def run(*words, code=0):
        capsys.readouterr()
        assert main(["reproduce", *map(str, words)]) == code
        out, err = capsys.readouterr()
        return " ".join((out.partition("Compared with")[2] + err).split())

    return run


def contents(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_the_same_run_comes_out_and_the_original_is_untouched(tmp_path, pictures, reproduce):
    train("run", *tiny(pictures), *SHORT, "run.status_dir=board")
    before = contents(tmp_path / "run", tmp_path / "board")
    assert reproduce("run").endswith(
        "code same packages same data same settings same result same Nothing differs."
    )
    (copy,) = tmp_path.glob("outputs/*/*")
    assert losses(copy) == losses("run")
    assert "Nothing differs" in reproduce(copy, "run.dir=again", "run.status_dir=other")
    assert (tmp_path / "other/status.txt").read_text() == "COMPLETE\n"
    for place in ("run", "run/inside", "again"):
        assert "choose a" in reproduce("run", f"run.dir={place}", code=2)
    assert "neither a run nor a sweep" in reproduce("board", code=2)
    assert contents(tmp_path / "run", tmp_path / "board") == before


def test_each_kind_of_difference_is_named(tmp_path, pictures, reproduce):
    data = shutil.copytree(pictures, tmp_path / "data")
    train("run", *tiny(data), *SHORT)
    record = at("run").read_json("provenance.json")
    record["packages"]["torch"] = "1.0"
    at("run").write_json("provenance.json", record)
    write_files(tmp_path, {"net.py": "width = 2\n", "new.py": ""})
    write_files(data, {"train/a/new.jpg": picture(1), "train/b/0.jpg": picture(2)})
    (data / "val/c/1.jpg").unlink()
    text = reproduce("run", "optimizer.lr=0.5")
    for expected in (
        "code uncommitted changes differ in net.py, new.py",
        "packages torch: 1.0 -> 2.",
        "train: 1 of 37 samples added, such as train/a/new.jpg",
        "train: 1 of 37 samples rewritten, such as train/b/0.jpg",
        "val: 1 of 6 samples removed, such as val/c/1.jpg",
        "settings optimizer.lr: 0.001 -> 0.5 result data_fingerprint:",
        "the losses part at step 0",
    ):
        assert expected in text
    assert "Nothing differs" not in text


def test_more_processes_keep_the_global_batch(pictures, reproduce):
    train("run", *tiny(pictures), *SHORT, "data.device_batch_size=4")
    text = reproduce("run", "strategy=ddp", "run.dir=again")
    assert "hardware.devices: 1 -> 2" in text
    assert "data_fingerprint" not in text and "data.batch_size" not in text
    assert losses("again") == pytest.approx(losses("run"), abs=1e-4)


def test_earlier_starts_count_too(tmp_path, pictures, reproduce):
    train("run", *tiny(pictures), *SHORT)
    commit(tmp_path, {"net.py": "width = 2\n"})
    assert main(["resume", "run", "trainer.max_steps=4"]) == 0
    text = reproduce("run")
    assert "code commit: " in text and "(in start 1 of 2)" in text
    assert "started 2 times, with changes to trainer.max_steps" in text


def test_a_sweep_is_reproduced_job_by_job_from_any_directory(
    tmp_path, pictures, reproduce, monkeypatch
):
    expkit.train([*tiny(pictures), *SHORT, "seed=1,2", "run.dir=sweep", "-m"])
    before = contents(tmp_path / "sweep")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    text = reproduce("../sweep", "run.dir=again")
    assert "jobs 0, 1: code same" in text and "Nothing differs" in text
    assert losses("again/1") == losses("../sweep/1") != losses("again/0")
    assert contents(tmp_path / "sweep") == before


def test_what_is_not_on_record_is_not_called_the_same(pictures, reproduce):
    train("run", *tiny(pictures), *SHORT, "trainer.enable_checkpointing=false")
    text = reproduce("run")
    assert "data not on record" in text and "Nothing differs" not in text
    assert "status: COMPLETE -> ERROR" in reproduce("run", "run.expect.val/loss.max=0", code=1)


@pytest.mark.slow
def test_a_run_in_a_bucket_is_reproduced_into_one(pictures, reproduce):
    with writable_bucket() as bucket:
        train(f"{bucket.url}/run", *tiny(pictures), *SHORT, *bucket.overrides())
        words = [f"{bucket.url}/run", f"run.dir={bucket.url}/run2", *bucket.overrides()]
        assert "Nothing differs" in reproduce(*words)
