import argparse

import pytest

from buckets import writable_bucket
from expkit.commands import report
from expkit.errors import InputError
from expkit.runs.folder import RunFolder
from report.made import grid, write_run, write_sweep

FILES = {"report.html", "report.md", "report.csv", "report.jsonl"}


def run(*words):
    parser = argparse.ArgumentParser()
    report.configure(parser)
    return report.run(parser.parse_args(map(str, words)))


def test_the_files_go_into_the_first_folder_unless_told_otherwise(tmp_path):
    first, second = (write_run(tmp_path / f"lr={lr}", {"optimizer.lr": lr}) for lr in (0.1, 0.2))
    assert run(first.url, second.url, "--out", tmp_path / "out") == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == FILES
    assert not FILES & set(first.names())
    assert run(first.url, second.url) == 0
    assert set(first.names()) > FILES and not FILES & set(second.names())
    assert len(first.store.get("report.jsonl").splitlines()) == 2


def test_a_sweep_in_a_bucket_is_reported_in_place(capsys):
    with writable_bucket() as bucket:
        sweep = RunFolder.at(f"{bucket.url}/nightly/monday", bucket.config())
        write_sweep(sweep, grid({"data.workers": [0, 1]}))
        run(
            f"{bucket.url}/nightly", f"storage.endpoint={bucket.endpoint}", "storage.anonymous=true"
        )
        assert set(RunFolder.at(f"{bucket.url}/nightly", bucket.config()).names()) > FILES
    assert "Use data.workers=0" in capsys.readouterr().out


def test_overrides_alone_are_an_input_error():
    with pytest.raises(InputError, match="at least one folder"):
        run("storage.anonymous=true")
