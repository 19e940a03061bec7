"""Finding runs, telling them apart, and surviving their damage."""

import json
import random

import pytest

from expkit.errors import InputError
from expkit.runs.result import Monitor, Status, Timing
from expkit.runs.sweep import Manifest
from report.made import grid, write_run, write_sweep

FIGURES = {"best val/accuracy", "samples/s", "s/epoch", "limit", "n", "status"}


def axes_of(made):
    return [header for header in made.table("Jobs")[0] if header not in FIGURES]


def test_runs_are_found_at_any_depth_once_each_and_never_inside_a_run(tmp_path, report):
    write_run(tmp_path / "a/b/c", {"seed": 1})
    write_run(tmp_path / "a/b/c/evaluations/x", {"seed": 2})
    write_run(tmp_path / "d", {"seed": 3})
    (tmp_path / "latest").symlink_to(tmp_path / "d")
    (tmp_path / "a/loop").symlink_to(tmp_path / "a")
    (tmp_path / "status").mkdir()
    (tmp_path / "status/status.txt").write_text("COMPLETE\n")
    assert [line["job"] for line in report(tmp_path, tmp_path / "d").csv] == ["a/b/c", "d"]


@pytest.mark.parametrize("name", ["", "missing"])
def test_a_folder_without_runs_is_an_input_error_that_names_it(tmp_path, report, name):
    with pytest.raises(InputError, match=str(tmp_path / name)):
        report(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("manifest", [True, False])
def test_only_what_varies_is_shown_and_groups_go_by_their_names(tmp_path, report, manifest):
    axes = {"strategy": ["ddp", "fsdp"], "data": ["files_local", "wds_gcs"], "optimizer.lr": [0.5]}
    write_sweep(tmp_path, grid(axes), manifest=manifest)
    made = report()
    assert axes_of(made) == ["strategy", "data"]
    assert [line["data"] for line in made.csv] == ["files_local", "wds_gcs"] * 2


def test_unrelated_runs_show_every_real_difference(tmp_path, report):
    write_run(tmp_path / "a", {"model": "resnet18"})
    write_run(tmp_path / "b", {"model": "resnet50", "model.pretrained": True})
    assert axes_of(report()) == ["model", "model.pretrained"]


def test_a_key_that_differs_between_sweeps_is_shown_though_no_override_names_it(tmp_path, report):
    for name, workers, rate in (("a", [0, 1], 0.1), ("b", [2, 3], 0.2)):
        jobs = grid({"data.workers": workers, "optimizer.lr": [rate]})
        sweep = write_sweep(tmp_path / name, jobs)
        Manifest({str(at): [f"data.workers={n}"] for at, n in enumerate(workers)}).write(sweep)
    assert axes_of(report()) == ["data.workers", "optimizer.lr"]


def test_axes_that_move_together_become_a_note_and_stay_in_the_csv(tmp_path, report):
    jobs = grid({"data.workers": [1, 2], "data.readahead": [0, "auto"]})
    write_sweep(tmp_path, [job | {"storage.cache_gb": job["data.readahead"]} for job in jobs])
    made = report()
    assert axes_of(made) == ["data.workers", "data.readahead"]
    assert "data.readahead=0 has storage.cache_gb=0." in made.said
    assert made.csv[1]["storage.cache_gb"] == "auto"


def test_repeats_and_seeds_fold_and_a_failed_one_is_left_out_of_the_mean(tmp_path, report):
    rates = iter([90.0, 100.0, 110.0, 5.0])

    def figures(job):
        rate = next(rates)
        return {"rate": rate, "status": Status.ERROR if rate == 5 else Status.COMPLETE}

    write_sweep(tmp_path, grid({"seed": [0, 1], "run.repeat": [0, 1]}), figures)
    made = report()
    [row] = made.table("Jobs")
    assert (row["n"], row["samples/s"]) == ("3/4", "100 ±10")
    assert len(made.csv) == 4


def test_unfinished_jobs_are_rows_with_their_causes(tmp_path, report):
    states = [Status.COMPLETE, Status.ERROR, Status.RUNNING, Status.STOPPED]

    def figures(job):
        status = states[job["data.workers"]]
        return {"status": status, "error": "Out of memory." if status == Status.ERROR else None}

    sweep = write_sweep(tmp_path, grid({"data.workers": range(4)}), figures)
    Manifest({str(n): [f"data.workers={n}"] for n in range(5)}).write(sweep)
    made = report()
    rows = made.table("Jobs")
    assert [row["data.workers"] for row in rows] == list("01234")
    assert [row["status"] for row in rows] == ["COMPLETE", "ERROR", "ERROR", "STOPPED", "QUEUED"]
    for cause in ("Out of memory.", "It was killed", "It was stopped", "It has not started"):
        assert cause in made.said and cause in made.text("html")
    assert "Use data.workers" not in made.said


@pytest.mark.parametrize("content", [b"", b"{", b"[1]", b"\xff\xfe\x00", b"step,a\nx,y\n"])
@pytest.mark.parametrize(
    "name", ["request.yaml", "config.yaml", "result.json", "provenance.json", "metrics.csv"]
)
def test_a_damaged_file_costs_no_other_job_its_row(tmp_path, report, name, content):
    write_sweep(tmp_path, grid({"data.workers": [0, 1, 2]}))
    (tmp_path / "1" / name).write_bytes(content)
    made = report()
    assert axes_of(made) == ["data.workers"]
    assert [row["samples/s"] for row in made.table("Jobs")][::2] == ["100", "100"]
    if content.startswith(b"step"):
        assert f"{name} is damaged" in made.csv[1]["error"]


def test_a_damaged_manifest_leaves_the_requests_to_tell_jobs_apart(tmp_path, report):
    write_sweep(tmp_path, grid({"data.workers": [0, 1]}))
    (tmp_path / "sweep.json").write_text("{")
    assert axes_of(report()) == ["data.workers"]


def test_no_value_in_a_result_breaks_the_report(tmp_path, report):
    chance = random.Random(1)
    odd = [None, "x", [], [1], {"a": None}, -1, 0, 1e308, 1e-320, float("nan"), float("inf"), True]
    jobs = grid({"data.workers": [0, 1], "hardware.devices": [1, 2], "seed": [0, 1]})
    write_sweep(tmp_path, jobs)
    whole = (tmp_path / "0/result.json").read_text()
    for _ in range(40):
        for at in range(len(jobs)):
            record = json.loads(whole)
            inner = [record[key] for key in ("timing", "monitor", "metrics")]
            part = chance.choice([record, record, record["epochs"][0], *inner])
            part[chance.choice(list(part))] = chance.choice(odd)
            (tmp_path / f"{at}/result.json").write_text(json.dumps(record))
        assert len(report().records) == len(jobs)


def test_a_task_without_epochs_or_a_monitor_shows_its_own_metrics(tmp_path, report):
    def figures(job):
        metrics = {"tests passed": 40.0 + job["trainer.max_steps"], "status": 1.0}
        bare = {"epochs": [], "monitor": Monitor(), "timing": Timing(), "steps": 0}
        return bare | {"metrics": metrics, "data_fingerprint": None}

    write_sweep(tmp_path, grid({"trainer.max_steps": [1, 2]}), figures)
    made = report()
    row = made.table("Jobs")[1]
    assert (row["tests passed"], row["seconds"]) == ("42", "12.0")
    assert "samples/s" not in row
    assert (made.csv[0]["status"], made.csv[0]["metrics.status"]) == ("COMPLETE", "1.0")
